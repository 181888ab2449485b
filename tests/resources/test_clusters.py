"""What is generated for a Gateway's backends. No Envoy is given any of it."""

import pytest
import trustme
from envoy_data_plane.envoy.config.cluster.v3 import Cluster

from tests.support.gateways import route_verdicts
from tests.support.objects import (
    backend_ref,
    changes,
    endpoint,
    endpoint_slice,
    gateway,
    manifest,
    policy,
    route,
    service,
)
from tests.support.stage import (
    backend,
    callout_policy,
    foreign_backend,
    fqdn,
    ip,
    tiered,
    tls_policy,
    to_backend,
    unix,
)
from xds.graph.graph import Graph
from xds.kube.backend_tls import BackendTLSPolicy
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.settings import Settings
from xds.resources.assignments import assignment_at, priorities_at
from xds.resources.clusters import cluster, cluster_names, upstream_named
from xds.status.backend_problems import backend_problems
from xds.translate.backends.tls import tls_verdict
from xds.translate.clusters.callouts import callout_upstreams, callouts_of
from xds.translate.routes.upstreams import gateway_upstreams

PROXY = Audience(Ref("Gateway", "shop", "edge"), Location(zone="zone-a", node="a1"))
IN_CLUSTER = {"live_cluster": True, "enable_backends": True}


def graph(*objects, **settings):
    return Graph(Settings(**settings), changes(gateway(), *objects))


def served(view):
    """Every cluster and assignment of the proxy, as bytes."""
    found = b""
    for name in cluster_names(view, PROXY):
        found += cluster(view, PROXY, name).body
        if upstream := upstream_named(view, PROXY, name):
            found += assignment_at(view, upstream, PROXY.gateway, PROXY.location).body
    return found


def assigned(view, name):
    tiers = priorities_at(view, upstream_named(view, PROXY, name), PROXY.gateway, PROXY.location)
    return [each.address for tier in tiers for each in tier.endpoints]


def web(view):
    """The name of the only route's upstream."""
    (name,) = gateway_upstreams(view, PROXY.gateway)
    return name


def suffixes(view):
    return {name.removeprefix(web(view)) for name in cluster_names(view, PROXY)}


def problems(view):
    return [str(problem) for problem in backend_problems(view)]


def ways_to_name(target):
    """Each way to point a proxy at an endpoint."""
    yield route("web", to_backend("x")), backend("x", target)
    yield route("web", to_backend("x", "gateway.envoyproxy.io")), foreign_backend("x", target)
    yield tiered(route("web", "web"), to_backend("x")), service("web"), backend("x", target)
    own = policy("Service", "web", failover={"backendRefs": [to_backend("x")]})
    yield route("web", "web"), service("web"), own, backend("x", target)
    logs = callout_policy("Gateway", "edge", accessLog={"backendRefs": [to_backend("x")]})
    yield logs, backend("x", target)
    if "unix" not in target:
        host = target["ip"]["address"] if "ip" in target else target["fqdn"]["hostname"]
        yield route("web", "x"), service("x", type="ExternalName", externalName=host)


@pytest.mark.parametrize(
    ("target", "sent"), [(ip("192.0.2.7"), b"192.0.2.7"), (fqdn("a.example.com"), b"a.example.com")]
)
def test_in_a_cluster_backends_are_off_until_the_operator_turns_them_on(target, sent):
    for objects in ways_to_name(target):
        assert sent in served(graph(*objects))
        assert sent not in served(graph(*objects, live_cluster=True))
        assert sent not in served(graph(*objects, live_cluster=True, allow_local_backends=True))
        assert sent in served(graph(*objects, **IN_CLUSTER))


