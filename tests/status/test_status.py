"""The conditions and reasons that Gateway API names."""

import pytest
import trustme

from tests.support.gateways import (
    PROXY,
    filter_,
    graph,
    grpc_route,
    http,
    http_route,
    https,
    problems,
    route_verdicts,
    rule,
    set_header,
    status,
    tls_secret,
    verdicts,
)
from tests.support.objects import GATEWAY_API, gateway, manifest, policy, service
from xds.model.proxy import Audience, Binding
from xds.resources.gateways import listener_names

OURS = "zonewise.dev/gateway-controller"
PARAMETERS = {"group": "example.com", "kind": "Tuning", "name": "x"}
BAD_REGEX = {"path": {"type": "RegularExpression", "value": "("}}


def edge(*listeners, **spec):
    made = gateway(listeners=list(listeners))
    made["spec"].update(spec)
    return made


def gateway_class(name, controller, **spec):
    return manifest(
        GATEWAY_API, "GatewayClass", name, None, spec={"controllerName": controller, **spec}
    )


def front(**fields):
    labels = {"gateway.networking.k8s.io/gateway-name": "edge"}
    return manifest(
        "v1", "Service", "front", labels=labels, spec={"clusterIP": "192.0.2.1"}, **fields
    )


def test_a_gateway_is_ours_by_its_class_or_by_the_flag():
    classes = [gateway_class("mine", OURS), gateway_class("theirs", "example.com/other")]
    assert status(graph(*classes, edge(gatewayClassName="mine")), "Gateway", "edge")
    objects = [*classes, edge(gatewayClassName="theirs"), http_route("web", rule("gone"))]
    view = graph(*objects)
    assert not (status(view, "Gateway", "edge") or status(view, "HTTPRoute", "web"))
    assert not (problems(view) or listener_names(view, PROXY))

    view = graph(*objects, gateway_classes=frozenset({"theirs"}))
    assert listener_names(view, PROXY) == {"shop/edge/10080"}
    assert status(view, "GatewayClass", "theirs", "") is None
    assert {"name": "GRPCRoute"} in status(view, "GatewayClass", "mine", "")["supportedFeatures"]


def test_a_class_with_parameters_is_refused_with_its_gateways():
    view = graph(gateway_class("zonewise", OURS, parametersRef=PARAMETERS), edge())
    refused = (False, "InvalidParameters")
    assert verdicts(status(view, "GatewayClass", "zonewise", ""))["Accepted"] == refused
    assert verdicts(status(view, "Gateway", "edge"))["Accepted"] == refused
    assert not listener_names(view, PROXY)


@pytest.mark.parametrize(
    ("objects", "type_", "verdict"),
    [
        ([edge()], "Programmed", (True, "Programmed")),
        ([edge(http(protocol="SCTP"))], "Accepted", (False, "ListenersNotValid")),
        ([edge(http(), http("tcp", 1, protocol="SCTP"))], "Accepted", (True, "ListenersNotValid")),
        ([edge(https())], "Programmed", (False, "Invalid")),
        ([edge(https())], "ResolvedRefs", (False, "ListenersNotResolved")),
        (
            [edge(infrastructure={"parametersRef": PARAMETERS})],
            "Accepted",
            (False, "InvalidParameters"),
        ),
        ([edge(addresses=[{"type": "NamedAddress"}])], "Accepted", (False, "UnsupportedAddress")),
        ([edge(addresses=[{}])], "Programmed", (False, "AddressNotAssigned")),
        (
            [edge(addresses=[{"value": "192.0.2.9"}]), front()],
            "Programmed",
            (False, "AddressNotUsable"),
        ),
        (
            [edge(tls={"backend": {"clientCertificateRef": {"name": "gone"}}})],
            "ResolvedRefs",
            (False, "InvalidClientCertificateRef"),
        ),
    ],
)
def test_gateway_conditions(objects, type_, verdict):
    assert verdicts(status(graph(*objects), "Gateway", "edge"))[type_] == verdict


