"""When Envoy takes an endpoint out of a cluster, and when it puts it back."""

from datetime import timedelta

from envoy_data_plane.envoy.config.cluster.v3 import OutlierDetection
from envoy_data_plane.envoy.config.common.matcher.v3 import MatchPredicate
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.upstreams.http.v3 import HttpProtocolOptionsOutlierDetection
from envoy_data_plane.envoy.type.v3 import CodecClientType, Int64Range

from xds.model.cluster import CheckType, Ejection, Probe

# The HTTP/2 check is no request, which an application would see, and no PING, too many of which
# make a gRPC server close the connection. It is a SETTINGS frame, which a server must acknowledge.
# Envoy sends the same bytes each time, so they end by opening a frame of an unassigned type: the
# next check's preface is that frame's payload, which a server must ignore (RFC 9113, 5.5).
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_SETTINGS = bytes.fromhex("000000 04 00 00000000")  # length, type, flags, stream
_SETTINGS_ACK = bytes.fromhex("000000 04 01 00000000")
_IGNORE_NEXT_PREFACE = bytes.fromhex(f"{len(_PREFACE):06x} f5 00 00000000")
_BEFORE_A_SECOND_FAILURE = timedelta(milliseconds=250)
# Each check of a failing endpoint makes a connection. If a busy Envoy's checks all timed out, a
# faster pace would keep it busy.
_WHILE_FAILING = timedelta(seconds=3)


def outlier_detection(ejection: Ejection) -> OutlierDetection:
    """When requests eject an endpoint. Its errors count only if a policy asks."""
    detection = OutlierDetection(
        consecutive_5xx=ejection.server_errors or None,
        enforcing_consecutive_5xx=100 if ejection.server_errors else 0,
        enforcing_success_rate=0,
        enforcing_local_origin_success_rate=0,
        max_ejection_percent=ejection.max_percent,
        interval=timedelta(seconds=min(1, ejection.time)),
        base_ejection_time=timedelta(seconds=ejection.time),
        max_ejection_time=timedelta(seconds=ejection.max_time),
        # A TCP check passes on a pod that resets every request.
        successful_active_health_check_uneject_host=False,
    )
    failures, enforced = ejection.failures or None, 100 if ejection.failures else 0
    if not ejection.reads_statuses:
        # With `no_status_is_an_error`, the only gateway failures are requests with no answer.
        detection.consecutive_gateway_failure = failures
        detection.enforcing_consecutive_gateway_failure = enforced
        return detection
    detection.split_external_local_origin_errors = True
    detection.consecutive_local_origin_failure = failures
    detection.enforcing_consecutive_local_origin_failure = enforced
    # Here getting a connection counts as a success and ends a run of failures, so that rule misses
    # a pod that resets every request. Such a pod scores 50%, over two events a request.
    detection.failure_percentage_threshold = 45
    detection.failure_percentage_request_volume = 2 * ejection.failures
    detection.failure_percentage_minimum_hosts = 1
    detection.enforcing_failure_percentage_local_origin = enforced
    return detection


def no_status_is_an_error() -> HttpProtocolOptionsOutlierDetection:
    """Has outlier detection take every response for a success."""
    never = MatchPredicate(not_match=MatchPredicate(any_match=True))
    return HttpProtocolOptionsOutlierDetection(error_matcher=never)


def health_check(probe: Probe, http2: bool) -> core.HealthCheck:
    interval = timedelta(seconds=probe.interval)
    check = core.HealthCheck(
        timeout=timedelta(seconds=probe.timeout),
        interval=interval,
        no_traffic_interval=interval,  # an idle backup would be checked once a minute
        unhealthy_threshold=probe.unhealthy_threshold,
        healthy_threshold=probe.healthy_threshold,
    )
    match probe.type:
        case CheckType.TCP:
            check.tcp_health_check = core.HealthCheckTcpHealthCheck()
        case CheckType.HTTP2:
            sent = _PREFACE + _SETTINGS + _IGNORE_NEXT_PREFACE
            check.tcp_health_check = core.HealthCheckTcpHealthCheck(
                send=core.HealthCheckPayload(text=sent.hex()),  # Envoy sends nothing for `binary`
                receive=[core.HealthCheckPayload(text=_SETTINGS_ACK.hex())],
            )
            check.unhealthy_edge_interval = _BEFORE_A_SECOND_FAILURE
            check.unhealthy_interval = check.no_traffic_interval = _WHILE_FAILING
            check.no_traffic_healthy_interval = interval
        case CheckType.GRPC:
            check.grpc_health_check = core.HealthCheckGrpcHealthCheck(probe.service, probe.host)
        case CheckType.HTTP:
            passing = [Int64Range(code, code + 1) for code in probe.statuses]
            check.http_health_check = core.HealthCheckHttpHealthCheck(
                host=probe.host,
                path=probe.path,
                expected_statuses=passing or [Int64Range(200, 300)],
                # Or one bad status would take the endpoint out, whatever the threshold.
                retriable_statuses=[Int64Range(100, 600)],
                codec_client_type=CodecClientType.HTTP2 if http2 else CodecClientType.HTTP1,
            )
    return check