@pytest.mark.parametrize(
    ("target", "sent"),
    [
        (ip("127.9.9.9"), b"127.9.9.9"),
        (ip("0.0.0.0"), b"0.0.0.0"),
        (ip("169.254.1.1"), b"169.254.1.1"),
        (ip("0:0::1"), b"::1"),
        (ip("::"), b"\x02::"),
        (ip("FE80::1"), b"fe80::1"),
        (ip("::ffff:127.0.0.1"), b"127.0.0.1"),
        (ip("::ffff:a9fe:101"), b"169.254.1.1"),
        (fqdn("127.0.0.1"), b"127.0.0.1"),
        (fqdn("LocalHost."), b"localhost"),
        (fqdn("app.localhost"), b"app.localhost"),
        (fqdn("ip6-loopback"), b"ip6-loopback"),
        (unix("/run/admin.sock"), b"/run/admin.sock"),
        (unix("@abstract"), b"@abstract"),
    ],
)
def test_in_a_cluster_local_targets_need_a_further_flag(target, sent):
    for objects in ways_to_name(target):
        assert sent not in served(graph(*objects, **IN_CLUSTER))
        assert sent in served(graph(*objects, **IN_CLUSTER, allow_local_backends=True))
    (problem,) = problems(graph(backend("x", target), **IN_CLUSTER))
    assert "spec.endpoints[0]" in problem
    assert "--allow-local-backends" in problem


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (fqdn("127.1"), "is not a host name"),
        (fqdn("0x7f.0x1"), "is not a host name"),
        (fqdn("2130706433"), "is not a host name"),
        (fqdn("https://example.com"), "is not a host name"),
        (ip("0177.0.0.1"), "is not an IP address"),
        (ip("fe80::1%eth0"), "is not an IP address"),
        (ip("example.com"), "a host name goes under fqdn"),
        (unix("relative.sock"), "is not an absolute path"),
        (unix("/" + "é" * 60), "at most 107 bytes"),
        (ip("192.0.2.1") | fqdn("example.com"), "exactly one of"),
        ({"zone": "zone-a"}, "exactly one of"),
    ],
)
def test_a_malformed_endpoint_is_reported_and_its_backend_is_not_served(target, cause):
    view = graph(route("web", to_backend("x")), backend("x", ip("192.0.2.7"), target))
    (problem,) = problems(view)
    assert problem.startswith("Backend shop/x: spec.endpoints[1]: ")
    assert cause in problem
    assert served(view) == b""


def test_the_two_kinds_of_backend_and_a_service_can_share_a_name():
    view = graph(
        route("web", "x", to_backend("x"), to_backend("x", "gateway.envoyproxy.io")),
        service("x"),
        endpoint_slice("x", [endpoint("192.0.2.1")]),
        backend("x", ip("192.0.2.2")),
        foreign_backend("x", ip("192.0.2.3")),
    )
    found = sorted(assigned(view, name) for name in cluster_names(view, PROXY))
    assert found == [["192.0.2.1"], ["192.0.2.2"], ["192.0.2.3"]]


def test_what_we_cannot_do_of_envoy_gateways_backend_is_reported():
    (problem,) = problems(graph(foreign_backend("x", type="DynamicResolver")))
    assert "spec.type: 'DynamicResolver' is not supported" in problem


def test_no_cluster_is_rebuilt_when_pods_change():
    class Holder:
        def changed(self, tag):
            raise AssertionError(f"{tag} changed")

    backed_up = tiered(route("web", "web"), to_backend("far"))
    view = graph(backed_up, service("web"), backend("far", fqdn("dr.example.com")))
    assert suffixes(view) == {"", "#1", "#all", "#again", "#by-attempt-17-10"}
    for name in cluster_names(view, PROXY):
        view.hold(Holder(), name, cluster, PROXY, name)
    assert not view.apply(changes(endpoint_slice("web", [endpoint("192.0.2.1")])))


