"""What is wrong right now: in the input, in our own computations, or between us and proxies."""

import logging
import time
from collections.abc import Callable, Hashable, Sequence

from xds.graph.cell import Held
from xds.graph.graph import Graph
from xds.model.problem import Problem
from xds.sources.source import Source
from xds.status.problems import all_problems

log = logging.getLogger(__name__)

RECENT_SECONDS = 600  # as long as the alert ZonewiseComputationFailing lasts


class Problems:
    """Gathers the current problems, and logs each one in the objects once, as it appears."""

    def __init__(
        self,
        cells: Graph,
        sources: Sequence[Source],
        of_proxies: Callable[[], Sequence[Problem]] = tuple,
    ) -> None:
        self._cells, self._sources, self._of_proxies = cells, sources, of_proxies
        self._held: Held[tuple[Problem, ...]] | None = None
        self._in_objects: tuple[Problem, ...] = ()
        self._failed: dict[str, tuple[int, float]] = {}  # a count, and when it was first seen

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
        recent = self._recent_failures()
        internal = self._cells.failures() or recent
        return [*internal, *self._of_proxies(), *in_sources, *self._in_objects]

    def _recent_failures(self) -> list[Problem]:
        """Lists internal errors that have passed, or that happened outside the graph."""
        now = time.monotonic()
        for name, count in self._cells.failed.items():
            if name not in self._failed or self._failed[name][0] != count:
                self._failed[name] = count, now
        return [
            Problem(f"internal error in {name}, {count} so far; the log has the traceback")
            for name, (count, seen_at) in self._failed.items()
            if now - seen_at < RECENT_SECONDS
        ]
