"""The one place where the server's parts are wired together."""

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, suppress

from msgspec import Struct

from xds.admin.access import Access
from xds.admin.running import Running
from xds.admin.server import Admin
from xds.graph.graph import Graph
from xds.graph.warming import warmed
from xds.load.timers import LoadTimers
from xds.load.zone_drains import DrainTimer
from xds.model.address import Address
from xds.model.certificates import Issuing
from xds.model.envoy_gateway import Patching
from xds.model.fleet import Provisioning
from xds.model.limits import Limits
from xds.model.settings import Settings
from xds.monitor.clients.results import ClientResults
from xds.monitor.monitor import BackendMonitor
from xds.monitor.placement import Placement
from xds.monitor.problems import Problems
from xds.monitor.recorder import Recorder
from xds.peers.acceptance import ListenerReplies, publish_acceptance
from xds.peers.client import PeerClient
from xds.peers.exchange import Exchange
from xds.peers.questions import Questions
from xds.peers.service import peer_rpc
from xds.reconcile.reconciler import Reconciler
from xds.resources.warm_up import gateway_resources
from xds.server.access_logs import AccessLogs
from xds.server.connection import Shared
from xds.server.counters import Counters
from xds.server.discovery import Discovery
from xds.server.health import health_rpcs
from xds.server.hook import Hook, HookConfig
from xds.server.load_reports import LoadReports
from xds.server.proxies import OnePerProxy
from xds.server.tls import Certificates, TlsFiles
from xds.server.transport import Transport
from xds.snapshots.cache import SnapshotCache
from xds.sources.kubernetes.scope import Cluster
from xds.sources.overlay import overlay
from xds.sources.source import Source

log = logging.getLogger(__name__)

_WARM_SECONDS = 15  # proxies retry at least every 5 s, and from then on hold what they use


class Config(Struct, frozen=True, kw_only=True):
    listen: Address
    admin: Address
    admin_access: Access = Access()
    settings: Settings = Settings()
    limits: Limits = Limits()
    tls: TlsFiles | None = None
    hook: HookConfig | None = None
    peers: Address | None = None  # port 0 for the same port as ours
    cluster: Cluster | None = None
    issuing: Issuing | None = None  # in place of `tls`
    provisioning: Provisioning | None = None
    patching: Patching | None = None
    token_listen: Address | None = None  # with TLS, our port for proxies that have tokens
    max_connection_age: float | None = None  # seconds


