"""The control law: from a verdict on one pod to what it is given next.

A pod's *limit* is the rate above which its own share of requests leaves. A well pod has none.
A pod's *room* is the rate up to which it takes on what other pods cannot. `priority/limits.py`
applies both. Rates are requests a second.
"""

from enum import Enum, auto
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from xds.load.loop.verdict import BAD, Verdict
from xds.model.pod_limits import Limit

_GROWTH = 4  # of a limit that is far below a knee, or has none
_FAR = 0.7  # of a knee
_STEP, _SMALL_STEP, _LEAST_STEP = 0.3, 0.1, 0.03  # of a pod's load
QUEUEING, NEAR_KNEE = 1.2, 1.5  # times the usual latency
# In seconds.
_SHORT_REST, _REST, _LONGEST_REST = 3, 30, 300
_SOON, _BACKLOG = 12, 4
FORGIVE = 600  # after a pod's last rest or overload


class Load(Struct, frozen=True):
    usual: float = 0  # what the pod would get if no pod had a limit
    given: float = 0
    fair: float = 0  # what each pod would get with no zone preference

    @property
    def receives(self) -> bool:
        return self.given > 1.05 * self.usual


class Room(Struct, frozen=True):
    rate: float  # at 0 it takes on nothing
    rest: float = 0  # the seconds for which it took on no more, when it was last bad
    rests_until: float = -inf
    clears_until: float = -inf  # it works off a backlog
    overloads: int = 0  # the times that what it took on has made it bad

    def lately_overloaded(self, now: float) -> bool:
        return now < self.clears_until + FORGIVE

    def offered(self, now: float) -> float:
        return self.rate if now >= self.clears_until else 0

    @property
    def strained(self) -> bool:
        """Whether load has lately been shown to be what ails the pod."""
        return self.rest > _SHORT_REST


class Crowding(Enum):
    """How the pods that took on more fare together, while some have only just done so."""

    NONE = auto()
    QUEUEING = auto()  # most are slower than usual
    STRAINED = auto()  # most are much slower, and one is half way to bad
    OVERLOADED = auto()  # most are much slower, and one is bad


class Signs(Struct, frozen=True):
    """What one second's evidence says of a pod."""

    verdict: Verdict | None  # None if there is too little yet
    completes: float  # the rate of its good answers
    slowed: float  # its latency, over the usual
    crowding: Crowding
    newly_loaded: bool  # it has not yet shown that it can bear its load
    tried: bool  # it has had enough requests at its load for a queue to show, or is mostly idle
    steady: bool  # demand has not changed for a while
    asked: float = 0  # its requests, over those of the busiest pod that has no limit


def decide(
    limit: Limit | None, room: Room, load: Load, signs: Signs, now: float
) -> tuple[Limit | None, Room]:
    """The next limit and room. A pod that is first found bad comes with a limit of infinity."""
    room = _next_room(limit, room, load, signs, now)
    if limit and signs.verdict in BAD:
        return _cut(limit, room, load, signs), room
    if limit and signs.verdict is Verdict.WELL:
        return _eased(limit, load, signs), room
    return limit, room


# Limits


def _cut(limit: Limit, room: Room, load: Load, signs: Signs) -> Limit:
    """Cuts a bad pod's own share.

    A cut cures overload, and what the pod completed is then its knee. A pod that is still bad with
    less to do is sick, and has no knee. Sticky clients leave only a sick pod.
    """
    completes = signs.completes
    spared = load.given < 1.05 * limit.rate  # otherwise its last cut found no room
    cuts = limit.cuts + 1 if spared else 1
    match signs.verdict, cuts:
        case Verdict.FAILING, 1:
            rate, knee = 0.15 * load.given, completes
        case Verdict.FAILING, _:
            rate, knee = 0.15 * load.given, 0
        case Verdict.VERY_SLOW, 1:
            rate, knee = 0.6 * completes, completes
        case Verdict.VERY_SLOW, 2:  # that may still be its backlog
            rate, knee = 0.35 * completes, limit.knee
        case Verdict.VERY_SLOW, _:
            rate, knee = 0.35 * completes, 0
        case _, 1 | 2 | 3:
            rate, knee = 0.8 * completes, completes
        case _:
            rate, knee = 0.6 * completes, 0
    # If other pods bear this load, or it did until now, the first time may be a moment's stall.
    if (load.usual < 1.15 * load.fair or signs.steady) and not (room.strained or limit.knee):
        knee = 0
    if not spared:
        knee = min(knee, limit.knee)
    if knee < 0.15 * load.usual:  # too little to be the cause
        knee = 0
    step = limit.step / 3 if limit.knee and not limit.cuts else limit.step  # the knee proved true
    if signs.verdict is not Verdict.FAILING and completes < 0.85 * load.given:  # it falls behind
        step = _LEAST_STEP
    probe = min(0.15 * load.fair, max(0.04 * load.fair, 0.5))  # so that its recovery is seen
    rate = max(probe, min(rate, limit.rate))
    # Sticky clients ignore a cut, so a slow pod that they ask much of may be only overloaded.
    overloaded = knee or (signs.verdict is not Verdict.FAILING and signs.asked > 1 + _STEP)
    sick, step = limit.sick or not overloaded, max(_LEAST_STEP, step)
    return replace(limit, rate=rate, knee=knee, cuts=cuts, step=step, sick=sick)


