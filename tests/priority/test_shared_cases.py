"""Cases and dumps that are kept beside the repository. No Envoy is given their addresses."""

import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
import yaml
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager import v3 as http

import xds.render.cluster  # noqa: F401  # registers the types of joined clusters
from tests.support.client import CDS, EDS, LDS, RDS, Client
from tests.support.objects import endpoint, endpoint_slice
from tests.support.server import Server, eventually

SHARED = Path(os.environ.get("ZONEWISE_TEST_DATA") or Path(__file__).parents[3] / "shared")
EXPECTED = SHARED / "cases/EXPECTED.txt"
CASES = yaml.safe_load(EXPECTED.read_text()) if EXPECTED.exists() else {}

pytestmark = pytest.mark.skipif(not CASES, reason="there is no ../shared")


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """One server for each set of flags. A marker in the file shows when it has been taken in."""
    servers, markers = {}, count()

    def serving(name, *flags):
        if flags not in servers:
            server = Server(tmp_path_factory.mktemp("server"), flags=flags)
            servers[flags] = stack.enter_context(server)
        server, marker = servers[flags], f"marker-{next(markers)}"
        server.write((SHARED / name).read_text(), endpoint_slice(marker, [endpoint("127.0.0.1")]))
        eventually(lambda: tiers(server, f"shop/{marker}:http"))
        return server

    with ExitStack() as stack:
        yield serving


def first_cluster(client):
    """As Envoy finds it: by the listener, its routes and the cluster that they name."""
    clusters = client.fetch(CDS)
    [listener] = client.fetch(LDS).values()
    config = listener.filter_chains[0].filters[0].typed_config
    routes_name = http.HttpConnectionManager.parse(config.value).rds.route_config_name
    client.fetch(EDS, list(clusters))
    name = client.fetch(RDS, [routes_name])[routes_name].virtual_hosts[0].routes[0].route.cluster
    while clusters[name].cluster_type:  # an aggregate or a composite: a first try takes its first
        first = clusters[name].cluster_type.typed_config.unpack().clusters[0]
        name = getattr(first, "name", first)
    return clusters[name].eds_cluster_config.service_name or name


@pytest.mark.parametrize("file", CASES)
def test_every_check_of_a_case_holds(serve, file):
    server = serve(f"cases/{file}", *CASES[file]["flags"])
    for check in CASES[file]["checks"]:
        for delta in (True, False):
            with Client(server.address, delta, **check["proxy"]) as client:
                name = check.get("backend") or first_cluster(client)
            with Client(server.address, delta, **check["proxy"]) as client:
                assert client.priorities(name) == [sorted(tier) for tier in check["priorities"]]


def tiers(server, name, **proxy):
    with Client(server.address, **proxy) as client:
        return client.priorities(name)


def sizes(server, name, zones=("zone-a", "zone-b", "zone-c")):
    return [[len(tier) for tier in tiers(server, name, zone=zone)] for zone in zones]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("uneven.yaml", [[1, 11], [5, 7], [6, 6]]),
        ("uneven.json", [[1, 11], [5, 7], [6, 6]]),
        ("prefer-same-zone.yaml", [[1, 11], [5, 7], [6, 6]]),
        ("topology-auto.yaml", [[4, 8], [4, 8], [4, 8]]),
        ("big.yaml", [[50, 200], [80, 170], [120, 130]]),
    ],
)
def test_a_kubectl_dump_gives_each_zone_its_pods(serve, file, expected):
    assert sizes(serve(f"data/dumps/{file}"), "shop/web:80") == expected


def test_a_node_with_no_pod_falls_back_to_its_zone(serve):
    server = serve("data/dumps/prefer-same-node.yaml")
    assert [len(tier) for tier in tiers(server, "shop/web:80", node="node-a2")] == [1, 11]
    own, zone, rest = tiers(server, "shop/web:80", node="node-c1")
    assert (len(own), len(zone), len(rest)) == (3, 3, 6)


def test_a_dual_stack_pod_counts_once_on_each_port(serve):
    server = serve("data/dumps/dual-stack.yaml")
    for port in ("http", "grpc"):
        assert sizes(server, f"shop/web:{port}") == [[1, 11], [5, 7], [6, 6]]


@pytest.mark.parametrize(
    ("file", "expected"),
    [("empty-zone.yaml", {"a": 9, "b": 3, "c": 6}), ("terminating-pod.yaml", {"c": 8})],
)
def test_skippers_slices_give_what_its_maintainers_report(serve, file, expected):
    server = serve(f"data/skipper/{file}", "--min-endpoints=3")
    zones = [f"eu-central-1{letter}" for letter in expected]
    found = sizes(server, "zone-aware-routing/app1-v1:9090", zones)
    assert [each[0] for each in found] == list(expected.values())
