"""A report on each backend that is followed, kept up to date just after the pushes."""

import asyncio
import logging
import time
from collections.abc import Callable

from xds.graph.cell import Held
from xds.graph.graph import Graph
from xds.model.location import Location
from xds.monitor.drain_status import Drains
from xds.monitor.failing_routes import FailingRoutes
from xds.monitor.pacing import paced
from xds.monitor.serving import UpstreamReport, report_on
from xds.monitor.serving_log import Move, log_moves, moves_between
from xds.monitor.watchlist import Key, Watchlist
from xds.monitor.zones import ZoneNames
from xds.snapshots.arrivals import Arrivals
from xds.translate.backends.demand import zones_with_nodes

log = logging.getLogger(__name__)

_DELAY = 0.1  # seconds after a change: its push goes first, and changes close together merge
_MOST_DELAYS = 20  # while a large push is still going out
# Reading this many cached values for the first time would hold up a fleet that is connecting.
_LARGE_GRAPH = 10_000


class BackendMonitor:
    def __init__(
        self,
        graph: Graph,
        pushing: Callable[[], bool] = lambda: False,
        arrivals: Arrivals | None = None,
    ) -> None:
        self._pushing, self._arrivals = pushing, arrivals
        self._wake = asyncio.Event()
        self.watchlist = Watchlist(graph, self._wake.set)
        self.names = ZoneNames()
        self.reports: dict[
            Key, UpstreamReport
        ] = {}  # a backend that may have changed has a new object
        self.moved_at: dict[Key, float] = {}  # when its priority 0 last changed in kind
        self.revision = 0
        self.drains = Drains(graph, self.names)
        self.failing_routes = FailingRoutes(graph, self._wake.set)
        self._graph = graph
        self._zones: Held[frozenset[Location]] | None = None
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        if self._arrivals and len(self._graph) > _LARGE_GRAPH:
            await asyncio.sleep(_DELAY)  # for the first of the waiting proxies
            await self._arrivals.ended()
        await self.catch_up()
        while True:
            await self._wake.wait()
            for _ in range(_MOST_DELAYS):
                await asyncio.sleep(_DELAY)
                if not self._pushing():
                    break
            self._wake.clear()
            await self.catch_up()

    async def catch_up(self, everything: bool = False) -> None:
        """Brings the reports up to date. With `everything`, they cover unused Services too."""
        async with self._lock:
            watchlist = self.watchlist
            await self.failing_routes.revise()
            if self._zones is None:
                self._zones = self._graph.hold(watchlist, None, zones_with_nodes)
                watchlist.start()
                self.drains.start()
            if self._zones.value != self.names.of_nodes:
                self.names.learn(self._zones.value)
                watchlist.stale.update(dict.fromkeys(self.reports))
            if everything:
                watchlist.ask_for_all()
            watchlist.revise()
            async for holding in paced(list(watchlist.unread)):
                watchlist.read(holding)
            moved = {
                key: m async for key in paced(list(watchlist.stale)) if (m := self._update(key))
            }
            if moved:
                self._log(moved)
            if self.names.release_unused(z for r in self.reports.values() for z, _ in r.zones):
                unnamed = (key for key, report in self.reports.items() if "" in dict(report.zones))
                watchlist.stale.update(dict.fromkeys(unnamed))
                self._wake.set()

    def distinct(self) -> list[UpstreamReport]:
        """Returns the reports, less unused Service ports that a backend in use already covers."""
        reports = self.reports.values()
        told = {status.name for report in reports if report.in_use for status in report.backends}
        return [r for r in reports if r.in_use or r.upstream.primary not in told]

    def monitored(self) -> list[UpstreamReport]:
        """Returns the reports for metrics and logs, whether or not someone has the page open."""
        if self.watchlist.few_services:
            return self.distinct()
        return [report for report in self.reports.values() if report.in_use]

    def _update(self, key: Key) -> tuple[Move, ...]:
        del self.watchlist.stale[key]
        self.revision += 1
        before, upstream = self.reports.get(key), self.watchlist.upstream(key)
        if upstream is None:
            self.reports.pop(key, None)
            self.moved_at.pop(key, None)
            return ()
        try:
            after = report_on(
                self._graph, upstream, key[1], self.watchlist.locations(key), self.names
            )
        except Exception:
            log.exception("kept the last report on %s", key[0])
            return ()
        self.reports[key] = after
        if before and before.zones != after.zones and _reordered(before, after):
            self.moved_at[key] = time.monotonic()
        return moves_between(before, after) if before else ()

    def _log(self, moved: dict[Key, tuple[Move, ...]]) -> None:
        also = self.distinct() if self.watchlist.few_services else ()
        wanted = {id(report) for report in also}
        reports = ((self.reports[key], moves) for key, moves in moved.items())
        log_moves([(r, moves) for r, moves in reports if r.in_use or id(r) in wanted])


def _reordered(before: UpstreamReport, after: UpstreamReport) -> bool:
    """Whether some zone's priority 0 changed, or what decided it, as a drain does."""
    was = dict(before.zones)
    return any(
        (was[zone].serving, was[zone].backups, was[zone].origins)
        != (to.serving, to.backups, to.origins)
        for zone, to in after.zones
        if zone in was
    )