def _eased(limit: Limit, load: Load, signs: Signs) -> Limit | None:
    """Raises a well pod's limit: fast up to near its knee, slowly there, and ever faster past it.

    The limit ends once it cuts nothing.
    """
    rate = max(limit.rate, load.given)
    if not limit.knee:
        rate *= _GROWTH
    elif rate < 0.9 * _FAR * limit.knee:
        rate = min(_GROWTH * rate, _FAR * limit.knee)
    else:
        step = min(limit.step, _SMALL_STEP if signs.slowed > QUEUEING else _STEP)
        rate *= 1 + step + max(0, rate / limit.knee - 1)
    return replace(limit, rate=rate, cuts=0) if rate < load.usual else None


# Room


def _next_room(limit: Limit | None, room: Room, load: Load, signs: Signs, now: float) -> Room:
    bad, strained = signs.verdict in BAD, signs.verdict is Verdict.STRAINED
    crowding = signs.crowding if load.receives else Crowding.NONE
    if crowding is Crowding.OVERLOADED or (bad and crowding is not Crowding.NONE):
        return _overloaded(room, load, now)
    if bad:  # but not from what it took on
        rate = _stepped_back(room, load, 1 + _STEP)
        return _rested(room, rate, now, anew=limit is None or not limit.cuts)
    if crowding is Crowding.STRAINED or (strained and crowding is Crowding.QUEUEING):
        return _warned(room, load, now)
    if strained and load.given < 0.9 * room.rate:
        return replace(room, rate=max(load.usual, load.given))
    if signs.verdict is Verdict.WELL and limit:
        return replace(room, rate=0)
    # After an overload, each step must be borne for a while before the next.
    too_soon = not signs.tried or (room.lately_overloaded(now) and signs.newly_loaded)
    if signs.verdict is Verdict.WELL and not too_soon:
        return _widened(room, load, signs, now)
    return room


def first_room(load: Load, before: Room | None) -> Room:
    """The room of a pod when another first gets a limit."""
    if before and before.strained:
        return replace(before, rate=(1 + _SMALL_STEP) * load.usual)
    return replace(before or Room(0), rate=max((1 + _STEP) * load.usual, load.fair))


def _widened(room: Room, load: Load, signs: Signs, now: float) -> Room:
    """Gives a well pod that uses its room a step more, and a smaller step for each doubt."""
    if now < room.rests_until or load.given < 0.99 * room.rate or signs.slowed > NEAR_KNEE:
        return room
    doubts = (signs.slowed > QUEUEING) + (room.strained or room.lately_overloaded(now))
    step = (_STEP, _SMALL_STEP, _LEAST_STEP)[doubts]
    return replace(room, rate=max((1 + step) * load.given, step * load.fair))


def _stepped_back(room: Room, load: Load, by: float) -> float:
    """A room that is less than the load `by` this factor, and has lost half of its gain or more."""
    rate = min(room.rate, load.given / by, (load.usual + load.given) / 2)
    return rate if Load(load.usual, rate).receives else 0


def _warned(room: Room, load: Load, now: float) -> Room:
    """Takes back the last step, which has made queues."""
    if now < room.rests_until:
        return room
    rate = _stepped_back(room, load, 1 + _STEP)
    return replace(room, rate=rate, rest=_REST, rests_until=now + _REST)


def _overloaded(room: Room, load: Load, now: float) -> Room:
    """Takes back everything until the backlog has cleared, and then returns a part of it."""
    if now < room.clears_until:
        return room
    room = replace(room, rate=_stepped_back(room, load, NEAR_KNEE))
    if now < room.clears_until + _SOON:  # the same backlog
        return replace(room, clears_until=now + _BACKLOG)
    overloads = 1 + room.overloads * room.lately_overloaded(now)
    rest = min(_LONGEST_REST, _REST * overloads**2)
    return Room(room.rate, rest, now + rest, now + _BACKLOG, overloads)


def _rested(room: Room, rate: float, now: float, anew: bool) -> Room:
    """Gives a bad pod no more for a moment, and for longer if it is soon bad `anew`."""
    if now < room.rests_until:
        return replace(room, rate=rate, rests_until=max(room.rests_until, now + _SHORT_REST))
    again = anew and now < room.rests_until + _SOON
    rest = min(_LONGEST_REST, max(_SHORT_REST, 3 * room.rest * again))
    return replace(room, rate=rate, rest=rest, rests_until=now + rest)
