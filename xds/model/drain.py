"""Zones that traffic is moved off: by a ZoneDrain, or on the evidence of load reports."""

from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.ref import Ref

AUTO_DRAIN = "autoDrain"  # the origin of what the control loop decides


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
    node: str = ""  # an automatic one may be of one Node of the zone,
    pod: str = ""  # or of one pod
    proxies: bool = False  # a ZoneDrain's field of that name

    @property
    def automatic(self) -> bool:
        return self.source is None

    @property
    def origin(self) -> str:
        return str(self.source) if self.source else AUTO_DRAIN

    @property
    def whole_zone(self) -> bool:
        return not (self.node or self.pod)

    @property
    def takes_proxies(self) -> bool:
        """Whether it asks for the zone's proxies too, which serve every namespace."""
        return self.proxies and self.percent >= 100 and not self.namespaces

    @property
    def stage(self) -> int:
        """How deep it is. An automatic drain's percent changes every second, so in quarters."""
        return round(self.percent / 25) if self.automatic else round(self.percent)

    @property
    def subject(self) -> str:
        """The zone, Node or pod, in words."""
        zone = "/".join(filter(None, [self.zone.region, self.zone.zone]))
        pod, node = self.pod and f"pod {self.pod}", self.node and f"Node {self.node}"
        return " in ".join(filter(None, [" on ".join(filter(None, [pod, node])), zone]))

    def covers(self, place: Location) -> bool:
        """As everywhere, an unknown region does not tell two zones of one name apart."""
        regions = (self.zone.region, place.region)
        return self.zone.zone == place.zone != "" and (regions[0] == regions[1] or "" in regions)

    def __str__(self) -> str:
        """What, by how much, until when and why."""
        verb = "is" if self.enforced else "would be"
        if self.ended_ago is not None:
            end = ", which has ended and is fading"
        elif self.until is None:
            end = " until it recovers"
        else:
            end = f" until {timestamp(self.until)}"
        why = f": {self.evidence}" if self.evidence else ""
        return f"{self.subject} {verb} drained {self.percent:.3g}% by {self.origin}{end}{why}"


class AutoDrains(Struct, frozen=True):
    """An input, with the key `(BackendName,)`: what its PodLimits do, for people to read."""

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
