"""The current inputs by kind and key, with the indexes that have been asked for."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from xds.graph.view import Change, Index

Key = tuple[Any, ...]


class Store:
    def __init__(self) -> None:
        self._values: defaultdict[type, dict[Key, object]] = defaultdict(dict)
        self._indexes: defaultdict[type, dict[Index[Any], dict[Hashable, set[Key]]]]
        self._indexes = defaultdict(dict)

    def get(self, kind: type, key: Key) -> object | None:
        return self._values[kind].get(key)

    def all(self, kind: type) -> tuple[object, ...]:
        values = self._values[kind]
        return tuple([values[key] for key in sorted(values)])

    def find(self, index: Index[Any], wanted: Hashable) -> tuple[object, ...]:
        values = self._values[index.kind]
        return tuple([values[key] for key in sorted(self._entries(index).get(wanted, ()))])

    def has(self, index: Index[Any], wanted: Hashable) -> bool:
        return wanted in self._entries(index)

    def keys(self, of: type | Index[Any]) -> frozenset[Hashable]:
        return frozenset(self._entries(of) if isinstance(of, Index) else self._values[of])

    def put(self, change: Change) -> list[tuple[Index[Any], Hashable]]:
        """Returns the index entries that the old or the new value is filed under."""
        values = self._values[change.kind]
        old = values.pop(change.key, None)
        if change.value is not None:
            values[change.key] = change.value
        touched: list[tuple[Index[Any], Hashable]] = []
        for index, entries in self._indexes[change.kind].items():
            before = set(() if old is None else index.keys(old))
            after = set(() if change.value is None else index.keys(change.value))
            for entry in before - after:
                entries[entry].remove(change.key)
                if not entries[entry]:
                    del entries[entry]
            for entry in after - before:
                entries.setdefault(entry, set()).add(change.key)
            touched += [(index, entry) for entry in before | after]
        return touched

    def _entries(self, index: Index[Any]) -> dict[Hashable, set[Key]]:
        indexes = self._indexes[index.kind]
        if index not in indexes:
            entries = indexes[index] = {}
            for key, value in self._values[index.kind].items():
                for entry in index.keys(value):
                    entries.setdefault(entry, set()).add(key)
        return indexes[index]
