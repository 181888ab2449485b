"""Looks for trouble every second, whether or not a page is open, and shares it with peers."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator

from xds.graph.graph import Graph
from xds.model.history import Episode, Presence
from xds.model.ref import Ref
from xds.model.results import Key
from xds.monitor.clients.results import ClientResults
from xds.monitor.history import History
from xds.monitor.issues import Health, Issue, client_issues, serving_issues
from xds.monitor.lost_proxies import IDS_NAMED, LostProxies
from xds.monitor.monitor import BackendMonitor
from xds.monitor.pacing import paced
from xds.monitor.serving import Serving
from xds.peers.messages import News, NewsQuery
from xds.server.connection import Connection
from xds.translate.backends.drained_proxies import drains_on_proxies
from xds.translate.gateway.gateways import our_gateways
from xds.translate.routes.verdict import Cause

log = logging.getLogger(__name__)

_TICK = 1.0  # seconds
_REST_FACTOR = 100  # times the CPU that a look took
_LONGEST_REST = 5.0
_PEER_SILENT = 20


class Recorder:
    def __init__(
        self,
        graph: Graph,
        monitor: BackendMonitor,
        clients: ClientResults,
        connections: Collection[Connection],
    ) -> None:
        self.history = History(time.time())
        self._graph, self._monitor, self._clients = graph, monitor, clients
        self._connections = connections
        self._lost = LostProxies()
        self._present: list[Presence] = []
        self._elsewhere: dict[str, tuple[float, list[Presence]]] = {}
        self._clocks: dict[str, float] = {}  # each peer's, when it last answered
        self._unusual: tuple[int, list[Key]] = (-1, [])  # by the monitor's revision

    async def run(self, ready: asyncio.Event) -> None:
        await ready.wait()
        look_at = 0.0
        while True:
            await asyncio.sleep(_TICK)
            try:
                self._clients.tick(time.monotonic())
                sums = self._clients.take_sums()
                if sums.requests and self.history.writes(time.time()):
                    self.history.count(sums, time.time())
                if time.monotonic() >= look_at:
                    began = time.thread_time()
                    await self._look()
                    rest = min((time.thread_time() - began) * _REST_FACTOR, _LONGEST_REST)
                    look_at = time.monotonic() + rest
            except Exception:  # what is served must not end for a fault in what is shown
                self._graph.failed["history"] += 1
                log.exception("internal error in the history")

    # Between replicas.

    def query(self, replica: str) -> NewsQuery:
        return NewsQuery(self._clocks.get(replica, 0), self.history.copied_until(replica))

    def answer(self, query: NewsQuery, now: float) -> News:
        chronicle = self.history.tell(query.history)
        return News(now, self._clients.since(query.batches), self._present, chronicle)

    def hear(self, replica: str, news: News, now: float) -> None:
        if news.clock > self._clocks.get(replica, 0):
            self._clocks[replica], self._elsewhere[replica] = news.clock, (now, news.present)
            for batch in news.batches:
                self._clients.hear(batch, now)
            self.history.hear(replica, news.chronicle, time.time())

    def gone(self, replica: str) -> None:
        self._elsewhere.pop(replica, None)
        self.history.gone(replica)

    async def _look(self) -> None:
        now = time.monotonic()
        self._present = self._presence()
        self._elsewhere = {r: e for r, e in self._elsewhere.items() if e[0] > now - _PEER_SILENT}
        self._clocks = {r: clock for r, clock in self._clocks.items() if r in self._elsewhere}
        present = [*self._present, *(p for _, each in self._elsewhere.values() for p in each)]
        troubles = list(self._lost.lost(present, self._wanted, now))
        if self.history.writes(time.time()):
            troubles += [*await self._of_backends(now), *self._of_routes_and_drains()]
            if self.history.writes(time.time()):
                self.history.note(troubles, time.time())

    def _presence(self) -> list[Presence]:
        ids: defaultdict[tuple[Ref | None, str], list[str]] = defaultdict(list)
        for connection in self._connections:
            if not (audience := connection.snapshot.audience).proxyless:
                ids[audience.gateway, audience.location.zone].append(connection.proxy.id)
        return [
            Presence(gateway.path if gateway else "", zone, len(each), (*sorted(each)[:IDS_NAMED],))
            for (gateway, zone), each in ids.items()
            if zone.isprintable() and (gateway is None or self._serves(gateway.path))
        ]

    def _wanted(self, group: Presence) -> bool:
        """A drain takes a zone's proxies away on purpose."""
        if not group.gateway or not self._serves(group.gateway):
            return not group.gateway
        drains = drains_on_proxies(self._graph, Ref("Gateway", *group.gateway.split("/")))
        return not any(drain.zone.zone == group.zone for drain in drains)

    def _serves(self, gateway: str) -> bool:
        return not gateway or Ref("Gateway", *gateway.split("/")) in self._graph.derive(
            our_gateways
        )

    async def _of_backends(self, now: float) -> list[Episode]:
        monitor, found = self._monitor, dict[tuple[Health, str], Issue]()
        if self._unusual[0] != monitor.revision:
            keys = [
                key
                for key, report in monitor.reports.items()
                if report.in_use
                and any(s.serving is not Serving.PREFERRED for _, s in report.zones)
            ]
            self._unusual = monitor.revision, keys
        async for key in paced({*self._unusual[1], *self._clients.doubtful()}):
            if report := monitor.reports.get(key):
                got, least = self._clients.of(key, now), self._clients.successes(key)
                for issue in (*serving_issues(report), *client_issues(got, least)):
                    first = found.setdefault((issue.kind, str(report.upstream.primary)), issue)
                    first.zones = tuple(sorted({*first.zones, *issue.zones}))
        return [Episode(i.state, name, i.zones, i.reason) for (_, name), i in found.items()]

    def _of_routes_and_drains(self) -> Iterator[Episode]:
        for fault in self._monitor.failing_routes.current:
            guarded = fault.cause in (Cause.CLOSED, Cause.WITHHELD)
            yield Episode("closed" if guarded else "refused", str(fault.route), (), fault.reason)
        for backend, drain in self._monitor.drains.current:
            state = Health.DRAINED if drain.enforced else Health.SICK
            subject = f"{drain.subject} of {backend}" if backend else drain.subject
            yield Episode(
                state.label, subject, (), f"{drain.origin}: {drain.evidence or 'by hand'}"
            )
