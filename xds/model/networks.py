"""Sets of IP addresses, read from CIDRs and written as CIDRs."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_network, summarize_address_range

from msgspec import Struct

# Both families lie on one line of numbers: IPv4 first, then IPv6.
_IPV6 = 1 << 32
_END = _IPV6 + (1 << 128)
_MAPPED = _IPV6 + (0xFFFF << 32)  # ::ffff:0.0.0.0

_Span = tuple[int, int]  # the first address, and the one after the last


def canonical_range(text: str) -> str | None:
    """The one spelling of a CIDR or an address. None if host bits leave it unclear which."""
    try:
        return None if "%" in text else str(ip_network(text.strip()))
    except ValueError:
        return None


class Networks(Struct, frozen=True, cache_hash=True):
    """A set of addresses, with the operators of a set. `~` gives all the others."""

    spans: tuple[_Span, ...] = ()  # in order, with a gap after each

    @staticmethod
    def of(ranges: Iterable[str]) -> "Networks":
        """Raises ValueError for text that is not a CIDR or an address."""
        return _merged(map(_span, ranges))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __or__(self, other: "Networks") -> "Networks":
        return _merged((*self.spans, *other.spans))

    def __invert__(self) -> "Networks":
        edges = [0, *(edge for span in self.spans for edge in span), _END]
        return _merged(zip(edges[::2], edges[1::2], strict=True))

    def __and__(self, other: "Networks") -> "Networks":
        return ~(~self | ~other)

    def __sub__(self, other: "Networks") -> "Networks":
        return ~(~self | other)

    def __le__(self, other: "Networks") -> bool:
        return not self - other

    def with_mapped(self) -> "Networks":
        """With IPv4's addresses also as ::ffff:a.b.c.d, which some load balancers report."""
        mapped = ((low + _MAPPED, high + _MAPPED) for low, high in (self & _IPV4).spans)
        return self - Networks(((_MAPPED, _MAPPED + _IPV6),)) | _merged(mapped)

    def cidrs(self) -> tuple[str, ...]:
        return tuple(self._cidrs())

    def _cidrs(self) -> Iterator[str]:
        for low, high in (self & _IPV4).spans:
            yield from map(str, summarize_address_range(IPv4Address(low), IPv4Address(high - 1)))
        for low, high in (self - _IPV4).spans:
            first, last = IPv6Address(low - _IPV6), IPv6Address(high - 1 - _IPV6)
            yield from map(str, summarize_address_range(first, last))


EVERYWHERE = Networks(((0, _END),))
_IPV4 = Networks(((0, _IPV6),))


def _span(text: str) -> _Span:
    network = ip_network(text.strip())
    first = int(network.network_address) + (_IPV6 if network.version == 6 else 0)
    if first >= _MAPPED and first + network.num_addresses <= _MAPPED + _IPV6:
        first -= _MAPPED
    return first, first + network.num_addresses


def _merged(spans: Iterable[_Span]) -> Networks:
    joined: list[_Span] = []
    for low, high in sorted(spans):
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        elif low < high:
            joined.append((low, high))
    return Networks(tuple(joined))
