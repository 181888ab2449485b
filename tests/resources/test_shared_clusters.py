"""Which routes share their clusters."""

import json

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import (
    EDGE,
    PORT,
    PROXY,
    backend,
    backup,
    cluster_of,
    filter_,
    graph,
    grpc_route,
    http_route,
    rule,
)
from tests.support.objects import backend_ref, changes, gateway, policy, service
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import by_pod, send, wait_for_answer
from xds.resources.clusters import cluster, cluster_names
from xds.translate.routes.upstreams import find_upstream, routes_using

BASE = (gateway(), service("web"), service("dr"), service("other"))
BACKED_UP = rule("web", backup("dr"))


def on_route(name, **spec):
    return policy("HTTPRoute", name, **spec)


@pytest.mark.parametrize(
    ("first", "second", "policies"),
    [
        (rule("web"), rule("web", path="/b", timeouts={"request": "1s"}), []),
        (BACKED_UP, BACKED_UP | {"retry": {"attempts": 2}}, []),
        (BACKED_UP, BACKED_UP, [on_route("a", retry={"attempts": 4})]),
        (BACKED_UP, BACKED_UP, [on_route(name, mode="Balanced") for name in "ab"]),
        (rule("web"), rule("web"), [policy("Service", "web", connectTimeout="1s")]),
    ],
)
def test_routes_that_mean_the_same_share_an_upstream(first, second, policies):
    view = graph(*BASE, http_route("a", first), http_route("b", second), *policies)
    name = cluster_of(view, "a")
    assert cluster_of(view, "b") == name
    users = routes_using(view, find_upstream(view, EDGE, name), EDGE)
    assert [route.name for route in users] == ["a", "b"]
    clusters = [cluster(view, PROXY, each) for each in cluster_names(view, PROXY)]
    assert [each.name for each in clusters if each.takes_assignment] == [name]


@pytest.mark.parametrize(
    "other",
    [
        [http_route("b", rule("web"))],
        [http_route("b", rule("web", backup("other")))],
        [http_route("b", BACKED_UP), on_route("b", mode="Disabled")],
        [http_route("b", BACKED_UP), on_route("b", circuitBreakers={"maxRequests": 1})],
        [http_route("b", rule(backend_ref("web", weight=0), backup("dr")))],
        [grpc_route("b", BACKED_UP)],
    ],
)
def test_other_backups_settings_or_protocols_keep_routes_apart(other):
    view = graph(*BASE, http_route("a", BACKED_UP), *other)
    assert cluster_of(view, "a") != cluster_of(view, "b")


@pytest.mark.parametrize(
    "second",
    [
        BACKED_UP,
        BACKED_UP | {"retry": {"attempts": 30}},
        rule("other", filters=[filter_("RequestMirror", backendRef=backend_ref("web"))]),
    ],
)
def test_another_route_changes_no_cluster(second):
    def clusters():
        return {name: cluster(view, PROXY, name).body for name in cluster_names(view, PROXY)}

    view = graph(*BASE, http_route("m", BACKED_UP, rule("web", path="/plain")))
    before = clusters()
    view.apply(changes(http_route("a", second), http_route("z", second)))
    assert before.items() <= clusters().items()


def test_what_one_route_learns_of_a_pod_spares_the_others(tmp_path):
    with Pods() as pods:
        web = [pods.add(f"web-{n}") for n in range(4)]
        routes = [http_route(f"r{n}", rule("web", path=f"/{n}")) for n in range(16)]
        stay_out = policy("Service", "web", healthCheck={"passive": {"ejectionTime": "10m"}})
        with (
            Server(tmp_path, gateway(), *backend("web", *web), *routes, stay_out) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            urls = [envoy.url(PORT, f"/{n}") for n in range(16)]
            wait_for_answer(urls[0])
            web[0].reset(times=None)
            by_pod(send(url, method="POST") for url in urls[:10] * 4)
            eventually(lambda: envoy.stat("cluster.http/shop/web_80.membership_healthy") == 3)
            later = by_pod(send(url, method="POST") for url in urls * 4)
            assert later.keys() == {"web-1", "web-2", "web-3"}

            listed = {
                each["name"]: each for each in json.loads(server.get("/routes")[1])["backends"]
            }
            assert set(listed["http/shop/web:80"]["routes"]) == {
                f"HTTPRoute/shop/r{n}" for n in range(16)
            }
            eventually(lambda: server.metric("zonewise_backend_tier", route="HTTPRoute/shop/r15"))
