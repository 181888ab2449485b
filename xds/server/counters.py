"""Counts kept on the hot path as plain numbers, and read when metrics are scraped."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

DELAY_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


@dataclass(slots=True)
class Counters:
    responses: int = 0
    response_bytes: int = 0
    rejections: Counter[str] = field(default_factory=Counter)  # by ResourceType.label
    refusals: Counter[str] = field(default_factory=Counter)  # by StreamError.reason
    hook_calls: Counter[str] = field(default_factory=Counter)  # by outcome
    certificate_reloads: Counter[str] = field(default_factory=Counter)  # by outcome
    # Seconds from a change to its write on a stream: a count for each bucket and one beyond.
    push_delays: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BUCKETS) + 1))
    push_delay_sum: float = 0.0

    def pushed(self, delay: float) -> None:
        self.push_delays[bisect_left(DELAY_BUCKETS, delay)] += 1
        self.push_delay_sum += delay
