"""Requests from their bytes."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from weakref import WeakValueDictionary

from google.protobuf.message import DecodeError
from msgspec import Struct
from xxhash import xxh3_128_digest

from xds.model.limits import Limits, Malformed, OverLimit
from xds.protocol import discovery_pb2 as wire

NOTHING: frozenset[str] = frozenset()

_BEFORE_NAMES = (1 << 3 | 2, 2 << 3 | 2)  # the tags of version and node
_REJECTION_LENGTH = 2000
_SHORT = 128  # bytes
_FEW_NAMES = 100


class Request(Struct, frozen=True, gc=False):
    type_url: str
    nonce: str = ""
    node: bytes = b""
    rejection: str | None = None
    # State of the world
    version: str = ""
    names: frozenset[str] = NOTHING
    # Delta
    subscribe: Collection[str] = ()
    unsubscribe: Sequence[str] = ()
    initial_versions: Sequence[bytes] = ()  # undecoded entries


class _NameList(Struct, frozen=True):
    """The names of a request, and how to know the bytes that they arrived as."""

    names: frozenset[str]
    size: int
    digest: bytes  # need not resist forgery: a stream is only compared with itself


# Sets of names, by hash and by size. Each Envoy lists the same names in an order of its own.
NameLists = WeakValueDictionary[int, frozenset[str]]


class SotwReader:
    """Reads one state-of-the-world stream, where every ACK repeats every name.

    A list that the stream has sent before is recognised by its bytes, and not decoded again.
    """

    def __init__(self, limits: Limits, shared: NameLists) -> None:
        self._limits = limits
        self._shared = shared
        self._lists: dict[str, _NameList] = {}  # by type

    def read(self, data: bytes) -> Request:
        try:
            start = _start_of_names(data)
            for known in self._lists.values():
                end = start + known.size
                if end <= len(data) and _digest(data, start, end) == known.digest:
                    message = wire.DiscoveryRequest.FromString(data[:start] + data[end:])
                    if not message.resource_names:
                        return _sotw_request(message, known.names)
            return self._read_whole(data, start)
        except (DecodeError, IndexError) as error:
            raise Malformed(f"not a DiscoveryRequest: {error}") from None

    def _read_whole(self, data: bytes, start: int) -> Request:
        message = wire.DiscoveryRequest.FromString(data)
        if not message.resource_names:
            return _sotw_request(message, NOTHING)
        names = _shared_set(message.resource_names, self._limits, self._shared)
        message.ClearField("resource_names")
        rest = message.SerializeToString()
        end = start + len(data) - len(rest)
        if data[:start] + data[end:] == rest:  # so what lies between is the names, and only they
            self._lists[message.type_url] = _NameList(names, end - start, _digest(data, start, end))
        return _sotw_request(message, names)


class DeltaReader:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def read(self, data: bytes) -> Request:
        """Decodes a request. The result may be shared, since all proxies' ACKs are alike."""
        return (_short_delta_request if len(data) < _SHORT else _delta_request)(data, self._limits)


def _delta_request(data: bytes, limits: Limits) -> Request:
    try:
        message = wire.DeltaDiscoveryRequest.FromString(data)
    except DecodeError as error:
        raise Malformed(f"not a DeltaDiscoveryRequest: {error}") from None
    check_count(len(message.initial_resource_versions), limits)
    listed = message.resource_names_subscribe
    # A fleet's first requests wait their turn together, and need only one copy of the names.
    many, shared = len(listed) > _FEW_NAMES, _subscribed(limits)
    return Request(
        message.type_url,
        message.response_nonce,
        message.node,
        _rejection(message),
        subscribe=_shared_set(listed, limits, shared) if many else _checked_list(listed, limits),
        unsubscribe=_checked_list(message.resource_names_unsubscribe, limits),
        initial_versions=message.initial_resource_versions[:],
    )


_short_delta_request = lru_cache(maxsize=256)(_delta_request)


@lru_cache(maxsize=4)
def _subscribed(limits: Limits) -> NameLists:
    return NameLists()


def check_count(count: int, limits: Limits) -> None:
    if count > limits.names:
        raise OverLimit("names", f"{count} resource names of one type; the limit is {limits.names}")


def _checked_list(names: Sequence[str], limits: Limits) -> Sequence[str]:
    check_count(len(names), limits)
    names = names[:]
    if max(map(len, names), default=0) > limits.name_length:
        raise OverLimit("names", f"a resource name is over {limits.name_length} characters")
    return names


def _shared_set(listed: Sequence[str], limits: Limits, shared: NameLists) -> frozenset[str]:
    """Returns the names as a set that is shared with other streams.

    The last set of the same size is tried first, which takes half the time of making one.
    """
    check_count(len(listed), limits)
    listed = listed[:]
    last = shared.get(len(listed))
    if last is not None and len(last) == len(listed) and not last.difference(listed):
        return last
    names = frozenset(_checked_list(listed, limits))
    equal = shared.setdefault(hash(names), names)
    shared[len(names)] = names = equal if equal == names else names
    return names


def _sotw_request(message: wire.DiscoveryRequest, names: frozenset[str]) -> Request:
    nonce, version = message.response_nonce, message.version_info
    return Request(message.type_url, nonce, message.node, _rejection(message), version, names)


def _rejection(message: wire.DiscoveryRequest | wire.DeltaDiscoveryRequest) -> str | None:
    if not message.HasField("error_detail"):
        return None
    return message.error_detail.message[:_REJECTION_LENGTH].decode(errors="replace")


def _digest(data: bytes, start: int, end: int) -> bytes:
    return xxh3_128_digest(memoryview(data)[start:end])


def _start_of_names(data: bytes) -> int:
    position = 0
    for tag in _BEFORE_NAMES:
        if position < len(data) and data[position] == tag:
            length = 0
            for shift in range(0, 35, 7):
                position += 1
                length |= (data[position] & 0x7F) << shift
                if data[position] < 0x80:
                    break
            position += 1 + length
    return position