def test_a_host_name_is_in_its_cluster_and_in_no_assignment():
    mixed = backend("far", fqdn("dr.example.com"), unix("/run/dr.sock"))
    view = graph(route("web", to_backend("far")), mixed)
    name = "http/backend/shop/far"
    assert assigned(view, name) == ["/run/dr.sock"]
    assert upstream_named(view, PROXY, f"{name}#1") is None
    by_dns = cluster(view, PROXY, f"{name}#1")
    (locality,) = Cluster.parse(by_dns.body).load_assignment.endpoints
    assert [e.endpoint.address.socket_address.address for e in locality.lb_endpoints] == [
        "dr.example.com"
    ]
    assert (by_dns.takes_assignment, by_dns.warms_slowly) == (False, True)


def split_tiers(web, dr, **spec):
    """The primary's own check puts its backup in a cluster of its own."""
    return graph(
        route("web", "web", backups=["dr"]),
        service("web", **spec),
        service("dr"),
        endpoint_slice("web", web),
        endpoint_slice("dr", dr),
        policy("Service", "web", healthCheck={"active": {"type": "TCP"}}),
    )


def by_member(view):
    return [assigned(view, web(view) + suffix) for suffix in ("", "#1")]


def test_an_address_in_two_members_is_kept_in_the_better_one():
    shared = endpoint("192.0.2.1", node="b1")
    view = split_tiers([shared], [shared, endpoint("192.0.2.2")])
    assert by_member(view) == [["192.0.2.1"], ["192.0.2.2"]]
    view = split_tiers([shared], [shared], internalTrafficPolicy="Local")
    assert by_member(view) == [[], ["192.0.2.1"]]


def test_terminating_pods_wait_for_the_other_members_too():
    leaving = endpoint("192.0.2.1", ready=False, terminating=True)
    assert by_member(split_tiers([leaving], [endpoint("192.0.2.2")]))[0] == []
    assert by_member(split_tiers([leaving], []))[0] == ["192.0.2.1"]


def test_a_backup_that_may_serve_beside_its_primary_shares_its_cluster():
    view = graph(
        tiered(route("web", "web"), to_backend("x")),
        service("web"),
        backend("x", ip("192.0.2.7")),
        policy("Service", "web", failover={"belowReadyPercent": 50}),
    )
    assert suffixes(view) == {"", "#again", "#by-attempt-10-3"}


def test_settings_are_inherited_field_by_field():
    view = graph(
        route("web", "web"),
        service("web"),
        policy("HTTPRoute", "web", healthCheck={"passive": {"consecutiveFailures": 9}}),
        policy(
            "Service", "web", connectTimeout="3s", healthCheck={"passive": {"ejectionTime": "1m"}}
        ),
        policy(
            "Gateway",
            "edge",
            connectTimeout="9s",
            healthCheck={
                "active": {"type": "TCP", "timeout": "1h"},
                "passive": {"consecutiveFailures": 1},
            },
        ),
    )
    found = Cluster.parse(cluster(view, PROXY, web(view)).body)
    outliers = found.outlier_detection
    assert outliers.consecutive_gateway_failure == 9
    assert outliers.base_ejection_time.seconds == outliers.max_ejection_time.seconds == 60
    assert found.connect_timeout.seconds == 3
    assert found.health_checks[0].timeout.seconds == 10
    assert problems(view) == [
        "LocalityPolicy shop/gateway-edge: spec.healthCheck.active.timeout:"
        " is over the limit, so 10s is used"
    ]


def test_a_proxy_gets_no_callout_of_another_gateway():
    logs = {"backendRefs": [backend_ref("otel")]}
    view = graph(
        gateway("other"),
        route("web", "otel", parent="other"),
        service("otel"),
        callout_policy("Gateway", "other", "one", accessLog=logs),
        callout_policy("HTTPRoute", "web", "two", authorization=logs),
    )
    theirs = cluster_names(view, Audience(Ref("Gateway", "shop", "other")))
    assert len(theirs) == 4
    assert not cluster_names(view, PROXY)
    assert not any(cluster(view, PROXY, n) or upstream_named(view, PROXY, n) for n in theirs)


