"""Turns noisy request rates into an estimate that follows real changes and is otherwise still."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from math import inf, sqrt
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

# All in samples, which are a second apart.
WINDOW = 5
_FIRST_ESTIMATE = 3  # so that every proxy has been heard from
_REVIEW = 90  # a mean this long shows a drift that a window's noise hides
_IDLE = 15

# A change counts once it is past both of these.
_DEAD_BAND = 0.02
_DEVIATIONS = 4


class Smoother(Generic[K]):
    """Shares and their total move apart, since most backends read only the shares."""

    def __init__(self) -> None:
        self.shares: dict[K, float] = {}
        self.rate = 0.0
        self._recent: deque[Mapping[K, float]] = deque(maxlen=WINDOW)
        self._since_review: defaultdict[K, float] = defaultdict(float)
        self._unreviewed = 0
        self._variance: dict[K, float] = {}  # of one sample
        self._quiet = 0
        self._rough = False  # the estimate comes from a window, and has not been reviewed
        self._shares_move, self._rate_move = _Move(), _Move()

    @property
    def idle(self) -> bool:
        return self._quiet >= _IDLE

    def observe(self, sample: Mapping[K, float]) -> None:
        """Takes the rates of the last second."""
        self._quiet = 0 if sample else self._quiet + 1
        self._learn_noise(sample)
        self._recent.append(sample)
        self._unreviewed += 1
        for key, rate in sample.items():
            self._since_review[key] += rate
        if len(self._recent) >= _FIRST_ESTIMATE:
            self._follow()
        if self._unreviewed >= _REVIEW:
            self._review()

    def _follow(self) -> None:
        mean = _mean(self._recent)
        # The estimate in use came from a window too, so their difference is twice as noisy.
        shares_moved, rate_moved = self._moved(mean, len(self._recent) / 2)
        if self._adopt(mean, self._shares_move.due(shares_moved), self._rate_move.due(rate_moved)):
            self._restart_review(rough=True)

    def _review(self) -> None:
        mean = {key: total / self._unreviewed for key, total in self._since_review.items()}
        # A long mean beats a rough estimate however noisy the samples are.
        self._adopt(mean, *self._moved(mean, inf if self._rough else self._unreviewed))
        self._restart_review(rough=False)

    def _moved(self, mean: Mapping[K, float], samples: float) -> tuple[bool, bool]:
        """Whether the shares, and whether the total, differ by more than noise would make them."""
        if not self.shares:
            return bool(mean), bool(mean)
        total = sum(mean.values())
        # Independent arrivals alone give a count a variance equal to its mean.
        variances = {
            key: max(self._variance.get(key, 0), mean.get(key, 0), self.shares.get(key, 0) * total)
            for key in {*self.shares, *mean}
        }
        overall = sum(variances.values())

        def differ(old: float, new: float, variance: float) -> bool:
            return abs(new - old) > max(_DEAD_BAND * old, _DEVIATIONS * sqrt(variance / samples))

        def share_differs(key: K) -> bool:
            """The noise of the others moves a share too."""
            share, own = self.shares.get(key, 0), variances[key]
            variance = (1 - share) ** 2 * own + share**2 * max(0, overall - own)
            return differ(share * total, mean.get(key, 0), variance)

        return any(map(share_differs, variances)), differ(self.rate, total, max(overall, self.rate))

    def _learn_noise(self, sample: Mapping[K, float]) -> None:
        """From the steps between samples. One alone is a change, so each has a limit."""
        last = self._recent[-1] if self._recent else sample
        for key in {*last, *sample}:
            before, after = last.get(key, 0), sample.get(key, 0)
            variance = self._variance.get(key, 0)
            seen = min((after - before) ** 2 / 2, 9 * max(variance, before, after))
            self._variance[key] = variance + (seen - variance) / 10

    def _adopt(self, mean: Mapping[K, float], shares: bool, rate: bool) -> bool:
        total = sum(mean.values())
        if shares and total:
            self.shares = {key: amount / total for key, amount in mean.items()}
        if rate or (shares and not self.rate):
            self.rate = total
        return shares or rate

    def _restart_review(self, rough: bool) -> None:
        self._rough = rough
        self._since_review.clear()
        self._unreviewed = 0


class _Move:
    """A change is taken once more when the window holds nothing from before it."""

    def __init__(self) -> None:
        self._left = 0

    def due(self, moved: bool) -> bool:
        ending = self._left == 1
        self._left = WINDOW if moved else max(0, self._left - 1)
        return moved or ending


def _mean(samples: Iterable[Mapping[K, float]]) -> dict[K, float]:
    samples = list(samples)
    mean: defaultdict[K, float] = defaultdict(float)
    for sample in samples:
        for key, rate in sample.items():
            mean[key] += rate / len(samples)
    return mean


def reshaped(old: Mapping[K, float], new: Mapping[K, float], dead_band: float = 0.05) -> bool:
    """Whether some key's share of the total has changed enough to matter."""
    if old.keys() != new.keys():
        return True
    old_total, new_total = sum(old.values()), sum(new.values())
    return any(abs(new[k] / new_total * old_total / old[k] - 1) > dead_band for k in old)
