"""All that the page knows at one moment: reports, their load, and the routes that fail."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from msgspec.structs import replace

from xds.admin.page.overview import Backends, backends
from xds.admin.page.rows import Row, fault_issue, fault_row
from xds.admin.running import Running
from xds.model.location import Level, Location
from xds.model.ref import Ref
from xds.model.results import Key
from xds.monitor.drain_status import Drains
from xds.monitor.failing_routes import FailingRoute
from xds.monitor.issues import Issue, Traffic, by_route
from xds.monitor.load_average import LoadAverage
from xds.monitor.pacing import paced
from xds.monitor.path_load import RouteLoad
from xds.monitor.samples import Sample, samples
from xds.monitor.serving import UpstreamReport, report_on
from xds.resources.assignments import scope_of
from xds.translate.routes.verdict import Cause

_SAMPLE_EVERY = 0.9  # seconds; however many people have the page open
_FORGET_AFTER = 30.0  # seconds after the last of them closed it
_REST_FACTOR = 30  # times the CPU that collecting took
_LONGEST_REST = 4.0  # seconds

_Faults = dict[tuple[Ref | None, Ref | None], FailingRoute]  # by route and Gateway


@dataclass
class PageData:
    reports: dict[Key, UpstreamReport]
    traffic: Traffic
    faults: _Faults
    drains: Drains
    _listed: dict[tuple[str, int], Backends] = field(default_factory=dict)
    _drain_notices: list[str] | None = None

    async def backends(self, query: str, limit: int) -> Backends:
        if (query, limit) not in self._listed:
            reports = list(self.reports.values())
            found = await backends(reports, self.traffic, query, limit, self.more, self.routes())
            self._listed[query, limit] = found
        return self._listed[query, limit]

    def more(self, report: UpstreamReport) -> Sequence[Issue]:
        found = list(self.drains.issues(report))
        return found + [fault_issue(fault) for fault in self._shown_on(report)]

    async def drain_notices(self) -> list[str]:
        if self._drain_notices is None:
            self._drain_notices = await self.drains.notices(list(self.reports.values()))
        return self._drain_notices

    def routes(self) -> list[Row]:
        """The faults that no backend's row tells of."""
        shown = {fault for report in self.reports.values() for fault in self._shown_on(report)}
        return [fault_row(fault) for fault in self.faults.values() if fault not in shown]

    def _shown_on(self, report: UpstreamReport) -> list[FailingRoute]:
        """The fault of a backend's only route. One that shares it gets a row of its own."""
        fault = len(report.routes) == 1 and self.faults.get((report.routes[0], report.gateway))
        # A broken rule spares the backends of the route's other rules.
        return [fault] if fault and fault.cause is not Cause.RULE else []


class PageDataCache:
    """Collects the page's data on request, and does nothing while nobody has the page open."""

    def __init__(self, running: Running) -> None:
        self._running = running
        self._lock = asyncio.Lock()
        self._averages: dict[Key, LoadAverage] = {}
        self._traffic = Traffic({}, {})
        self._sampled_at = 0.0
        self._sources: dict[Key, frozenset[Location]] = {}  # the zones that load comes from
        self._widened: dict[Key, tuple[UpstreamReport, frozenset[Location], UpstreamReport]] = {}
        self._last: PageData | None = None
        self._last_until = 0.0
        self._forget: asyncio.TimerHandle | None = None

    async def get(self) -> PageData:
        """Returns the page's data. Data that was costly is given out again for a while."""
        async with self._lock:
            if self._last is None or time.monotonic() >= self._last_until:
                await self._running.monitor.catch_up(everything=True)
                began = time.thread_time()
                self._last = await self._collect()
                rest = min((time.thread_time() - began) * _REST_FACTOR, _LONGEST_REST)
                self._last_until = time.monotonic() + rest
            if self._forget:
                self._forget.cancel()
            self._forget = asyncio.get_running_loop().call_later(_FORGET_AFTER, self._clear)
            return self._last

    async def _collect(self) -> PageData:
        monitor = self._running.monitor
        if time.monotonic() - self._sampled_at > _SAMPLE_EVERY:
            await self._sample()
        reports = {report.key: report for report in monitor.distinct()}
        async for key in paced(list(self._traffic.loads)):
            if report := self._report(key):
                reports[key] = report
        faults: _Faults = {(f.route, f.gateway): f for f in monitor.failing_routes.current}
        return PageData(reports, self._traffic, faults, monitor.drains)

    def proxies(self, report: UpstreamReport) -> list[Location]:
        """Returns the locations of a backend's proxies, those of the other replicas included."""
        own = self._running.monitor.watchlist.locations(report.key)
        zones = {place.zone for place in own}
        others = [p for p in self._sources.get(report.key, ()) if p.zone not in zones]
        # Load tells a proxy's zone and no more, which is too little for a policy that reads more.
        scope = self._running.graph.derive(scope_of, report.upstream, report.gateway)
        return own if scope & {Level.NODE, Level.SUB_ZONE} else own + sorted(others)

    async def _sample(self) -> None:
        self._sampled_at = now = time.monotonic()
        demand, monitor = self._running.demand, self._running.monitor
        # A report that spans a move comes within one interval, and stands for another.
        lately = now - 2 * demand.interval - 1
        latest = await samples(self._running.graph, demand, monitor)
        loads: dict[Key, RouteLoad] = {}
        async for key in paced({*latest, *self._averages}):
            sample = latest.get(key) or Sample()
            if not sample.sources <= self._sources.get(key, frozenset()):
                self._sources[key] = self._sources.get(key, frozenset()) | sample.sources
            average, report = self._averages.setdefault(key, LoadAverage()), self._report(key)
            settling = monitor.moved_at.get(key, -inf) > lately
            if report and (steady := average.read(report, sample.loads, now, settling)):
                loads[key] = steady
            else:
                for table in (self._averages, self._sources, self._widened):
                    table.pop(key, None)
        clients = self._running.clients
        async for key in paced(clients.upstreams()):
            loads[key] = replace(loads.get(key) or RouteLoad(), clients=clients.of(key, now))
        self._traffic = await by_route(loads)

    def _report(self, key: Key) -> UpstreamReport | None:
        """Reports on a backend with load, also for the zones of other replicas' proxies."""
        monitor = self._running.monitor
        own, sources = monitor.reports.get(key), self._sources.get(key, frozenset())
        if own is None:
            return None
        known = self._widened.get(key)
        if known is None or known[0] is not own or known[1] is not sources:
            report, judged = own, dict(own.zones)
            if not own.subscribed or any(monitor.names.name(p) not in judged for p in sources):
                arguments = own.upstream, own.gateway, self.proxies(own), monitor.names
                report = replace(report_on(self._running.graph, *arguments), subscribed=True)
            known = self._widened[key] = own, sources, report
        return known[2]

    def _clear(self) -> None:
        self._averages, self._sources, self._widened = {}, {}, {}
        self._traffic, self._last = Traffic({}, {}), None
