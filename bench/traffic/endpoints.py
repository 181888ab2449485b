"""Real pods that follow a scene, and real clients that note how each request fared."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import cycle
from math import inf
from random import Random

import grpc

from bench.traffic.ailments import SLOW, Queue, Scene
from bench.traffic.wire import POD_PORT
from tests.support.envoy import own_address

_END = b"\r\n\r\n"
_LONGEST_RUN = 300  # seconds
_CHANNELS = 4  # a listener takes 100 calls at once on each, and more would wait unseen
_CODES = {429: grpc.StatusCode.RESOURCE_EXHAUSTED, 503: grpc.StatusCode.UNAVAILABLE}


class Clock:
    """The seconds of a scene. Until it starts, and once it is healed, nothing ails anything."""

    def __init__(self) -> None:
        self.started, self.healed = inf, inf

    @property
    def now(self) -> float:
        return time.monotonic() - self.started

    @property
    def ailing_at(self) -> float:
        return self.now if self.now < self.healed else -1


@dataclass(frozen=True)
class Request:
    sent: float
    bad: bool  # failed or slow


class Pod:
    """Notes when each request came, and from which zone."""

    def __init__(self, scene: Scene, clock: Clock, zone: int, place: int) -> None:
        self.zone, self.address = zone, own_address()
        self.arrivals: list[tuple[float, int]] = []
        self._scene, self._clock, self._place = scene, clock, place
        self._queue = Queue(scene.slots, 100 * zone + place)

    async def listen(self, stack: AsyncExitStack, as_grpc: bool) -> None:
        if not as_grpc:
            server = await asyncio.start_server(self._http, self.address, POD_PORT, backlog=1024)
            stack.callback(server.close)
            return
        method = grpc.unary_unary_rpc_method_handler(self._grpc)
        rpc = grpc.aio.server(handlers=[_AnyMethod(method)])
        rpc.add_insecure_port(f"{self.address}:{POD_PORT}")
        await rpc.start()
        stack.push_async_callback(rpc.stop, 0)

    async def _answer(self, source: int) -> int:
        scene, at = self._scene, self._clock.ailing_at
        self.arrivals.append((self._clock.now, source))
        faults = scene.ailing(at, self.zone, self._place), scene.ailing(at, source)
        status, seconds = self._queue.answer(time.monotonic(), scene.work, *faults)
        await asyncio.sleep(min(seconds, 2 * scene.timeout))
        return status

    async def _http(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(_END):
                status = await self._answer(int(head.split(b" ", 2)[1].rpartition(b"/z")[2]))
                if not status:
                    break
                writer.write(b"HTTP/1.1 %d -\r\ncontent-length: 0" % status + _END)
        writer.close()

    async def _grpc(self, request: bytes, context: grpc.aio.ServicerContext) -> bytes:
        if (status := await self._answer(int(request))) != 200:
            await context.abort(_CODES.get(status, grpc.StatusCode.INTERNAL))
        return b""


class _AnyMethod(grpc.GenericRpcHandler):
    def __init__(self, method: grpc.RpcMethodHandler) -> None:
        self._method = method

    def service(self, _: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
        return self._method


class Clients:
    """One zone's clients. Requests come at random, whether or not earlier ones are answered."""

    def __init__(
        self, scene: Scene, clock: Clock, zone: int, proxy: tuple[str, int], name: str
    ) -> None:
        self.requests: list[Request] = []
        self._scene, self._clock, self._zone, self._proxy = scene, clock, zone, proxy
        self._path = f"/{name}/z{zone}"
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def run(self, as_grpc: bool) -> None:
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
            stack.callback(lambda: [writer.close() for _, writer in self._idle])
            send = self._http
            if as_grpc:
                send = self._grpc([await self._connect(stack) for _ in range(_CHANNELS)])
            random, rate = Random(), self._scene.rates[self._zone]
            due = start = time.monotonic()
            while rate and due < start + _LONGEST_RUN:
                due += random.expovariate(rate)
                if (wait := due - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                group.create_task(self._request(send))

    async def _request(self, send: Callable[[], Awaitable[bool]]) -> None:
        scene, sent, served = self._scene, self._clock.now, False
        work = scene.work * scene.ailing(self._clock.ailing_at, self._zone).slower
        with suppress(TimeoutError, asyncio.IncompleteReadError, ConnectionError, grpc.RpcError):
            async with asyncio.timeout(scene.timeout):
                served = await send()
        self.requests.append(Request(sent, not served or self._clock.now - sent > work + SLOW))

    async def _http(self) -> bool:
        reader, writer = (
            self._idle.pop() if self._idle else await asyncio.open_connection(*self._proxy)
        )
        head = b""
        try:
            writer.write(f"GET {self._path} HTTP/1.1\r\nhost: web".encode() + _END)
            head = await reader.readuntil(_END)
        finally:
            if b"content-length: 0\r\n" in head:
                self._idle.append((reader, writer))
            else:
                writer.close()
        return head.startswith(b"HTTP/1.1 200")

    async def _connect(self, stack: AsyncExitStack) -> grpc.aio.Channel:
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        channel = grpc.aio.insecure_channel("{}:{}".format(*self._proxy), own_connection)
        return await stack.enter_async_context(channel)

    def _grpc(self, channels: list[grpc.aio.Channel]) -> Callable[[], Awaitable[bool]]:
        calls = cycle([channel.unary_unary(self._path) for channel in channels])

        async def send() -> bool:
            await next(calls)(b"%d" % self._zone)
            return True

        return send
