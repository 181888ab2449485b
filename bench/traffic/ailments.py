"""What can ail pods and clients, and the scenes that the control loop is measured in.

Real Envoys and the simulation share these.
"""

from dataclasses import dataclass
from heapq import heapreplace
from math import inf
from random import Random

# In seconds.
SLOW = 0.2  # past its own work, a request is slow
LONGEST_WAIT = 1.0  # in a pod's queue, after which it answers 503


@dataclass(frozen=True)
class Fault:
    """What ails the pods of some zones, or with `of_clients` the requests that start in them."""

    zones: tuple[int, ...] = (0,)
    pods: int | None = None  # in each of those zones; all by default
    failing: float = 0  # the share that is answered at once, with `status`
    status: int = 503
    slower: float = 1
    hangs: bool = False
    strength: float = 1  # of the requests a second that it can take
    of_clients: bool = False
    start: float = 3
    end: float = inf


WELL = Fault(())


@dataclass(frozen=True)
class Scene:
    title: str = ""
    pods: tuple[int, ...] = (2, 2, 2)
    rates: tuple[float, ...] = (50, 50, 50)  # requests a second from each zone, at random times
    slots: int = 16  # the requests that a pod works on at once
    faults: tuple[Fault, ...] = ()
    counted: tuple[float, float] = (13, 33)  # from and to which second
    required: tuple[float, float] = (100, 100)  # percents: failed or slow, and cross-zone
    work: float = 0.05  # seconds for a request
    timeout: float = 3  # seconds until a client leaves

    def ailing(self, now: float, zone: int, pod: int | None = None) -> Fault:
        """What ails this pod of the zone, or with no `pod` the zone's clients."""
        for fault in self.faults:
            theirs = fault.of_clients == (pod is None) and (pod or 0) < (fault.pods or inf)
            if theirs and zone in fault.zones and fault.start <= now < fault.end:
                return fault
        return WELL


class Queue:
    """A pod as a queue in front of its slots, by the clock, so a busy machine weakens none."""

    def __init__(self, slots: int, seed: int) -> None:
        self._free_at = [0.0] * slots
        self._random = Random(seed)

    def answer(self, now: float, work: float, fault: Fault, client: Fault) -> tuple[int, float]:
        """The status, and the seconds until it comes."""
        if fault.hangs or client.hangs:
            return 0, inf
        for each in (fault, client):
            if each.failing and self._random.random() < each.failing:
                return each.status, 0
        wait = max(0, self._free_at[0] - now)
        if wait > LONGEST_WAIT:
            return 503, LONGEST_WAIT
        work *= fault.slower * client.slower
        heapreplace(self._free_at, now + wait + work / fault.strength)
        return 200, wait + work


_NINE = {"pods": (3, 3, 3)}
_HALF = Fault(failing=0.5)
SCENES = {
    "idle": Scene("Healthy", **_NINE, required=(0, 0)),
    "busy": Scene("Healthy, 60% busy", **_NINE, rates=(36, 36, 36), slots=1, required=(0, 0)),
    "thin": Scene("A thin zone, 1/5/6 pods", (1, 5, 6), (45, 45, 45), 1, required=(4, 30)),
    "hot": Scene("One zone has 80% of demand", rates=(120, 15, 15), slots=2, required=(8, 42)),
    "pod-fails": Scene(
        "One pod of nine fails", **_NINE, faults=(Fault(pods=1, failing=1),), required=(2, 3)
    ),
    "pod-slow": Scene(
        "One pod of nine is slow", **_NINE, faults=(Fault(pods=1, slower=10),), required=(2, 3)
    ),
    "errors": Scene("One zone fails half", faults=(_HALF,), required=(3, 35)),
    "slow": Scene("One zone is ten times slower", faults=(Fault(slower=10),), required=(3, 35)),
    "hang": Scene("One zone hangs", faults=(Fault(hangs=True),), required=(3, 35)),
    "of-two": Scene(
        "One of two zones fails half", (3, 3), (60, 60), faults=(_HALF,), required=(4, 52)
    ),
    "two": Scene("Two of three zones do", faults=(Fault((0, 1), failing=0.5),), required=(5, 68)),
    "full": Scene(
        "One does, with no room elsewhere",
        rates=(64, 64, 64),
        slots=2,
        faults=(_HALF,),
        required=(19, 35),
    ),
    "blip": Scene(
        "One does, and the others are slow for 5 s",
        faults=(_HALF, Fault((1, 2), slower=8, start=16, end=21)),
        counted=(33, 53),
        required=(4, 35),
    ),
    "refusing": Scene(
        "The largest zone answers 429",
        (4, 2, 2),
        (80, 40, 40),
        faults=(Fault(failing=1, status=429),),
        required=(5, 52),
    ),
    "quiet": Scene(
        "One zone fails all, at 2 requests a second",
        rates=(2, 2, 2),
        faults=(Fault(failing=1),),
        counted=(23, 63),
        required=(8, 38),
    ),
    "clients": Scene(
        "One zone's clients send slow requests",
        faults=(Fault(slower=6, of_clients=True),),
        counted=(25, 45),
        required=(0, 8),
    ),
    "bad-clients": Scene(
        "One zone's clients send requests that fail",
        faults=(Fault(failing=0.5, of_clients=True),),
        counted=(25, 45),
        required=(20, 8),
    ),
    "all": Scene(
        "Every zone fails half", faults=(Fault((0, 1, 2), failing=0.5),), required=(53, 1)
    ),
}