class App:
    def __init__(self, config: Config, sources: Sequence[Source]) -> None:
        self._config = config
        self._ready, self._all_synced = asyncio.Event(), asyncio.Event()
        counters, limits = Counters(), config.limits

        self._graph = Graph(config.settings)
        certificates = Certificates(config.tls, counters) if config.tls else None
        self._controller = self._issuer = None
        if config.cluster:
            from xds.controller.controller import Controller
            from xds.controller.issuer import Issuer

            if config.issuing:
                self._issuer = Issuer(config.issuing, config.cluster.kubeconfig)
                certificates = Certificates(self._issuer.bundle, counters)
            authorities = certificates.authorities if certificates else None
            self._controller = Controller(
                config.cluster,
                self._graph,
                config.provisioning,
                authorities,
                self._issuer,
                config.patching,
            )
            sources = [*sources, self._controller]
        self._certificates = certificates
        self._sources = sources
        self._unsynced = len(sources) + bool(config.peers)
        self._hook = Hook(config.hook, counters, self._publish) if config.hook else None
        amendments = self._hook.amendments if self._hook else None
        cache = SnapshotCache(
            self._graph, limits, amendments, asyncio.get_running_loop().call_later
        )
        self._reconciler = reconciler = Reconciler(self._graph, cache)
        self._drains = DrainTimer(self._graph, reconciler.submit)
        shared = Shared(cache, limits, counters, lambda: reconciler.changed_at)
        discovery = Discovery(shared, self._ready)
        self._load = LoadTimers(self._graph, reconciler.submit, cache.arrivals.in_progress)
        demand = self._load.demand
        self._exchange = Exchange(
            demand, reconciler.submit, ListenerReplies(discovery.connections).by_gateway
        )
        self._questions = Questions(certificates)
        monitor = BackendMonitor(self._graph, shared.busy, cache.arrivals)
        clients = ClientResults(self._graph, monitor.names, demand)
        self._recorder = Recorder(self._graph, monitor, clients, discovery.connections)
        self._exchange.news = self._recorder
        rpcs = [
            *discovery.rpcs(),
            *LoadReports(demand, limits, cache.arrivals, shared.busy).rpcs(),
            *AccessLogs(limits, clients.record).rpcs(),
            *health_rpcs(self._ready, public=bool(config.patching)),
            peer_rpc(self._exchange),
            self._questions.rpc(),
        ]
        review = self._controller.review_token if self._controller else None
        self.transport = Transport(
            rpcs, certificates, limits, counters, review, config.max_connection_age
        )
        self._placement = Placement(self._graph, demand, monitor, self._questions)
        self._admin = Admin(
            Running(
                ready=self._ready,
                graph=self._graph,
                connections=OnePerProxy(discovery.connections),
                sources=sources,
                counters=counters,
                demand=demand,
                monitor=monitor,
                clients=clients,
                history=self._recorder.history,
                problems=Problems(self._graph, sources, discovery.reconnect_loops.problems),
                reconnect_loops=discovery.reconnect_loops,
                placement=self._placement,
                peers=self._questions,
            ),
            config.admin_access,
        )

    async def run(self, stop: asyncio.Event) -> None:
        """Serves until told to stop. A part that fails ends the whole, to be restarted."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._admin.stop)
            admin = await self._admin.start(self._config.admin)
            stack.push_async_callback(self.transport.stop)
            if self._issuer:
                await stack.enter_async_context(self._issuer)
            listen = await self.transport.start(self._config.listen, self._config.token_listen)
            stack.callback(self._ready.clear)
            log.info("xDS on %s, admin on http://%s", listen, admin)

            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(job) for job in self._jobs(listen)]
                await stop.wait()
                log.info("stopping")
                for task in tasks:
                    task.cancel()

    def _jobs(self, listen: Address) -> Iterator[Coroutine[None, None, None]]:
        yield self._reconciler.run()
        yield self._become_ready()
        yield self._admin.run()
        yield self._recorder.run(self._ready)
        yield self._placement.run()
        emits = overlay(len(self._sources), self._reconciler.submit)
        for source, emit in zip(self._sources, emits, strict=True):
            yield source.run(emit, self._synced)
        if self._hook:
            yield self._hook.run()
        if self._issuer:
            yield self._issuer.run()
        if peers := self._config.peers:
            name = self._questions.name = Address(peers.host, peers.port or listen.port)
            client = PeerClient(self._exchange, name, self._certificates, self._leading)
            yield client.run()
            yield self._hear_peers(client)
        if self._controller:
            yield publish_acceptance(self._exchange, self._reconciler.submit, self._leading)

    def _leading(self) -> bool:
        return self._controller is not None and self._controller.leading

    async def _hear_peers(self, client: PeerClient) -> None:
        """Learns the peers' limits before serving, so that nothing is sent to a sick pod."""
        await client.first_answers()
        self._synced()

    def _publish(self) -> None:
        self._reconciler.submit(())

    def _synced(self) -> None:
        self._unsynced -= 1
        if not self._unsynced:
            self._reconciler.flush()
            self._all_synced.set()

    async def _become_ready(self) -> None:
        await self._all_synced.wait()
        async with warmed(self._graph, gateway_resources):
            # What exists now mostly stays, and scanning it again would pause every stream.
            gc.freeze()
            self._ready.set()
            log.info("ready")
            await asyncio.sleep(_WARM_SECONDS)
        gc.freeze()  # and so does what the first proxies have asked for


async def serve(config: Config, sources: Sequence[Source]) -> None:
    """Runs as the whole process, until SIGTERM or SIGINT."""
    gc.set_threshold(50_000, 20, 20)
    # Each proxy is a socket, and the usual soft limit is 1,024 of them.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports no hard limit, but refuses that as the soft one
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await App(config, sources).run(stop)
