"""Long work for people must not keep proxies waiting."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_WORK = 0.003  # seconds at a stretch
_PAUSE = 0.002  # a push takes several turns of the loop, so `sleep(0)` would not let it through


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Yields the items with pauses for the event loop. They may change meanwhile: pass a copy."""
    until = time.monotonic() + _WORK
    for item in items:
        yield item
        if time.monotonic() > until:
            await asyncio.sleep(_PAUSE)
            until = time.monotonic() + _WORK
