"""Access logs on a proxy's standard output, and the labels on endpoints that they print."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import quote

from envoy_data_plane.envoy.config.accesslog.v3 import AccessLog
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.access_loggers.stream.v3 import StdoutAccessLog
from envoy_data_plane.google.protobuf import Any, Struct, Value

from xds.model.backend import BackendName
from xds.model.client import LogFormat
from xds.render.sampled_logs import at_the_end
from xds.render.wire import nested, text

_NAMESPACE = "zonewise"  # of the endpoints' metadata

# Gives fields of an LbEndpoint, from its backend, its zone and its priority.
Labeller = Callable[[BackendName, str, int], bytes]

_START = {"time": "%START_TIME%", "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}
_REQUEST = {
    "method": "%REQ(:METHOD)%",
    "host": "%REQ(:AUTHORITY)%",
    "path": "%PATH(NQ:ORIG_OR_PATH)%",  # a query can hold a secret
    "protocol": "%PROTOCOL%",
    "status": "%RESPONSE_CODE%",
    "grpc_status": "%GRPC_STATUS(CAMEL_STRING)%",
    "details": "%RESPONSE_CODE_DETAILS%",
}
_OUTCOME = {
    "flags": "%RESPONSE_FLAGS%",
    "duration_ms": "%DURATION%",
    "bytes_received": "%BYTES_RECEIVED%",
    "bytes_sent": "%BYTES_SENT%",
    **{
        key: f"%UPSTREAM_METADATA({_NAMESPACE}:{key})%"
        for key in ("backend", "zone", "tier", "priority")
    },
    "attempts": "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
    "endpoint": "%UPSTREAM_HOST%",
    "cluster": "%UPSTREAM_CLUSTER%",
}
# These can hold spaces, with which a client could forge the fields of a line of text.
_FREE_TEXT = {
    "route": "%ROUTE_NAME%",
    "request_id": "%REQ(X-REQUEST-ID)%",
    "user_agent": "%REQ(USER-AGENT)%",
}


def access_logs(log_format: LogFormat, http: bool = True) -> list[AccessLog]:
    """For a connection manager, or else for a TCP proxy."""
    fields = _START | (_REQUEST if http else {}) | _OUTCOME
    match log_format:
        case LogFormat.DISABLED:
            return []
        case LogFormat.TEXT:
            line = " ".join(f"{key}={command}" for key, command in fields.items())
            source = core.DataSource(inline_string=f"{line}\n")
            layout = core.SubstitutionFormatString(text_format_source=source)
        case LogFormat.JSON:
            fields |= _FREE_TEXT if http else {}
            values = {key: Value(string_value=command) for key, command in fields.items()}
            layout = core.SubstitutionFormatString(json_format=Struct(values))
    config = Any.pack(StdoutAccessLog(log_format=layout))
    return [AccessLog(name="envoy.access_loggers.stdout", filter=at_the_end(), typed_config=config)]


def labeller(ranks: Mapping[BackendName, int]) -> Labeller:
    """`ranks` has 0 for the primary, 1 for the first tier of backups, and so on."""
    return lambda backend, zone, priority: _labels(str(backend), zone, ranks[backend], priority)


@lru_cache(maxsize=1 << 12)
def _labels(backend: str, zone: str, rank: int, priority: int) -> bytes:
    """On the endpoint and not its locality, whose metadata Envoy keeps when an endpoint moves."""
    tier = f"backup-{rank}" if rank else "primary"
    labels = {"backend": backend, "zone": zone, "tier": tier, "priority": str(priority)}
    fields = b"".join(
        nested(1, text(1, key) + nested(2, text(3, quote(value, safe="/:", errors="replace"))))
        for key, value in labels.items()
        if value
    )
    return nested(3, nested(1, text(1, _NAMESPACE) + nested(2, fields)))