def test_addresses_come_from_the_load_balancer_then_the_cluster_ip_then_the_spec():
    def addresses(*services):
        view = graph(edge(addresses=[{"value": "192.0.2.9"}]), *services)
        return [(a["type"], a["value"]) for a in status(view, "Gateway", "edge")["addresses"]]

    balanced = front(status={"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}})
    assert addresses(balanced) == [("Hostname", "lb.example")]
    assert addresses(front()) == [("IPAddress", "192.0.2.1")]
    assert addresses({**front(), "spec": {"type": "LoadBalancer", "clusterIP": "192.0.2.1"}}) == []
    assert addresses() == [("IPAddress", "192.0.2.9")]


@pytest.mark.parametrize(
    ("listeners", "type_", "verdict", "served"),
    [
        ([http()], "Conflicted", (False, "NoConflicts"), True),
        ([http(), http("twin")], "Conflicted", (True, "HostnameConflict"), False),
        ([http(port=10443), https()], "Conflicted", (True, "ProtocolConflict"), False),
        ([http(protocol="SCTP")], "Accepted", (False, "UnsupportedProtocol"), False),
        ([http(hostname="Shop.Test:80")], "Accepted", (False, "UnsupportedValue"), False),
        ([https(tls={"mode": "Passthrough"})], "Accepted", (False, "UnsupportedValue"), False),
        ([https(secret="gone")], "ResolvedRefs", (False, "InvalidCertificateRef"), False),
        ([https(namespace="vault")], "ResolvedRefs", (False, "RefNotPermitted"), False),
        (
            [http(allowedRoutes={"kinds": [{"kind": "TCPRoute"}, {"kind": "HTTPRoute"}]})],
            "ResolvedRefs",
            (False, "InvalidRouteKinds"),
            True,
        ),
        (
            [https(hostname="a.test"), https("wide", hostname="*.test")],
            "OverlappingTLSConfig",
            (True, "OverlappingHostnames"),
            True,
        ),
    ],
)
def test_listener_conditions(listeners, type_, verdict, served):
    view = graph(edge(*listeners), tls_secret(trustme.CA().issue_cert("a.test")))
    found = verdicts(status(view, "Gateway", "edge")["listeners"][0])
    assert found[type_] == verdict
    assert found["Programmed"][0] == bool(listener_names(view, PROXY)) == served


def test_a_port_that_the_offset_moves_out_of_range_has_no_listener():
    view = graph(edge(http(), http("high", 65000)))
    assert listener_names(view, Audience(PROXY.gateway, binding=Binding("", 1000))) == {
        "shop/edge/10080"
    }


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"parentRefs": [{"name": "edge", "sectionName": "other"}]}, "NoMatchingParent"),
        ({"parentRefs": [{"name": "edge", "port": 1}]}, "NoMatchingParent"),
        ({"hostnames": ["shop.test"]}, "NoMatchingListenerHostname"),
        ({"hostnames": ["a b.shop.test"]}, "UnsupportedValue"),
        ({"rules": [rule(match=BAD_REGEX)]}, "UnsupportedValue"),
        ({"rules": [rule(filters=[filter_("ExternalAuth")])]}, "UnsupportedValue"),
        (
            {"rules": [rule(filters=[filter_("URLRewrite"), filter_("RequestRedirect")])]},
            "IncompatibleFilters",
        ),
        ({"rules": [rule(filters=[set_header("a", "b")] * 2)]}, "IncompatibleFilters"),
    ],
)
def test_a_route_that_is_not_accepted_is_not_counted(spec, reason):
    route = http_route("web", rule())
    route["spec"].update(spec)
    view = graph(edge(http(hostname="*.shop.test")), route)
    assert route_verdicts(view)["Accepted"] == (False, reason)
    assert status(view, "Gateway", "edge")["listeners"][0]["attachedRoutes"] == 0
    assert len(problems(view)) == 1


