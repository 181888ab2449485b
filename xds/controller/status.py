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
# Proxies that lose a replica are at another within this time, so it is no news until then.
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


class _Held(Struct, rename="camel"):
    type: str = ""
    status: str = ""
    observed_generation: int = 0


class _Conditions(Struct):
    conditions: list[_Held] = []


def _lapses(current: bytes, wanted: Status | None) -> bool:
    """Whether an unedited Gateway would go from programmed to waiting for its proxies."""
    for new in wanted.conditions if isinstance(wanted, GatewayStatus | ListenerSetStatus) else ():
        if (new.type, new.reason) == (PROGRAMMED, PENDING) and current != b"null":
            before = _Held(PROGRAMMED, "True", new.observed_generation)
            return before in decode(current, _Conditions).conditions
    return False


@dataclass(slots=True)
class _Subject:
    generation: int = 0
    resource_version: str = ""
    status: bytes = b""
    wanted: Held[_Wanted | None] | None = None  # held only while we lead
    written_at: float = float("-inf")  # since `wanted` last changed
    # An entry that comes back once removed belongs to another installation of zonewise.
    removed: frozenset[bytes] = frozenset()
    problem: Problem | None = None
    lapsed_at: float | None = None  # since when a programmed Gateway has lacked its proxies

    def see(self, raw: bytes) -> None:
        observed = decode(raw, _Observed)
        self.resource_version = observed.metadata.resource_version
        self.generation = observed.metadata.generation
        self.status = bytes(observed.status)


class StatusWriter:
    """Every replica observes; the one that holds the Lease also runs."""

    def __init__(
        self, client: Client, cells: Cells, resource_of: Callable[[Ref], Resource]
    ) -> None:
        self._client = client
        self._cells = cells
        self._resource_of = resource_of
        self._subjects: dict[Ref, _Subject] = {}
        self._queues: dict[str, _Queue] = {}  # by kind, so that a refused one holds up no other

    def problems(self) -> list[Problem]:
        found = [queue.problem for queue in self._queues.values()]
        found += [subject.problem for subject in self._subjects.values()]
        return [problem for problem in found if problem]

    def observe(self, ref: Ref, raw: bytes | None) -> None:
        if raw is not None:
            self._subjects.setdefault(ref, _Subject()).see(raw)
            self._enqueue(ref)
        elif subject := self._subjects.pop(ref, None):
            self._release(subject)

    def changed(self, tag: Hashable) -> None:
        ref = cast("Ref", tag)
        subject = self._subjects[ref]
        subject.written_at, subject.removed = float("-inf"), frozenset()
        self._enqueue(ref)

    async def run(self) -> None:
        self._queues = {kind.KIND.name: _Queue() for kind in STATUS_KINDS}
        try:
            for ref in self._subjects:
                self._enqueue(ref)
            async with asyncio.TaskGroup() as tasks:
                for queue in self._queues.values():
                    tasks.create_task(self._drain(queue))
        finally:
            self._queues = {}
            for subject in self._subjects.values():
                self._release(subject)

    def _enqueue(self, ref: Ref) -> None:
        if queue := self._queues.get(ref.kind):
            queue.add(ref)

    def _release(self, subject: _Subject) -> None:
        if subject.wanted:
            self._cells.release(self, subject.wanted)
        subject.wanted = subject.problem = subject.lapsed_at = None

    async def _drain(self, queue: "_Queue") -> None:
        while True:
            await retrying(refusals=True, before_sleep=queue.failed)(self._write_next, queue)
            queue.problem = None
            await asyncio.sleep(0)  # a long queue that needs no write must not hold up pushes

    async def _write_next(self, queue: "_Queue") -> None:
        ref = await queue.take()
        if not (subject := self._subjects.get(ref)):
            return
        try:
            await self._write(ref, subject)
        except ApiError as error:
            if error.status in (400, 422):
                subject.problem = Problem(str(error), ref, "status")
                log.warning("%s", subject.problem)
            # After a conflict or a deletion the watch brings the news, and with it a new turn.
            elif error.status not in (404, 409):
                queue.add(ref)
                raise

    async def _write(self, ref: Ref, subject: _Subject) -> None:
        subject.wanted = subject.wanted or self._cells.hold(self, ref, _wanted, ref)
        subject.problem = None
        wanted = subject.wanted.value
        if wanted is None or wanted.generation != subject.generation:
            return  # the cells are a round behind the watch, and will call `changed`
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        change = update(subject.status, wanted.status, now, subject.removed)
        due = subject.written_at + _REPAIR_INTERVAL
        if _lapses(subject.status, wanted.status):
            subject.lapsed_at = subject.lapsed_at or time.monotonic()
            due = max(due, subject.lapsed_at + _RECONNECT_WITHIN)
        else:
            subject.lapsed_at = None
        if not change.fields:
            return
        if (wait := due - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait, self._enqueue, ref)
            return
        version = subject.resource_version
        written = await self._client.request(
            "patch",
            self._resource_of(ref),
            headers={"Content-Type": "application/merge-patch+json"},
            body={"metadata": {"resourceVersion": version}, "status": change.fields},
        )
        if subject.resource_version == version:
            subject.see(written)
        if subject.wanted and subject.wanted.value is wanted:
            subject.written_at = time.monotonic()
            subject.removed |= change.removed


class _Queue:
    """First in, first out, with each object once."""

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
