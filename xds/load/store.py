"""The sum of what this replica's proxies last reported."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import astuple

from xds.model.ref import Ref
from xds.model.traffic import Flow, Line, Load, Reading

MAX_RATE = 1_000_000  # requests a second; a proxy that claims more is not believed
_MAX_IN_PROGRESS = 10_000_000
_LONGEST_REPORT = 3600  # seconds
_SHORTEST_REPORT = 1e-3
_KEEP_COUNTS = 900  # seconds after a flow's last request
_FIELDS = len(Load.__struct_fields__)


@dataclass(slots=True)
class Count:
    """Only grows."""

    requests: int = 0
    errors: int = 0
    updated_at: float = 0.0
    timed: int = 0  # the requests that `milliseconds` is the sum of
    milliseconds: float = 0.0


class Loads:
    """Lines with their loads, to be read a cluster or a Service at a time."""

    def __init__(self, lines: Iterable[tuple[Line, Load]] = ()) -> None:
        self.by_cluster: dict[str, dict[Line, Load]] = {}
        self.by_service: dict[Ref, dict[Line, Load]] = {}
        for line, load in lines:
            self.add(line, load)

    def __iter__(self) -> Iterator[tuple[Line, Load]]:
        for lines in self.by_cluster.values():
            yield from lines.items()

    def add(self, line: Line, load: Load) -> None:
        self.by_cluster.setdefault(line.cluster, {})[line] = load
        self.by_service.setdefault(line.flow.backend.ref, {})[line] = load

    def remove(self, line: Line) -> None:
        service = line.flow.backend.ref
        del self.by_cluster[line.cluster][line], self.by_service[service][line]
        if not self.by_cluster[line.cluster]:
            del self.by_cluster[line.cluster]
        if not self.by_service[service]:
            del self.by_service[service]


class _Sum(Struct, gc=False):
    line: Line
    load: Load
    count: Count  # of its flow
    reporters: int = 0


class _Report(Struct):
    """A large fleet's reports have half a million lines, so their numbers are packed."""

    until: float
    sums: list[_Sum]
    values: "array[float]"  # the fields of a Load for each
    _active: dict[int, float] | None = None

    def in_progress(self, total: _Sum) -> float:
        if self._active is None:
            column = self.values[Load.__struct_fields__.index("in_progress") :: _FIELDS]
            self._active = dict(zip(map(id, self.sums), column, strict=True))
        return self._active.get(id(total), 0)


