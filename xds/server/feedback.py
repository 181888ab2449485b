"""Connects load measurement to its RPCs: proxies' reports, and the exchange between replicas."""

from collections.abc import Callable, Iterable

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.load.timers import LoadTimers
from xds.model.address import Address
from xds.model.limits import Limits
from xds.server.gate import Rpc
from xds.server.load_reports import LoadReports
from xds.server.peers import Peers, peer_rpcs
from xds.server.tls import Certificates


class Feedback:
    def __init__(
        self, graph: Graph, submit: Callable[[Iterable[Change]], None], limits: Limits
    ) -> None:
        self._limits = limits
        self._peers: Peers | None = None
        self.demand = LoadTimers(graph, submit, self._wake_peers).demand

    def rpcs(self) -> list[Rpc]:
        return [*LoadReports(self.demand, self._limits).rpcs(), *peer_rpcs(self.demand)]

    async def ask_peers(self, name: Address, certificates: Certificates | None) -> None:
        """Runs until cancelled."""
        self._peers = Peers(self.demand, name, certificates)
        await self._peers.run()

    def _wake_peers(self) -> None:
        if self._peers:
            self._peers.wake()
