"""Listeners of every protocol, those of ListenerSets, and the kinds that a cluster must enable."""

import pytest
import trustme

from tests.support.gateways import (
    EDGE,
    PORT,
    PROXY,
    envoy_routes,
    grant,
    graph,
    http,
    http_route,
    https,
    problems,
    route_verdicts,
    rule,
    status,
    tls_secret,
    verdicts,
)
from tests.support.objects import GATEWAY_API, backend_ref, gateway, manifest, service
from tests.support.sockets import l4_route, listener
from xds.model.settings import Settings
from xds.resources import gateways
from xds.status.features import supported_features
from xds.status.lint import lint
from xds.translate.gateway.l4_chains import routes_with_traffic

THROUGH = {"mode": "Passthrough"}
OK = (True, "Accepted")
CERTIFICATE = trustme.CA().issue_cert("a.test")


def open_gateway(*listeners, admits="All"):
    made = gateway(listeners=list(listeners))
    made["spec"]["allowedListeners"] = {"namespaces": {"from": admits}}
    return made


def listener_set(name, *listeners, namespace="shop"):
    spec = {"parentRef": {"name": "edge", "namespace": "shop"}, "listeners": list(listeners)}
    return manifest(GATEWAY_API, "ListenerSet", name, namespace, spec=spec)


def on_set(name, set_name, namespace="shop", **spec):
    parent = [{"kind": "ListenerSet", "name": set_name}]
    return http_route(name, rule("web"), namespace=namespace, parentRefs=parent, **spec)


def accepted(view, kind="Gateway", name="edge", namespace="shop"):
    return [verdicts(x)["Accepted"] for x in status(view, kind, name, namespace)["listeners"]]


def route_names(view):
    return {host: [route.name for route in routes] for host, routes in envoy_routes(view).items()}


@pytest.mark.parametrize(
    ("listeners", "wanted"),
    [
        ([listener("TCP", PORT), listener("UDP", PORT)], [OK, OK]),
        ([http(), listener("TCP", PORT)], [OK, (False, "ProtocolConflict")]),
        ([https(port=PORT), listener("TLS", PORT, tls=THROUGH)], [OK, (False, "HostnameConflict")]),
        (
            [listener("TCP", PORT), listener("TLS", PORT, tls=THROUGH)],
            [(False, "ProtocolConflict")] * 2,
        ),
        ([listener("UDP", PORT), listener("UDP", PORT, "b")], [(False, "HostnameConflict")] * 2),
        ([listener("TCP", PORT, hostname="a.test")], [(False, "UnsupportedValue")]),
        ([listener("UDP", PORT, tls=THROUGH)], [(False, "UnsupportedValue")]),
        ([listener("TLS", PORT)], [(False, "UnsupportedValue")]),
    ],
)
def test_which_listeners_can_share_a_port(listeners, wanted):
    assert accepted(graph(gateway(listeners=listeners), tls_secret(CERTIFICATE))) == wanted


def test_a_listener_with_filters_hands_its_hostname_to_no_wider_one():
    filters = {"requests": [{"type": "ExternalAuth", "externalAuth": {"protocol": "GRPC"}}]}
    edge = gateway(listeners=[http("admin", hostname="admin.test", filters=filters), http()])
    view = graph(edge, service("web"), http_route("web", rule("web")))
    assert accepted(view) == [(False, "UnsupportedValue"), OK]
    assert route_names(view) == {"admin.test": [], "*": ["httproute/shop/web"]}


def test_a_route_is_accepted_only_if_one_of_its_listeners_is():
    def verdict(*listeners):
        view = graph(
            gateway(listeners=list(listeners)), service("web"), http_route("web", rule("web"))
        )
        return route_verdicts(view)["Accepted"]

    filtered = http("filtered", 81, filters={"requests": [{"type": "ExternalAuth"}]})
    assert verdict(filtered) == (False, "NotAllowedByListeners")
    assert verdict(filtered, http()) == verdict(https(secret="not-issued-yet")) == OK


def test_a_listener_with_tls_options_hands_its_hostname_to_no_wider_one():
    strict = https("admin", hostname="admin.test")
    strict["tls"]["options"] = {"gateway.istio.io/tls-terminate-mode": "MUTUAL"}
    edge = gateway(listeners=[strict, https()])
    view = graph(edge, tls_secret(CERTIFICATE), service("web"), http_route("web", rule("web")))
    (refusal,) = envoy_routes(view, "shop/edge/10443/*")["admin.test"]
    assert refusal.direct_response.status == 421


def test_the_oldest_route_has_the_port_even_while_it_is_invalid():
    older, newer = (l4_route("TCPRoute", name, "web") for name in ("a", "b"))
    objects = gateway(listeners=[listener("TCP", PORT)]), service("web"), newer
    view = graph(*objects, older)
    assert route_verdicts(view, "b", "TCPRoute")["Accepted"] == OK
    (warning,) = problems(view)
    assert warning.startswith("warning: TCPRoute shop/b: spec.parentRefs: Gateway shop/edge sends")
    older["spec"]["rules"] *= 2
    view = graph(*objects, older)
    assert route_verdicts(view, "a", "TCPRoute")["Accepted"] == (False, "UnsupportedValue")
    assert {route.name for route in routes_with_traffic(view, EDGE)} == {"a"}
    assert not gateways.listener(view, PROXY, f"shop/edge/{PORT}").clusters


def test_a_route_that_names_a_listeners_hostname_beats_an_older_wildcard():
    edge = gateway(listeners=[listener("TLS", PORT, hostname="db.test", tls=THROUGH)])
    wide = l4_route("TLSRoute", "a", "web", hostnames=["*.test"])
    exact = l4_route("TLSRoute", "b", "web", hostnames=["db.test"])
    view = graph(edge, service("web"), wide, exact)
    assert {route.name for route in routes_with_traffic(view, EDGE)} == {"b"}


