"""Backups that serve in a drill, and another cluster as a primary or a backup."""

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import (
    EDGE,
    PORT,
    annotated,
    backend,
    backup,
    graph,
    http_route,
    problems,
    rule,
    set_header,
)
from tests.support.imports import IMPORT, imported_slice, service_import
from tests.support.objects import (
    backend_ref,
    endpoint,
    gateway,
    node,
    policy,
    service,
)
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import Traffic, count_answers, wait_for_answer
from xds.model.location import Location
from xds.status.lint import lint
from xds.translate.backends.pools import pool_of
from xds.translate.routes.upstreams import find_upstream, gateway_upstreams, upstreams_by_route

IDLE = backend_ref("web", weight=0)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    flags = ["--same-zones=west/west-1=zone-a"]
    with (
        Server(tmp_path_factory.mktemp("standing-in"), gateway(), flags=flags) as server,
        Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy,
    ):
        yield server, envoy
        assert not envoy.rejections()


@pytest.mark.parametrize("spelling", ["flag", "annotation", "policy"])
def test_a_drill_moves_all_traffic_to_the_backups_and_back(running, spelling):
    server, envoy = running
    url = envoy.url(PORT, f"/{spelling}")

    def serve(weight):
        refs = [backend_ref("web", weight=weight, filters=[set_header("x-key", "k")])]
        refs += {"flag": [backup("dr")], "annotation": [backend_ref("dr", weight=0)]}.get(
            spelling, []
        )
        route = http_route(spelling, rule(*refs, path=f"/{spelling}"))
        own = policy("Service", "web", failover={"backendRefs": [{"name": "dr"}]})
        server.write(
            gateway(),
            *backend("web", web),
            *backend("dr", near, far),
            annotated(route, "dr") if spelling == "annotation" else route,
            *([own] if spelling == "policy" else []),
        )

    with Pods() as pods:
        web, near, far = (pods.add(*x) for x in (("web",), ("near", "zone-a"), ("far", "zone-b")))
        serve(1)
        wait_for_answer(url)
        with Traffic(url) as traffic:
            serve(0)
            traffic.wait_for({"near"})
            assert count_answers(url) == {"near": 50}
            serve(1)
            traffic.wait_for({"web"})
        assert not traffic.failures
        assert near.seen[-1].headers["x-key"] == "k"


def test_a_drill_keeps_the_tiers_and_leaves_other_rules_alone():
    rules = [
        rule(first, backup("dr"), backend_ref("sorry", weight=0), path=path)
        for first, path in (("web", "/live"), (IDLE, "/drill"))
    ]
    route = annotated(http_route("web", *rules), "sorry")
    view = graph(gateway(), *map(service, ("web", "dr", "sorry")), route)
    by_primary = {each.primary.ref.kind: each for each in upstreams_by_route(view, EDGE)}
    live, drill = by_primary["Service"], by_primary["HTTPRoute"]
    assert live.name != drill.name
    assert live.backups == drill.backups
    assert [[b.name.ref.name for b in tier] for tier in drill.backups] == [["dr"], ["sorry"]]
    assert not problems(view)


def test_a_primary_at_weight_0_with_no_backup_gets_nothing():
    view = graph(gateway(), service("web"), http_route("web", rule(IDLE)))
    assert not gateway_upstreams(view, EDGE)


def test_another_cluster_stands_behind_this_one(running):
    server, envoy = running
    url = envoy.url(PORT, "/imported")
    with Pods() as pods:
        home, same, namesake = (pods.add(name, "zone-a") for name in ("home", "same", "namesake"))
        refs = ["web", backend_ref("web", weight=0, **IMPORT)]
        server.write(
            gateway(),
            node("node-1", "zone-a"),
            *backend("web", home),
            service_import("web"),
            imported_slice("web", "west", endpoint(same.address, "west-1")),
            imported_slice("web", "east", endpoint(namesake.address, "zone-a", "node-1")),
            annotated(http_route("web", rule(*refs, path="/imported")), "ServiceImport/web"),
        )
        wait_for_answer(url)
        assert count_answers(url) == {"home": 50}
        pods.stop(home)
        assert count_answers(url) == {"same": 50}
        pods.stop(same)
        assert count_answers(url) == {"namesake": 50}


@pytest.mark.parametrize(
    ("zone", "same_zones", "location"),
    [
        ("zone-a", (), Location(zone="east/zone-a")),
        (None, (("east", ""),), Location()),
        ("zone-a", (("west", ""),), Location(zone="east/zone-a")),
        ("zone-a", (("east", ""),), Location("region-1", "zone-a")),
        ("zone-c", (("east", ""), ("east/zone-c", "zone-a")), Location("region-1", "zone-a")),
    ],
)
def test_where_an_imported_endpoint_is(zone, same_zones, location):
    view = graph(
        gateway(),
        node("node-1", "zone-a", "region-1"),
        service_import("web"),
        imported_slice("web", "east", endpoint("192.0.2.7", zone, "node-1")),
        http_route("web", rule(backend_ref("web", **IMPORT))),
        same_zones=same_zones,
    )
    upstream = find_upstream(view, EDGE, "http/serviceimport/shop/web:80")
    (found,) = pool_of(view, upstream, EDGE).primary.endpoints
    assert found.location == location
    assert not problems(view)
    assert not lint(view)
