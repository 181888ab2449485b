import json
import re

import pytest
from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment

from tests.support.client import EDS, Client
from tests.support.gateways import cluster_of, graph
from tests.support.objects import (
    backend_ref,
    endpoint,
    endpoint_slice,
    gateway,
    node,
    policy,
    route,
    service,
)
from tests.support.server import Server

SHOP = (
    node("node-a", "zone-a", "region-1"),
    node("node-b", "zone-b", "region-1"),
    gateway(),
    route("front", "web", backups=["web-dr"]),
    service("web"),
    endpoint_slice("web", [endpoint("192.0.2.1", "zone-a"), endpoint("192.0.2.2", "zone-b")]),
    service("web-dr"),
    endpoint_slice("web-dr", [endpoint("192.0.2.9", "zone-b")]),
)
ROUTE = cluster_of(graph(*SHOP), "front")


def backends(result):
    assert result.exit_code == 0, result.output
    return {backend["name"]: backend for backend in json.loads(result.stdout)["backends"]}


def addresses(backend):
    return [
        [e["address"] for group in priority["groups"] for e in group["endpoints"]]
        for priority in backend["priorities"]
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", {"shop/web:80", "shop/web-dr:80", ROUTE}),
        ("shop/web:80", {"shop/web:80"}),
        ("shop/web:http", {"shop/web:http"}),
        ("web:80", {"shop/web:80"}),
        ("shop/web", {"shop/web:80", ROUTE}),
        ("web-dr", {"shop/web-dr:80"}),
        ("shop/front", {ROUTE}),
        ("HTTPRoute/front", {ROUTE}),
        (ROUTE, {ROUTE}),
    ],
)
def test_a_backend_may_be_named_loosely(zonewise, name, expected):
    assert backends(zonewise(f"explain {name} --zone zone-a -o json", *SHOP)).keys() == expected


def test_each_tier_has_its_reason_and_the_object_that_decided_it(zonewise):
    guard = policy("HTTPRoute", "front", "guard", minEndpoints=2)
    table = zonewise("explain front --node node-a", *SHOP, guard).stdout
    assert "A proxy in zone zone-a, region region-1, node node-a" in table
    assert re.search(
        r"^0 .*shop/web:80: 1 in zone-a .*same zone.* LocalityPolicy shop/guard$", table, re.M
    )
    assert re.search(
        r"^1 .*shop/web-dr:80: 1 in zone-b .*backup.* HTTPRoute shop/front$", table, re.M
    )


def test_a_gateways_policy_applies_to_its_proxies(zonewise):
    objects = (*SHOP, policy("Gateway", "edge", mode="Disabled"))
    line = "explain shop/web:80 --zone zone-b -o json"
    (plain,) = backends(zonewise(line, *objects)).values()
    (flat,) = backends(zonewise(f"{line} --gateway edge", *objects)).values()
    assert addresses(plain) == [["192.0.2.2"], ["192.0.2.1"]]
    assert addresses(flat) == [["192.0.2.1", "192.0.2.2"]]
    assert flat["mode_decided_by"] == "LocalityPolicy shop/gateway-edge"


def test_it_says_that_an_empty_primarys_share_goes_to_the_backups(zonewise):
    canary = route("canary", "web", backend_ref("new", weight=1), backups=["web-dr"])
    table = zonewise("explain canary --zone zone-a", *SHOP, canary, service("new")).stdout
    assert "the share of shop/new:80 goes to its backups, not to the other primaries" in table


def test_on_a_dump_it_gives_the_weights_and_the_demand_behind_them(zonewise):
    line = "explain -f examples/cluster-dump.yaml --zone zone-a --default-mode balanced"
    (web,) = backends(zonewise(f"{line} -o json")).values()
    assert [g["share"] for g in web["priorities"][0]["groups"]] == [0.275, 0.2386, 0.4864]
    assert web["demand"][0]["source"] == "equal"
    assert "zone-a 33.3%, zone-b 33.3%, zone-c 33.3%; taken as equal" in zonewise(line).stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("shop/wbe --zone zone-a", 1, "no backend or route 'shop/wbe'; there are: httproute/shop/"),
        ("shop/web:81 --zone zone-a", 1, "shop/web:80"),
        ("--zone zone_a", 0, "is in the zone 'zone_a'; there are: zone-a, zone-b"),
        ("--node node-x", 1, "no Node 'node-x'; there are: node-a, node-b"),
        ("--zone zone-a --gateway shop/egde", 1, "no Gateway 'shop/egde'; there are: shop/edge"),
        ("", 0, "warning: no --zone or --node was given"),
        ("--proxy one", 2, "needs --server"),
        ("--server ftp://127.0.0.1", 2, "not an HTTP address"),
    ],
)
def test_a_slip_gets_a_helpful_message(zonewise, line, status, message):
    result = zonewise(f"explain {line}", *SHOP)
    assert (result.exit_code, message in result.stderr) == (status, True), result.output


