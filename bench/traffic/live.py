"""Scenes of the control loop through real Envoys, side by side. Each has pods of its own."""

import asyncio
import gc
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import Any, Self

import uvloop
from msgspec import Struct

from bench.traffic.ailments import Scene
from bench.traffic.endpoints import Clients, Clock, Pod
from bench.traffic.rig import kill_if_started
from bench.traffic.wire import POD_PORT
from tests.support import objects
from tests.support.envoy import Envoy, own_address
from tests.support.server import Server, eventually

ZONES, REGION = ("us-east-1a", "us-east-1b", "us-east-1c"), "us-east-1"
_PORT, _XDS_PORT = 10080, 18000
_LONGEST_RETURN = 30  # seconds


@dataclass(frozen=True)
class Setup:
    title: str
    policy: Mapping[str, Any] = field(default_factory=dict)  # on each Service, if any
    grpc: bool = False
    replicas: int = 1  # of two, the first zone's proxy is on one and the others on the second


_OFF = {"autoDrain": {"mode": "Disabled"}}
SETUPS = {
    "off": Setup("Loop off", _OFF),
    "anywhere": Setup(
        "No preference", {"mode": "Disabled", "loadBalancer": {"type": "LeastRequest"}, **_OFF}
    ),
    "default": Setup("Default"),
    "under-balanced": Setup("Balanced", {"mode": "Balanced"}),
    "grpc": Setup("gRPC", grpc=True),
    "replicas": Setup("Two replicas", replicas=2),
}


class Outcome(Struct, omit_defaults=True):
    """Percents of all requests."""

    bad: float  # failed or slow
    crossing: float
    home: float | None = None  # seconds from healing until no request crossed zones


class Live:
    """Entering starts the traffic, and with it the scenes' clock."""

    def __init__(self, scenes: Mapping[str, Scene], setup: Setup) -> None:
        self._scenes, self._setup = scenes, setup
        self.servers: list[Server] = []
        self.clocks = {name: Clock() for name in scenes}
        self.pods = {
            name: [
                Pod(scene, self.clocks[name], zone, place)
                for zone, count in enumerate(scene.pods)
                for place in range(count)
            ]
            for name, scene in scenes.items()
        }
        self._clients: dict[str, list[Clients]] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            loop = self._start_pods(stack)
            self.envoys = self._start_proxies(stack)
            gc.freeze()  # a full collection would stall every pod and client at once
            stack.callback(gc.unfreeze)
            for name, scene in self._scenes.items():
                clock = self.clocks[name]
                clock.started = time.monotonic()
                self._clients[name] = [
                    Clients(
                        scene,
                        clock,
                        zone,
                        (self.envoys[zone].address, _PORT),
                        name.replace("-", "_"),
                    )
                    for zone in range(len(scene.rates))
                ]
                for clients in self._clients[name]:
                    running = asyncio.run_coroutine_threadsafe(clients.run(self._setup.grpc), loop)
                    stack.callback(running.cancel)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def outcome(self, name: str, start: float, end: float) -> Outcome:
        """Requests fail at the clients, and cross zones at the pods."""
        sent = [
            r.bad for each in self._clients[name] for r in each.requests[:] if start <= r.sent < end
        ]
        arrived = [
            source != pod.zone
            for pod in self.pods[name]
            for when, source in pod.arrivals[:]
            if start <= when < end
        ]
        return Outcome(*(round(100 * sum(x) / max(1, len(x)), 1) for x in (sent, arrived)))

    def lately(self, name: str, seconds: float = 2) -> Outcome:
        now = self.clocks[name].now
        return self.outcome(name, now - seconds, now)

    def play(self, heal: Sequence[str] = ()) -> dict[str, Outcome]:
        """Runs each scene to its end. Those named then heal, and are timed until they are home."""
        homes: dict[str, float | None] = {}
        for name in heal:
            self.clocks[name].healed = self._scenes[name].counted[1]
        while waiting := [name for name in self._scenes if name not in homes]:
            time.sleep(0.25)
            for name in waiting:
                scene = self._scenes[name]
                after = self.clocks[name].now - scene.counted[1]
                if after > _LONGEST_RETURN or (name not in heal and after > scene.timeout):
                    homes[name] = None
                elif after > scene.timeout and name in heal and not self.lately(name).crossing:
                    homes[name] = round(after - 2, 1)
        found = {name: self.outcome(name, *scene.counted) for name, scene in self._scenes.items()}
        return {name: Outcome(x.bad, x.crossing, homes[name]) for name, x in found.items()}

    def _start_pods(self, stack: ExitStack) -> asyncio.AbstractEventLoop:
        """On a thread whose event loop the clients share."""
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def host() -> None:
            async with AsyncExitStack() as servers:
                for pod in (pod for pods in self.pods.values() for pod in pods):
                    await pod.listen(servers, self._setup.grpc)
                started.set_result((asyncio.get_running_loop(), stop := asyncio.Event()))
                await stop.wait()

        thread = Thread(target=uvloop.run, args=(host(),), daemon=True)
        thread.start()
        loop, stop = started.result(60)
        stack.callback(thread.join, 60)
        stack.callback(loop.call_soon_threadsafe, stop.set)
        return loop

    def _manifests(self) -> list[dict[str, Any]]:
        setup = self._setup
        found = [objects.gateway(port=_PORT), *(objects.node(zone, zone, REGION) for zone in ZONES)]
        for name, pods in self.pods.items():
            route = objects.route(name, name)
            match = {"method": {"service": name.replace("-", "_")}}
            route["kind"] = "GRPCRoute" if setup.grpc else "HTTPRoute"
            route["spec"]["rules"][0]["matches"] = [
                match if setup.grpc else {"path": {"value": "/" + name.replace("-", "_")}}
            ]
            endpoints = [
                objects.endpoint(pod.address, ZONES[pod.zone])
                | {"targetRef": {"name": f"{name}-{n}"}}
                for n, pod in enumerate(pods)
            ]
            found += [
                route,
                objects.service(name),
                objects.endpoint_slice(name, endpoints, POD_PORT),
            ]
            if setup.policy:
                found.append(objects.policy("Service", name, **setup.policy))
        return found

    def _start_proxies(self, stack: ExitStack) -> list[Envoy]:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = [own_address() for _ in range(self._setup.replicas)]
        for host, other in zip(hosts, reversed(hosts), strict=True):
            flags = ["--peers", other] * (host != other)
            server = Server(directory / host, *self._manifests(), flags=flags)
            server.address = f"{host}:{_XDS_PORT}"
            stack.callback(kill_if_started, server)
            self.servers.append(server.start())
        envoys = [
            stack.enter_context(Envoy(server.address, gateway="shop/edge", zone=zone, wait=False))
            for zone, server in zip(ZONES, [self.servers[0], *self.servers[-1:] * 2], strict=True)
        ]
        for envoy in envoys:
            envoy.wait_ready()
            envoy.url(_PORT)
        for server in self.servers * (len(hosts) > 1):
            eventually(lambda server=server: server.metric("zonewise_peers") == 1)
        return envoys
