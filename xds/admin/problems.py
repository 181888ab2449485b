"""What is wrong right now: in the input, or in our own computations."""

import logging
from collections.abc import Hashable, Sequence

from xds.graph.cell import Held
from xds.graph.graph import Graph
from xds.model.problem import Problem
from xds.sources.source import Source
from xds.translate.problems import all_problems

log = logging.getLogger(__name__)


class Problems:
    """Logs each once as it appears. The graph and the sources log their own."""

    def __init__(self, cells: Graph, sources: Sequence[Source]) -> None:
        self._cells, self._sources = cells, sources
        self._held: Held[tuple[Problem, ...]] | None = None
        self._in_objects: tuple[Problem, ...] = ()

    def start(self) -> None:
        self._held = self._cells.hold(self, None, all_problems)
        self.changed(None)

    def changed(self, tag: Hashable) -> None:
        known = set(self._in_objects)
        self._in_objects = (self._held and self._held.value) or ()
        for problem in self._in_objects:
            if problem not in known:
                log.warning("%s", problem)

    def current(self) -> list[Problem]:
        in_sources = (problem for source in self._sources for problem in source.problems())
        return [*self._cells.failures(), *in_sources, *self._in_objects]
