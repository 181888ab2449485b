"""Takes in this replica's access logs and its peers' sums, and says what clients are getting."""

from collections import defaultdict, deque
from collections.abc import Iterator

from xds.graph.cell import Cells
from xds.load.demand import LiveDemand
from xds.model.history import Point
from xds.model.proxy import Proxy
from xds.model.results import Batch, Key
from xds.monitor.clients.recent import KEEP, Got, Recent
from xds.monitor.clients.tallies import Tallies
from xds.monitor.zones import ZoneNames
from xds.protocol.access_logs import Entry

_KEEP_BATCHES = 8  # seconds, for peers to ask for them
_KEEP_COUNTS, _SWEEP = 900, 60


class Counted:
    """This replica's counters, each with the time when it last grew."""

    def __init__(self) -> None:
        self.bytes: dict[tuple[str, str, str], tuple[float, float]] = {}  # by backend and zones
        self.requests: dict[tuple[str, str, str], tuple[float, float]] = {}
        self.failures: dict[tuple[str, str, str], tuple[float, float]] = {}

    def add(self, batch: Batch, now: float) -> None:
        for each in batch.logged:
            for backend, by_zone in each.bytes.items():
                for zone, size in by_zone.items():
                    path = backend, each.source, zone
                    self.bytes[path] = self.bytes.get(path, (0, 0))[0] + size, now
            if each.tally.requests:
                gateway = each.key[1].path if each.key[1] else ""
                labels = each.primary, gateway, each.source
                for table, count in (
                    (self.requests, each.tally.requests),
                    (self.failures, each.tally.failures),
                ):
                    table[labels] = table.get(labels, (0, 0))[0] + count, now

    def forget(self, before: float) -> None:
        for table in (self.bytes, self.requests, self.failures):
            for labels in [labels for labels, (_, at) in table.items() if at < before]:
                del table[labels]


class ClientResults:
    """Times are monotonic."""

    def __init__(self, cells: Cells, names: ZoneNames, demand: LiveDemand) -> None:
        self.counted = Counted()
        self._names, self._demand = names, demand
        self._tallies = Tallies(cells, names)
        self._recent: dict[Key, dict[str, Recent]] = {}
        self._doubtful: set[Key] = set()
        self._sums = Point(0)
        self._batches: deque[tuple[float, Batch]] = deque()
        self._swept = 0.0

    def record(self, proxy: Proxy, entries: list[Entry]) -> None:
        if gateway := proxy.audience.gateway:
            source = self._names.name(self._demand.source(proxy.audience.location))
            self._tallies.add(f"{proxy.cluster} {proxy.id}", gateway, source, entries)

    def tick(self, now: float) -> None:
        """Each second."""
        if self._tallies:
            batch = self._tallies.take()
            self._batches.append((now, batch))
            self.counted.add(batch, now)
            self.hear(batch, now)
        while self._batches and self._batches[0][0] < now - _KEEP_BATCHES:
            self._batches.popleft()
        if now > self._swept + _SWEEP:
            self._swept = now
            self._sweep(now)

    def since(self, then: float) -> list[Batch]:
        """This replica's own, for a peer."""
        return [batch for at, batch in self._batches if at > then]

    def hear(self, batch: Batch, now: float) -> None:
        sums = self._sums
        for each in batch.logged:
            by_source = self._recent.setdefault(each.key, {})
            recent = by_source.get(each.source) or by_source.setdefault(each.source, Recent(now))
            recent.add(each, now)
            if recent.doubtful():
                self._doubtful.add(each.key)
            sums.requests += each.tally.requests
            sums.failures += each.tally.failures
            sums.timed += each.tally.timed
            sums.milliseconds += each.tally.milliseconds
            sums.local += each.local
            sums.crossing += each.crossing
        self._demand.loop.add_failures(batch.unreported, now)

    def of(self, key: Key, now: float) -> dict[str, Got]:
        """What an upstream's clients get, by their zone. Empty if no proxy logs any request."""
        return {zone: each.got(now) for zone, each in sorted(self._recent.get(key, {}).items())}

    def successes(self, key: Key) -> dict[str, float]:
        """By the clients' zone, from load reports, which unlike logs are never sampled."""
        found: dict[str, float] = defaultdict(float)
        for line, load in self._demand.loads(key[0]).items():
            if line.gateway == key[1]:
                found[self._names.name(line.flow.source)] += load.successes
        return found

    def upstreams(self) -> list[Key]:
        return list(self._recent)

    def doubtful(self) -> Iterator[Key]:
        """The upstreams whose clients may be in trouble."""
        for key in list(self._doubtful):
            if any(each.doubtful() for each in self._recent.get(key, {}).values()):
                yield key
            else:
                self._doubtful.discard(key)

    def take_sums(self) -> Point:
        """Of all requests since the last call."""
        sums, self._sums = self._sums, Point(0)
        return sums

    def _sweep(self, now: float) -> None:
        self._tallies.release_unused()
        self.counted.forget(now - _KEEP_COUNTS)
        for key, by_source in list(self._recent.items()):
            for zone in [zone for zone, each in by_source.items() if each.heard_at() < now - KEEP]:
                del by_source[zone]
            if not by_source:
                del self._recent[key]
