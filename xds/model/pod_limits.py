"""What the control loop has learnt that each pod of a backend can take."""

from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.demand import Demand
from xds.model.drain import Drain

Pod = tuple[str, int]  # an endpoint's address and port


class Symptom(StrEnum):
    ERRORS = "errors"
    LATENCY = "latency"
    IN_FLIGHT = "in-flight"  # latency, where nothing is timed and it is estimated from these


class PodLimits(Struct, frozen=True):
    """An input, with the key `(BackendName,)`. It exists only while some pod has a limit.

    Rates are requests a second, at the rate of `demand`.
    """

    demand: Demand  # by the zone where it starts, over all routes
    limits: tuple[tuple[Pod, float], ...]  # what is over a pod's limit leaves, if it finds room
    room: tuple[tuple[Pod, float], ...] = ()  # the load up to which a well pod takes on more
    sick: tuple[Pod, ...] = ()  # those with a limit that sticky clients must leave too


class Limit(Struct, frozen=True):
    """One pod's limit, and what the law remembers of how it came about."""

    rate: float
    symptom: Symptom
    evidence: str
    since: float  # seconds since the epoch
    knee: float = 0  # a rate that was too much for it; 0 if load is not what ails it
    cuts: int = 0  # in a row
    step: float = 0.3  # its gain near the knee, which is less each time that the knee proves true
    proof: float = 0  # the good answers that will show that it is well
    sick: bool = False  # less load has not cured it, or it has no more than a well pod bears


class Decision(Struct, frozen=True):
    """All that one replica has decided about a backend, for the others to follow or take over."""

    backend: BackendName
    enforced: bool
    published: PodLimits
    limits: tuple[tuple[Pod, Limit], ...]
    drains: tuple[Drain, ...]
