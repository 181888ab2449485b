"""One scene of a sick zone, under several methods side by side. Each has pods of its own."""

import asyncio
import tempfile
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any, Self

import uvloop
from msgspec import Struct

from bench.traffic.native import REMEDIES, remedies_bootstrap
from bench.traffic.patients import Ailment, Caller, WorkerPod
from bench.traffic.rig import ZONES, kill_if_started
from bench.traffic.wire import POD_PORT
from tests.support import objects
from tests.support.envoy import Envoy, own_address
from tests.support.server import Server
from tests.support.traffic import wait_for_answer

OURS, OBSERVE = "enabled", "observe"
METHODS = {
    OBSERVE: "PreferZone alone",
    "least": "Least request",
    "outlier": "Outlier detection",
    "orca": "load_aware_locality",
    OURS: "autoDrain",
}
_PORT, _XDS_PORT = 10080, 18000


@dataclass(frozen=True)
class Scene:
    title: str
    ailment: Ailment = Ailment()  # noqa: RUF009
    zones: int = 1  # that are sick
    workers: int = 32  # of each pod
    rate: float = 50  # requests a second from each zone
    replicas: int = 1
    streams: int = 0  # that the first zone's clients hold, in place of requests
    faulty_clients: bool = False  # half of the first zone's requests fail wherever they go


class Shares(Struct):
    """Of all requests."""

    failed: float
    slow: float
    cross_zone: float


class Ward:
    """With two replicas, the first zone's proxy is on one and the others on the second."""

    def __init__(self, scene: Scene, methods: Sequence[str] = tuple(METHODS)) -> None:
        self._scene, self._methods = scene, methods
        self.servers: list[Server] = []
        self.pods = {
            method: [
                WorkerPod(zone, scene.workers, method == "orca", seed)
                for seed, zone in enumerate(sorted(ZONES * 2))
            ]
            for method in methods
        }
        self._callers: dict[str, list[Caller]] = {method: [] for method in methods}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start_pods(stack)
            served, native = self._served(stack), self._native(stack)
            for method in self._methods:
                for zone, envoy in zip(
                    ZONES, native if method in REMEDIES else served, strict=True
                ):
                    envoy.wait_ready()
                    wait_for_answer(envoy.url(_PORT, f"/{method}"))
                    address, seed = (envoy.address, _PORT), ZONES.index(zone)
                    self._callers[method].append(Caller(zone, address, f"/{method}", seed))
            for first, *others in self._callers.values():
                streams, rate = self._scene.streams, self._scene.rate
                self._run(stack, first.hold(streams) if streams else first.send(rate))
                for caller in others:
                    self._run(stack, caller.send(rate))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def set_sick(self, sick: bool) -> float:
        """Returns the time."""
        for method, pods in self.pods.items():
            for pod in pods:
                ails = sick and pod.zone in ZONES[: self._scene.zones]
                pod.ailment = self._scene.ailment if ails else Ailment()
            faulty = sick and self._scene.faulty_clients
            self._callers[method][0].path = f"/{method}{'/faulty' * faulty}"
        return time.monotonic()

    def shares(self, method: str, start: float, end: float) -> Shares:
        """A request that no pod answered counts as failed, and not as crossing zones."""
        callers = self._callers[method]
        seen = [
            each for caller in callers for each in caller.outcomes[:] if start <= each.sent < end
        ]
        return Shares(
            round(sum(each.failed for each in seen) / len(seen), 4),
            round(sum(each.slow for each in seen) / len(seen), 4),
            round(sum(each.served_in not in ("", each.source) for each in seen) / len(seen), 4),
        )

    def kept(self, method: str, start: float, end: float, zone: str = ZONES[0]) -> float:
        """What reached a zone's pods, against an even part of what reached all."""
        counts = [
            (pod.zone, sum(start <= when < end for when in pod.arrivals[:]))
            for pod in self.pods[method]
        ]
        total = sum(count for _, count in counts)
        return len(ZONES) * sum(count for at, count in counts if at == zone) / max(1, total)

    def _run(self, stack: ExitStack, job: Coroutine[None, None, None]) -> None:
        stack.callback(asyncio.run_coroutine_threadsafe(job, self._loop).cancel)

    def _start_pods(self, stack: ExitStack) -> None:
        """On a thread whose event loop the clients share."""
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def host() -> None:
            servers = [await pod.listen() for pods in self.pods.values() for pod in pods]
            started.set_result((asyncio.get_running_loop(), stop := asyncio.Event()))
            await stop.wait()
            for each in (*servers, *(c for callers in self._callers.values() for c in callers)):
                each.close()

        thread = Thread(target=uvloop.run, args=(host(),), daemon=True)
        thread.start()
        self._loop, stop = started.result(60)
        stack.callback(thread.join, 60)
        stack.callback(self._loop.call_soon_threadsafe, stop.set)

    def _manifests(self) -> list[dict[str, Any]]:
        found = [objects.gateway(port=_PORT), *(objects.node(zone, zone) for zone in ZONES)]
        for method in self.pods.keys() - REMEDIES.keys():
            route = objects.route(method, method)
            route["spec"]["rules"][0]["matches"] = [{"path": {"value": f"/{method}"}}]
            pods = [objects.endpoint(pod.address, pod.zone) for pod in self.pods[method]]
            found += [
                route,
                objects.service(method),
                objects.endpoint_slice(method, pods, POD_PORT),
            ]
        mode = "Balanced" if self._scene.streams else "PreferZone"
        return [*found, objects.policy("Service", OURS, mode=mode, autoDrain={"mode": "Enabled"})]

    def _served(self, stack: ExitStack) -> list[Envoy]:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = [own_address() for _ in range(self._scene.replicas)]
        for host, other in zip(hosts, reversed(hosts), strict=True):
            server = Server(directory / host, *self._manifests(), flags=["--peers", other])
            server.address = f"{host}:{_XDS_PORT}"
            stack.callback(kill_if_started, server)
            self.servers.append(server.start())
        return [
            stack.enter_context(Envoy(server.address, gateway="shop/edge", zone=zone, wait=False))
            for zone, server in zip(ZONES, [self.servers[0], *self.servers[-1:] * 2], strict=True)
        ]

    def _native(self, stack: ExitStack) -> list[Envoy]:
        pods = {
            method: [(pod.zone, pod.address, POD_PORT) for pod in pods]
            for method, pods in self.pods.items()
            if method in REMEDIES
        }
        proxies = [(zone, own_address(), _PORT) for zone in ZONES] if pods else []
        return [
            stack.enter_context(
                Envoy(bootstrap=remedies_bootstrap(me, proxies, pods), bind=me[1], wait=False)
            )
            for me in proxies
        ]
