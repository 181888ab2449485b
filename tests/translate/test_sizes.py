"""A small route never becomes a huge configuration."""

import pytest
import trustme

from tests.support.envoy import Envoy
from tests.support.gateways import (
    EDGE,
    PORT,
    PROXY,
    annotated,
    backend,
    envoy_routes,
    filter_,
    graph,
    http,
    http_route,
    https,
    problems,
    route_verdicts,
    rule,
    status,
    tls_secret,
)
from tests.support.objects import GATEWAY_API, backend_ref, gateway, manifest, service
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.sockets import l4_route, listener
from tests.support.stage import callout_policy, tls_policy
from tests.support.traffic import send, wait_for_answer
from xds.resources import gateways
from xds.translate.routes.upstreams import gateway_upstreams

MIB = 1 << 20
HOSTNAMES = [f"h{i}.test" for i in range(16)]
REFUSED = (False, "UnsupportedValue")


def wordy(name, rules=2, **spec):
    """Each rule has 4 KiB of filters and 64 matches, so Envoy needs 256 KiB for it."""
    header = filter_("RequestHeaderModifier", set=[{"name": "x-padding", "value": "x" * 4096}])
    made = [
        rule(
            "web",
            matches=[{"path": {"value": f"/{name}/{i}/{j}"}} for j in range(64)],
            filters=[header],
        )
        for i in range(rules)
    ]
    return http_route(name, *made, **spec)


def tenants(count):
    return [
        http_route(f"t{i}", rule("own", path="/own"), hostnames=[f"t{i}.test"])
        for i in range(count)
    ]


def table_bytes(view):
    return len(gateways.routes(view, PROXY, f"shop/edge/{PORT}").body)


def test_a_route_with_no_hostname_is_not_copied_to_a_thousand_others():
    view = graph(gateway(), service("web"), service("own"), wordy("wide"), *tenants(1000))
    assert table_bytes(view) < 6 * MIB
    assert route_verdicts(view, "wide")["Accepted"] == (True, "Accepted")


