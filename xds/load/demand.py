"""From load reports, connected proxies and other replicas to inputs of the graph."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from uuid import uuid4

from xds.graph.view import Change, View
from xds.load.attribution import Attribution
from xds.load.auto_drain import AutoDrainer
from xds.load.census import CensusTaker, added
from xds.load.exchange import Exchange, cuts_in
from xds.load.recall import Recall
from xds.load.schedule import Schedule, work_of
from xds.load.smoothing import WINDOW, reshaped
from xds.load.steps import Terms
from xds.load.store import Loads, LoadStore, rates_of
from xds.load.work import Meter
from xds.model.backend import BackendName
from xds.model.demand import ByZone, Census, Demand
from xds.model.location import Location
from xds.model.proxy import Audience, Subscriber
from xds.model.ref import Ref
from xds.model.sickness import Observation, Sample
from xds.model.traffic import Flow, Line, Load, PeerQuery, Reading, Summary
from xds.translate.backends.demand import zone_of

log = logging.getLogger(__name__)

TICK = 1.0  # seconds
_METERED_PER_TICK = 100  # Services; more take turns
_HURRY = 6  # seconds for which more proxies report promptly, after a sign of a sick zone
_UNUSED_CLUSTERS = 300  # seconds between looks for them


class LiveDemand:
    """Does no I/O. `wake` asks for `tick` to be called each TICK for as long as it is `busy`."""

    def __init__(self, view: View, wake: Callable[[], None]) -> None:
        self.replica = uuid4().hex
        self.store = LoadStore()
        self.schedule = Schedule()
        self.drainer = AutoDrainer(self, time.time() - time.monotonic())
        self.recall = Recall(view, self.drainer, time.monotonic())
        self.failed: Counter[str] = Counter()  # faults in our own code, by part
        self._wake = wake
        self._attribution = Attribution(view)
        self._refresh_at = 0.0
        self._exchange = Exchange()
        self._users = CensusTaker(view)
        self._connected: Counter[Location] = Counter()
        self._meters: dict[Ref, Meter] = {}  # the longest unread first
        self._ticks_reporting = 0
        self._census = Census(())

    @property
    def interval(self) -> int:
        """How often most proxies should report, in seconds."""
        return self.schedule.seldom

    @property
    def peer_count(self) -> int:
        return len(self._exchange.peers)

    @property
    def serving(self) -> bool:
        return bool(len(self._users) or self._connected)

    @property
    def reporting(self) -> bool:
        """Whether any proxy of any replica reports its load."""
        return bool(len(self.store)) or self.peers_reporting

    @property
    def peers_reporting(self) -> bool:
        return any(peer.reporting for peer in self._exchange.peers.values())

    @property
    def busy(self) -> bool:
        waiting = self.drainer.busy or self._users.busy
        return bool(len(self.store) or self._exchange.peers or self._meters or waiting)

    # What proxies say.

    def subscribed(self, subscriber: Subscriber, present: bool) -> None:
        self._users.subscribed(subscriber, present)
        if present:
            self.recall.subscribed(subscriber)
            self.schedule.expect(len(subscriber.names))
        self._wake()

    def count_proxy(self, audience: Audience, step: int) -> None:
        """A proxy whose subscriptions are not known has come (+1) or left (-1)."""
        zone = zone_of(audience.location)
        self._connected[zone] += step
        if not self._connected[zone]:
            del self._connected[zone]
        self._wake()

    def join(self, reporter: Hashable, audience: Audience, now: float) -> None:
        source = self._attribution.source(audience.location)
        self.schedule.note(reporter, (audience.gateway, source), None, now)

    def leave(self, reporter: Hashable) -> None:
        self.schedule.leave(reporter)
        self.store.forget(reporter)

    def report(
        self,
        reporter: Hashable,
        audience: Audience,
        readings: Iterable[Reading],
        now: float,
        interval: float,
        proxy: str = "",
        size: int = 0,
    ) -> None:
        """`interval` is the one that this reporter was told, and `size` the report's in bytes.

        Reporters with the same `proxy` are one witness to a sick zone.
        """
        readings, source = list(readings), self._attribution.source(audience.location)
        self.schedule.note(reporter, (audience.gateway, source), work_of(len(readings), size), now)
        until = now + _lifetime(max(interval, self.schedule.interval(reporter)))
        flows = self._attribution.flows(audience, readings)
        if lines := self.store.record(reporter, flows, now, until, audience.gateway):
            self._observe(proxy or f"{self.replica} {hash(reporter)}", lines, now)
        self._wake()

    def _observe(self, proxy: str, lines: list[tuple[Flow, Reading]], now: float) -> None:
        seconds = max(reading.seconds for _, reading in lines)
        prompt, wants = seconds <= self.schedule.prompt + 2, self.drainer.wants
        samples = [
            (flow.backend, flow.destination, _sample(reading))
            for flow, reading in lines
            if flow.judged and (prompt or wants(flow.backend)) and flow.destination.zone
        ]
        if samples:
            seen = Observation(proxy, lines[0][0].source, now - seconds, prompt, samples)
            self.drainer.observe(seen)
            self._exchange.keep(seen, now)

    # What replicas say to each other.

    def query(self, replica: str, now: float) -> PeerQuery:
        """What to ask of a peer that last answered as this replica."""
        return self._exchange.query(replica, now)

    def summary(self, query: PeerQuery | None = None, now: float = 0) -> Summary:
        reporting = bool(len(self.store))
        if query is None:
            proxies = _zoned(self._connected + self._users.by_zone())
            return Summary(self.replica, proxies, reporting, tuple(self.store.rates().items()))
        known = query.replica == self.replica
        whole = query.loads or not known
        return Summary(
            self.replica,
            (),
            reporting,
            (),
            clock=now,
            loads=tuple(self.store.loads) if whole else None,
            users=self._users.users if whole else None,
            observed=self._exchange.observed,
            observations=self._exchange.observations_after(query.observed if known else 0),
            cuts=tuple(self.drainer.cuts()),
        )

    def hear(self, summary: Summary, now: float, interval: float) -> None:
        for seen in self._exchange.hear(summary, now, now + _lifetime(interval)):
            self.drainer.observe(seen)
        self.drainer.adopt(cuts_in(summary, now), now)
        self._wake()

    # Loads, as last reported to this replica and to the others.

    def rates(self) -> dict[Flow, float]:
        """Requests a second."""
        return rates_of(chain.from_iterable(self._all_loads()))

    def clusters(self) -> set[str]:
        """The names of the assignments that have some load."""
        return {name for loads in self._all_loads() for name in loads.by_cluster if name}

    def loads(self, cluster: str) -> dict[Line, Load]:
        total: dict[Line, Load] = defaultdict(Load)
        for loads in self._all_loads():
            for line, load in loads.by_cluster.get(cluster, {}).items():
                total[line] += load
        return dict(total)

    def served(self, backend: BackendName) -> Mapping[Location, float]:
        rates: dict[Location, float] = defaultdict(float)
        for line, load in self._on(backend.ref):
            rates[line.flow.destination] += load.requests  # a Service's ports share its pods
        return rates

    def terms(self, backend: BackendName) -> Terms | None:
        return self._attribution.terms(backend)

    def knows(self, backend: BackendName) -> bool:
        return self._attribution.knows(backend)

    def drained_by_hand(self, backend: BackendName) -> Collection[Location]:
        return self._attribution.drained_by_hand(backend)

    def _on(self, service: Ref) -> Iterator[tuple[Line, Load]]:
        for loads in self._all_loads():
            yield from loads.by_service.get(service, {}).items()

    def _all_loads(self) -> list[Loads]:
        return [self.store.loads, *(p.loads for p in self._exchange.peers.values() if p.loads)]

    # Inputs of the graph.

    def tick(self, now: float) -> list[Change]:
        """Only what has changed enough to matter."""
        for reporter in self.store.expire(now):
            self.schedule.leave(reporter)
        self._exchange.expire(now)
        if now >= self._refresh_at:
            self._refresh_at = now + _UNUSED_CLUSTERS
            self._attribution.refresh()
        self.recall.tick(now)
        changes: list[Change] = []
        for part in (self._judge_zones, self._measure_demand, self._count_proxies):
            try:
                changes += part(now)
            except Exception:  # a fault in one must not stop the others
                self.failed[part.__name__.lstrip("_")] += 1
                log.exception("internal error in %s", part.__name__)
        return changes

    def _judge_zones(self, now: float) -> list[Change]:
        changes = self.drainer.tick(now, self.schedule.prompt, self.schedule.seldom)
        self.schedule.tick(hurry=now < self.drainer.pressed_at + _HURRY)
        return changes

    def _measure_demand(self, now: float) -> Iterator[Change]:
        # While a fleet's first reports come in, their sum says little of where demand is.
        early = self.interval > 1 and self._ticks_reporting < 1.2 * self.interval + WINDOW
        partial = early and len(self.store) < 0.97 * len(self.schedule)
        for loads in () if partial else self._all_loads():
            for service, lines in loads.by_service.items():
                if service not in self._meters and any(line.flow.balanced for line in lines):
                    self._meters[service] = Meter()
        # Where most proxies report seldom, their sum changes little from one tick to the next.
        count = _METERED_PER_TICK // 2 if self.interval > 30 else _METERED_PER_TICK
        for service in list(islice(self._meters, count)):
            meter = self._meters.pop(service)
            demand = meter.observe(self._on(service))
            if meter.idle:
                yield Change(Demand, (service,), None)
                continue
            self._meters[service] = meter
            if demand:
                yield Change(Demand, (service,), demand)

    def _count_proxies(self, now: float) -> Iterator[Change]:
        peers = self._exchange.peers.values()
        yield from self._users.tick((users for peer in peers for users in peer.users), now)
        proxies = added([_zoned(self._connected), *(peer.proxies for peer in peers)])
        self._ticks_reporting = self._ticks_reporting + 1 if self.reporting else 0
        census = Census(
            proxies
            if reshaped(dict(self._census.proxies), dict(proxies))
            else self._census.proxies,
            reporting=self._ticks_reporting > WINDOW,
        )
        if census != self._census:
            self._census = census
            yield Change(Census, (), census)


def _sample(reading: Reading) -> Sample:
    """A gRPC stream is timed when its answer begins, and counted a success only when it ends."""
    requests, errors, timed = reading.requests, reading.errors, reading.timed
    finished = reading.successes + errors
    # A refused connection is an error but was never sent, and must not hide one that hangs.
    refused = min(errors, finished - requests) if finished > requests else 0
    unanswered = requests + refused - (finished if finished > timed else timed)
    return Sample(
        requests + refused, errors, unanswered, reading.in_progress, timed, reading.milliseconds
    )


def _zoned(proxies: Mapping[Location, int]) -> ByZone:
    return tuple(sorted(item for item in proxies.items() if item[0].zone))


def _lifetime(interval: float) -> float:
    return 3 * interval + 2
