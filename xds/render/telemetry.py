"""OpenTelemetry access logs and traces."""

from envoy_data_plane.envoy.config.accesslog.v3 import AccessLog
from envoy_data_plane.envoy.config.trace.v3 import OpenTelemetryConfig, TracingHttp
from envoy_data_plane.envoy.extensions.access_loggers.open_telemetry.v3 import (
    OpenTelemetryAccessLogConfig,
)
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import (
    HttpConnectionManagerTracing,
)
from envoy_data_plane.envoy.type.v3 import Percent
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.opentelemetry.proto.common.v1 import AnyValue, KeyValue, KeyValueList

from xds.model.callout import Destination, Tracing
from xds.render.callouts import grpc_service
from xds.render.sampled_logs import at_the_end

_EXPORT_SECONDS = 10
_LINE = "%REQ(:METHOD)% %PATH(NQ:ORIG_OR_PATH)% %RESPONSE_CODE%"  # a query can hold a secret
_ATTRIBUTES = (
    ("http.request.method", "%REQ(:METHOD)%"),
    ("url.path", "%PATH(NQ:ORIG_OR_PATH)%"),
    ("server.address", "%REQ(:AUTHORITY)%"),
    ("client.address", "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"),
    ("user_agent.original", "%REQ(USER-AGENT)%"),
    ("http.response.status_code", "%RESPONSE_CODE%"),
    ("http.request.body.size", "%BYTES_RECEIVED%"),
    ("http.response.body.size", "%BYTES_SENT%"),
    ("envoy.request_id", "%REQ(X-REQUEST-ID)%"),
    ("envoy.duration_ms", "%DURATION%"),
    ("envoy.response_flags", "%RESPONSE_FLAGS%"),
    ("envoy.upstream.cluster", "%UPSTREAM_CLUSTER%"),
    ("envoy.upstream.host", "%UPSTREAM_HOST%"),
    ("envoy.upstream.attempts", "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"),
)


def access_log(to: Destination, service_name: str) -> AccessLog:
    config = OpenTelemetryAccessLogConfig(
        grpc_service=grpc_service(to, _EXPORT_SECONDS),
        log_name="access",
        resource_attributes=_pairs(("service.name", service_name)),
        body=AnyValue(string_value=_LINE),
        attributes=_pairs(*_ATTRIBUTES),
    )
    name = "envoy.access_loggers.open_telemetry"
    return AccessLog(name=name, filter=at_the_end(), typed_config=Any.pack(config))


def tracing(said: Tracing, service_name: str) -> HttpConnectionManagerTracing:
    config = OpenTelemetryConfig(
        grpc_service=grpc_service(said.to, _EXPORT_SECONDS), service_name=service_name
    )
    return HttpConnectionManagerTracing(
        random_sampling=Percent(value=said.sampling_percent),
        client_sampling=Percent(value=0),  # or any client could have its requests traced
        provider=TracingHttp(name="envoy.tracers.opentelemetry", typed_config=Any.pack(config)),
    )


def _pairs(*pairs: tuple[str, str]) -> KeyValueList:
    return KeyValueList([KeyValue(key=k, value=AnyValue(string_value=v)) for k, v in pairs])
