"""Envoy's load reporting messages, from and to bytes."""

from collections.abc import Sequence
from functools import lru_cache

from google.protobuf.message import DecodeError

from xds.model.limits import Limits, Malformed, OverLimit
from xds.model.location import Location
from xds.model.traffic import Metric, Reading
from xds.protocol import discovery_pb2
from xds.protocol import load_pb2 as wire
from xds.render.drain_mark import ENDING

_LONGEST_LOCALITY = 1024  # bytes; none of ours is longer
_LAST_PRIORITY = 63
_MOST_METRICS = 32  # in one line

# gRPC clients may report a metric without its prefix.
_MILLISECONDS = (Metric.MILLISECONDS.value, Metric.MILLISECONDS.removeprefix("named_metrics."))
_BYTES = (Metric.SENT.value, Metric.RECEIVED.value)
_TRIES = Metric.TRIES.value
# For one request. A backend can write the metrics itself, and more than this is not believed.
_MOST_MILLISECONDS, _MOST_BYTES, _MOST_TRIES = 3.6e6, 1e12, 100


def read_report(data: bytes, limits: Limits) -> tuple[bytes, list[Reading]]:
    """Returns a report's Node, and a reading for each locality that can be one of ours."""
    try:
        request = wire.LoadStatsRequest.FromString(data)
        return request.node, _readings(request, limits)
    except DecodeError as error:
        raise Malformed(f"load report: {error}") from None


def _readings(request: wire.LoadStatsRequest, limits: Limits) -> list[Reading]:
    if len(request.cluster_stats) > limits.names:
        raise OverLimit("names", f"a load report has over {limits.names} clusters")
    readings = []
    lines = 0
    for cluster in request.cluster_stats[:]:  # a slice is quicker to go through
        if not (localities := cluster.upstream_locality_stats):
            continue
        lines += len(localities)
        if lines > limits.names:
            raise OverLimit("names", f"a load report has over {limits.names} localities")
        # A hand-written cluster has a name of its own, and ours as its service name.
        name = cluster.cluster_service_name or cluster.cluster_name
        interval = cluster.load_report_interval
        seconds = interval.seconds + interval.nanos / 1e9
        for stats in localities[:]:
            encoded = stats.locality
            if len(encoded) <= _LONGEST_LOCALITY and (locality := _locality(encoded)).sub_zone:
                readings.append(_reading(name, locality, seconds, stats))
    return readings


def _reading(
    name: str, locality: Location, seconds: float, stats: wire.UpstreamLocalityStats
) -> Reading:
    requests, successes = stats.total_issued_requests, stats.total_successful_requests
    timed, milliseconds, size, tries = 0, 0.0, 0.0, 0.0
    for metric in stats.load_metric_stats[:_MOST_METRICS]:
        kind = metric.metric_name
        if kind in _BYTES:
            size += metric.total_metric_value
        elif kind == _TRIES:
            tries = metric.total_metric_value
        elif kind in _MILLISECONDS:
            timed, milliseconds = (
                metric.num_requests_finished_with_metric,
                metric.total_metric_value,
            )
    if not (0 <= milliseconds <= timed * _MOST_MILLISECONDS and 0 <= size <= timed * _MOST_BYTES):
        timed, milliseconds, size = 0, 0, 0
    return Reading(
        name,
        locality,
        requests,
        stats.total_error_requests,
        seconds,
        successes,
        stats.total_requests_in_progress,
        min(stats.priority, _LAST_PRIORITY),
        timed,
        milliseconds,
        size,
        tries - timed if timed < tries <= timed * _MOST_TRIES else 0,
    )


@lru_cache(maxsize=1 << 15)
def _locality(encoded: bytes) -> Location:
    where = wire.Locality.FromString(encoded)
    return Location(where.region, where.zone, where.sub_zone)


def ask_for_reports(seconds: int) -> bytes:
    """Encodes a request for reports of all clusters: Envoy drops the counts of any other."""
    interval = wire.Duration(seconds=seconds)
    response = wire.LoadStatsResponse(send_all_clusters=True, load_reporting_interval=interval)
    return response.SerializeToString()


def marked_versions(entries: Sequence[bytes]) -> list[tuple[str, str]]:
    """The names and versions, among `initial_resource_versions`, that may tell of a drain."""
    try:
        found = [
            discovery_pb2.Version.FromString(each) for each in entries if each.endswith(ENDING)
        ]
    except DecodeError as error:
        raise Malformed(f"initial_resource_versions: {error}") from None
    return [(each.name, each.version) for each in found]
