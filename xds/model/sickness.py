"""The evidence for an automatic drain, and what is remembered of one. Replicas exchange both."""

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.location import Location


class Sample(Struct, frozen=True, gc=False, array_like=True):
    """How some requests fared. Each field is a sum over load reports."""

    requests: float = 0
    errors: float = 0
    unanswered: float = 0  # sent less answered, so below 0 while a backlog clears
    in_flight: float = 0  # at the end of each report
    timed: float = 0
    milliseconds: float = 0

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            self.requests + other.requests,
            self.errors + other.errors,
            self.unanswered + other.unanswered,
            self.in_flight + other.in_flight,
            self.timed + other.timed,
            self.milliseconds + other.milliseconds,
        )

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample(
            self.requests - other.requests,
            self.errors - other.errors,
            self.unanswered - other.unanswered,
            self.in_flight - other.in_flight,
            self.timed - other.timed,
            self.milliseconds - other.milliseconds,
        )

    @property
    def failing(self) -> float:
        """The share that failed. A request that its client gave up on is only ever unanswered."""
        return min(1, (self.errors + max(0, self.unanswered)) / (self.requests or 1))

    @property
    def latency(self) -> float:
        """The mean, in milliseconds."""
        return self.milliseconds / (self.timed or 1)


class Observation(Struct, frozen=True, array_like=True):
    """One load report as evidence: a sample for each backend and the zone that served it."""

    proxy: str
    source: Location
    began: float
    prompt: bool  # it covers only the last few seconds
    samples: list[tuple[BackendName, Location, Sample]]


class Cut(Struct, frozen=True, omit_defaults=True):
    """The drain of one zone of one backend. It outlasts the drain, so that a relapse is known.

    A share is a part, from 0 to 1, of what the zone would be sent with no drain.
    """

    keeps: float = 1  # the share that it gets now
    enforced: bool = True
    serial: int = 0  # counts decisions. Replicas adopt the highest
    symptom: str = ""
    evidence: str = ""
    since: float = 0  # on the wall clock. The other times are on the monotonic one
    changed_at: float = 0
    heard_at: float = 0  # the last verdict that bore it out

    # As things stood before any traffic moved.
    onset: Sample = Sample()
    receivers: Sample = Sample()
    part: float = 0  # the zone's part of the backend's requests

    # What coming back has taught.
    returning: bool = False  # the last step was up
    well_at: float = 0  # the last share at which it was well
    sick_at: float | None = 1  # a share that it could not bear. None once it has healed
    setbacks: int = 0

    # The receivers got worse. So it is left alone for a time, and then keeps at least `floor`.
    paused_until: float = 0
    floor: float = 0
    floor_until: float = 0
    strains: int = 0

    # Its clients fare this badly wherever they are served, so for a time that is no sign.
    excuse: Sample | None = None
    excuse_until: float = 0
