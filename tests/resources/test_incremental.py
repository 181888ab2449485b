"""Work follows the change, and ends where a build from scratch would."""

import random

import pytest

from tests.support.effort import examples
from tests.support.gateways import (
    PORT,
    PROXY,
    backup,
    grant,
    graph,
    http,
    http_route,
    rule,
    set_header,
)
from tests.support.objects import backend_ref, changes, endpoint, endpoint_slice, gateway, service
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.gateway import Gateway
from xds.kube.route import HTTPRoute
from xds.resources import clusters, gateways
from xds.status.gateway_problems import gateway_problems
from xds.status.objects import status_of

NAME = f"shop/edge/{PORT}"


class Listening:
    def changed(self, tag):
        pass


def everything(view):
    names = view.derive(clusters.cluster_names, PROXY)
    return (
        view.derive(gateways.listener, PROXY, NAME),
        view.derive(gateways.routes, PROXY, NAME),
        [view.derive(clusters.cluster, PROXY, name) for name in sorted(names)],
        view.derive(status_of, Gateway, "shop", "edge"),
        [view.derive(status_of, HTTPRoute, "shop", name) for name in "abc"],
    )


def recomputed(view, *objects):
    view.computed.clear()
    view.apply(changes(*objects))
    view.settle()
    return view.computed


def test_an_event_rebuilds_only_its_own_route():
    routes = [http_route(f"r{i}", rule("web", path=f"/{i}")) for i in range(50)]
    view = graph(gateway(), service("web"), *routes)
    held = view.hold(Listening(), None, everything)

    for name in ("r7", "new"):
        before = held.value
        counts = recomputed(view, http_route(name, rule("web", path="/changed")))
        assert (counts["route_state"], counts["encode_route"], counts["listener"]) == (1, 1, 0)
        assert held.value[1] != before[1]

    counts = recomputed(view, endpoint_slice("web", [endpoint("192.0.2.1")]))
    assert (counts["route_state"], counts["encode_routes"]) == (0, 0)


def test_a_new_route_among_a_thousand_has_few_others_looked_at():
    def made(name):
        return http_route(name, rule("web"), hostnames=[f"{name}.test"])

    def served(view):
        return gateways.routes(view, PROXY, NAME), status_of(view, Gateway, "shop", "edge")

    view = graph(gateway(), service("web"), *(made(f"r{i}") for i in range(1000)))
    held = [view.hold(Listening(), None, each) for each in (served, gateway_problems)]
    lookups = view.hits
    assert recomputed(view, made("new"))["encode_route"] == 1
    assert b"new.test" in held[0].value[0].body
    assert view.hits - lookups < 800


def any_object(pick):
    def ref():
        name = pick(["web", "api", "far"])
        fields = {"namespace": "elsewhere"} if name == "far" else {}
        return pick([backend_ref, backend_ref, backup])(name, **fields)

    def a_rule():
        return rule(
            ref(), ref(), path=pick(["/", "/x"]), filters=pick([[], [set_header("a", "b")]])
        )

    route = http_route(
        pick("abc"), a_rule(), a_rule(), hostnames=pick([[], [], ["a.test"], ["*.test"]])
    )
    route["metadata"]["creationTimestamp"] = f"202{pick('012')}-01-01T00:00:00Z"
    edge = gateway(listeners=pick([[http()], [http(), http("a", hostname="a.test")]]))
    others = [service("web"), service("api"), service("far", "elsewhere")]
    return pick([route] * 5 + [edge, edge, *others, grant("elsewhere", "HTTPRoute", "Service")])


@pytest.mark.parametrize("seed", range(examples(3)))
def test_any_sequence_of_events_ends_in_the_bytes_of_a_build_from_scratch(seed):
    chance, view, current = random.Random(seed), Graph(), {}
    held = view.hold(Listening(), None, everything)
    versions = set()
    for _ in range(100):
        (change,) = changes(any_object(chance.choice))
        if chance.random() < 0.15:
            change = Change(change.kind, change.key, None)
        current[change.kind, change.key] = change
        view.apply([change])
        view.settle()
        assert held.value == everything(Graph(changes=current.values()))
        versions.add(held.value[1])
    assert len(versions) > 20


def test_a_route_that_is_made_anew_loses_its_seniority():
    def made(name, year):
        route = http_route(name, rule(name))
        route["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        return route

    view = graph(gateway(), service("a"), service("b"), made("a", 2020), made("b", 2021))
    held = view.hold(Listening(), None, gateways.routes, PROXY, NAME)
    assert held.value.body.index(b"httproute/shop/a") < held.value.body.index(b"httproute/shop/b")
    recomputed(view, made("a", 2022))
    assert held.value.body.index(b"httproute/shop/a") > held.value.body.index(b"httproute/shop/b")
