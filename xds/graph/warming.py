"""Computes something large in short stretches, so that streams and probes are served meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from xds.graph.cell import Cells, Held
from xds.graph.view import Args, View

_STRETCH_SECONDS = 0.04
_TURNS = 6  # of the loop; an answer to a probe, or a push, takes several


async def pause() -> None:
    """Lets the event loop serve others between two stretches of work."""
    for _ in range(_TURNS):
        await asyncio.sleep(0)


@asynccontextmanager
async def warmed(
    cells: Cells, function: Callable[[View, *Args], object], *args: *Args
) -> AsyncIterator[None]:
    """Computes the function in stretches, and keeps all that it read cached inside the block."""
    kept: list[Held[object]] = []
    holder = _Indifferent()
    try:
        while not cells.advance(holder, kept, _STRETCH_SECONDS, function, *args):
            await pause()
        yield
    finally:
        for held in kept:
            cells.release(holder, held)


class _Indifferent:
    def changed(self, tag: object) -> None:
        pass
