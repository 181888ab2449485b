"""Requests as proxies report them."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.pod_limits import Pod
from xds.model.ref import Ref


class Metric(StrEnum):
    """What Envoy measures of a request's first answer, by its name in a load report."""

    MILLISECONDS = "named_metrics.ms"  # until the response begins. Its status may follow the name
    TRIES = "named_metrics.tries"


class Counts(Struct, frozen=True, gc=False):
    """What a load report says of one pod, or of one locality. Each try of a request counts."""

    requests: int  # or connections, of a TCP or UDP route
    errors: int = 0  # a refused connection is an error, and no request
    successes: int = 0
    in_progress: int = 0
    timed: int = 0  # the requests that `milliseconds` is the sum of
    milliseconds: float = 0
    served: int = 0  # those of them that got a real answer: a status under 400, or gRPC's OK
    served_milliseconds: float = 0
    refusals: int = 0  # 429 and RESOURCE_EXHAUSTED, which Envoy counts as successes
    retries: float = 0  # the tries of timed requests that went unanswered before


class Reading(Counts, frozen=True, gc=False):
    """One line of a load report, as the proxy put it."""

    assignment: str = ""
    locality: Location = Location()  # its sub_zone names the backend
    seconds: float = 1
    priority: int = 0
    pods: Iterable[tuple[Pod, Counts]] = ()  # decoded only if read, and can be read once


class Flow(Struct, frozen=True, cache_hash=True):
    """Requests from the proxies of one zone to a backend's endpoints in one zone."""

    backend: BackendName
    source: Location  # a region and a zone, empty where unknown
    destination: Location
    balanced: bool  # it comes by Balanced routes
    judged: bool = True  # it is evidence for the control loop
    answers: bool = True  # False where connections stand for requests, and none succeeds or fails


class Line(Struct, frozen=True, cache_hash=True, array_like=True):
    """The part of a flow that goes through one priority of one cluster."""

    flow: Flow
    gateway: Ref | None
    cluster: str  # by the name of its assignment
    priority: int


class Load(Struct, gc=False, array_like=True):
    """The fields of `Reading`, each a second but for `in_progress`, summed over proxies."""

    requests: float = 0
    successes: float = 0
    errors: float = 0
    in_progress: float = 0
    timed: float = 0
    milliseconds: float = 0
    retries: float = 0
    abandoned: float = 0  # never answered, and no longer in progress

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.requests + other.requests,
            self.successes + other.successes,
            self.errors + other.errors,
            self.in_progress + other.in_progress,
            self.timed + other.timed,
            self.milliseconds + other.milliseconds,
            self.retries + other.retries,
            self.abandoned + other.abandoned,
        )
