"""What the server asks of a source of objects."""

from collections.abc import Callable, Sequence
from typing import Protocol

from xds.graph.view import Change
from xds.model.problem import Problem

Emit = Callable[[Sequence[Change]], None]


class Source(Protocol):
    @property
    def name(self) -> str: ...

    async def run(self, emit: Emit, synced: Callable[[], None]) -> None:
        """Emit every object, call `synced` once, then emit changes until cancelled.

        The changes of one `emit` call reach proxies together.
        """

    def problems(self) -> Sequence[Problem]:
        """What is wrong with the source, or with objects in it, right now."""

    def staleness(self) -> float:
        """Seconds for which what was emitted may have been out of date; 0 while in step."""
