"""Zones that traffic is moved off: by a ZoneDrain, or on the evidence of load reports."""

from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.ref import Ref


class Drain(Struct, frozen=True):
    """One zone's cut. Times are seconds since the epoch."""

    zone: Location  # a region and a zone. With no region, the zone of that name in any
    percent: float  # of what the zone would be sent. At 100 its endpoints only stand by
    evidence: str = ""  # what was measured, or the ZoneDrain's reason
    until: float | None = None  # None: until the evidence says otherwise
    enforced: bool = True  # False: only observed, so no traffic moves
    since: float | None = None
    source: Ref | None = None  # the ZoneDrain, or None for an automatic drain
    namespaces: tuple[str, ...] = ()  # of the backends that a ZoneDrain is limited to
    ended_ago: float | None = None  # seconds; it is over, and fades under a rampUp
    symptom: str = ""  # of an automatic one: the evidence in one of a few words, such as "errors"

    @property
    def automatic(self) -> bool:
        return self.source is None

    @property
    def origin(self) -> str:
        return str(self.source) if self.source else "autoDrain"

    def covers(self, place: Location) -> bool:
        """As everywhere, an unknown region does not tell two zones of one name apart."""
        regions = (self.zone.region, place.region)
        return self.zone.zone == place.zone != "" and (regions[0] == regions[1] or "" in regions)

    def __str__(self) -> str:
        """Which zone, by how much, until when and why."""
        zone = "/".join(filter(None, [self.zone.region, self.zone.zone]))
        verb = "is" if self.enforced else "would be"
        if self.ended_ago is not None:
            end = ", which has ended and is fading under rampUp"
        elif self.until is None:
            end = " until it recovers"
        else:
            end = f" until {timestamp(self.until)}"
        why = f": {self.evidence}" if self.evidence else ""
        return f"{zone} {verb} drained {self.percent:.3g}% by {self.origin}{end}{why}"


class AutoDrains(Struct, frozen=True):
    """An input, with the key `(BackendName,)`: the zones that its load reports show to be sick.

    Only a change of zone, percent or `enforced` computes assignments again, so the evidence may
    be renewed freely.
    """

    drains: tuple[Drain, ...]
    backend: BackendName | None = None  # the one in the key, for those who read them all


class ManualDrains(Struct, frozen=True):
    """An input, with an empty key: the ZoneDrains that are in force or fading, as of now."""

    drains: tuple[Drain, ...]


class Phase(StrEnum):
    ACTIVE = "Active"
    EXPIRED = "Expired"
    REFUSED = "TooLong"  # it expires later than a drain may


class DrainState(Struct, frozen=True):
    """An input, with the key `(name,)`: where one ZoneDrain stands in time."""

    source: Ref
    generation: int
    phase: Phase
    drain: Drain | None  # in force. Under a refused edit, the last version that was accepted


def timestamp(seconds: float) -> str:
    """A time as Kubernetes writes it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