def test_hostnames_that_share_a_virtual_host_are_routed_as_before(tmp_path):
    with Pods() as pods:
        web, own = pods.add("web"), pods.add("own")
        shadowed = http_route("under", rule("web", path="/own/deeper"), hostnames=["*.test"])
        objects = [*backend("web", web), *backend("own", own), wordy("wide"), shadowed]
        with (
            Server(tmp_path, gateway(), *objects, *tenants(20)) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            wait_for_answer(envoy.url(PORT, "/own"), headers={"Host": "t1.test"})
            (dump,) = envoy.config_dump("resource=dynamic_route_configs")["configs"]
            assert len(dump["route_config"]["virtual_hosts"]) < 5

            def reached(host, path):
                answer = send(envoy.url(PORT, path), headers={"Host": host})
                return answer.pod if answer.ok else answer.status

            assert reached("T7.test:80", "/own/deeper") == "own"
            assert reached("t7.test", "/wide/1/63") == "web"
            assert reached("other.test", "/own/deeper") == "web"
            assert reached("other.test", "/own") == reached("t7.test.example", "/own") == 404


def test_a_route_that_its_hostnames_multiply_is_refused_alone():
    huge = wordy("huge", 8, hostnames=HOSTNAMES)
    view = graph(gateway(), service("web"), service("own"), huge, *tenants(1))
    assert route_verdicts(view, "huge")["Accepted"] == REFUSED
    assert route_verdicts(view, "t0")["Accepted"] == (True, "Accepted")
    (problem,) = problems(view)
    assert "HTTPRoute shop/huge" in problem
    assert "over the limit of 16 MiB" in problem
    assert table_bytes(view) < 10_000
    assert gateway_upstreams(view, EDGE) == {"http/shop/own:80"}
    assert status(view, "Gateway", "edge")["listeners"][0]["attachedRoutes"] == 1


def test_listeners_multiply_too():
    edge = gateway(listeners=[http(f"l{i}", PORT + i) for i in range(64)])
    assert route_verdicts(graph(edge, service("web"), wordy("web")))["Accepted"] == REFUSED


def test_short_regular_expressions_count_as_what_they_compile_to():
    costly = [{"name": f"x-{i}", "type": "RegularExpression", "value": "a{900}"} for i in range(16)]
    route = http_route("web", rule("web", matches=[{"headers": costly}] * 8), hostnames=HOSTNAMES)
    assert route_verdicts(graph(gateway(), service("web"), route))["Accepted"] == REFUSED


def test_the_ca_certificates_of_its_clusters_count():
    bundle = trustme.CA().cert_pem.bytes().decode() * 150
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    rules = [rule(*(backend_ref("web", port=1 + 16 * i + j) for j in range(16))) for i in range(16)]
    view = graph(
        gateway(),
        service("web", ports=[{"name": f"p{port}", "port": port} for port in range(1, 257)]),
        manifest("v1", "ConfigMap", "ca", data={"ca.crt": bundle}),
        tls_policy("web", hostname="web.test", caCertificateRefs=trust),
        http_route("web", *rules),
    )
    assert route_verdicts(view)["Accepted"] == REFUSED


def test_a_namespace_keeps_its_oldest_routes_and_spends_no_others_room():
    edge = gateway(listeners=[http(allowedRoutes={"namespaces": {"from": "All"}})])
    many = [wordy(f"r{i:02}", 3, hostnames=HOSTNAMES) for i in range(12)]
    parent = [{"name": "edge", "namespace": "shop"}]
    other = wordy("web", 3, hostnames=HOSTNAMES, namespace="zoo", parentRefs=parent)
    view = graph(edge, service("web"), service("web", "zoo"), *many, other)
    accepted = [route_verdicts(view, f"r{i:02}")["Accepted"][0] for i in range(12)]
    assert accepted == sorted(accepted, reverse=True)
    assert 6 < sum(accepted) < 12
    assert route_verdicts(view, namespace="zoo")["Accepted"] == (True, "Accepted")


def test_the_requests_of_a_refused_route_do_not_escape_its_authorization():
    guard = callout_policy(
        "HTTPRoute", "admin", authorization={"backendRefs": [backend_ref("web")]}
    )
    open_ = http_route("open", rule("web"), hostnames=HOSTNAMES[:1])
    view = graph(gateway(), service("web"), wordy("admin", 8, hostnames=HOSTNAMES), guard, open_)
    first, second = envoy_routes(view)[HOSTNAMES[0]]
    assert (first.match.path_separated_prefix, first.direct_response.status) == ("/admin", 500)
    assert second.name == "httproute/shop/open"


def test_a_tls_routes_hostnames_times_its_listeners_are_limited():
    listeners = [listener("TLS", PORT + i, tls={"mode": "Passthrough"}) for i in range(5)]
    route = l4_route("TLSRoute", "web", "web", hostnames=[f"h{i}.test" for i in range(1000)])
    view = graph(gateway(listeners=listeners), service("web"), route)
    assert route_verdicts(view, kind="TLSRoute")["Accepted"] == REFUSED


@pytest.mark.parametrize(("hostname", "misdirected"), [("s0.h0.test", 1), ("*.h0.test", 4)])
def test_many_https_listeners_do_not_each_list_all_the_others(hostname, misdirected):
    edge = gateway(listeners=[https(hostname="*.h0.test")])
    edge["spec"]["allowedListeners"] = {"namespaces": {"from": "Same"}}
    sets = [
        manifest(
            GATEWAY_API,
            "ListenerSet",
            f"s{i}",
            spec={
                "parentRef": {"name": "edge"},
                "listeners": [https(f"l{j}", hostname=f"s{i}.h{j}.test") for j in range(40)],
            },
        )
        for i in range(3)
    ]
    view = graph(edge, tls_secret(trustme.CA().issue_cert("a.test")), *sets)
    hosts = envoy_routes(view, f"shop/edge/10443/{hostname}")
    assert hosts.pop(hostname) == []
    assert [routes[0].direct_response.status for routes in hosts.values()] == [421] * misdirected
    assert "*" in hosts


def test_a_long_annotation_makes_few_problems():
    route = annotated(http_route("web", rule("web")), ",".join(map(str, range(20_000))))
    assert len(problems(graph(gateway(), service("web"), route))) == 16
