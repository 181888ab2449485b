"""What a reconnecting delta client holds already.

A whole fleet says this at once, and nearly all that it says is current. So the entries of
`initial_resource_versions` are compared as bytes, and only those that differ are decoded.
"""

from collections.abc import Hashable, Sequence

from cachetools import LRUCache, cachedmethod
from google.protobuf.message import DecodeError
from msgspec import Struct

from xds.model.limits import Malformed
from xds.protocol import discovery_pb2 as wire
from xds.protocol.selection import Selection
from xds.render.wire import text

_CACHED_SELECTIONS = 32


class Difference(Struct, frozen=True):
    outdated: frozenset[str]  # that exist, and that the client lacks or holds at another version
    unknown: frozenset[str]  # that the client holds, and that are not in the selection
    missing: frozenset[str]  # that are asked for and do not exist


class Resumption:
    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, dict[bytes, str]] = LRUCache(_CACHED_SELECTIONS)
        self._missing: LRUCache[Hashable, frozenset[str]] = LRUCache(_CACHED_SELECTIONS)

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
        unknown = frozenset(name for name in others if name not in resources)
        return Difference(outdated, unknown, self._missing_from(selection))

    @cachedmethod(lambda self: self._entries, lambda _, each: each.revision)
    def _current(self, selection: Selection) -> dict[bytes, str]:
        """Maps the entry that a current client sends for each resource to the resource's name."""
        return {text(1, n) + text(2, each.version): n for n, each in selection.resources.items()}

    @cachedmethod(lambda self: self._missing, lambda _, each: (each.revision, each.names))
    def _missing_from(self, selection: Selection) -> frozenset[str]:
        return selection.names.difference(selection.resources)
