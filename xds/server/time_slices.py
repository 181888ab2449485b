"""Spreads the first requests of a whole fleet over many turns of the event loop."""

import asyncio
import time
from collections import deque

_SLICE_SECONDS = 0.01


class TimeSlices:
    """Lets callers through in order, and no more of them once a turn of the loop has run long."""

    def __init__(self) -> None:
        self._ends: float | None = None  # None if nobody has come in this turn of the loop
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._batch = 1

    def has_waiters(self) -> bool:
        return bool(self._waiting)

    async def turn(self) -> None:
        loop = asyncio.get_running_loop()
        if self._ends is None:
            self._begin(loop)
        elif self._waiting or time.monotonic() > self._ends:
            self._waiting.append(ticket := loop.create_future())
            await ticket

    def _begin(self, loop: asyncio.AbstractEventLoop) -> None:
        self._ends = time.monotonic() + _SLICE_SECONDS
        loop.call_soon(self._end, loop)

    def _end(self, loop: asyncio.AbstractEventLoop) -> None:
        """Ends a slice, and admits as many waiting callers as will fit in the next."""
        fitted = self._ends is not None and time.monotonic() < self._ends
        self._batch = min(self._batch + 1, 64) if fitted else max(1, self._batch // 2)
        self._ends = None
        if self._waiting:
            for _ in range(min(self._batch, len(self._waiting))):
                if not (ticket := self._waiting.popleft()).done():
                    ticket.set_result(None)
            self._begin(loop)
