"""What one client may ask of the server."""

from msgspec import Struct


class Limits(Struct, frozen=True, kw_only=True):
    request_bytes: int = 16 << 20
    names: int = 30_000  # of one type on one stream
    name_length: int = 1024  # of a resource, or of any part of a node
    streams: int = 10_000
    locations: int = 128  # region and zone pairs that no Node vouches for
    requests_per_second: int = 500  # on one stream, not counting one for each response
    cache_entries: int = 2_000_000


class StreamError(Exception):
    """Ends a client's stream, with a message for whoever reads that client's log."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason  # one of a fixed few, so it can label a metric


class OverLimit(StreamError):
    pass


class Malformed(StreamError):
    def __init__(self, message: str) -> None:
        super().__init__("malformed", message)


class Forbidden(StreamError):
    pass
