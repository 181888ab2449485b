"""How a listener treats its clients. Times are in seconds, and 0 is no limit."""

from enum import StrEnum

from msgspec import Struct

STREAM_IDLE = 300.0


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
    max_streams: int = 100
    headers_timeout: float = 30.0
    connection_idle: float = 3600.0
    stream_idle: float | None = None  # None for STREAM_IDLE, and no limit on a GRPCRoute
    min_tls: str = ""  # such as TLSv1.2; empty for Envoy's own choice
    max_tls: str = ""
    access_log: LogFormat = LogFormat.DISABLED
