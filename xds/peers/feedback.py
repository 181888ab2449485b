"""Connects load measurement to its RPCs: proxies' reports, and the exchange between replicas."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.load.timers import LoadTimers
from xds.model.address import Address
from xds.model.limits import Limits
from xds.model.proxy import Proxy
from xds.peers.load import Peers, peer_rpcs
from xds.server.gate import Rpc
from xds.server.load_reports import LoadReports
from xds.server.tls import Certificates

_WAIT_FOR_PEERS = 3  # seconds


class Feedback:
    def __init__(
        self,
        graph: Graph,
        submit: Callable[[Iterable[Change]], None],
        limits: Limits,
        crowded: Callable[[], bool] = lambda: False,
    ) -> None:
        self._crowded = crowded
        self._limits = limits
        self._submit = submit
        self._peers: Peers | None = None
        self._timers = LoadTimers(graph, submit, self._wake_peers)
        self.demand = self._timers.demand

    def rpcs(self) -> list[Rpc]:
        return [
            *LoadReports(self.demand, self._limits, self._crowded).rpcs(),
            *peer_rpcs(self.demand),
        ]

    async def ask_peers(
        self,
        name: Address,
        certificates: Certificates | None,
        heard: Callable[[], None] = lambda: None,
    ) -> None:
        """Runs until cancelled. Calls `heard` once the drains of the other replicas are submitted,
        so that a new replica can wait to serve until it would send nothing into a sick zone.
        """
        self._peers = peers = Peers(self.demand, name, certificates)
        async with asyncio.TaskGroup() as group:
            group.create_task(peers.run())
            with suppress(TimeoutError):
                await asyncio.wait_for(peers.heard.wait(), _WAIT_FOR_PEERS)
            if self.demand.peers_reporting:  # they know the drains, so no proxy need be asked
                self.demand.recall.stop()
            self._submit(self.demand.drainer.publish(time.monotonic()))
            heard()

    def resumed(self, proxy: Proxy, names: frozenset[str], versions: Sequence[bytes]) -> bool:
        """A proxy reconnects with these assignments. Returns whether drains were submitted."""
        now = time.monotonic()
        if not self.demand.recall.hear(proxy, names, versions, now):
            return False
        self._submit(self.demand.drainer.publish(now))
        self._timers.wake()
        return True

    def _wake_peers(self) -> None:
        if self._peers:
            self._peers.wake()
