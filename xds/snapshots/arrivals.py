"""Tells whether a fleet is arriving: proxies keep connecting, with no quiet moment between them.

Work that depends on the whole fleet waits for that to end, or it would be redone for each proxy.
"""

import asyncio
import time
from collections.abc import Callable
from math import inf

QUIET_SECONDS = 2.0
LONGEST_SECONDS = 60.0  # arrivals that go on for longer are churn, and nothing waits for them


class Arrivals:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._began = self._latest = -inf

    def note(self) -> None:
        """Records that a proxy has opened a stream, or asked for its first resources of a type."""
        now = self._clock()
        if now >= self._latest + QUIET_SECONDS:
            self._began = now
        self._latest = now

    def in_progress(self) -> bool:
        return self._seconds_left() > 0

    async def ended(self) -> None:
        while (seconds := self._seconds_left()) > 0:
            await asyncio.sleep(seconds)

    def _seconds_left(self) -> float:
        return min(self._latest + QUIET_SECONDS, self._began + LONGEST_SECONDS) - self._clock()
