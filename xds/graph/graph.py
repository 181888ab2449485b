"""The current objects, and everything derived from them that somebody still needs.

Each derived value is a cell that remembers what it read. A change marks the cells that read it
stale and those above them suspect. Settling recomputes from the bottom up and stops wherever a
result comes out the same, so work follows the change and no cache key is written by hand.

The graph has two ways to tell anyone of anything. Whoever `hold`s a cell hears that its value has
changed. Whoever asks `on_interest` hears that a key has gained its first reader or lost its last.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

from xds.graph.cell import Held, Holder
from xds.graph.store import Store
from xds.graph.view import Args, Change, Index, View
from xds.model.problem import Problem
from xds.model.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

_FRESH, _SUSPECT, _STALE = range(3)
_DESCRIPTION_LENGTH = 300
_FEW_READERS = 16


class _Cell:
    __slots__ = ("error", "holders", "key", "readers", "reads", "state", "value")

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = key  # a function and its arguments
        self.value: Any = None
        self.error: Exception | None = None  # of the last computation; `value` is then older
        self.state = _STALE
        self.reads: tuple[_Cell, ...] = ()
        # Most cells have one reader or two, and a tuple of those is a quarter of a dictionary.
        self.readers: tuple[_Cell, ...] | dict[_Cell, None] = ()
        self.holders: dict[Holder, Hashable] = {}

    def add_reader(self, reader: "_Cell") -> None:
        if isinstance(self.readers, dict):
            self.readers[reader] = None
        elif reader not in self.readers:
            more = (*self.readers, reader)
            self.readers = more if len(more) <= _FEW_READERS else dict.fromkeys(more)

    def remove_reader(self, reader: "_Cell") -> None:
        if isinstance(self.readers, dict):
            del self.readers[reader]
        else:
            self.readers = tuple([each for each in self.readers if each is not reader])


class _OutOfTime(BaseException):
    """Not an Exception, so that no computation takes it for a failure of its own."""


class Graph:
    def __init__(self, settings: Settings | None = None, changes: Iterable[Change] = ()) -> None:
        self.settings = settings or Settings()
        self.computed: Counter[str] = Counter()  # by function name
        self.failed: Counter[str] = Counter()  # held values, by the function that raised
        self.hits = 0
        self._store = Store()
        # One object for each reader, since they are compared as parts of keys.
        self._get, self._find, self._all = self._store.get, self._store.find, self._store.all
        self._keys = self._store.keys
        self._cells: dict[tuple[Any, ...], _Cell] = {}
        self._reading: dict[_Cell, None] | None = None
        self._unsettled: dict[_Cell, Any] = {}  # held cells, with the value that holders know
        self._computing: list[_Cell] = []  # those of them that `settle_for` has yet to reach
        self._unneeded: list[_Cell] = []
        # Only during `advance`: its seconds, when they end, and what unfinished cells had read.
        self._stretch = self._stretch_ends = 0.0
        self._unlinked: list[_Cell] = []
        self._failing: dict[_Cell, Problem] = {}  # held cells whose value is out of date
        self._interested: dict[type, list[Callable[[tuple[Hashable, ...], bool], None]]] = {}
        self.apply(changes)

    def __len__(self) -> int:
        return len(self._cells)

    def get(self, kind: type[T], *key: Hashable) -> T | None:
        found: T | None = self._read((self._get, kind, key))
        return found

    def find(self, index: Index[T], key: Hashable) -> tuple[T, ...]:
        found: tuple[T, ...] = self._read((self._find, index, key))
        return found

    def all(self, kind: type[T]) -> tuple[T, ...]:
        return cast("tuple[T, ...]", self._read((self._all, kind)))

    def keys(self, of: type | Index[Any]) -> frozenset[Any]:
        return cast("frozenset[Any]", self._read((self._keys, of)))

    def derive(self, function: Callable[[View, *Args], T], *args: *Args) -> T:
        """The function's cached result. Outside any cell, nothing that is not held stays cached."""
        value: T = self._read((function, self, *args))
        return value

    def hold(
        self, holder: Holder, tag: Hashable, function: Callable[[View, *Args], T], *args: *Args
    ) -> Held[T]:
        """Keeps the value up to date, and tells the holder when `settle` changes it."""
        cell = self._cell((function, self, *args))
        self._refresh_held(cell)
        cell.holders[holder] = tag
        return cell

    def advance(
        self,
        holder: Holder,
        kept: list[Held[object]],
        seconds: float,
        function: Callable[[View, *Args], object],
        *args: *Args,
    ) -> bool:
        """Computes towards a value for about so long, and says whether it is complete.

        The finished parts are held and added to `kept`, so the next call goes on from there.
        """
        top = self._cell((function, self, *args))
        self._stretch, self._stretch_ends = seconds, 0.0
        try:
            self._refresh(top)
        except _OutOfTime:
            pass
        finally:
            self._stretch = 0.0
        reached, self._unlinked = [top, *self._unlinked], []
        for cell in reached:
            if cell.state:
                self._unneeded.append(cell)
            elif holder not in cell.holders:
                cell.holders[holder] = None
                kept.append(cell)
        complete = top.state == _FRESH
        self._sweep()
        return complete

    def release(self, holder: Holder, held: Held[object]) -> None:
        cell = cast("_Cell", held)
        del cell.holders[holder]
        if not cell.holders:
            self._failing.pop(cell, None)
        self._unneeded.append(cell)
        self._sweep()

    def failures(self) -> list[Problem]:
        """The faults in our own code that keep held values out of date now, one for each cause."""
        return list(dict.fromkeys(self._failing.values()))

    def on_interest(
        self, kind: type, callback: Callable[[tuple[Hashable, ...], bool], None]
    ) -> None:
        """Tells when a key of this kind gets its first reader (True) and loses its last.

        The callback must not use the graph.
        """
        self._interested.setdefault(kind, []).append(callback)

    def apply(self, changes: Iterable[Change]) -> bool:
        """Takes in new inputs, and says whether a held value may have changed."""
        for change in changes:
            old = self._store.get(change.kind, change.key)
            if old == change.value:
                continue
            self._invalidate((self._get, change.kind, change.key))
            self._invalidate((self._all, change.kind))
            if old is None or change.value is None:
                self._invalidate((self._keys, change.kind))
            for index, key in self._store.put(change):
                self._invalidate((self._find, index, key))
                listed = self._cells.get((self._keys, index))
                if listed and (key in listed.value) != self._store.has(index, key):
                    self._mark(listed, _STALE)
        return bool(self._unsettled)

    def settle_for(self, seconds: float) -> bool:
        """Does some of the work of `settle`, and tells nobody. True if little is left."""
        until = time.monotonic() + seconds
        self._computing = self._computing or list(reversed(self._unsettled))
        while self._computing:
            if time.monotonic() > until:
                return False
            if (cell := self._computing.pop()).state and cell.holders:
                self._refresh(cell)
        return True

    def settle(self) -> None:
        """Brings every held value up to date, then tells the holders of those that changed."""
        unsettled, self._unsettled, self._computing = self._unsettled, {}, []
        for cell in unsettled:
            if cell.holders:
                self._refresh_held(cell)
        self._sweep()
        for cell, known in unsettled.items():
            if cell.value is not known:
                for holder, tag in list(cell.holders.items()):
                    if holder in cell.holders:
                        holder.changed(tag)

    def _cell(self, key: tuple[Any, ...]) -> _Cell:
        cell = self._cells.get(key)
        if cell is None:
            return self._add(key)
        if cell.state == _FRESH:
            self.hits += 1
        return cell

    def _add(self, key: tuple[Any, ...]) -> _Cell:
        cell = self._cells[key] = _Cell(key)
        if key[0] is self._get and key[1] in self._interested:
            self._announce(key, True)
        return cell

    def _read(self, key: tuple[Any, ...]) -> Any:
        cell = self._cells.get(key) or self._add(key)
        if cell.state == _STALE:
            self._compute(cell)
            cell.state = _FRESH
        elif cell.state:
            self._refresh(cell)
        else:
            self.hits += 1
        if self._reading is not None:
            self._reading[cell] = None
        else:
            self._unneeded.append(cell)
            self._sweep()
        if cell.error:
            raise cell.error
        return cell.value

    def _invalidate(self, key: tuple[Any, ...]) -> None:
        if cell := self._cells.get(key):
            self._mark(cell, _STALE)

    def _mark(self, cell: _Cell, state: int) -> None:
        was, cell.state = cell.state, max(cell.state, state)
        if was == _FRESH:
            if cell.holders:
                self._unsettled.setdefault(cell, cell.value)
            for reader in cell.readers:
                self._mark(reader, _SUSPECT)

    def _refresh_held(self, cell: _Cell) -> None:
        """Recomputes a held cell. If that fails, its last value stays in service."""
        if cell.state:
            self._refresh(cell)
        if cell.error:
            self._report(cell)
        elif self._failing:
            self._failing.pop(cell, None)

    def _report(self, held: _Cell) -> None:
        source = held
        while raised := next((read for read in source.reads if read.error is held.error), None):
            source = raised
        subject = f"{source.key[0].__name__}{source.key[2:]!r}"[:_DESCRIPTION_LENGTH]
        error = repr(held.error)[:_DESCRIPTION_LENGTH]
        problem = Problem(f"internal error in {subject}, so its last result is served: {error}")
        if self._failing.get(held) != problem:
            self._failing[held] = problem
            self.failed[source.key[0].__name__] += 1
            name, args = held.key[0].__name__, held.key[2:]
            log.error("kept the last value of %s%r", name, args, exc_info=held.error)

    def _refresh(self, cell: _Cell) -> None:
        if cell.state == _SUSPECT:
            for read in cell.reads:
                if read.state:
                    self._refresh(read)
                    if cell.state == _STALE:
                        break
        if cell.state == _STALE:
            self._compute(cell)
        cell.state = _FRESH

    def _compute(self, cell: _Cell) -> None:
        function, args = cell.key[0], cell.key[1:]
        if self._stretch and 0 < self._stretch_ends < time.monotonic():
            self._unlinked.append(cell)
            raise _OutOfTime
        outer = self._reading
        reads = self._reading = {}
        self.computed[function.__name__] += 1
        failed_before = cell.error is not None
        try:
            value, cell.error = function(*args), None
        except _OutOfTime:
            self._unlinked += (cell, *reads)
            raise
        except Exception as error:
            value, cell.error = cell.value, error
        finally:
            self._reading = outer
        if self._stretch and not self._stretch_ends:
            # Timed from the first result, or retracing its steps could use up every stretch.
            self._stretch_ends = time.monotonic() + self._stretch
        if reads or cell.reads:
            self._relink(cell, reads)
        changed = value != cell.value
        if changed:
            cell.value = value
        if changed or failed_before or cell.error:
            for reader in cell.readers:
                reader.state = _STALE

    def _relink(self, cell: _Cell, reads: dict[_Cell, None]) -> None:
        for read in cell.reads:
            if read not in reads:
                read.remove_reader(cell)
                self._unneeded.append(read)
        for read in reads:
            read.add_reader(cell)
        cell.reads = tuple(reads)

    def _sweep(self) -> None:
        """Drops the cells that nobody reads or holds.

        It runs only between computations: one under way has not yet linked what it read.
        """
        while self._unneeded:
            cell = self._unneeded.pop()
            if not cell.readers and not cell.holders and self._cells.get(cell.key) is cell:
                del self._cells[cell.key]
                self._relink(cell, {})
                self._announce(cell.key, False)

    def _announce(self, key: tuple[Any, ...], wanted: bool) -> None:
        if key[0] is self._get:
            for callback in self._interested.get(key[1], ()):
                callback(key[2], wanted)
