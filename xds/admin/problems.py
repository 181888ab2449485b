"""What is wrong in the input right now."""

import logging
from collections.abc import Hashable, Sequence

from xds.graph.cell import Cells, Held
from xds.model.problem import Problem
from xds.sources.source import Source
from xds.translate.problems import all_problems

log = logging.getLogger(__name__)


class Problems:
    """Logs each once as it appears. Sources log their own, as only they know when those change."""

    def __init__(self, cells: Cells, sources: Sequence[Source]) -> None:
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
        return [*(p for source in self._sources for p in source.problems()), *self._in_objects]
