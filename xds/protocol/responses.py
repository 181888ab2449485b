"""Responses as bytes, encoded once for all the streams that are owed the same."""

from collections.abc import Collection, Hashable, Iterable
from functools import cached_property, lru_cache

from cachetools import FIFOCache
from msgspec import Struct

from xds.model.resource import Resource, ResourceType
from xds.protocol.resumption import Resumption
from xds.protocol.retention import completed, note_on
from xds.protocol.selection import Selection
from xds.render.wire import header, nested, text

COMPLETE_TYPES = (ResourceType.CLUSTER, ResourceType.LISTENER)

_CACHE_BYTES = 16 << 20  # of bodies, and as many again of bodies with their nonces
_CACHE_ENTRIES = 256
_VERSION_LENGTH = 128


class Body(Struct, frozen=True, gc=False):
    """A response but for its nonce."""

    data: bytes
    version: str
    empty: bool


class Response(Struct, frozen=True, dict=True):
    """A response, which shares its body with others until it is first written."""

    body: bytes
    nonce: str

    def encode(self) -> bytes:
        return self._encoded

    @cached_property
    def _encoded(self) -> bytes:
        return self.body + text(5, self.nonce)  # the same field in both variants


class Responses:
    def __init__(self) -> None:
        self.resumption = Resumption()
        self.serial = 0  # of the newest nonce
        self._bodies: FIFOCache[Hashable, Body] = FIFOCache(_CACHE_BYTES, lambda x: _cost(x.data))
        self._numbered: FIFOCache[bytes, tuple[int, Response]]
        self._numbered = FIFOCache(_CACHE_BYTES, lambda x: _cost(x[1].body))
        self._unions = lru_cache(_CACHE_ENTRIES)(_union)

    def body(
        self,
        kind: ResourceType,
        delta: bool,
        selection: Selection,
        owed: frozenset[str],
        kept: tuple[Resource, ...] = (),
    ) -> Body:
        """Encodes a response's body, or finds it in the cache.

        `kept` are gone from the selection, but a complete answer must still hold them.
        """
        key = (selection.revision, delta, owed, kept)
        body = self._bodies.get(key)
        if body is None:
            body = self._bodies[key] = _encode(kind, delta, selection, owed, kept)
        return body

    def numbered(self, body: Body, after: int) -> tuple[int, Response]:
        """Gives the body a nonce made of its version and a serial over `after`.

        A nonce need only be new to its stream, so all that are owed one body get the same bytes.
        """
        found = self._numbered.get(body.data)
        if found is None or found[0] <= after:
            self.serial += 1
            nonce = f"{self.serial}:{body.version}"
            found = self._numbered[body.data] = self.serial, Response(body.data, nonce)
        return found

    def union(self, owed: frozenset[str], more: frozenset[str]) -> frozenset[str]:
        """Joins two sets of names, into one set for all the streams that fell behind alike."""
        return self._unions(owed, more)


def _cost(data: bytes) -> int:
    """A body's share of a cache. The least bounds the entries, and four of any size fit."""
    return min(max(len(data), _CACHE_BYTES // _CACHE_ENTRIES), _CACHE_BYTES // 4)


def _union(owed: frozenset[str], more: frozenset[str]) -> frozenset[str]:
    return owed if more <= owed else owed | more


def version_in(nonce: str) -> str:
    """Returns the version of the response that had this nonce, even on an earlier stream."""
    return nonce.partition(":")[2][:_VERSION_LENGTH]


def empty_body(type_url: str) -> bytes:
    return text(4, type_url)


def _encode(
    kind: ResourceType,
    delta: bool,
    selection: Selection,
    owed: frozenset[str],
    kept: Collection[Resource],
) -> Body:
    resources = selection.resources
    complete = not delta and kind in COMPLETE_TYPES
    names = sorted(resources if complete else owed)
    present = [resources[name] for name in names if name in resources]
    digest = selection.digest
    for resource in kept:
        digest ^= int(resource.version, 16)
    version = f"{digest:016x}"

    all_clusters = complete and kind is ResourceType.CLUSTER and not selection.names
    note = note_on([*present, *kept]) if all_clusters else ""
    sent = [*present, *(completed(cluster, note) for cluster in kept)]
    fields = [text(1, version + note), *_entries(kind, delta, sent), text(4, kind)]
    # An assignment is only ever missing because the hook has yet to answer.
    removable = delta and kind is not ResourceType.ASSIGNMENT
    removed = [nested(6, n.encode()) for n in names if n not in resources] if removable else []
    return Body(b"".join(fields + removed), version, not (present or removed or complete))


def _entries(kind: ResourceType, delta: bool, resources: Iterable[Resource]) -> Iterable[bytes]:
    """Yields each resource's header and body in turn, so that a body is copied only once."""
    type_url = text(1, kind)
    for resource in resources:
        size = len(resource.body)
        head = type_url + header(2, size)  # Any
        head = header(2, len(head) + size) + head
        if delta:
            head = text(1, resource.version) + text(3, resource.name) + head  # Resource
            head = header(2, len(head) + size) + head
        yield head
        yield resource.body
