"""Which of Envoy Gateway's clusters are patched, and what is said of the others."""

import pytest

from tests.envoy_gateway.objects import (
    CLUSTER,
    EDGE,
    WEB,
    envoy_proxy,
    gateway,
    graph,
    pod,
    service,
    traffic_policy,
    verdict,
)
from tests.support.gateways import http, set_header, status
from tests.support.objects import backend_ref, policy, route
from xds.model.envoy_gateway import ClusterPatch
from xds.status.envoy_gateway import envoy_gateway_problems
from xds.translate.envoy_gateway.patches import patch_policies, policy_ref

PARAMETERS = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "mesh"}


def patched(view):
    return [each for found in view.derive(patch_policies).values() for each in found.clusters]


def said(view):
    return "\n".join(problem.cause for problem in view.derive(envoy_gateway_problems))


@pytest.mark.parametrize("objects", [[], [service(label=""), policy("Service", "web")]])
def test_a_label_or_a_policy_opts_a_service_in(objects):
    view = graph(*objects)
    assert patched(view) == [ClusterPatch(CLUSTER, measures=True, ejects=True)]
    assert not said(view)


def test_nothing_is_patched_without_opting_in_or_without_the_flag():
    assert not patched(graph(service(label=""), policy("Gateway", "edge")))
    assert not graph(flag="").derive(patch_policies)
    mistyped = graph(service(label="true"))
    assert not patched(mistyped) and "only `enabled`" in said(mistyped)


@pytest.mark.parametrize(
    ("kind", "app_protocol", "name", "measures"),
    [
        ("HTTPRoute", "kubernetes.io/h2c", "http2", True),
        ("HTTPRoute", "grpc", "grpc", True),
        ("GRPCRoute", "", "grpc", True),
        ("TCPRoute", "grpc", "tcp", False),
    ],
)
def test_a_cluster_is_named_for_its_protocol(kind, app_protocol, name, measures):
    view = graph(
        gateway(listeners=[http(), {"name": "tcp", "protocol": "TCP", "port": 5432}]),
        service(ports=[{"name": "http", "port": 80, "appProtocol": app_protocol}]),
        route("web", "other"),
        route("second", "web") | {"kind": kind},
    )
    assert patched(view) == [ClusterPatch(f"service/shop/web/80/{name}", measures, True)]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([pod("old", bootstrap="")], "lacks the bootstrap"),
        ([pod("new", version="v1.10.0")], "only Envoy Gateway 1.9"),
        ([traffic_policy(loadBalancer={"type": "ConsistentHash"})], "ConsistentHash"),
        ([traffic_policy(loadBalancer={"type": "BackendUtilization"})], "BackendUtilization"),
        ([traffic_policy(loadBalancer={"endpointOverride": {}})], "choose their pods"),
        ([traffic_policy(loadBalancer={"zoneAware": {"weightedZones": [{}]}})], "weights"),
        ([traffic_policy(healthCheck={"active": {"overrides": {"port": 1}}})], "another port"),
        ([traffic_policy(routingType="Service")], "not to pods"),
        (
            [
                gateway(infrastructure={"parametersRef": PARAMETERS}),
                envoy_proxy("mesh", routingType="Service"),
            ],
            "EnvoyProxy shop/mesh",
        ),
        ([service(internalTrafficPolicy="Local")], "internalTrafficPolicy"),
        ([traffic_policy("HTTPRoute", "web", retry={})], "no mergeType"),
        ([traffic_policy("HTTPRoute", "web", mergeType="JSONMerge", timeout={})], "takes it out"),
        ([traffic_policy(section="http", timeout={})], "takes its listener out"),
        ([route("web", backend_ref("web", filters=[set_header("a", "b")]))], "has filters"),
        ([verdict(type="Accepted", status="False", message="is disabled")], "is disabled"),
    ],
)
def test_what_cannot_be_taken_safely_is_left_alone_with_the_cause(objects, cause):
    view = graph(policy("Service", "web", "web"), *objects)
    assert not patched(view)
    assert cause in said(view)
    (ancestor,) = status(view, "LocalityPolicy", "web")["ancestors"]
    condition = ancestor["conditions"][1]
    assert (condition["type"], condition["status"]) == ("Programmed", "False")
    assert cause in condition["message"]


def test_one_route_that_is_left_alone_does_not_hold_back_another():
    merged = traffic_policy("HTTPRoute", "web", mergeType="JSONMerge", retry={})
    filtered = route("second", backend_ref("web", filters=[set_header("a", "b")]))
    view = graph(merged, filtered)
    assert [each.name for each in patched(view)] == [CLUSTER]
    assert "HTTPRoute shop/second" in said(view) and "HTTPRoute shop/web" not in said(view)


def test_its_own_outlier_detection_stays():
    assert not patched(graph(traffic_policy(healthCheck={"passive": {}})))[0].ejects


def test_requests_are_timed_only_where_clients_cannot_see_the_header():
    listeners = [http("first", hostname="a.example"), http("second", hostname="b.example")]
    second = route("web", "web", parentRefs=[{"name": "edge", "sectionName": "second"}])
    policies = graph(gateway(listeners=listeners), second).derive(patch_policies)
    assert policies[policy_ref(EDGE)].route_configurations == ("shop/edge/first",)

    view = graph(verdict(status="False", reason="ResourceNotFound"))
    assert not patched(view)[0].measures and "does not time requests" in said(view)


def test_a_patch_that_envoy_gateway_could_not_apply_is_reported():
    assert "mergeBackends is off" in said(
        graph(verdict(WEB, status="False", reason="ResourceNotFound"))
    )
    invalid = verdict(WEB, status="False", reason="Invalid", message='in {"name": "x"}: no path')
    assert said(graph(invalid)).endswith("in ...: no path")
