"""The control law: from a verdict on one pod to what it is given next. Start reading the loop here.

A pod's *limit* is the rate above which its own share of requests leaves. A well pod has none.
A pod's *room* is the rate up to which it takes on what other pods cannot. `priority/limits.py`
applies both. Rates are requests a second.
"""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from xds.load.loop.verdict import Verdict
from xds.model.pod_limits import Limit

_GROWTH = 4  # of a limit that is far below a knee, or has none
_FAR = 0.7  # of a knee
_STEP, _SMALL_STEP, _LEAST_STEP = 0.3, 0.1, 0.03  # of a pod's load
# In seconds.
_SHORT_REST, _PAUSE, _REST, _LONGEST_REST = 3, 30, 45, 300
_SOON = 12


class Load(Struct, frozen=True):
    usual: float  # what the pod would get if no pod had a limit
    given: float
    fair: float  # what each pod would get with no zone preference

    @property
    def receives(self) -> bool:
        return self.given > 1.05 * self.usual


class Room(Struct, frozen=True):
    rate: float
    rest: float = 0  # the seconds for which it took on no more, when it was last bad
    rests_until: float = -inf

    @property
    def relapsed(self) -> bool:
        """Whether load has lately been shown to be what ails the pod."""
        return self.rest > _SHORT_REST


# A pod that fails or is slow. `completes` is the rate of its good answers.


def rested(room: Room, load: Load, completes: float, crowded: bool, now: float) -> Room:
    """It gives back what overloads it, and takes on no more for a while.

    That is long if most pods that took on more are `crowded`, and longer if it is soon bad again.
    """
    if now < room.rests_until and room.rest != _PAUSE:
        return Room(load.usual, room.rest, max(room.rests_until, now + _SHORT_REST))
    again = crowded or now < room.rests_until + _SOON
    rest = max(3 * room.rest * again, _REST if crowded and load.receives else _SHORT_REST)
    rate = max(load.usual, 0.8 * completes) if load.receives else load.usual
    return Room(rate, min(rest, _LONGEST_REST), now + min(rest, _LONGEST_REST))


def warned(room: Room, load: Load, now: float) -> Room:
    """It may be next: what was moved strains it, or has overloaded another pod.

    So it gives half of that back, and pauses.
    """
    if now < room.rests_until:
        return room
    return Room(
        (load.usual + max(load.usual, load.given)) / 2, max(room.rest, _PAUSE), now + _PAUSE
    )


def cut(limit: Limit, verdict: Verdict, load: Load, completes: float, borne: bool) -> Limit:
    """If it has nothing to give back, its own share is cut.

    A cut cures overload, and what the pod completed is then its knee. A pod that is still bad with
    less to do is sick, and has no knee. Nor has one whose load is `borne`, by others or by itself
    until now, since that may be a moment's stall.
    """
    spared = load.given < 1.05 * limit.rate  # otherwise its last cut found no room
    cuts = limit.cuts + 1 if spared else 1
    step = limit.step / 3 if limit.knee and not limit.cuts else limit.step  # the knee proved true
    if verdict is not Verdict.FAILING and completes < 0.85 * load.given:  # it falls behind
        step = _LEAST_STEP
    match verdict:
        case Verdict.FAILING:
            rate, knee = 0.15 * load.given, completes if cuts == 1 else 0
        case Verdict.VERY_SLOW:  # the second time, that may still be its backlog
            rate, knee = (
                (0.6 if cuts == 1 else 0.35) * completes,
                (completes, limit.knee, 0)[min(cuts, 3) - 1],
            )
        case _:
            rate, knee = (0.8 * completes, completes) if cuts <= 3 else (0.6 * completes, 0)
    rate = max(_probe(load), min(rate, limit.rate))
    return replace(
        limit, rate=rate, knee=0 if borne else knee, cuts=cuts, step=max(_LEAST_STEP, step)
    )


def diagnosed(limit: Limit, verdict: Verdict, asked: float, borne: float) -> Limit:
    """Marks a pod that has no knee as sick, until its limit ends. Sticky clients then leave it.

    They ignore a cut, so a slow pod may still be overloaded: it is if it is `asked` for more than
    the most that is `borne` by a well pod.
    """
    overloaded = verdict is not Verdict.FAILING and asked > (1 + _STEP) * borne
    return limit if limit.knee or overloaded else replace(limit, sick=True)


def _probe(load: Load) -> float:
    """The least that a pod is given, so that its recovery is seen."""
    return min(0.15 * load.fair, max(0.04 * load.fair, 0.5))


# A pod that is well. `queues` says that it is a little slower than usual.


def eased(limit: Limit, load: Load, queues: bool) -> Limit | None:
    """Its limit grows fast up to near its knee, slowly there, and ever faster past it. It ends
    once it cuts nothing.
    """
    rate = max(limit.rate, load.given)
    if not limit.knee:
        rate *= _GROWTH
    elif rate < 0.9 * _FAR * limit.knee:
        rate = min(_GROWTH * rate, _FAR * limit.knee)
    else:
        rate *= (
            1 + min(limit.step, _SMALL_STEP if queues else _STEP) + max(0, rate / limit.knee - 1)
        )
    return replace(limit, rate=rate, cuts=0) if rate < load.usual else None


def widened(room: Room, load: Load, queues: bool, now: float) -> Room:
    """If it uses its room, that grows by a step."""
    if now < room.rests_until or load.given < 0.99 * room.rate:
        return room
    step = (_STEP, _SMALL_STEP, _LEAST_STEP)[queues + room.relapsed]
    return replace(room, rate=(1 + step) * load.given)


def first_room(load: Load, before: Room | None) -> Room:
    """The room of a pod when another first gets a limit."""
    if before and before.relapsed:
        return replace(before, rate=(1 + _SMALL_STEP) * load.usual)
    return replace(before or Room(0), rate=max((1 + _STEP) * load.usual, load.fair))
