"""How often each proxy reports, so that reading the reports takes a fixed part of a core.

A small fleet reports every second. In a large one, a few proxies of each Gateway and zone take
turns to report fast, which is enough to see a sick zone, and the others report slowly.
While the control loop is acting, more report fast for a short time.
"""

from collections import Counter
from collections.abc import Hashable
from math import ceil

from msgspec import Struct

# Work is in microseconds of CPU, as estimated from a report's size.
_PER_REPORT, _PER_LINE, _BYTES_PER_MICROSECOND = 200, 18, 150
_NODE_BYTES, _CLUSTER_BYTES = 60_000, 100  # in each of an Envoy's reports
_FAST_BUDGET, _SLOW_BUDGET = 35_000, 10_000  # each second
_SMALL_BUDGET = 55_000  # of a fleet in which all report every second

_FEWEST_FAST = 3  # of each group, so that they can bear each other out
_TURN = 60  # seconds
_LONGEST_INTERVAL = 180
_HURRY = 3  # times as many fast proxies, and as often
_MOST_HURRY, _HURRY_SHARE = 30, 0.05  # seconds on end, and of all time


def work_of(lines: int, size: int) -> int:
    return _PER_REPORT + _PER_LINE * lines + size // _BYTES_PER_MICROSECOND


class _Reporter(Struct):
    group: Hashable
    work: int
    fast_since: float | None = None


class Schedule:
    def __init__(self) -> None:
        self._reporters: dict[Hashable, _Reporter] = {}
        self._members: Counter[Hashable] = Counter()  # by group
        self._fast: Counter[Hashable] = Counter()
        self._work = self._fast_work = 0
        self._scale = 1
        self._hurry_left = float(_MOST_HURRY)
        self._unseen = 0
        self.expect(0)

    def __len__(self) -> int:
        return len(self._reporters)

    def expect(self, clusters: int) -> None:
        """Proxies with this many clusters are connecting. A third are taken to be busy."""
        self._unseen = work_of(clusters // 3, _NODE_BYTES + _CLUSTER_BYTES * clusters)

    def tick(self, hurry: bool) -> None:
        """Each second: whether a drain is waiting for evidence."""
        hurry = hurry and self._hurry_left >= 1
        self._hurry_left = min(_MOST_HURRY, self._hurry_left + _HURRY_SHARE - hurry)
        self._scale = _HURRY if hurry else 1

    @property
    def fast(self) -> int:
        """The seconds between the reports of the quickest proxies."""
        seconds = ceil(self._fast_work / (_FAST_BUDGET * self._scale**2))
        return min(self.slow, max(1, seconds))

    @property
    def slow(self) -> int:
        return 1 if self.small else min(_LONGEST_INTERVAL, ceil(self._work / _SLOW_BUDGET))

    @property
    def small(self) -> bool:
        """Whether every proxy can report every second."""
        return self._work <= _SMALL_BUDGET

    def interval(self, reporter: Hashable) -> int:
        known = self._reporters.get(reporter)
        return self.fast if known and known.fast_since is not None else self.slow

    def is_fast(self, reporter: Hashable) -> bool:
        """Whether its reports come often enough to be evidence for the control loop."""
        return self.interval(reporter) <= self.fast + 2

    def note(self, reporter: Hashable, group: Hashable, work: int | None, now: float) -> None:
        """A proxy has reported, or with no `work` it has connected."""
        known = self._reporters.get(reporter)
        since = known.fast_since if known else None
        self.leave(reporter)
        if work is None:
            work = max(self._unseen, self._work // (len(self._reporters) or 1))
        self._members[group] += 1
        places = self._scale * max(_FEWEST_FAST, _FAST_BUDGET // (2 * work * len(self._members)))
        if self._fast[group] >= places:
            since = None
        elif since is None:
            since = now
        elif now > since + _TURN and self._members[group] > places:
            since = None  # the next of its group to report takes its place
        self._reporters[reporter] = _Reporter(group, work, since)
        self._work += work
        if since is not None:
            self._fast[group] += 1
            self._fast_work += work

    def leave(self, reporter: Hashable) -> None:
        if known := self._reporters.pop(reporter, None):
            self._work -= known.work
            self._members[known.group] -= 1
            if known.fast_since is not None:
                self._fast[known.group] -= 1
                self._fast_work -= known.work
            if not self._members[known.group]:
                del self._members[known.group], self._fast[known.group]
