"""Follows files as they change."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from xds.graph.view import Change
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.files.catalog import Catalog, Paths
from xds.sources.files.hold import Hold
from xds.sources.files.layout import Layout, scan
from xds.sources.files.watch import watching
from xds.sources.kubernetes.scope import Scope
from xds.sources.source import Emit

log = logging.getLogger(__name__)

# A file that lost objects may be half written, or about to come back. It is believed once they
# have stayed away for this many seconds.
SETTLE_SECONDS = 0.5
# File times are coarse: a file this fresh can change again and keep its time.
_FRESH_NS = 50_000_000

Stamp = tuple[int, ...] | None  # None for a file that is gone


class _Removal(NamedTuple):
    missing: set[Ref]
    until: float


class FileSource:
    name = "files"

    def __init__(self, paths: Paths, scope: Scope | None = None, alone: bool = True) -> None:
        self._catalog = Catalog(paths, scope, alone)
        self._hold = Hold()
        self._layout = Layout()
        self._present: set[str] = set()
        self._read_at: dict[str, Stamp] = {}
        self._unconfirmed: dict[str, _Removal] = {}
        self._problems: list[Problem] = []
        self._watch_failure: list[Problem] = []
        self._stale_since: float | None = None

    def problems(self) -> Sequence[Problem]:
        return self._problems

    def staleness(self) -> float:
        return 0.0 if self._stale_since is None else time.monotonic() - self._stale_since

    async def run(self, emit: Emit, synced: Callable[[], None]) -> None:
        emit(await asyncio.to_thread(self._read_first))
        synced()
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(OSError),
            wait=wait_exponential(multiplier=0.01, max=2),
        ):
            with attempt:
                await self._follow(emit)

    async def _follow(self, emit: Emit) -> None:
        try:
            while True:
                await self._follow_layout(emit)
        except OSError as error:
            # A directory that vanished before it was watched is gone from the next scan.
            if not isinstance(error, FileNotFoundError):
                self._watch_failure = [Problem(f"cannot watch files, so reads every 2 s: {error}")]
            emit(await asyncio.to_thread(self._read_all))
            raise

    async def _follow_layout(self, emit: Emit) -> None:
        """Emits the files' changes until the directories to watch may have changed."""
        watched = self._layout.watched
        if not watched:
            await asyncio.Future()
        async with watching(watched) as events:
            changes = await asyncio.to_thread(self._read_all)
            while True:
                if changes:
                    emit(changes)
                if self._layout.watched != watched:
                    return
                paths = await events(self._until_confirmed())
                self._watch_failure = []
                if any(self._layout.is_altered_by(path) for path in paths):
                    return
                names = {self._layout.files[path] for path in paths if path in self._layout.files}
                for name in names:
                    self._read_at.pop(name, None)
                now = time.monotonic()
                names |= {
                    name for name, removal in self._unconfirmed.items() if removal.until <= now
                }
                changes = await asyncio.to_thread(self._read, names) if names else []

    def _until_confirmed(self) -> float | None:
        times = [removal.until for removal in self._unconfirmed.values()]
        return min(times) - time.monotonic() if times else None

    def _read_first(self) -> list[Change]:
        for name in scan(self._catalog.paths).streams:
            self._catalog.put(name, self._catalog.read(name))
        return self._read_all()

    def _read_all(self) -> list[Change]:
        layout = self._layout = scan(self._catalog.paths)
        self._present = set(layout.files.values())
        names = {*self._present, *self._catalog.files} - layout.streams
        return self._read(names)

    def _read(self, names: Iterable[str]) -> list[Change]:
        for name in sorted(names):
            self._read_file(name)
        changes = self._catalog.changes()
        faulty = [*self._layout.failures, *self._catalog.faulty_files()]
        changes = self._hold.released(changes, faulty)
        failures = [Problem(cause, origin=name) for name, cause in self._layout.failures.items()]
        known = set(self._problems)
        self._problems = [
            *self._hold.problems,
            *self._watch_failure,
            *failures,
            *self._catalog.problems(),
        ]
        for problem in self._problems:
            if problem not in known:
                log.warning("%s", problem)
        if not (faulty or self._catalog.is_stale):
            self._stale_since = None
        elif self._stale_since is None:
            self._stale_since = time.monotonic()
        return changes

    def _read_file(self, name: str) -> None:
        removal = self._unconfirmed.pop(name, None)
        if name not in self._present and self._layout.is_out_of_reach(name):
            return
        stamp = _stamp(name) if name in self._present else None
        if stamp and stamp == self._read_at.get(name):
            return
        fresh = stamp is not None and abs(time.time_ns() - stamp[-1]) < _FRESH_NS
        content = self._catalog.read(name) if stamp else None
        self._read_at.pop(name, None)

        missing = self._catalog.missing_from(name, content)
        # Objects that return show a write under way, so the wait starts again.
        if removal is None or not removal.missing <= missing:
            removal = _Removal(missing, time.monotonic() + SETTLE_SECONDS)
        if missing and time.monotonic() < removal.until:
            self._unconfirmed[name] = removal
        elif content is None:
            self._catalog.remove(name)
        else:
            self._catalog.put(name, content)
            self._read_at[name] = None if fresh else stamp


def _stamp(name: str) -> Stamp:
    try:
        status = os.stat(name)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
