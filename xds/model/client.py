"""How a listener treats its clients. Times are in seconds, and 0 is no limit."""

from enum import StrEnum
from itertools import product

from msgspec import Struct

STREAM_IDLE = 300.0

# Request headers that backends take for a proxy's word on who the client is and what it asked for.
# A final * stands for any ending.
_FORWARDING_HEADERS = (
    "forwarded",
    "x-forwarded*",
    "x-real-ip",
    "client-ip",
    "x-client-ip",
    "true-client-ip",
    "x-cluster-client-ip",
    "x-original-forwarded-for",
    "x-original-url",
    "x-rewrite-url",
)
# Load balancers pass these on from their clients, so not even a trusted one may supply them.
_ENVOY_HEADERS = ("x-envoy-*", "x-request-id")


class ProxyProtocol(StrEnum):
    DISABLED = "Disabled"
    OPTIONAL = "Optional"
    REQUIRED = "Required"


class Underscores(StrEnum):
    REJECT = "Reject"
    DROP = "Drop"
    ALLOW = "Allow"


class EscapedSlashes(StrEnum):
    REDIRECT = "UnescapeAndRedirect"
    UNESCAPE = "UnescapeAndForward"
    KEEP = "Keep"
    REJECT = "Reject"


class LogFormat(StrEnum):
    DISABLED = "Disabled"
    TEXT = "Text"
    JSON = "JSON"


class ClientSettings(Struct, frozen=True, cache_hash=True):
    # These two are the same for all listeners of a port.
    proxy_protocol: ProxyProtocol = ProxyProtocol.DISABLED
    buffer_bytes: int = 32 << 10

    trusted_hops: int = 0
    trusted_ranges: tuple[str, ...] = ()  # as CIDRs
    underscores: Underscores = Underscores.REJECT
    escaped_slashes: EscapedSlashes = EscapedSlashes.REDIRECT
    merge_slashes: bool = True
    max_headers: int = 100
    max_header_kib: int = 60
    custom_methods: bool = False
    max_streams: int = 100
    headers_timeout: float = 30.0
    connection_idle: float = 3600.0
    stream_idle: float | None = None  # None for STREAM_IDLE, and no limit on a GRPCRoute
    min_tls: str = ""  # such as TLSv1.2; empty for Envoy's own choice
    max_tls: str = ""
    alpn: tuple[str, ...] = ()  # of a TLS listener that terminates
    upgrades: tuple[str, ...] = ("websocket",)  # in lower case
    access_log: LogFormat = LogFormat.DISABLED

    @property
    def trusts_peer(self) -> bool:
        return bool(self.trusted_hops or self.trusted_ranges)

    @property
    def dropped_headers(self) -> tuple[str, ...]:
        """The headers that are removed from a request as it arrives. A final * is any ending."""
        names = _ENVOY_HEADERS if self.trusts_peer else _ENVOY_HEADERS + _FORWARDING_HEADERS
        if self.underscores is Underscores.ALLOW:  # some servers read a_b as a-b
            return tuple(each for name in names for each in _spellings(name))
        return names


def _spellings(name: str) -> list[str]:
    """The name with every mix of hyphens and underscores."""
    return ["".join(x) for x in product(*("-_" if letter == "-" else letter for letter in name))]
