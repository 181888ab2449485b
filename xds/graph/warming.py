"""Computes something large in short stretches, so that streams and probes are served meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from xds.graph.cell import Cells, Held
from xds.graph.view import Args, View

_STRETCH_SECONDS = 0.04
_PAUSE_SECONDS = 0.001  # an answer takes several turns of the loop, so 0 would not let it through


@asynccontextmanager
async def warmed(
    cells: Cells, function: Callable[[View, *Args], object], *args: *Args
) -> AsyncIterator[None]:
    """Inside, all that the function reads is cached and kept up to date."""
    kept: list[Held[object]] = []
    holder = _Indifferent()
    try:
        while not cells.advance(holder, kept, _STRETCH_SECONDS, function, *args):
            await asyncio.sleep(_PAUSE_SECONDS)
        yield
    finally:
        for held in kept:
            cells.release(holder, held)


class _Indifferent:
    def changed(self, tag: object) -> None:
        pass
