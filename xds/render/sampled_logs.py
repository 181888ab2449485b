"""Has Envoy send a sample of its access logs to zonewise.

A change to a listener closes its connections, so the server cannot set the rate of sampling. A
token bucket in the listener does: see model/results.py.
"""

from datetime import timedelta
from functools import cache

from envoy_data_plane.envoy.config.accesslog import v3 as log
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.data.accesslog.v3 import AccessLogType
from envoy_data_plane.envoy.extensions.access_loggers.filters.cel.v3 import ExpressionFilter
from envoy_data_plane.envoy.extensions.access_loggers.grpc import v3 as grpc_log
from envoy_data_plane.envoy.extensions.filters.http.header_to_metadata import v3 as to_metadata
from envoy_data_plane.envoy.extensions.filters.http.local_ratelimit.v3 import LocalRateLimit
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type import v3 as types
from envoy_data_plane.envoy.type.matcher import v3 as matcher
from envoy_data_plane.envoy.type.tracing.v3 import CustomTag
from envoy_data_plane.google.protobuf import Any

from xds.model import results
from xds.render.bootstrap import XDS_CLUSTER

_Filter = log.AccessLogFilter
_BUSY_HEADER = "x-zonewise-busy"  # it lasts only from one filter to the next
_BUFFER_BYTES = 64 << 10
# An entry has the bytes so far, so nothing is lost when an old connection is logged less often.
_OLD_MILLISECONDS, _OLD_ONE_IN = 120_000, 8
_PERIODIC = [AccessLogType.DownstreamPeriodic, AccessLogType.TcpPeriodic]


@cache
def busy_filters() -> list[HttpFilter]:
    """Mark the requests that are over the rate of full logging. None is refused or changed."""
    bucket = types.TokenBucket(
        max_tokens=results.FULL_BURST,
        tokens_per_fill=results.FULL_RATE,
        fill_interval=timedelta(seconds=1),
    )
    count = LocalRateLimit(
        stat_prefix="sampling",
        token_bucket=bucket,
        filter_enabled=core.RuntimeFractionalPercent(types.FractionalPercent(numerator=100)),
        request_headers_to_add_when_not_enforced=[
            core.HeaderValueOption(header=core.HeaderValue(key=_BUSY_HEADER, value="1"))
        ],
    )
    pair = to_metadata.ConfigKeyValuePair(metadata_namespace=results.BUSY_MARK, key="b", value="1")
    rule = to_metadata.ConfigRule(header=_BUSY_HEADER, on_header_present=pair, remove=True)
    mark = to_metadata.Config(request_rules=[rule])
    return [
        HttpFilter(name="sampling_rate", typed_config=Any.pack(count)),
        HttpFilter(name="sampling_mark", typed_config=Any.pack(mark)),
    ]


@cache
def request_log() -> log.AccessLog:
    """For a connection manager that has `busy_filters`."""
    busy = matcher.MetadataMatcher(
        filter=results.BUSY_MARK,
        path=[matcher.MetadataMatcherPathSegment(key="b")],
        value=matcher.ValueMatcher(bool_match=False),  # no mark matches this
    )
    size = ExpressionFilter(expression=f"response.size >= {results.LARGE_BYTES}")
    large = log.ExtensionFilter(name="size", typed_config=Any.pack(size))
    status = log.StatusCodeFilter(_compared(log.ComparisonFilterOp.GE, 500))
    sampled = _any(
        _Filter(metadata_filter=log.MetadataFilter(matcher=busy, match_if_key_not_found=True)),
        _one_in(results.BUSY_ONE_IN, "busy"),
        _Filter(status_code_filter=status),
        _flagged(*results.ALWAYS_LOGGED_FLAGS),
        _all(
            _lasted(results.LARGE_MILLISECONDS),
            _any(_lasted(results.PERIOD * 1000), _Filter(extension_filter=large)),
        ),
    )
    return _log(_http_config(), _all(sampled, _thinned_when_old()))


@cache
def attempt_log() -> log.AccessLog:
    """For a router. It names the pod that took no connection, where a retry then succeeds."""
    return _log(_http_config(), _flagged("UF"))


@cache
def connection_log() -> log.AccessLog:
    """For a TCP or UDP proxy."""
    config = Any.pack(grpc_log.TcpGrpcAccessLogConfig(common_config=_common()))
    return _log(config, _thinned_when_old())


def at_the_end() -> log.AccessLogFilter:
    """Keeps the periodic entries, which are for zonewise, out of another log."""
    return _Filter(log_type_filter=log.LogTypeFilter(types=_PERIODIC, exclude=True))


def _http_config() -> Any:
    config = grpc_log.HttpGrpcAccessLogConfig(
        common_config=_common(),
        additional_response_headers_to_log=["grpc-status"],
        additional_response_trailers_to_log=["grpc-status"],
    )
    return Any.pack(config)


def _common() -> grpc_log.CommonGrpcAccessLogConfig:
    # An Envoy that has no cluster of this name drops the entries, and accepts the listener.
    service = core.GrpcService(envoy_grpc=core.GrpcServiceEnvoyGrpc(cluster_name=XDS_CLUSTER))
    return grpc_log.CommonGrpcAccessLogConfig(
        log_name="zonewise",
        grpc_service=service,
        transport_api_version=core.ApiVersion.V3,
        buffer_flush_interval=timedelta(seconds=results.FLUSH),
        buffer_size_bytes=_BUFFER_BYTES,
        # An entry's own field for the cluster is empty when no endpoint was found.
        custom_tags=[CustomTag(tag="c", value="%UPSTREAM_CLUSTER_RAW%")],
    )


def _log(config: Any, only: log.AccessLogFilter) -> log.AccessLog:
    return log.AccessLog(name="zonewise", filter=only, typed_config=config)


def _thinned_when_old() -> log.AccessLogFilter:
    young = log.DurationFilter(_compared(log.ComparisonFilterOp.LE, _OLD_MILLISECONDS))
    return _any(at_the_end(), _Filter(duration_filter=young), _one_in(_OLD_ONE_IN, "old"))


def _one_in(count: int, name: str) -> log.AccessLogFilter:
    share = types.FractionalPercent(
        10_000 // count, types.FractionalPercentDenominatorType.TEN_THOUSAND
    )
    return _Filter(
        runtime_filter=log.RuntimeFilter(f"zonewise.{name}", share, use_independent_randomness=True)
    )


def _flagged(*flags: str) -> log.AccessLogFilter:
    return _Filter(response_flag_filter=log.ResponseFlagFilter(flags=list(flags)))


def _lasted(milliseconds: int) -> log.AccessLogFilter:
    return _Filter(
        duration_filter=log.DurationFilter(_compared(log.ComparisonFilterOp.GE, milliseconds))
    )


def _compared(how: log.ComparisonFilterOp, value: int) -> log.ComparisonFilter:
    return log.ComparisonFilter(how, core.RuntimeUInt32(value, f"zonewise.{value}"))


def _any(*filters: log.AccessLogFilter) -> log.AccessLogFilter:
    return _Filter(or_filter=log.OrFilter(list(filters)))


def _all(*filters: log.AccessLogFilter) -> log.AccessLogFilter:
    return _Filter(and_filter=log.AndFilter(list(filters)))
