"""The sum of what this replica's proxies last reported."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from xds.model.traffic import Flow, Reading

MAX_RATE = 1_000_000  # requests a second; a proxy that claims more is not believed
_LONGEST_REPORT = 3600  # seconds
_SCALE = 1000  # rates are whole thousandths, so that taking one out leaves no remainder
_KEEP_COUNTS = 900  # seconds after a flow's last request


@dataclass(slots=True)
class Count:
    """Only grows."""

    requests: int = 0
    errors: int = 0
    updated_at: float = 0.0


class LoadStore:
    def __init__(self) -> None:
        self.counts: defaultdict[Flow, Count] = defaultdict(Count)
        self.implausible = 0  # reports
        self._sum: Counter[Flow] = Counter()
        self._latest: dict[Hashable, tuple[float, Counter[Flow]]] = {}  # with when it lapses
        self._prune_at = 0.0

    def __len__(self) -> int:
        """How many proxies are reporting."""
        return len(self._latest)

    def rates(self) -> dict[Flow, float]:
        return {flow: rate / _SCALE for flow, rate in self._sum.items()}

    def record(
        self, reporter: Hashable, lines: Iterable[tuple[Flow, Reading]], now: float, until: float
    ) -> None:
        """Replaces the reporter's last report."""
        self.forget(reporter)
        lines = [(flow, line) for flow, line in lines if 0 < line.seconds <= _LONGEST_REPORT]
        if sum(max(line.requests, line.errors) / line.seconds for _, line in lines) > MAX_RATE:
            self.implausible += 1
            return
        rates: Counter[Flow] = Counter()
        for flow, line in lines:
            if rate := round(line.requests * _SCALE / line.seconds):
                rates[flow] += rate
            count = self.counts[flow]
            count.requests += line.requests
            count.errors += line.errors
            count.updated_at = now
        self._latest[reporter] = (until, rates)
        self._sum.update(rates)

    def forget(self, reporter: Hashable) -> None:
        _, rates = self._latest.pop(reporter, (0, Counter()))
        for flow, rate in rates.items():
            self._sum[flow] -= rate
            if not self._sum[flow]:
                del self._sum[flow]

    def expire(self, now: float) -> None:
        """Drops the reports of proxies that have gone silent, and counts that have long stopped."""
        for reporter in [key for key, (until, _) in self._latest.items() if until < now]:
            self.forget(reporter)
        if now >= self._prune_at:
            self._prune_at = now + 60
            for flow in [f for f, c in self.counts.items() if c.updated_at + _KEEP_COUNTS < now]:
                del self.counts[flow]
