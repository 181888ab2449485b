"""Writes status to the cluster, wherever it differs from what we have to say."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

from msgspec import Raw, Struct
from tenacity import RetryCallState

from xds.graph.cell import Cells, Held
from xds.graph.view import View
from xds.kube.status import update
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import GatewayStatus, ListenerSetStatus, Status
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import Identity, decode
from xds.sources.kubernetes.retry import failure_of, retrying
from xds.status.objects import STATUS_KINDS, status_of
from xds.status.programmed import PENDING
from xds.translate.conditions import PROGRAMMED

log = logging.getLogger(__name__)

# If somebody keeps undoing a write, we repeat it no faster than this.
_REPAIR_INTERVAL = 5
# Proxies that lose a replica are at another within this time, so status waits as long.
_RECONNECT_WITHIN = 15


class _Observed(Struct):
    metadata: Identity
    status: Raw = Raw(b"null")


class _Wanted(Struct, frozen=True):
    generation: int  # of the object that the status is about
    status: Status | None


def _wanted(view: View, ref: Ref) -> _Wanted | None:
    kind = next(kind for kind in STATUS_KINDS if kind.KIND.name == ref.kind)
    found = view.get(kind, ref.namespace, ref.name)
    status = status_of(view, kind, ref.namespace, ref.name)
    return _Wanted(found.metadata.generation, status) if found else None


class _Condition(Struct, rename="camel"):
    type: str = ""
    status: str = ""
    observed_generation: int = 0


class _Conditions(Struct):
    conditions: list[_Condition] = []


def _turns_pending(current: bytes, wanted: Status | None) -> bool:
    """Whether an unedited Gateway would go from programmed to waiting for its proxies."""
    for new in wanted.conditions if isinstance(wanted, GatewayStatus | ListenerSetStatus) else ():
        if (new.type, new.reason) == (PROGRAMMED, PENDING) and current != b"null":
            before = _Condition(PROGRAMMED, "True", new.observed_generation)
            return before in decode(current, _Conditions).conditions
    return False


@dataclass(slots=True)
class _Tracked:
    generation: int = 0
    resource_version: str = ""
    status: bytes = b""
    wanted: Held[_Wanted | None] | None = None  # held only while we lead
    written_at: float = float("-inf")  # since `wanted` last changed
    # An entry that comes back once removed belongs to another installation of zonewise.
    removed: frozenset[bytes] = frozenset()
    problem: Problem | None = None
    pending_since: float | None = None  # since when a programmed Gateway has lacked its proxies

    def see(self, raw: bytes) -> None:
        observed = decode(raw, _Observed)
        self.resource_version = observed.metadata.resource_version
        self.generation = observed.metadata.generation
        self.status = bytes(observed.status)


class StatusWriter:
    """Tracks objects on every replica, and writes their status on the one that holds the Lease."""

    def __init__(
        self, client: Client, cells: Cells, resource_of: Callable[[Ref], Resource]
    ) -> None:
        self._client = client
        self._cells = cells
        self._resource_of = resource_of
        self._tracked: dict[Ref, _Tracked] = {}
        self._queues: dict[str, _Queue] = {}  # by kind, so that a refused one holds up no other

    def problems(self) -> list[Problem]:
        found = [queue.problem for queue in self._queues.values()]
        found += [tracked.problem for tracked in self._tracked.values()]
        return [problem for problem in found if problem]

    def observe(self, ref: Ref, raw: bytes | None) -> None:
        if raw is not None:
            self._tracked.setdefault(ref, _Tracked()).see(raw)
            self._enqueue(ref)
        elif tracked := self._tracked.pop(ref, None):
            self._release(tracked)

    def changed(self, tag: Hashable) -> None:
        ref = cast("Ref", tag)
        tracked = self._tracked[ref]
        tracked.written_at, tracked.removed = float("-inf"), frozenset()
        self._enqueue(ref)

    async def run(self) -> None:
        self._queues = {kind.KIND.name: _Queue() for kind in STATUS_KINDS}
        try:
            for ref in self._tracked:
                self._enqueue(ref)
            async with asyncio.TaskGroup() as tasks:
                for queue in self._queues.values():
                    tasks.create_task(self._work(queue))
        finally:
            self._queues = {}
            for tracked in self._tracked.values():
                self._release(tracked)

    def _enqueue(self, ref: Ref) -> None:
        if queue := self._queues.get(ref.kind):
            queue.add(ref)

    def _release(self, tracked: _Tracked) -> None:
        if tracked.wanted:
            self._cells.release(self, tracked.wanted)
        tracked.wanted = tracked.problem = tracked.pending_since = None

    async def _work(self, queue: "_Queue") -> None:
        while True:
            await retrying(refusals=True, before_sleep=queue.failed)(self._write_next, queue)
            queue.problem = None
            await asyncio.sleep(0)  # a long queue that needs no write must not hold up pushes

    async def _write_next(self, queue: "_Queue") -> None:
        ref = await queue.take()
        if not (tracked := self._tracked.get(ref)):
            return
        try:
            await self._write(ref, tracked)
        except ApiError as error:
            if error.status in (400, 422):
                tracked.problem = Problem(str(error), ref, "status")
                log.warning("%s", tracked.problem)
            # After a conflict or a deletion the watch reports the object, which queues it again.
            elif error.status not in (404, 409):
                queue.add(ref)
                raise

    async def _write(self, ref: Ref, tracked: _Tracked) -> None:
        tracked.wanted = tracked.wanted or self._cells.hold(self, ref, _wanted, ref)
        tracked.problem = None
        wanted = tracked.wanted.value
        if wanted is None or wanted.generation != tracked.generation:
            return  # the cells are a round behind the watch, and will call `changed`
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        change = update(tracked.status, wanted.status, now, tracked.removed)
        due = tracked.written_at + _REPAIR_INTERVAL
        if _turns_pending(tracked.status, wanted.status):
            tracked.pending_since = tracked.pending_since or time.monotonic()
            due = max(due, tracked.pending_since + _RECONNECT_WITHIN)
        else:
            tracked.pending_since = None
        if not change.fields:
            return
        if (wait := due - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait, self._enqueue, ref)
            return
        version = tracked.resource_version
        written = await self._client.request(
            "patch",
            self._resource_of(ref),
            headers={"Content-Type": "application/merge-patch+json"},
            body={"metadata": {"resourceVersion": version}, "status": change.fields},
        )
        if tracked.resource_version == version:
            tracked.see(written)
        if tracked.wanted and tracked.wanted.value is wanted:
            tracked.written_at = time.monotonic()
            tracked.removed |= change.removed


class _Queue:
    """A first-in, first-out queue that holds each object once."""

    def __init__(self) -> None:
        self.problem: Problem | None = None
        self._order: asyncio.Queue[Ref] = asyncio.Queue()
        self._waiting: set[Ref] = set()

    def add(self, ref: Ref) -> None:
        if ref not in self._waiting:
            self._waiting.add(ref)
            self._order.put_nowait(ref)

    async def take(self) -> Ref:
        ref = await self._order.get()
        self._waiting.remove(ref)
        return ref

    def failed(self, state: RetryCallState) -> None:
        known, self.problem = self.problem, Problem(str(failure_of(state)))
        if not known:
            log.warning("%s", self.problem)
