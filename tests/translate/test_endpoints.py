"""From EndpointSlices to a backend's endpoints, and a Service's own backups."""

import pytest

from tests.support.objects import (
    GATEWAY_API,
    changes,
    endpoint,
    endpoint_slice,
    manifest,
    node,
    policy,
    service,
)
from tests.support.stage import backend, fqdn, ip, to_backend, unix
from xds.graph.graph import Graph
from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.ref import Ref
from xds.model.settings import Settings
from xds.resources.assignments import priorities_at
from xds.status.backend_problems import backend_problems
from xds.translate.backends.endpoints import service_endpoints
from xds.translate.backends.pools import for_grpc, pool_of
from xds.translate.backends.services import service_upstream

WEB = BackendName(Ref("Service", "shop", "web"), 80)


def endpoints(*objects, name=WEB, **settings):
    return service_endpoints(Graph(Settings(**settings), changes(*objects)), name)


def addresses(*objects, **options):
    return [str(each) for each in endpoints(*objects, **options)]


def slice_of(*entries, name="web-1", service="web", namespace="shop", **fields):
    entries = [endpoint(entry) if isinstance(entry, str) else entry for entry in entries]
    return endpoint_slice(service, entries, name=name, namespace=namespace) | fields


def priorities(*objects, name="shop/web:80"):
    view = Graph(Settings(), changes(*objects))
    tiers = priorities_at(view, service_upstream(view, name), None, Location(zone="zone-a"))
    return [[str(each) for each in tier.endpoints] for tier in tiers]


def test_endpoints_come_from_every_slice_of_the_service_in_its_namespace():
    assert addresses(
        service("web"),
        slice_of("192.0.2.2"),
        slice_of("192.0.2.1", name="web-2"),
        slice_of("192.0.2.3", name="api-1", service="api"),
        slice_of("192.0.2.4", namespace="other"),
    ) == ["192.0.2.1:8080", "192.0.2.2:8080"]


def test_the_port_is_found_by_name_in_each_slice():
    assert addresses(
        service("web"),
        slice_of("192.0.2.1", ports=[{"name": "admin", "port": 80}, {"name": "http", "port": 81}]),
        slice_of("192.0.2.2", name="web-2", ports=[{"name": "http", "port": 82}]),
        slice_of("192.0.2.3", name="web-3", ports=[{"name": "admin", "port": 80}]),
        slice_of("192.0.2.4", name="web-4", ports=[{"name": "http"}]),
    ) == ["192.0.2.1:81", "192.0.2.2:82"]


def test_a_udp_port_of_the_same_number_is_not_the_backend():
    ports = [{"name": "quic", "port": 80, "protocol": "UDP"}, {"name": "http", "port": 80}]
    assert addresses(service("web", ports=ports), slice_of("192.0.2.1")) == ["192.0.2.1:8080"]


def test_only_the_first_address_counts_and_host_names_do_not():
    assert addresses(
        service("web"),
        slice_of({"addresses": ["192.0.2.1", "192.0.2.2"]}, {"addresses": []}, "example.com"),
        slice_of("example.com", name="web-2", addressType="FQDN"),
    ) == ["192.0.2.1:8080"]


@pytest.mark.parametrize(
    ("families", "with_v4", "expected"),
    [
        (["IPv6", "IPv4"], True, "[2001:db8::1]:8080"),
        (["IPv4", "IPv6"], True, "192.0.2.1:8080"),
        (None, True, "192.0.2.1:8080"),
        (None, False, "[2001:db8::1]:8080"),
    ],
)
def test_a_dual_stack_service_counts_each_pod_once(families, with_v4, expected):
    slices = [slice_of("2001:DB8:0::1", name="web-6", addressType="IPv6")]
    slices += [slice_of("192.0.2.1")] if with_v4 else []
    assert addresses(service("web", ipFamilies=families), *slices) == [expected]


@pytest.mark.parametrize(("selector", "expected"), [(None, ["192.0.2.1:8080"]), ({"a": "b"}, [])])
def test_a_dual_stack_service_without_a_selector_uses_the_family_that_it_has(selector, expected):
    web = service("web", ipFamilies=["IPv6", "IPv4"], selector=selector)
    empty = slice_of(name="web-6", addressType="IPv6")
    assert addresses(web, slice_of("192.0.2.1"), empty) == expected


def test_missing_conditions_mean_ready_serving_and_not_terminating():
    (found,) = endpoints(service("web"), slice_of("192.0.2.1"))
    assert (found.ready, found.serving, found.terminating) == (True, True, False)


@pytest.mark.parametrize("ready_in", ["web-0", "web-2"])
def test_of_an_address_listed_twice_the_ready_entry_wins_with_its_zone(ready_in):
    (found,) = endpoints(
        service("web"),
        slice_of(endpoint("192.0.2.1", "zone-a", ready=False)),
        slice_of(endpoint("192.0.2.1", "zone-b"), name=ready_in),
    )
    assert (found.ready, found.location.zone) == (True, "zone-b")


