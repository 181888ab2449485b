"""From load reports, connected proxies and other replicas to inputs of the graph."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice
from uuid import uuid4

from msgspec import Struct, field

from xds.graph.view import Change, View
from xds.load.attribution import Attribution
from xds.load.loop.control import ControlLoop
from xds.load.loop.limiter import PodLoads, Terms
from xds.load.proxy_counts import ProxyCounter
from xds.load.schedule import Schedule, work_of
from xds.load.smoothing import WINDOW
from xds.load.store import Loads, LoadStore, rates_of
from xds.load.work import Meter
from xds.model.backend import Backend, BackendName
from xds.model.demand import Demand, LoadIsReported, ProxyGroup
from xds.model.evidence import Observation
from xds.model.location import Location
from xds.model.pod_limits import PodLimits
from xds.model.proxy import Audience, Subscriber
from xds.model.ref import Ref
from xds.model.traffic import Flow, Line, Load, Reading
from xds.resources.assignments import loads_under

log = logging.getLogger(__name__)

TICK = 1.0  # seconds
_METERED_PER_TICK = 100  # Services; more take turns
_HURRY = 6  # seconds for which more proxies report fast, after a limit has changed
_UNUSED_CLUSTERS = 300  # seconds between looks for them


class PeerLoad(Struct):
    """What another replica's proxies report and use."""

    until: float = 0  # when it is forgotten, unless that replica answers again
    reporting: bool = False
    loads: Loads = field(default_factory=Loads)
    proxy_groups: tuple[ProxyGroup, ...] = ()


