"""Whether some requests fared worse than others, by enough to matter and beyond chance."""

from enum import Enum, auto
from math import log, sqrt

from msgspec import Struct

from xds.model.evidence import Sample


class Verdict(Enum):
    WELL = auto()
    STRAINED = auto()  # half way to one of the next three
    SLOW = auto()
    VERY_SLOW = auto()
    FAILING = auto()


BAD = frozenset({Verdict.SLOW, Verdict.VERY_SLOW, Verdict.FAILING})


class Standard(Struct, frozen=True):
    """What counts as worse, for one backend."""

    failing: float  # the share of requests, more than the others fail
    slower: float  # times the others' latency
    best: float = 0.25  # the part of the backend that sets the bar
    caution: int = 0  # further seconds that a pod must be slow, where pods often stall for a moment
    quick: float = 1  # milliseconds, under which all answers are equally good
    variance: float = 1  # of one request's latency, over the square of the mean


class Comparison(Struct, frozen=True):
    """A sample beside its control. Each surprise is the logarithm of the odds against chance."""

    failing: float  # shares of the requests
    expected: float
    chance: float  # the standard deviation of `expected` among so few requests
    slower: float  # the ratio of the latencies
    failing_surprise: float
    slower_surprise: float

    def verdict(self, standard: Standard, surprise: float = 0) -> Verdict | None:
        """None while it looks bad, but chance could explain that."""
        more = self.failing - self.expected
        failing = more >= standard.failing and self.failing_surprise >= surprise
        slow = self.slower >= standard.slower
        # An overloaded pod fails too, but it needs only a little less, as its latency tells.
        if slow and (failing or self.slower_surprise >= surprise):
            very = failing or self.slower >= standard.slower**2
            return Verdict.VERY_SLOW if very else Verdict.SLOW
        if failing:
            return Verdict.FAILING
        if slow or more - self.chance >= standard.failing:
            return None
        if more - self.chance >= standard.failing / 2 or self.slower >= (1 + standard.slower) / 2:
            return Verdict.STRAINED
        return Verdict.WELL


def compare(sample: Sample, control: Sample, standard: Standard, seconds: float) -> Comparison:
    """`seconds` is the time that the two cover."""
    own, others = (_failing(x, max(x.latency, control.latency), seconds) for x in (sample, control))
    failing = expected = chance = failing_surprise = 0.0
    if sample.requests > 0 and control.requests > 0:
        failing = own
        excused = sample.excused / sample.requests
        expected = min(1, max(0, others - control.excused / control.requests) + excused)
        chance = sqrt(expected * (1 - expected) / sample.requests)
        if failing > (tolerated := expected + standard.failing / 2):
            failing_surprise = _g_test(failing, sample.requests, tolerated, control.requests)
    slower, slower_surprise = 1.0, 0.0
    if sample.timed > 0 and control.timed > 0:
        slower = max(sample.latency, standard.quick) / max(control.latency, standard.quick)
        variance = standard.variance * (1 / sample.timed + 1 / control.timed)
        slower_surprise = log(max(1, slower)) ** 2 / variance / 2
    return Comparison(failing, expected, chance, slower, failing_surprise, slower_surprise)


def _failing(sample: Sample, latency: float, seconds: float) -> float:
    """Unanswered requests count as failed, beyond those that may just be under way."""
    if sample.requests <= 0:
        return 0
    under_way = sample.requests / seconds * latency / 1000
    lost = max(0, sample.unanswered - under_way - 3 * sqrt(under_way))
    return min(1, (sample.failures + lost) / sample.requests)


def _g_test(share: float, count: float, other_share: float, other_count: float) -> float:
    both = (share * count + other_share * other_count) / (count + other_count)

    def divergence(p: float) -> float:
        return sum(x * log(x / y) for x, y in ((p, both), (1 - p, 1 - both)) if x > 0 and y > 0)

    return count * divergence(share) + other_count * divergence(other_share)
