"""Envoy's load reporting messages, from and to bytes."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from google.protobuf.message import DecodeError

from xds.model.limits import Limits, Malformed, OverLimit
from xds.model.location import Location
from xds.model.pod_limits import Pod
from xds.model.traffic import Counts, Metric, Reading
from xds.protocol import load_pb2 as wire

_LONGEST_LOCALITY = 1024  # bytes; none of ours is longer
_LAST_PRIORITY = 63
_MOST_METRICS, _MOST_PODS = 64, 10_000  # in one line
_LONGEST_METRIC = 32
_RESOURCE_EXHAUSTED = 8

_TRIES = Metric.TRIES.value
# For one request. A backend can write the metrics itself, and more than this is not believed.
_MOST_MILLISECONDS, _MOST_TRIES = 3.6e6, 100


class _Answer(Enum):
    SERVED = auto()
    REFUSED = auto()
    OTHER = auto()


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
                priority, pods = min(stats.priority, _LAST_PRIORITY), _pods(stats)
                readings.append(Reading(*_counts(stats), name, locality, seconds, priority, pods))
    return readings


def _counts(
    stats: wire.UpstreamLocalityStats | wire.UpstreamEndpointStats,
) -> tuple[int, int, int, int, int, float, int, float, int, float]:
    """The fields of `Counts`."""
    timed = served = refusals = 0
    milliseconds = served_milliseconds = tries = 0.0
    for metric in stats.load_metric_stats[:_MOST_METRICS]:
        name = metric.metric_name
        if name == _TRIES:
            tries = metric.total_metric_value
        elif len(name) <= _LONGEST_METRIC and (answer := _answer(name)):
            count, total = metric.num_requests_finished_with_metric, metric.total_metric_value
            if 0 <= total <= count * _MOST_MILLISECONDS:
                timed, milliseconds = timed + count, milliseconds + total
                if answer is _Answer.SERVED:
                    served, served_milliseconds = served + count, served_milliseconds + total
                elif answer is _Answer.REFUSED:
                    refusals += count
    return (
        stats.total_issued_requests,
        stats.total_error_requests,
        stats.total_successful_requests,
        stats.total_requests_in_progress,
        timed,
        milliseconds,
        served,
        served_milliseconds,
        refusals,
        tries - timed if timed < tries <= timed * _MOST_TRIES else 0,
    )


@lru_cache(maxsize=1 << 10)
def _answer(metric: str) -> _Answer | None:
    """What the metric times, if anything. After its name come the status and the gRPC status."""
    # gRPC clients may report a metric without its prefix.
    found = re.fullmatch(r"(?:named_metrics\.)?ms(\d{3})?(\d*)", metric)
    if found is None:
        return None
    status, grpc_status = int(found[1] or 200), int(found[2] or 0)
    if status == 429 or (status == 200 and grpc_status == _RESOURCE_EXHAUSTED):
        return _Answer.REFUSED
    return _Answer.SERVED if status < 400 and not grpc_status else _Answer.OTHER


def _pods(stats: wire.UpstreamLocalityStats) -> Iterator[tuple[Pod, Counts]]:
    try:
        for encoded in stats.upstream_endpoint_stats[:_MOST_PODS]:
            pod = wire.UpstreamEndpointStats.FromString(encoded)
            if len(address := pod.address) <= _LONGEST_LOCALITY:
                yield pod_at(address), Counts(*_counts(pod))
    except DecodeError as error:
        raise Malformed(f"load report: {error}") from None


@lru_cache(maxsize=1 << 14)
def pod_at(encoded: bytes) -> Pod:
    """Decodes an Address."""
    where = wire.Address.FromString(encoded)
    return where.pipe.path or where.socket_address.address, where.socket_address.port_value


@lru_cache(maxsize=1 << 15)
def _locality(encoded: bytes) -> Location:
    where = wire.Locality.FromString(encoded)
    return Location(where.region, where.zone, where.sub_zone)


def ask_for_reports(seconds: int, by_pod: bool = False) -> bytes:
    """Encodes a request for reports of all clusters: Envoy drops the counts of any other."""
    response = wire.LoadStatsResponse(
        send_all_clusters=True,
        load_reporting_interval=wire.Duration(seconds=seconds),
        report_endpoint_granularity=by_pod,
    )
    return response.SerializeToString()
