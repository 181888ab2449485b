"""Load reports and the exchange between replicas, over real gRPC."""

import asyncio
import itertools
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import grpc
import pytest
from envoy_data_plane.envoy.config.core.v3 import Locality
from envoy_data_plane.envoy.config.endpoint.v3 import (
    ClusterStats,
    EndpointLoadMetricStats,
    UpstreamLocalityStats,
)
from envoy_data_plane.envoy.service.load_stats.v3 import LoadStatsRequest, LoadStatsResponse

from tests.support.certificates import EDGE, Files, authority, credentials
from tests.support.client import EDS, Client, proxy_node
from tests.support.envoy import own_address
from tests.support.objects import changes, endpoint, endpoint_slice, policy, service
from tests.support.server import Server, eventually
from xds.graph.graph import Graph
from xds.load.timers import LoadTimers
from xds.model.demand import ProxyCounts, ServicesInUse
from xds.model.limits import Limits, Malformed, OverLimit
from xds.model.location import Location
from xds.model.proxy import Audience, Subscriber
from xds.peers.service import PATH
from xds.protocol.load_reports import read_report

LRS = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"
WEB = "shop/web:80"
OBJECTS = (
    service("web"),
    endpoint_slice("web", [endpoint("192.0.2.1", "a"), endpoint("192.0.2.2", "b")]),
    policy("Service", "web", mode="Balanced"),
)


def report(requests, **names):
    stats = UpstreamLocalityStats(
        locality=Locality(zone="a", sub_zone=WEB),
        total_issued_requests=requests,
        total_successful_requests=requests - 3,
        total_error_requests=3,
    )
    cluster = ClusterStats(
        upstream_locality_stats=[stats], load_report_interval=timedelta(seconds=0.5), **names
    )
    return bytes(LoadStatsRequest(cluster_stats=[cluster, ClusterStats(cluster_name="idle")]))


@contextmanager
def reporting(address, tls, zone, rate):
    def requests():
        yield bytes(LoadStatsRequest(node=proxy_node(zone)))
        for data in itertools.repeat(report(rate // 2, cluster_name=WEB), 300):
            time.sleep(0.5)
            yield data

    with grpc.secure_channel(address, tls) as channel:
        call = channel.stream_stream(LRS)(requests())
        asked = LoadStatsResponse.parse(next(call))
        assert (asked.send_all_clusters, asked.load_reporting_interval.seconds) == (True, 1)
        yield


def wait_for_local_share(client, wanted):
    def arrived():
        top = [e for e in client.receive(60).resources[WEB].endpoints if not e.priority]
        local = sum(e.load_balancing_weight for e in top if e.locality.zone == "a")
        return abs(local / sum(e.load_balancing_weight for e in top) - wanted) < 0.02

    eventually(arrived, 60)


def test_a_hand_written_cluster_is_known_by_its_service_name():
    _, (reading,) = read_report(report(7, cluster_name="mine", cluster_service_name=WEB), Limits())
    assert (reading.assignment, reading.locality) == (WEB, Location("", "a", WEB))
    assert (reading.requests, reading.errors, reading.seconds) == (7, 3, 0.5)


def test_a_damaged_or_oversized_report_is_refused():
    with pytest.raises(Malformed, match="load report"):
        read_report(report(7)[:-1], Limits())
    with pytest.raises(OverLimit, match="over 5 clusters"):
        read_report(report(7) * 3, Limits(names=5))


@pytest.mark.slow
def test_replicas_share_demand_over_mutual_tls_and_outlive_each_other(tmp_path):
    ca, hosts = authority(), [own_address(), own_address()]
    files = Files(tmp_path / "tls", ca, *hosts, "peer.zonewise.internal")
    tls = credentials(ca, EDGE)
    with ExitStack() as stack:
        first, second = (
            Server(tmp_path / host, *OBJECTS, flags=[*files.server_flags, "--peers", other])
            for host, other in zip(hosts, reversed(hosts), strict=True)
        )
        for server, host, load in ((first, hosts[0], ("a", 800)), (second, hosts[1], ("b", 200))):
            server.address = f"{host}:18000"
            stack.enter_context(server)
            stack.enter_context(reporting(server.address, tls, *load))
        client = stack.enter_context(Client(first.address, credentials=tls, zone="a"))
        client.send(EDS, [WEB])
        wait_for_local_share(client, 0.55 / 0.8)

        with grpc.secure_channel(first.address, tls) as channel, pytest.raises(grpc.RpcError) as no:
            channel.unary_unary(PATH)(b"", timeout=30)
        assert no.value.code() is grpc.StatusCode.PERMISSION_DENIED

        second.kill()
        wait_for_local_share(client, 0.55)
        assert "is left out of the demand" in first.log


async def test_no_timer_runs_while_nothing_reports():
    loop, submitted = asyncio.get_running_loop(), []
    demand = LoadTimers(Graph(changes=changes(*OBJECTS)), submitted.extend, lambda: False).demand
    demand.subscribed(Subscriber("", Audience(location=Location(zone="a")), frozenset({WEB})), True)
    await asyncio.sleep(0)
    assert [change.kind for change in submitted] == [ProxyCounts, ServicesInUse]

    def timers():
        return [timer for timer in loop._scheduled if not timer.cancelled()]

    assert timers()
    for _ in range(300):
        await asyncio.sleep(0.1)
        if not timers():
            break
    assert not timers()


def test_a_metric_that_cannot_be_true_is_left_out_and_the_counts_stay():
    def reading(name, value):
        metric = EndpointLoadMetricStats(name, 7, value)
        stats = UpstreamLocalityStats(
            locality=Locality(sub_zone=WEB), total_issued_requests=7, load_metric_stats=[metric]
        )
        data = bytes(
            LoadStatsRequest(cluster_stats=[ClusterStats(upstream_locality_stats=[stats])])
        )
        (found,) = read_report(data, Limits())[1]
        return found.requests, found.timed, found.milliseconds

    assert reading("named_metrics.ms", 350) == reading("ms", 350) == (7, 7, 350)
    for value in (1e300, -1, float("nan")):
        assert reading("named_metrics.ms", value) == (7, 0, 0)
