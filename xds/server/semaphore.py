"""Bounds the memory of large messages, since gRPC holds a copy of each one under way."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# A slow proxy gives up its places, and goes on with its one message.
_TIMEOUT_SECONDS = 1.0

_Ticket = asyncio.Future[None]


class WeightedSemaphore:
    """A first-come semaphore. A caller enters if any place is free, however many it takes."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._waiting: deque[tuple[_Ticket, int]] = deque()
        self._inside: dict[_Ticket, tuple[int, float]] = {}  # its places, and until when
        self._timer: asyncio.TimerHandle | None = None

    def has_waiters(self) -> bool:
        return bool(self._waiting)

    @asynccontextmanager
    async def turn(self, places: int = 1) -> AsyncIterator[None]:
        ticket = asyncio.get_running_loop().create_future()
        self._waiting.append((ticket, places))
        self._admit()
        try:
            await ticket
            yield
        finally:
            if ticket in self._inside:
                self._free += self._inside.pop(ticket)[0]
                self._admit()

    def _admit(self) -> None:
        while self._waiting and self._free > 0:
            ticket, places = self._waiting.popleft()
            if not ticket.cancelled():
                self._free -= places
                self._inside[ticket] = places, time.monotonic() + _TIMEOUT_SECONDS
                ticket.set_result(None)
        if self._waiting and not self._timer:
            _, until = next(iter(self._inside.values()))
            self._timer = asyncio.get_running_loop().call_later(
                until - time.monotonic(), self._pass_the_slow
            )

    def _pass_the_slow(self) -> None:
        self._timer, now = None, time.monotonic()
        for ticket in [ticket for ticket, (_, until) in self._inside.items() if until <= now]:
            self._free += self._inside.pop(ticket)[0]
        self._admit()
