"""How requests to each pod fared, as the control loop counts them and replicas exchange them."""

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.pod_limits import Pod

WHOLE_ZONE: Pod = ("", 0)  # in place of a pod, from a client that reports by locality alone


class Sample(Struct, frozen=True, gc=False, array_like=True):
    """How some requests fared. Each field is a sum over load reports."""

    requests: float = 0
    failures: float = 0  # errors, and refusals such as a 429
    unanswered: float = 0  # sent less answered, so below 0 while a backlog clears
    timed: float = 0  # real answers, which leaves out every status from 400 up
    milliseconds: float = 0
    excused: float = 0  # the failures that these clients would have had anywhere

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            self.requests + other.requests,
            self.failures + other.failures,
            self.unanswered + other.unanswered,
            self.timed + other.timed,
            self.milliseconds + other.milliseconds,
            self.excused + other.excused,
        )

    def __mul__(self, factor: float) -> "Sample":
        return Sample(
            self.requests * factor,
            self.failures * factor,
            self.unanswered * factor,
            self.timed * factor,
            self.milliseconds * factor,
            self.excused * factor,
        )

    @property
    def latency(self) -> float:
        """The mean, in milliseconds."""
        return self.milliseconds / self.timed if self.timed else 0


class PodSample(Struct, frozen=True, gc=False, array_like=True):
    zone: Location
    pod: Pod
    sample: Sample
    in_progress: float  # at the end of the report


class Observation(Struct, frozen=True, array_like=True):
    """One proxy's load report, as evidence on the pods of some backends."""

    proxy: str
    source: Location
    began: float
    seconds: float
    backends: list[tuple[BackendName, list[PodSample]]]
