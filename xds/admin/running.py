"""The parts of a running server that the admin port reads."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xds.graph.graph import Graph
from xds.load.demand import LiveDemand
from xds.monitor.clients.results import ClientResults
from xds.monitor.history import History
from xds.monitor.monitor import BackendMonitor
from xds.monitor.placement import Placement
from xds.monitor.problems import Problems
from xds.peers.questions import Questions
from xds.server.connection import Connection
from xds.server.counters import Counters
from xds.server.reconnects import ReconnectLoops
from xds.sources.source import Source


@dataclass(frozen=True)
class Running:
    ready: asyncio.Event
    graph: Graph
    connections: Collection[Connection]
    sources: Sequence[Source]
    counters: Counters
    demand: LiveDemand
    monitor: BackendMonitor
    clients: ClientResults
    history: History
    problems: Problems
    reconnect_loops: ReconnectLoops
    placement: Placement
    peers: Questions