def test_a_udp_route_needs_a_udp_port():
    edge = gateway(listeners=[listener("UDP", PORT)])
    view = graph(edge, service("web"), l4_route("UDPRoute", "web", "web"))
    assert route_verdicts(view, kind="UDPRoute")["ResolvedRefs"] == (False, "UnsupportedProtocol")


def test_a_listener_set_serves_its_own_routes_and_none_of_the_gateways():
    view = graph(
        open_gateway(http()),
        listener_set("blog", http(hostname="blog.test"), namespace="blog"),
        service("web"),
        service("web", "blog"),
        http_route("web", rule("web")),
        on_set("posts", "blog", "blog"),
    )
    assert route_names(view) == {"*": ["httproute/shop/web"], "blog.test": ["httproute/blog/posts"]}
    assert status(view, "Gateway", "edge")["attachedListenerSets"] == 1
    assert status(view, "ListenerSet", "blog", "blog")["listeners"][0]["attachedRoutes"] == 1
    assert not problems(view)


def test_a_listener_set_takes_nothing_from_the_gateway_or_an_older_one():
    broken = http("broken", 81, tls={})
    view = graph(
        open_gateway(http(), broken),
        listener_set("a", http(), listener("TCP", PORT), http("late", 81), http("free", 82)),
        listener_set("b", http(port=82)),
    )
    hostname, protocol = (False, "HostnameConflict"), (False, "ProtocolConflict")
    assert accepted(view)[0] == OK
    assert accepted(view, "ListenerSet", "a") == [hostname, protocol, hostname, OK]
    assert verdicts(status(view, "ListenerSet", "b"))["Accepted"] == (False, "ListenersNotValid")


def test_a_listener_set_of_a_namespace_that_is_not_admitted_serves_nothing():
    stranger = listener_set("blog", http(port=81), namespace="blog")
    view = graph(open_gateway(http(), admits="Same"), stranger, on_set("web", "blog", "blog"))
    assert verdicts(status(view, "ListenerSet", "blog", "blog"))["Accepted"] == (
        False,
        "NotAllowed",
    )
    assert route_verdicts(view, namespace="blog")["Accepted"] == (False, "NoMatchingParent")
    assert gateways.listener_names(view, PROXY) == {f"shop/edge/{PORT}"}


@pytest.mark.parametrize(("granted_to", "sent"), [("Gateway", False), ("ListenerSet", True)])
def test_a_listener_set_needs_a_grant_of_its_own_for_a_secret(granted_to, sent):
    view = graph(
        open_gateway(http()),
        listener_set("a", https(namespace="vault")),
        tls_secret(CERTIFICATE, namespace="vault"),
        grant("vault", granted_to, "Secret"),
    )
    assert bool(gateways.secret(view, PROXY, "secret/vault/certificate")) == sent


def test_listeners_past_the_limit_are_refused():
    sets = [
        listener_set(f"s{i:02}", *(http(f"l{j}", hostname=f"s{i}.h{j}.test") for j in range(64)))
        for i in range(80)
    ]
    view = graph(open_gateway(http()), *sets)
    assert accepted(view, "ListenerSet", "s79")[-2:] == [OK, (False, "TooManyListeners")]


def dormant_objects():
    imported = backend_ref("web", group="multicluster.x-k8s.io", kind="ServiceImport")
    return [
        open_gateway(http(), listener("TCP", 5432)),
        listener_set("a", http(port=81)),
        service("web"),
        manifest(
            "multicluster.x-k8s.io/v1alpha1", "ServiceImport", "web", spec=service("")["spec"]
        ),
        http_route("web", rule(imported)),
        l4_route("TCPRoute", "db", "web"),
    ]


def test_every_kind_is_served_from_a_cluster_by_default():
    view = graph(*dormant_objects(), live_cluster=True)
    assert "shop/edge/5432" in gateways.listener_names(view, PROXY)
    assert not problems(view)
    assert {"TCPRoute", "ListenerSet"} <= set(supported_features(view.settings))


def test_kinds_that_are_left_out_are_not_served():
    view = graph(*dormant_objects(), live_cluster=True, enabled_kinds=frozenset())
    assert gateways.listener_names(view, PROXY) == {f"shop/edge/{PORT}"}
    assert envoy_routes(view)["*"][0].direct_response.status == 500
    assert len(problems(view)) == 4
    assert all("--enable-kind" in problem for problem in problems(view))
    assert "TCPRoute" not in supported_features(view.settings)


def test_each_kind_is_enabled_by_itself():
    settings = {"live_cluster": True, "enabled_kinds": frozenset({"TCPRoute", "ServiceImport"})}
    view = graph(*dormant_objects(), **settings)
    assert gateways.listener_names(view, PROXY) == {f"shop/edge/{PORT}", "shop/edge/5432"}
    (problem,) = problems(view)
    assert "ListenerSets are off" in problem
    assert {"TCPRoute", "UDPRoute"} & set(supported_features(Settings(**settings))) == {"TCPRoute"}


def test_check_points_a_route_with_a_service_parent_to_the_internal_gateway():
    parent = [{"group": "", "kind": "Service", "name": "web"}]
    view = graph(service("web"), http_route("web", rule("web"), parentRefs=parent))
    (warning,) = lint(view)
    assert warning.field == "spec.parentRefs[0]"
    assert "internal Gateway" in warning.cause
    assert status(view, "HTTPRoute", "web") is None