def test_a_callout_that_cannot_take_effect_is_reported():
    refs = {"backendRefs": [backend_ref("otel")]}
    view = graph(
        route("web", "otel"),
        service("otel"),
        callout_policy("HTTPRoute", "web", "a", tracing=refs, processing=refs),
        callout_policy("HTTPRoute", "web", "b", processing=refs),
        callout_policy("Gateway", "egde", "c", authorization=refs),
    )
    assert [(p.subject.name, p.field) for p in backend_problems(view)] == [
        ("a", "spec.tracing"),
        ("b", "spec.processing"),
        ("c", "spec.targetRefs[0]"),
    ]


GOOD_CA = manifest("v1", "ConfigMap", "ca", data={"ca.crt": trustme.CA().cert_pem.bytes().decode()})


def tls(name, *cas, kind="ConfigMap", **fields):
    refs = [{"group": "", "kind": kind, "name": ca} for ca in cas]
    return tls_policy(
        "web", name, **{"hostname": f"{name}.test", "caCertificateRefs": refs} | fields
    )


@pytest.mark.parametrize(
    ("said", "accepted", "resolved"),
    [
        (tls("p", "ca"), "Accepted", "ResolvedRefs"),
        (tls("p", wellKnownCACertificates="System"), "Accepted", "ResolvedRefs"),
        (tls("p", "missing"), "NoValidCACertificate", "InvalidCACertificateRef"),
        (tls("p", "junk"), "NoValidCACertificate", "InvalidCACertificateRef"),
        (tls("p", "ca", kind="Pod"), "NoValidCACertificate", "InvalidKind"),
        (tls("p", "ca", "missing"), "Accepted", "InvalidCACertificateRef"),
        (tls("p"), "Invalid", "ResolvedRefs"),
        (tls("p", wellKnownCACertificates="Mine"), "Invalid", "ResolvedRefs"),
        (tls("p", "ca", hostname=None), "Invalid", "ResolvedRefs"),
        (tls("p", "ca", section="https"), "TargetNotFound", "ResolvedRefs"),
    ],
)
def test_a_tls_policy_has_the_reasons_that_gateway_api_names(said, accepted, resolved):
    junk = manifest("v1", "ConfigMap", "junk", data={"ca.crt": "junk"})
    view = graph(service("web"), GOOD_CA, junk, said)
    verdict = tls_verdict(view, view.get(BackendTLSPolicy, "shop", "p"))
    assert (verdict.accepted, verdict.resolved) == (accepted, resolved)
    assert bool(problems(view)) == ((accepted, resolved) != ("Accepted", "ResolvedRefs"))


@pytest.mark.parametrize("protocol", ["kubernetes.io/wss", "HTTPS", "grpcs", "tls"])
def test_a_backend_that_expects_tls_gets_nothing_without_a_policy(protocol):
    web = service("web", ports=[{"name": "http", "port": 80, "appProtocol": protocol}])
    view = graph(route("web", "web"), web)
    assert route_verdicts(view)["ResolvedRefs"] == (False, "UnsupportedProtocol")
    assert served(view) == b""
    view = graph(route("web", "web"), web, GOOD_CA, tls("a", "ca"))
    assert route_verdicts(view)["ResolvedRefs"] == (True, "ResolvedRefs")


def test_a_services_own_backup_that_expects_tls_is_not_sent_plain_text():
    view = graph(
        route("web", "web"),
        service("web"),
        service("dr", ports=[{"name": "http", "port": 80, "appProtocol": "kubernetes.io/wss"}]),
        policy("Service", "web", failover={"backendRefs": [{"name": "dr"}]}),
    )
    (match,) = Cluster.parse(cluster(view, PROXY, web(view)).body).transport_socket_matches
    assert (match.name, match.transport_socket.name) == (
        "shop/dr:80",
        "envoy.transport_sockets.tls",
    )
    assert "needs a BackendTLSPolicy" in problems(view)[0]