def test_nodes_fill_the_gaps_in_a_location():
    found = endpoints(
        node("a1", "zone-a", "west", rack="0"),
        node("a2", "zone-a"),
        service("web"),
        slice_of(
            endpoint("192.0.2.1", node="a1"),
            endpoint("192.0.2.2", node="a2"),
            endpoint("192.0.2.3", "zone-b", node="a1"),
            endpoint("192.0.2.4", node="unknown"),
        ),
        sub_zone_label="rack",
    )
    assert [each.location for each in found] == [
        Location("west", "zone-a", "0", "a1"),
        Location("west", "zone-a", "", "a2"),
        Location("west", "zone-b", "0", "a1"),
        Location(node="unknown"),
    ]


def test_slices_stand_in_for_a_missing_service_in_a_dump_but_not_in_a_cluster():
    by_name = BackendName(WEB.ref, "http")
    assert addresses(slice_of("192.0.2.1"), name=by_name) == ["192.0.2.1:8080"]
    assert addresses(slice_of("192.0.2.1"), name=by_name, live_cluster=True) == []


def test_terminating_pods_serve_only_when_nothing_is_ready():
    leaving = endpoint("192.0.2.1", ready=False, serving=True, terminating=True)
    gone = endpoint("192.0.2.2", ready=False, serving=False, terminating=True)
    starting = endpoint("192.0.2.3", ready=False)
    assert priorities(service("web"), slice_of(leaving, gone, "192.0.2.4")) == [["192.0.2.4:8080"]]
    assert priorities(service("web"), slice_of(leaving, gone, starting)) == [["192.0.2.1:8080"]]
    assert priorities(service("web"), slice_of(gone, starting)) == []


def with_backups(*refs, target="web"):
    return policy("Service", target, failover={"backendRefs": list(refs)})


PRIMARY = (service("web"), slice_of("192.0.2.1"))


def test_a_backup_with_no_port_matches_by_port_name():
    dr = service("dr", ports=[{"name": "admin", "port": 80}, {"name": "http", "port": 8000}])
    found = priorities(
        *PRIMARY, dr, slice_of("192.0.2.2", name="dr", service="dr"), with_backups({"name": "dr"})
    )
    assert found == [["192.0.2.1:8080"], ["192.0.2.2:8080"]]


def test_a_backups_backups_are_not_followed():
    assert priorities(
        *PRIMARY,
        service("dr"),
        service("last"),
        slice_of("192.0.2.3", name="last", service="last"),
        with_backups({"name": "dr"}),
        with_backups({"name": "last"}, target="dr"),
    ) == [["192.0.2.1:8080"]]


def test_a_backup_in_another_namespace_needs_a_grant():
    objects = [
        *PRIMARY,
        service("dr", "other"),
        slice_of("192.0.2.2", service="dr", namespace="other"),
        with_backups({"name": "dr", "namespace": "other"}),
    ]
    source = {"group": "zonewise.dev", "kind": "LocalityPolicy", "namespace": "shop"}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service"}]}
    grant = manifest(GATEWAY_API, "ReferenceGrant", "shop", "other", spec=spec)
    assert priorities(*objects) == [["192.0.2.1:8080"]]
    assert priorities(*objects, grant) == [["192.0.2.1:8080"], ["192.0.2.2:8080"]]


@pytest.mark.parametrize(
    ("ref", "cause"),
    [
        ({"name": "nothing"}, "Service shop/nothing does not exist"),
        ({"name": "h2", "port": 81}, "has no port 81"),
        ({"name": "h2"}, "has another appProtocol"),
        ({"name": "dr", "namespace": "other"}, "no ReferenceGrant"),
        ({"name": "dr", "kind": "Backend"}, "did you mean group zonewise.dev"),
    ],
)
def test_a_bad_backup_is_reported_and_left_out(ref, cause):
    h2 = service("h2", ports=[{"name": "http", "port": 80, "appProtocol": "kubernetes.io/h2c"}])
    objects = [*PRIMARY, h2, slice_of("192.0.2.2", name="h2", service="h2"), with_backups(ref)]
    (problem,) = backend_problems(Graph(Settings(), changes(*objects)))
    assert problem.field == "spec.failover.backendRefs[0]"
    assert cause in problem.cause
    assert priorities(*objects) == [["192.0.2.1:8080"]]


def test_a_service_asked_for_by_name_is_sent_no_host_name():
    far = backend("far", fqdn("dr.example.com"), ip("192.0.2.9"))
    found = priorities(*PRIMARY, far, with_backups(to_backend("far")))
    assert found == [["192.0.2.1:8080"], ["192.0.2.9:8080"]]


def test_a_grpc_client_is_sent_no_socket():
    mixed = backend("mixed", unix("/run/dr.sock"), ip("192.0.2.9"))
    view = Graph(Settings(), changes(*PRIMARY, mixed))
    upstream = service_upstream(view, "shop/web:80")
    assert for_grpc(view, upstream) == upstream

    view.apply(changes(with_backups(to_backend("mixed"))))
    for asked, expected in (
        (upstream, ["unix:/run/dr.sock", "192.0.2.9:8080"]),
        (for_grpc(view, upstream), ["192.0.2.9:8080"]),
    ):
        assert [str(e) for e in pool_of(view, asked, None).backends[1].endpoints] == expected
