"""The services that Envoy itself calls. Times are in seconds."""

from enum import StrEnum

from msgspec import Struct

from xds.model.cluster import Forwarding

FORBIDDEN = 403  # what a closed route answers, as does one whose authorizer denies
MAX_AUTHORIZERS = 3  # of one Gateway or route: every listener has a filter ready for each


class Purpose(StrEnum):
    """What a service is called for, spelt as its field in a CalloutPolicy."""

    AUTHORIZATION = "authorization"
    PROCESSING = "processing"
    ACCESS_LOG = "accessLog"
    TRACING = "tracing"


class Destination(Struct, frozen=True):
    forwarding: Forwarding
    authority: str


class Authorization(Struct, frozen=True):
    to: Destination
    timeout: float
    by_http: bool = False
    path_prefix: str = ""
    headers_to_backend: tuple[str, ...] = ()


class Extent(StrEnum):
    """How much of a request or a response a processor is sent."""

    NONE = "None"
    HEADERS = "Headers"
    BUFFERED_BODY = "BufferedBody"
    STREAMED_BODY = "StreamedBody"


class Processing(Struct, frozen=True):
    to: Destination
    request: Extent
    response: Extent
    fail_open: bool


class Tracing(Struct, frozen=True):
    to: Destination
    sampling_percent: float


class Callouts(Struct, frozen=True):
    """The services that Envoy calls for one Gateway or one route."""

    authorizations: tuple[Authorization, ...] = ()  # each must allow a request
    processing: Processing | None = None
    access_log: Destination | None = None
    tracing: Tracing | None = None
