"""Pods, servers, one Envoy in each zone, and steady traffic through them, all on loopback."""

import asyncio
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any, Self

from bench.traffic.native import native_bootstrap
from bench.traffic.wire import POD_PORT, Clients, Pod
from tests.support import objects
from tests.support.envoy import Envoy, own_address
from tests.support.server import Server
from tests.support.traffic import wait_for_answer

ZONES = ("zone-a", "zone-b", "zone-c")
_PORT, _XDS_PORT = 10080, 18000


@dataclass(frozen=True)
class Sample:
    """Requests by the zone that they came from and the pod that got them."""

    counts: Counter[tuple[str, Pod]]
    pods: Sequence[Pod]

    def share(self, which: Callable[[str, Pod], bool], source: str = "") -> float:
        counts = {key: n for key, n in self.counts.items() if source in ("", key[0])}
        return sum(n for key, n in counts.items() if which(*key)) / max(1, sum(counts.values()))

    def cross_zone(self, source: str = "") -> float:
        return self.share(lambda zone, pod: pod.zone != zone, source)

    @property
    def hottest_pod(self) -> float:
        return len(self.pods) * max(self.share(lambda _, p, x=x: p is x) for x in self.pods)


class Rig:
    """With two replicas, zone-a's proxy is on the first and the others on the second."""

    def __init__(
        self,
        layout: Sequence[int],
        policy: Mapping[str, Any] | None,  # None for Envoy's own zone-aware routing
        replicas: int = 1,
        backup: bool = False,
    ) -> None:
        self._layout, self._policy, self._replicas, self._backup = layout, policy, replicas, backup
        self._stack = ExitStack()
        self._clients: dict[str, Clients] = {}
        self.servers: list[Server] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.pods = [
                Pod(f"{zone}-{number}", zone)
                for zone, count in zip(ZONES, self._layout, strict=True)
                for number in range(count)
            ]
            self.backups = [Pod("backup", ZONES[0])] if self._backup else []
            self._start_pods(stack)
            self.envoys = self._native(stack) if self._policy is None else self._served(stack)
            for envoy in self.envoys.values():
                envoy.wait_ready()
                wait_for_answer(envoy.url(_PORT))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def send(self, rates: Sequence[float]) -> None:
        """Starts or changes the requests a second from each zone."""
        for zone, rate in zip(ZONES, rates, strict=False):
            if zone not in self._clients:
                self._clients[zone] = Clients(zone, rate)
                running = self._clients[zone].run(self.envoys[zone].address, _PORT)
                self._stack.callback(asyncio.run_coroutine_threadsafe(running, self._loop).cancel)
            self._clients[zone].rate = rate

    def between(self, start: float, end: float) -> Sample:
        counts = Counter(
            (zone, pod)
            for pod in (*self.pods, *self.backups)
            for when, zone in pod.arrivals[:]
            if start <= when < end
        )
        return Sample(counts, self.pods)

    def watch(self, seconds: float) -> Sample:
        start = time.monotonic()
        time.sleep(seconds)
        return self.between(start, start + seconds)

    def wait_for(self, wanted: Callable[[Sample], bool], window: float = 2) -> Sample:
        """Until the requests of the last so many seconds are as wanted."""
        deadline = time.monotonic() + 90
        sample = self.watch(window)
        while not (sample.counts and wanted(sample)):
            if (now := time.monotonic()) > deadline:
                raise TimeoutError(f"still {dict(sample.counts)}")
            time.sleep(0.25)
            sample = self.between(now - window, now)
        return sample

    @property
    def failures(self) -> int:
        return sum(clients.failures for clients in self._clients.values())

    def counted(self, pattern: str) -> int:
        """The sum, over the Envoys, of the counters of the web cluster that end like this."""
        wanted = re.compile(rf"^cluster\.\S*web\S*\.{pattern}: (\d+)$", re.MULTILINE)
        pages = (envoy.admin("/stats?filter=web") for envoy in self.envoys.values())
        return sum(int(value) for page in pages for value in wanted.findall(page))

    def set_unready(self, *zones: str) -> None:
        for server in self.servers:
            server.write(*self.manifests(zones))

    def manifests(self, unready: Sequence[str] = ()) -> list[dict[str, Any]]:
        web = [objects.endpoint(p.address, p.zone, ready=p.zone not in unready) for p in self.pods]
        spare = [objects.endpoint(pod.address, pod.zone) for pod in self.backups]
        return [
            *(objects.node(f"node-{zone}", zone, "region-1") for zone in ZONES),
            objects.gateway(port=_PORT),
            objects.route("web", "web", backups=["spare"] * self._backup),
            objects.policy("Service", "web", **self._policy or {}),
            objects.service("web"),
            objects.endpoint_slice("web", web, POD_PORT),
            objects.service("spare"),
            objects.endpoint_slice("spare", spare, POD_PORT),
        ]

    def _start_pods(self, stack: ExitStack) -> None:
        """On a thread whose event loop the clients share."""
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def host() -> None:
            servers = [await pod.listen() for pod in (*self.pods, *self.backups)]
            started.set_result((asyncio.get_running_loop(), stop := asyncio.Event()))
            await stop.wait()
            for server in servers:
                server.close()

        thread = Thread(target=asyncio.run, args=(host(),), daemon=True)
        thread.start()
        self._loop, stop = started.result(60)
        stack.callback(thread.join, 60)
        stack.callback(self._loop.call_soon_threadsafe, stop.set)

    def _served(self, stack: ExitStack) -> dict[str, Envoy]:
        hosts = [own_address() for _ in range(self._replicas)]
        for host, other in zip(hosts, reversed(hosts), strict=True):
            # A lone replica finds itself, as it does under a headless Service.
            server = Server(self.directory / host, *self.manifests(), flags=["--peers", other])
            server.address = f"{host}:{_XDS_PORT}"
            stack.callback(kill_if_started, server)
            self.servers.append(server.start())
        envoys = {}
        for zone in ZONES:
            server = self.servers[0 if zone == ZONES[0] else -1]
            envoy = Envoy(server.address, gateway="shop/edge", zone=zone, wait=False)
            envoys[zone] = stack.enter_context(envoy)
        return envoys

    def _native(self, stack: ExitStack) -> dict[str, Envoy]:
        proxies = [(zone, own_address(), _PORT) for zone in ZONES]
        pods = [(pod.zone, pod.address, POD_PORT) for pod in self.pods]
        envoys = {}
        for proxy in proxies:
            zone, address, _ = proxy
            bootstrap = native_bootstrap(proxy, proxies, pods)
            envoys[zone] = stack.enter_context(Envoy(bootstrap=bootstrap, bind=address, wait=False))
        return envoys


def kill_if_started(server: Server) -> None:
    if hasattr(server, "process"):
        server.kill()
