"""Turns changes into rounds of pushes: the first at once, a storm at about half a core."""

import asyncio
import time
from collections.abc import Hashable, Iterable
from contextlib import suppress

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.graph.warming import pause
from xds.kube.core import EndpointSlice
from xds.model.demand import Demand, ProxyCounts
from xds.reconcile.pacer import Pacer
from xds.snapshots.cache import SnapshotCache

_STRETCH_SECONDS = 0.04
# While a fleet arrives its demand changes every second, and each time would recompute and push
# every Balanced assignment. So this many such changes wait for the last proxy.
_MANY_DEMANDS = 100


class Reconciler:
    def __init__(self, graph: Graph, cache: SnapshotCache) -> None:
        self.rounds = 0
        self.changed_at = 0.0  # on the monotonic clock: the oldest change of the latest round
        self._graph = graph
        self._cache = cache
        self._pending: dict[tuple[type, Hashable], Change] = {}
        self._pending_since = 0.0
        self._pacer = Pacer()
        self._retry: asyncio.TimerHandle | None = None
        self._pacing = False
        self._urgent = False
        self._wake = asyncio.Event()

    def submit(self, changes: Iterable[Change]) -> None:
        """Changes wait here, merged by key, so that no stream sees half of a round."""
        if not self._pending:
            self._pending_since = time.monotonic()
        for change in changes:
            self._pending[change.kind, change.key] = change
            if self._pacing and not self._urgent and self._loses_endpoints(change):
                self._urgent = True
                self._wake.set()
        if not self._pacing:
            self._wake.set()

    def flush(self) -> None:
        """A whole round, at once."""
        self._begin_round()
        self._end_round()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            await self._pace()
            self._wake.clear()
            self._begin_round(may_defer=True)
            # A large round pauses for probes and writes. Streams hear of it only as a whole.
            while not self._graph.settle_for(_STRETCH_SECONDS):
                self._cache.settled.clear()
                await pause()
            self._end_round()
            await asyncio.sleep(0)  # the streams that were woken write before the next round

    def _begin_round(self, may_defer: bool = False) -> None:
        pending, self._pending = self._pending, self._deferred() if may_defer else {}
        changes = [change for key, change in pending.items() if key not in self._pending]
        self.rounds += 1
        self.changed_at, self._pending_since = self._pending_since, time.monotonic()
        self._graph.apply(changes)

    def _deferred(self) -> dict[tuple[type, Hashable], Change]:
        if not self._cache.arrivals.in_progress():
            return {}
        demands = {k: c for k, c in self._pending.items() if c.kind in (ProxyCounts, Demand)}
        if len(demands) < _MANY_DEMANDS:
            return {}
        if self._retry:
            self._retry.cancel()
        self._retry = asyncio.get_running_loop().call_later(1, self.submit, ())
        return demands

    def _end_round(self) -> None:
        self._graph.settle()
        self._cache.publish()
        self._cache.settled.set()

    async def _pace(self) -> None:
        start = time.monotonic()
        usual, urgent = self._pacer.delays(start, time.process_time())
        if not usual:
            return
        self._pacing = True
        self._urgent = any(map(self._loses_endpoints, self._pending.values()))
        self._wake.clear()
        if not self._urgent:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), usual)
        await asyncio.sleep(start + urgent - time.monotonic())
        self._pacing = False

    def _loses_endpoints(self, change: Change) -> bool:
        if change.kind is not EndpointSlice:
            return False
        return not _ready(self._graph.get(EndpointSlice, *change.key)) <= _ready(change.value)


def _ready(slice_: object) -> set[tuple[str, ...]]:
    if not isinstance(slice_, EndpointSlice):
        return set()
    return {e.addresses for e in slice_.endpoints or () if e.conditions.ready is not False}