class LiveDemand:
    """Turns load reports and counts of proxies into demand and limits, with no I/O.

    `wake` asks for `tick` to be called each TICK for as long as `busy` holds.
    """

    def __init__(
        self, view: View, wake: Callable[[], None], arriving: Callable[[], bool] = lambda: False
    ) -> None:
        self.on_observation: Callable[[Observation, float], None] = lambda *_: None
        self.store = LoadStore()
        self.schedule = Schedule()
        self.loop = ControlLoop(self, uuid4().hex, time.time() - time.monotonic())
        self.failed: Counter[str] = Counter()  # faults in our own code, by part
        self._wake, self._arriving = wake, arriving
        self._view = view
        self._attribution = Attribution(view)
        self._refresh_at = 0.0
        self._peers: dict[str, PeerLoad] = {}
        self._counter = ProxyCounter(view)
        self._meters: dict[Ref, Meter] = {}  # the longest unread first
        self._ticks_reporting = 0

    @property
    def interval(self) -> int:
        """How often most proxies should report, in seconds."""
        return self.schedule.slow

    @property
    def peer_count(self) -> int:
        return len(self._peers)

    @property
    def proxy_groups(self) -> tuple[ProxyGroup, ...]:
        """This replica's proxies, by the Services that they use."""
        return self._counter.groups

    @property
    def reporting(self) -> bool:
        """Whether any proxy of any replica reports its load."""
        return bool(len(self.store)) or any(peer.reporting for peer in self._peers.values())

    @property
    def busy(self) -> bool:
        waiting = self.loop.busy or self._counter.stale
        return bool(len(self.store) or self._peers or self._meters or waiting)

    # What proxies say.

    def subscribed(self, subscriber: Subscriber, present: bool) -> None:
        self._counter.subscribed(subscriber, present)
        if present:
            self.schedule.expect(len(subscriber.names))
        self._wake()

    def join(self, reporter: Hashable, audience: Audience, now: float) -> None:
        source = self._attribution.source(audience.location)
        self.schedule.note(reporter, (audience.gateway, source), None, now)

    def source(self, stated: Location) -> Location:
        """The zone of a proxy, from a bounded set."""
        return self._attribution.source(stated)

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
        """Records a load report of `size` bytes, from a reporter that was told `interval`.

        Reporters with the same `proxy` are one witness to a sick pod.
        """
        readings, source = list(readings), self._attribution.source(audience.location)
        self.schedule.note(reporter, (audience.gateway, source), work_of(len(readings), size), now)
        until = now + lifetime(max(interval, self.schedule.interval(reporter)))
        flows = self._attribution.flows(audience, readings)
        if lines := self.store.record(reporter, flows, now, until, audience.gateway):
            self._observe(proxy or f"{self.loop.replica} {hash(reporter)}", audience, lines, now)
        self._wake()

    def _observe(
        self, proxy: str, audience: Audience, lines: list[tuple[Flow, Reading]], now: float
    ) -> None:
        seconds = max(reading.seconds for _, reading in lines)
        if seconds > self.schedule.fast + 2:  # too old to tell how a pod is now
            return
        of_gateway = audience.gateway is not None
        if found := self.loop.watch.samples(lines, self.schedule.small, of_gateway, now):
            seen = Observation(proxy, lines[0][0].source, now - seconds, seconds, [*found.items()])
            self.loop.observe(seen)
            self.on_observation(seen, now)

    # What other replicas say.

    def hear(self, replica: str, load: PeerLoad) -> None:
        self._peers[replica] = load
        self._wake()

    # Loads, as last reported to this replica and to the others.

    def rates(self) -> dict[Flow, float]:
        """The requests a second of each flow."""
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

    def offered(self, backend: BackendName) -> Mapping[Location, float]:
        rates: dict[Location, float] = defaultdict(float)
        for line, load in self._on(backend.ref):
            if line.flow.backend == backend and load.requests > 1e-3:
                rates[line.flow.source] += load.requests
        return rates

    def terms(self, backend: BackendName) -> Terms | None:
        return self._attribution.terms(backend)

    def pod_loads(self, backend: Backend, limits: PodLimits) -> PodLoads:
        return loads_under(self._view, backend, limits)

    def _on(self, service: Ref) -> Iterator[tuple[Line, Load]]:
        for loads in self._all_loads():
            yield from loads.by_service.get(service, {}).items()

    def _all_loads(self) -> list[Loads]:
        return [self.store.loads, *(peer.loads for peer in self._peers.values())]

    # Inputs of the graph.

    def tick(self, now: float) -> list[Change]:
        """Returns the inputs that have changed enough to matter."""
        for reporter in self.store.expire(now):
            self.schedule.leave(reporter)
        self._peers = {name: peer for name, peer in self._peers.items() if peer.until >= now}
        if now >= self._refresh_at:
            self._refresh_at = now + _UNUSED_CLUSTERS
            self._attribution.refresh()
        changes: list[Change] = []
        for part in (self._control, self._measure_demand, self._count_proxies):
            try:
                changes += part(now)
            except Exception:  # a fault in one must not stop the others
                self.failed[part.__name__.lstrip("_")] += 1
                log.exception("internal error in %s", part.__name__)
        return changes

    def _control(self, now: float) -> list[Change]:
        changes = self.loop.tick(now, self._peers)
        self.schedule.tick(hurry=now < self.loop.acted_at + _HURRY)
        return [*changes, *self._attribution.measured(time.time())]

    def _measure_demand(self, now: float) -> Iterator[Change]:
        # While a fleet's first reports come in, their sum says little of where demand is.
        early = self.interval > 1 and self._ticks_reporting < 1.2 * self.interval + WINDOW
        partial = early and len(self.store) < 0.97 * len(self.schedule)
        for loads in () if partial else self._all_loads():
            for service, lines in loads.by_service.items():
                if service not in self._meters and any(line.flow.balanced for line in lines):
                    self._meters[service] = Meter()
        # Where most proxies report slowly, their sum changes little from one tick to the next.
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
        elsewhere = (group for peer in self._peers.values() for group in peer.proxy_groups)
        yield from self._counter.tick(elsewhere, self._arriving(), now)
        was_reported = self._ticks_reporting > WINDOW
        self._ticks_reporting = self._ticks_reporting + 1 if self.reporting else 0
        if was_reported != (self._ticks_reporting > WINDOW):
            yield Change(LoadIsReported, (), None if was_reported else LoadIsReported())


def lifetime(interval: float) -> float:
    """The seconds for which news stays valid, if it is due at this interval."""
    return 3 * interval + 2
