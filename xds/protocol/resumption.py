"""What a reconnecting delta client holds already.

A whole fleet says this at once, and nearly all that it says is current. So the entries of
`initial_resource_versions` are compared as bytes, and only those that differ are decoded.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

from google.protobuf.message import DecodeError
from msgspec import Struct

from xds.model.limits import Malformed
from xds.protocol import discovery_pb2 as wire
from xds.protocol.selection import Selection
from xds.render.wire import text

_CACHED_SELECTIONS = 32


class Difference(Struct, frozen=True):
    outdated: frozenset[str]  # that exist, and that the client lacks or holds at another version
    strangers: frozenset[str]  # that the client holds, and that are not in the selection
    missing: frozenset[str] | None = None  # that are asked for and do not exist, if known


class Resumption:
    def __init__(self) -> None:
        # By revision: the entry that a current client sends for each resource, with its name.
        self._entries: Callable[[Hashable], dict[bytes, str]]
        self._entries = lru_cache(_CACHED_SELECTIONS)(lambda _: {})
        self._missing: Callable[[Hashable, frozenset[str]], list[frozenset[str]]]
        self._missing = lru_cache(_CACHED_SELECTIONS)(lambda *_: [])

    def compare(self, selection: Selection, claimed: Sequence[bytes]) -> Difference:
        resources, current = selection.resources, self._current(selection)
        differing = set(claimed)
        differing.symmetric_difference_update(current)
        try:
            entries = map(wire.Version.FromString, differing.difference(current))
            others = {entry.name: entry.version for entry in entries}
        except DecodeError as error:
            raise Malformed(f"initial_resource_versions: {error}") from None
        unmatched = (current[entry] for entry in differing if entry in current)
        # An entry can be current and yet be encoded in another way than ours.
        outdated = frozenset(n for n in unmatched if others.get(n) != resources[n].version)
        if not (missing := self._missing(selection.revision, selection.names)):
            missing.append(selection.names.difference(resources))
        return Difference(outdated, frozenset(n for n in others if n not in resources), missing[0])

    def _current(self, selection: Selection) -> dict[bytes, str]:
        entries = self._entries(selection.revision)
        if not entries:
            for name, resource in selection.resources.items():
                entries[text(1, name) + text(2, resource.version)] = name
        return entries
