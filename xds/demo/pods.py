"""Stand-ins for pods: HTTP servers that say who they are, all on one background thread."""

import asyncio
import math
import socket
import time
from collections.abc import Coroutine
from threading import Thread
from typing import Any, Self, TypeVar

from aiohttp import web

T = TypeVar("T")

POD_HEADER = "x-pod"
_DRAIN_SECONDS = 0.3


class PodHost:
    """Runs pods until it is closed. Its methods and theirs are for any other thread."""

    def __init__(self) -> None:
        self.pods: list[Pod] = []
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="pods", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout=60)

    def stop(self, *pods: "Pod") -> None:
        """Closes their ports at one moment, and lets the requests under way finish."""
        self.call(_together(*(pod.shut(_DRAIN_SECONDS) for pod in pods)))

    def kill(self, *pods: "Pod") -> None:
        """Closes their ports and cuts their connections at one moment, as a crash would."""
        self.call(_together(*(pod.shut(0) for pod in pods)))

    def close(self) -> None:
        self.kill(*self.pods)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _together(*work: Coroutine[Any, Any, None]) -> None:
    await asyncio.gather(*work)


class Pod:
    def __init__(
        self, host: PodHost, name: str, zone: str = "", address: str = "127.0.0.1", port: int = 0
    ) -> None:
        """Starts it. With port 0 it takes a free one, and keeps that when started again."""
        self.name, self.zone, self.address, self.port = name, zone, address, port
        self.requests = 0
        self.slowness = 0.0  # seconds that each answer waits
        self.capacity = math.inf  # requests a second; any more wait their turn
        self._free_at = 0.0
        self._host = host
        self._running: tuple[asyncio.Server, web.Server] | None = None
        self.start()
        host.pods.append(self)

    def __repr__(self) -> str:
        return f"<pod {self.name} at {self.address}:{self.port}>"

    def start(self) -> None:
        if self._running is None:
            self._host.call(self._listen())

    def stop(self) -> None:
        self._host.stop(self)

    def kill(self) -> None:
        self._host.kill(self)

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        return web.Response(text=self.name)

    async def shut(self, drain_seconds: float) -> None:
        if self._running is None:
            return
        (listener, server), self._running = self._running, None
        listener.close()
        if drain_seconds:
            await asyncio.sleep(drain_seconds)
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await server.shutdown(1)

    async def _listen(self) -> None:
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        bound = socket.create_server((self.address, self.port), family=family, backlog=1024)
        self.port = bound.getsockname()[1]
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._running = await asyncio.get_running_loop().create_server(server, sock=bound), server

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests += 1
        now = time.monotonic()
        self._free_at = max(now, self._free_at) + 1 / self.capacity
        if wait := self._free_at - now + self.slowness:
            await asyncio.sleep(wait)
        response = await self.answer(request)
        response.headers[POD_HEADER] = self.name
        if self._running is None:
            response.force_close()
        return response