def test_a_broken_object_is_reported_and_the_rest_is_explained(zonewise):
    result = zonewise("explain web --zone zone-a", *SHOP, policy("Service", "web", mdoe="Disabled"))
    assert result.exit_code == 1
    assert "mdoe" in result.stderr
    assert "192.0.2.1:8080" in result.stdout


def test_names_stay_text(zonewise):
    odd = endpoint_slice("odd", [endpoint("192.0.2.7", "[/b]\x1b[2J")])
    table = zonewise("explain odd --zone zone-a", *SHOP, service("odd"), odd).stdout
    assert r"1 in [/b]\x1b[2J" in table


def test_offline_and_from_a_server_it_shows_what_a_proxy_is_sent(zonewise, tmp_path):
    def shown(line, *objects):
        (resource,) = json.loads(zonewise(f"explain front -o xds {line}", *objects).stdout)[
            "resources"
        ]
        assert resource.pop("@type") == EDS
        return ClusterLoadAssignment.from_dict(resource)

    with Server(tmp_path, *SHOP) as server, Client(server.address, id="one", node="node-b") as one:
        sent = one.fetch(EDS, [ROUTE])[ROUTE]
        assert len(sent.endpoints) == 3
        assert shown("--zone zone-b", *SHOP) == sent
        assert shown(f"--server {server.admin} --zone zone-b") == sent
        assert shown(f"--server {server.admin} --proxy one") == sent
        assert shown(f"--server {server.admin} --zone zone-a") != sent
        table = zonewise(f"explain --server {server.admin.removeprefix('http://')} --proxy one")
        offline = zonewise("explain --node node-b --gateway edge", *SHOP).stdout
        assert table.stdout.count("Clients: no request lately\n") == 3  # which only a server knows
        assert table.stdout.replace("Clients: no request lately\n", "") == offline

        for line, message in (
            (f"--server {server.admin} --proxy two", "two"),
            (f"wbe --server {server.admin} --zone zone-a", "no backend or route 'wbe'"),
            (f"--server {server.address}", server.address),
        ):
            result = zonewise(f"explain {line}")
            assert (result.exit_code, message in result.stderr) == (1, True), result.output
    assert "cannot reach" in zonewise(f"explain --server {server.admin}").stderr


def test_among_many_names_the_nearest_is_suggested(zonewise):
    many = [service(f"service-{number}") for number in range(20)]
    result = zonewise("explain shop/wbe:80 --zone zone-a", *SHOP, *many)
    assert "the nearest is shop/web:80" in result.stderr


@pytest.mark.parametrize("command", ["explain --zone a", "plan"])
def test_input_that_holds_nothing_gives_no_result(zonewise, command):
    result = zonewise(command, "")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "found no object" in result.stderr


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--zone zone-a --region regoin-1", "no Node of zone-a is in the region 'regoin-1'"),
        ("--region regoin-1", "no Node is in the region 'regoin-1'; there are: region-1"),
        ("--zone zone-b --node node-a", "the Node node-a is in zone-a, but --zone wins"),
    ],
)
def test_a_location_that_the_nodes_contradict_is_doubted(zonewise, flags, warning):
    assert warning in zonewise(f"explain {flags}", *SHOP).stderr
    assert zonewise("explain --zone zone-a --region region-1 --node node-a", *SHOP).stderr == ""


def test_a_backup_that_is_left_out_is_named_with_the_cause(zonewise):
    own = policy("Service", "web", failover={"backendRefs": [{"name": "gone"}]})
    objects = (*SHOP, own, route("other", "web-dr", backups=["lost"]))
    of_route = zonewise("explain httproute/other --zone zone-a", *objects).stderr
    of_service = zonewise("explain shop/web:80 --zone zone-a", *objects).stderr
    assert ("shop/lost does not exist" in of_route, "gone" in of_route) == (True, False)
    assert ("shop/gone does not exist" in of_service, "lost" in of_service) == (True, False)


@pytest.mark.parametrize("zone", ["\x9b2J", "\udcff"])
def test_json_escapes_what_a_terminal_or_an_encoding_cannot_take(zonewise, zone):
    printed = zonewise(f"explain -o json --zone {zone}", *SHOP).stdout
    assert printed.isascii()
    assert json.loads(printed)["location"]["zone"] == zone