def test_a_tls_policys_options_are_reported_as_unread():
    said = tls("a", "ca")
    said["spec"]["options"] = {"example.com/min-version": "1.3"}
    view = graph(service("web"), GOOD_CA, said)
    assert "spec.options: no option is supported" in problems(view)[0]
    assert "options" in tls_verdict(view, view.get(BackendTLSPolicy, "shop", "a")).accepted_message


def test_a_tls_policy_for_the_port_wins_and_then_the_first_by_name():
    objects = [route("web", "web"), service("web"), GOOD_CA, tls("a", "ca"), tls("b", "ca")]
    view = graph(*objects)
    assert b"a.test" in served(view)
    assert tls_verdict(view, view.get(BackendTLSPolicy, "shop", "b")).accepted == "Conflicted"
    assert b"c.test" in served(graph(*objects, tls("c", "ca", section="http")))


@pytest.mark.parametrize(("section", "encrypted"), [("443", True), ("80", False)])
def test_a_tls_policy_names_a_port_of_a_backend_by_its_number(section, encrypted):
    target = to_backend("far", "gateway.envoyproxy.io")
    validation = {"hostname": "far.example", "wellKnownCACertificates": "System"}
    view = graph(
        foreign_backend("far", fqdn("far.example", 443)),
        tls_policy(target, section=section, **validation),
        route("web", target),
    )
    (name,) = cluster_names(view, PROXY)
    assert bool(Cluster.parse(cluster(view, PROXY, name).body).transport_socket) == encrypted
    assert bool(problems(view)) != encrypted


def test_each_tier_of_host_names_is_checked_under_its_own_name():
    view = graph(
        backend("near", fqdn("near.example")),
        backend("far", fqdn("far.example")),
        tiered(route("web", to_backend("near")), to_backend("far")),
        policy("HTTPRoute", "web", healthCheck={"active": {"type": "HTTP"}}),
    )
    clusters = [Cluster.parse(cluster(view, PROXY, n).body) for n in cluster_names(view, PROXY)]
    asked = {
        host.endpoint.address.socket_address.address: check.http_health_check.host
        for each in clusters
        for check in each.health_checks
        for locality in each.load_assignment.endpoints
        for host in locality.lb_endpoints
    }
    assert asked == {"near.example": "near.example", "far.example": "far.example"}


def one_pod(name, address, **spec):
    return service(name, **spec), endpoint_slice(name, [endpoint(address, "zone-a")])


@pytest.mark.parametrize(("http", "kept"), [(None, ["10.0.0.2"]), ({}, [])])
def test_app_protocol_parts_no_backup_from_a_callout_that_speaks_grpc(http, kept):
    refs = [backend_ref("authz"), backend_ref("spare", failover=True)]
    view = graph(
        *one_pod("authz", "10.0.0.1", ports=[{"name": "http", "port": 80, "appProtocol": "grpc"}]),
        *one_pod("spare", "10.0.0.2"),
        callout_policy("Gateway", "edge", authorization={"backendRefs": refs, "http": http}),
    )
    (name,) = callout_upstreams(view, PROXY.gateway)
    assert assigned(view, name) == ["10.0.0.1", *kept]


def test_several_primaries_of_a_callout_keep_their_own_backups_and_retries():
    refs = [backend_ref("one"), backend_ref("two")]
    own = {"failover": {"backendRefs": [{"name": "spare"}]}, "retry": {"attempts": 2}}
    view = graph(
        *one_pod("one", "10.0.0.1"),
        *one_pod("two", "10.0.0.2"),
        *one_pod("spare", "10.0.0.3"),
        policy("Service", "one", **own),
        callout_policy("Gateway", "edge", authorization={"backendRefs": refs}),
    )
    (name,) = callout_upstreams(view, PROXY.gateway)
    assert assigned(view, name) == ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
    called = callouts_of(view, PROXY.gateway, PROXY.gateway).authorizations[0].to
    assert called.forwarding.settings.retry.attempts == 2
