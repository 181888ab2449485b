"""What Envoy Gateway's proxies may read, and what they are sent."""

import pytest
from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment

from tests.envoy_gateway.objects import CLUSTER, EDGE, THEIRS, gateway, graph, pod, service
from tests.support import objects
from tests.support.objects import GATEWAY_API, backend_ref, endpoint, endpoint_slice, policy, route
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import ResourceType
from xds.resources.catalog import listing, resource
from xds.status.envoy_gateway import envoy_gateway_problems
from xds.translate.envoy_gateway.gateways import gateways_of_account

PROXY = Audience(EDGE, Location(zone="zone-b"), namespaces=frozenset())
WITH_BACKUP = (
    service("spare", label=""),
    endpoint_slice("spare", [endpoint("127.0.0.13", "zone-b")]),
    policy("Service", "web", failover={"backendRefs": [{"name": "spare"}]}),
)


def sent(view, name=CLUSTER):
    return view.derive(resource, ResourceType.ASSIGNMENT, PROXY, name)


def endpoints(view):
    localities = ClusterLoadAssignment.parse(sent(view).body).endpoints
    return [x for each in sorted(localities, key=lambda x: x.priority) for x in each.lb_endpoints]


def addresses(view):
    return [each.endpoint.address.socket_address.address for each in endpoints(view)]


def test_its_own_zone_comes_first_and_every_endpoint_chooses_the_clusters_tls():
    view = graph(*WITH_BACKUP)
    assert addresses(view) == ["127.0.0.12", "127.0.0.11", "127.0.0.13"]
    for each in endpoints(view):
        match = each.metadata.filter_metadata["envoy.transport_socket_match"]
        assert match.to_dict() == {"name": f"{CLUSTER}/tls/0"}


def test_a_backup_that_expects_tls_is_not_called_without_it():
    validation = {"hostname": "spare.example", "wellKnownCACertificates": "System"}
    spec = {"targetRefs": [{"group": "", "kind": "Service", "name": "spare"}]}
    tls = objects.manifest(
        GATEWAY_API, "BackendTLSPolicy", "t", spec=spec | {"validation": validation}
    )
    view = graph(*WITH_BACKUP, tls)
    assert addresses(view) == ["127.0.0.12", "127.0.0.11"]
    assert "other TLS settings" in view.derive(envoy_gateway_problems)[0].cause


def test_a_service_that_has_opted_out_is_served_until_the_proxy_stops_asking():
    assert addresses(graph(service(label=""))) == ["127.0.0.12", "127.0.0.11"]


@pytest.mark.parametrize(
    "routes",
    [
        [route("web", "other")],
        [route("web", "web", parent="another")],
        [route("web", backend_ref("web", weight=0))],
        [route("web", backend_ref("web", port=81))],
        # The Gateway takes no route from that namespace, and nothing grants it the Service.
        [
            route("web", "other"),
            route(
                "web",
                backend_ref("web", namespace="shop"),
                namespace="blog",
                parentRefs=[{"name": "edge", "namespace": "shop"}],
            ),
        ],
    ],
)
def test_a_service_that_no_route_uses_is_not_sent_even_as_empty(routes):
    assert sent(graph(*routes)) is None


def test_the_proxies_read_nothing_else():
    view = graph()
    assert sent(view, "shop/web:80").placeholder
    assert not view.derive(listing, ResourceType.LISTENER, PROXY)
    assert not view.derive(listing, ResourceType.CLUSTER, PROXY)


def test_an_account_stands_for_its_pods_gateways_and_never_for_one_of_ours():
    view = graph(gateway("second"), pod("b", "second"), objects.gateway("ours"), pod("c", "ours"))

    def of(name, namespace=THEIRS):
        return view.derive(gateways_of_account, f"system:serviceaccount:{namespace}:envoy-{name}")

    assert of("second") == {Ref("Gateway", "shop", "second")}
    assert not of("ours") and not of("edge", "shop")