def test_one_bad_rule_makes_a_route_partially_invalid():
    view = graph(edge(), http_route("web", rule(), rule(match=BAD_REGEX)))
    (parent,) = status(view, "HTTPRoute", "web")["parents"]
    assert verdicts(parent)["Accepted"] == (True, "Accepted")
    assert verdicts(parent)["PartiallyInvalid"] == (True, "UnsupportedValue")
    assert parent["conditions"][-1]["message"].startswith("Dropped Rule")
    assert "spec.rules[1].matches[0].path.value" in parent["conditions"][-1]["message"]


def test_a_rule_that_would_multiply_into_megabytes_is_refused():
    headers = [{"name": f"x-{i}", "value": "v" * 4096} for i in range(16)]
    matches = [{"path": {"value": f"/{i}"}} for i in range(64)]
    huge = rule("web", matches=matches, filters=[filter_("RequestHeaderModifier", set=headers)])
    (problem,) = problems(graph(edge(), service("web"), http_route("web", huge)))
    assert "exceed 1 MiB" in problem


@pytest.mark.parametrize(
    ("allowed", "admitted"),
    [
        ({}, False),
        ({"namespaces": {"from": "All"}}, True),
        ({"namespaces": {"from": "All"}, "kinds": [{"kind": "HTTPRoute"}]}, False),
        *(
            ({"namespaces": {"from": "Selector", "selector": selector}}, admitted)
            for selector, admitted in [
                ({"matchLabels": {"tier": "gold"}}, True),
                ({"matchLabels": {"tier": "lead"}}, False),
                ({"matchLabels": {"kubernetes.io/metadata.name": "team"}}, True),
                ({"matchExpressions": [{"key": "tier", "operator": "Exists"}]}, True),
                (
                    {
                        "matchExpressions": [
                            {"key": "tier", "operator": "NotIn", "values": ["gold"]}
                        ]
                    },
                    False,
                ),
            ]
        ),
    ],
)
def test_allowed_routes(allowed, admitted):
    view = graph(
        edge(http(allowedRoutes=allowed)),
        manifest("v1", "Namespace", "team", None, {"tier": "gold"}),
        grpc_route("api", namespace="team", parentRefs=[{"name": "edge", "namespace": "shop"}]),
    )
    reason = "Accepted" if admitted else "NotAllowedByListeners"
    assert route_verdicts(view, "api", "GRPCRoute", "team")["Accepted"] == (admitted, reason)
    assert status(view, "Gateway", "edge")["listeners"][0]["attachedRoutes"] == admitted


def test_a_policy_reports_under_the_gateways_that_it_bears_on():
    def ancestors(target):
        objects = [edge(), service("web"), service("alone"), http_route("web", rule("web"))]
        view = graph(*objects, policy("Service", target, "mine"))
        found = status(view, "LocalityPolicy", "mine")["ancestors"]
        return [(each["ancestorRef"]["kind"], verdicts(each)["Accepted"]) for each in found]

    assert ancestors("web") == [("Gateway", (True, "Accepted"))]
    assert ancestors("alone") == [("Service", (True, "Accepted"))]
    assert ancestors("gone") == [("Service", (False, "TargetNotFound"))]


@pytest.mark.parametrize("name", ["a/b", "a#b"])
def test_a_route_whose_name_cannot_name_a_cluster_is_not_accepted(name):
    view = graph(gateway(), service("web"), http_route(name, rule("web")))
    assert route_verdicts(view, name)["Accepted"] == (False, "UnsupportedValue")


def test_a_policy_on_another_projects_service_names_it_by_its_group():
    target = {"group": "serving.knative.dev", "kind": "Service", "name": "web"}
    view = graph(service("web"), policy("Service", "web", "mine", targetRefs=[target]))
    (ancestor,) = status(view, "LocalityPolicy", "mine")["ancestors"]
    assert ancestor["ancestorRef"] == target | {"namespace": "shop"}
    assert verdicts(ancestor)["Accepted"] == (False, "TargetNotFound")
