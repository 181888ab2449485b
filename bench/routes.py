"""One route changes among many, and a real Envoy takes the result."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

import grpc

from bench.results import Outcome, Sample
from tests.support import objects
from tests.support.envoy import Envoy
from tests.support.server import Server
from xds.model.resource import ResourceType

_SERVICE = "envoy.service.discovery.v3.AggregatedDiscoveryService"
_METHOD = "DeltaAggregatedResources"
_ROUTES = ResourceType.ROUTES.encode()
_UNLIMITED = [("grpc.max_receive_message_length", -1)]
_TIMEOUT_SECONDS = 180


class Tap:
    """Relays Envoy's stream unread, and notes when route configurations and their ACKs pass."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.exchanges: asyncio.Queue[tuple[float, float, bytes]] = asyncio.Queue()
        self._call = channel.stream_stream(f"/{_SERVICE}/{_METHOD}")
        self._sent: tuple[float, bytes] | None = None

    async def relay(self, requests: AsyncIterator[bytes], _: object) -> AsyncIterator[bytes]:
        async for response in self._call(self._watch(requests)):
            if _ROUTES in response:
                self._sent = time.monotonic(), response
            yield response

    async def _watch(self, requests: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for request in requests:
            if self._sent and _ROUTES in request:
                self.exchanges.put_nowait((self._sent[0], time.monotonic(), self._sent[1]))
                self._sent = None
            yield request

    async def acknowledged(self, path: str) -> tuple[float, float]:
        """When the server sent routes with this path, and when Envoy answered."""
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while True:
                sent, answered, response = await self.exchanges.get()
                if path.encode() in response:
                    return sent, answered


def change_routes(count: int, samples: int) -> Outcome:
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory), objects.gateway())
        for i in range(count):
            server.write(_route(i, f"/first/{i}"), file=f"route-{i}.yaml")
        for i in range(count // 10):
            endpoints = [objects.endpoint(f"127.1.{i // 250}.{1 + i % 250}", "zone-a")]
            backend = objects.service(f"web-{i}"), objects.endpoint_slice(f"web-{i}", endpoints)
            server.write(*backend, file=f"web-{i}.yaml")
        try:
            return asyncio.run(_measure(server.start(), count, samples))
        finally:
            server.kill()


def _route(i: int, path: str) -> object:
    """Ten routes share a host name and a Service."""
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": path}}],
        "backendRefs": [objects.backend_ref(f"web-{i // 10}")],
    }
    return objects.route(f"route-{i}", hostnames=[f"site-{i // 10}.example.com"], rules=[rule])


async def _measure(server: Server, count: int, samples: int) -> Outcome:
    async with grpc.aio.insecure_channel(server.address, _UNLIMITED) as channel:
        tap = Tap(channel)
        methods = {_METHOD: grpc.stream_stream_rpc_method_handler(tap.relay)}
        handlers = [grpc.method_handlers_generic_handler(_SERVICE, methods)]
        relay = grpc.aio.server(handlers=handlers, options=_UNLIMITED)
        address = f"127.0.0.1:{relay.add_insecure_port('127.0.0.1:0')}"
        await relay.start()
        ready_cpu = await _cpu_at_rest(server)
        with Envoy(address, gateway="shop/edge", zone="zone-a", wait=False) as envoy:
            await tap.acknowledged(f"/first/{count - 1}")
            built = {"start_cpu": ready_cpu, "cpu": await _cpu_at_rest(server) - ready_cpu}
            changes = [await _change(server, tap, i * 7 % count, i) for i in range(samples)]
            built["rejections"] = len(envoy.rejections())
        await relay.stop(None)
    return Outcome({"build": [built], "routes": changes})


async def _change(server: Server, tap: Tap, route: int, serial: int) -> Sample:
    path, before = f"/changed/{serial}", await _cpu_at_rest(server)
    server.write(_route(route, path), file=f"route-{route}.yaml")
    start = time.monotonic()
    sent, answered = await tap.acknowledged(path)
    cpu = await _cpu_at_rest(server) - before
    return {"seconds": answered - start, "server_seconds": sent - start, "cpu": cpu}


async def _cpu_at_rest(server: Server) -> float:
    clock = ~server.process.pid << 3 | 2  # as clock_getcpuclockid makes it
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        while True:
            before = time.clock_gettime(clock)
            await asyncio.sleep(0.2)
            if (now := time.clock_gettime(clock)) - before < 0.01:
                return now