class LoadStore:
    def __init__(self) -> None:
        self.counts: defaultdict[Flow, Count] = defaultdict(Count)
        self.loads = Loads()
        self.implausible = 0  # reports
        self._sums: dict[tuple[Flow, Ref | None, str, int], _Sum] = {}
        self._latest: dict[Hashable, _Report] = {}
        self._prune_at = 0.0

    def __len__(self) -> int:
        """How many proxies are reporting."""
        return len(self._latest)

    def rates(self) -> dict[Flow, float]:
        return rates_of(self.loads)

    def record(
        self,
        reporter: Hashable,
        lines: Iterable[tuple[Flow, Reading]],
        now: float,
        until: float,
        gateway: Ref | None = None,
    ) -> list[tuple[Flow, Reading]]:
        """Replaces the reporter's last report, and returns the lines that it believed."""
        lines = [line for line in lines if _SHORTEST_REPORT <= line[1].seconds <= _LONGEST_REPORT]
        if not _plausible(lines):
            self.implausible += 1
            self.forget(reporter)
            return []
        sums, last = [], self._latest.get(reporter)
        values: list[float] = []
        for flow, line in lines:
            key = (flow, gateway, line.assignment, line.priority)
            sums.append(total := self._sums.get(key) or self._open(key))
            total.reporters += 1
            count, load, seconds = total.count, total.load, line.seconds
            count.requests += line.requests
            count.errors += line.errors
            count.timed += line.timed
            count.milliseconds += line.milliseconds
            count.updated_at = now
            load.requests += (requests := line.requests / seconds)
            load.successes += (successes := line.successes / seconds)
            load.errors += (errors := line.errors / seconds)
            load.in_progress += (active := line.in_progress)
            load.timed += (timed := line.timed / seconds)
            load.milliseconds += (ms := line.milliseconds / seconds)
            load.retries += (retries := line.retries / seconds)
            lost = 0.0
            if line.requests > line.successes + line.errors and flow.answers:
                load.abandoned += (lost := _abandoned(line, last.in_progress(total) if last else 0))
            values += (requests, successes, errors, active, timed, ms, retries, lost)
        self.forget(reporter)  # only now, so that the lines of both reports stay where they are
        self._latest[reporter] = _Report(until, sums, array("d", values))
        return lines

    def forget(self, reporter: Hashable) -> None:
        if report := self._latest.pop(reporter, None):
            self._subtract(report)

    def expire(self, now: float) -> list[Hashable]:
        """Drops the reports of proxies that have gone silent, and counts that have long stopped.

        Returns those proxies.
        """
        silent = [key for key, report in self._latest.items() if report.until < now]
        for reporter in silent:
            self.forget(reporter)
        if now >= self._prune_at:
            self._prune_at = now + 60
            self._prune_counts(now)
        return silent

    def _prune_counts(self, now: float) -> None:
        """A metric's series is a sum of counts and must not fall, so it ends only as a whole.

        Requests have a series for each source zone. Durations have one for all of them, so an
        idle source leaves its durations to one that goes on.
        """
        live = {
            flow for flow, count in self.counts.items() if count.updated_at + _KEEP_COUNTS >= now
        }
        series = {(flow.backend, flow.source.zone, flow.destination.zone) for flow in live}
        heirs = {(flow.backend, flow.destination.zone): self.counts[flow] for flow in live}
        for flow in self.counts.keys() - live:
            if (flow.backend, flow.source.zone, flow.destination.zone) not in series:
                count = self.counts.pop(flow)
                if heir := heirs.get((flow.backend, flow.destination.zone)):
                    heir.timed += count.timed
                    heir.milliseconds += count.milliseconds

    def _open(self, key: tuple[Flow, Ref | None, str, int]) -> _Sum:
        total = self._sums[key] = _Sum(Line(*key), Load(), self.counts[key[0]])
        self.loads.add(total.line, total.load)
        return total

    def _subtract(self, report: _Report) -> None:
        rows = zip(report.sums, *[iter(report.values)] * _FIELDS, strict=True)
        for total, requests, successes, errors, active, timed, ms, retries, lost in rows:
            load = total.load
            load.requests -= requests
            load.successes -= successes
            load.errors -= errors
            load.in_progress -= active
            load.timed -= timed
            load.milliseconds -= ms
            load.retries -= retries
            load.abandoned -= lost
            total.reporters -= 1
            if not total.reporters:
                del self._sums[astuple(total.line)]
                self.loads.remove(total.line)


def rates_of(lines: Iterable[tuple[Line, Load]]) -> dict[Flow, float]:
    """Requests a second."""
    rates: dict[Flow, float] = {}
    for line, load in lines:
        if rate := round(load.requests, 3):
            rates[line.flow] = rates.get(line.flow, 0) + rate
    return rates


def _abandoned(line: Reading, in_progress_before: float) -> float:
    """A fall in those in progress is left out: it may be streams that were answered long ago."""
    unanswered = line.requests - max(line.successes + line.errors, line.timed)
    return max(0, unanswered - max(0, line.in_progress - in_progress_before)) / line.seconds


def _plausible(lines: list[tuple[Flow, Reading]]) -> bool:
    rate = in_progress = 0.0
    for _, line in lines:
        rate += max(line.requests, line.errors, line.successes, line.timed) / line.seconds
        in_progress += line.in_progress
    return rate <= MAX_RATE and in_progress <= _MAX_IN_PROGRESS
