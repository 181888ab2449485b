"""RoutePolicy: what it inherits, what it closes, its status, and the policies that it replaces."""

import json
from ipaddress import ip_address, ip_network

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tests.support.effort import examples
from tests.support.gateways import (
    EDGE,
    envoy_routes,
    graph,
    grpc_route,
    http,
    http_route,
    route_verdicts,
    rule,
    status,
    verdicts,
)
from tests.support.guards import foreign, target
from tests.support.objects import GATEWAY_API, gateway, manifest, service, to_yaml
from tests.support.route_policies import allowing, route_policy
from xds.graph.view import Change
from xds.kube.decode.parse import parse
from xds.kube.decode.stored import Schema, parse_stored
from xds.kube.failover_patch import LAST_APPLIED
from xds.kube.route_policy import RoutePolicy
from xds.model.networks import Networks
from xds.model.ref import Ref
from xds.status.problems import all_problems
from xds.translate.policies.route import rule_limits

ADMIN = http_route("admin", rule("web", path="/admin", name="write"), rule("web", path="/read"))
SITE = (gateway(), ADMIN, service("web"))
ON_ADMIN, ON_EDGE = [target("HTTPRoute", "admin")], [target("Gateway", "edge")]
OFFICE, DESK, GUESTS = "192.0.2.0/24", "192.0.2.7/32", "198.51.100.0/24"


def closed(view):
    """Whether every request gets 403."""
    routes = [route for each in envoy_routes(view).values() for route in each]
    return all(route.direct_response and route.direct_response.status == 403 for route in routes)


def security(*rules, aim=ON_ADMIN, name="theirs", **fields):
    listed = [{"action": action, "principal": {"clientCIDRs": [cidr]}} for action, cidr in rules]
    authorization = {"rules": listed, **fields}
    return foreign("SecurityPolicy", name, targetRefs=aim, authorization=authorization)


def istio(action, name="theirs", **source):
    rules = [{"from": [{"source": source}]}] if source else []
    return foreign("AuthorizationPolicy", name, targetRefs=ON_EDGE, action=action, rules=rules)


cidrs = st.lists(
    st.builds(
        lambda address, bits: str(ip_network((address, bits), strict=False)),
        st.integers(0, 255),
        st.integers(24, 32),
    ),
    max_size=5,
)


@settings(max_examples=examples(50), derandomize=True, deadline=None)
@given(cidrs, cidrs)
def test_networks_are_sets_of_addresses(first, second):
    def addresses(ranges):
        return {address for each in ranges for address in ip_network(each)}

    a, b = Networks.of(first), Networks.of(second)
    assert addresses((a | b).cidrs()) == addresses(first) | addresses(second)
    assert addresses((a & b).cidrs()) == addresses(first) & addresses(second)
    assert addresses((a - b).cidrs()) == addresses(first) - addresses(second)
    assert (a <= b) == (addresses(first) <= addresses(second))


def test_all_of_ipv4_is_no_ipv6_address_but_its_mapped_ones():
    assert (~Networks.of(["0.0.0.0/0"])).cidrs() == ("::/0",)
    assert Networks.of(["::ffff:192.0.2.7"]).cidrs() == (DESK,)
    _, mapped = Networks.of([DESK]).with_mapped().cidrs()
    assert ip_network(mapped)[0] == ip_address("::ffff:192.0.2.7")


def test_each_limit_comes_from_the_strongest_policy_that_sets_it():
    edge = gateway()
    edge["spec"]["allowedListeners"] = {"namespaces": {"from": "Same"}}
    spec = {"parentRef": {"name": "edge"}, "listeners": [http("own", 8000)]}
    view = graph(
        edge,
        manifest(GATEWAY_API, "ListenerSet", "tenant", spec=spec),
        ADMIN,
        route_policy("Gateway/edge", maxRequestBody="1k", compression={"encodings": ["Gzip"]}),
        route_policy("ListenerSet/tenant", maxRequestBody="1.5Ki"),
        route_policy("HTTPRoute/admin/write", maxRequestBody="4Mi"),
    )

    def limits(name="", listener="", kind="HTTPRoute"):
        found = rule_limits(view, Ref(kind, "shop", "admin"), name, EDGE, listener)
        return found.max_body_bytes, found.encodings

    assert limits() == (1000, ("Gzip",))
    assert limits(listener="shop/tenant/own") == (1536, ("Gzip",))
    assert limits("write", "shop/tenant/own") == (4 << 20, ("Gzip",))
    assert limits(kind="GRPCRoute") == (0, ())


@pytest.mark.parametrize(
    ("policy", "reason", "message"),
    [
        (allowing("HTTPRoute/admin/write", OFFICE), "Accepted", "In effect"),
        (allowing("HTTPRoute/gone", OFFICE), "TargetNotFound", "does not exist"),
        (allowing("Gateway/edge/htp", OFFICE), "TargetNotFound", "did you mean http"),
        (allowing("HTTPRoute/admin"), "Accepted", "admit no client"),
        (route_policy("GRPCRoute/calls", compression={}), "Accepted", "do not apply"),
        (route_policy("Gateway/edge", rateLimit={"requests": 1, "per": "0s"}), "Invalid", "50ms"),
    ],
)
def test_status(policy, reason, message):
    view = graph(*SITE, grpc_route("calls", rule("web")), policy)
    (ancestor,) = status(view, "RoutePolicy", policy["metadata"]["name"])["ancestors"]
    assert verdicts(ancestor) == {"Accepted": (reason == "Accepted", reason)}
    assert message in ancestor["conditions"][0]["message"]
    assert bool(all_problems(view)) == (message != "In effect")


def test_renaming_a_guarded_rule_closes_its_route():
    assert closed(graph(*SITE, allowing("HTTPRoute/admin/writes", OFFICE)))
    assert not closed(graph(*SITE, route_policy("HTTPRoute/admin/writes", compression={})))


UNCLEAR = {
    "spec.sources.allow[0]": {"sources": {"allow": ["192.0.2.1/24"]}},
    "spec.sources.deny[1]": {"sources": {"deny": [DESK, "office"]}},
    "spec.sources": {"sources": {}, "compression": {}},
    "spec.sources.alow": {"sources": {"alow": [OFFICE], "deny": [DESK]}},
    "spec.source": {"source": {"allow": [OFFICE]}, "compression": {}},
    "spec.maxRequestBody": {"sources": {"allow": [OFFICE]}, "maxRequestBody": "4MB"},
    "spec": {},
}


def in_cluster(policy):
    """The site, with what is served of a policy that was never readable."""
    stored = parse_stored(RoutePolicy, Raw(json.dumps(policy).encode()), Schema())
    view, value = graph(*SITE), stored.value or stored.fallback
    view.apply([Change(RoutePolicy, value.key, value)])
    return view


@pytest.mark.parametrize("field", UNCLEAR)
def test_unclear_source_ranges_are_an_error_in_a_file_and_close_in_a_cluster(field):
    policy = route_policy("HTTPRoute/admin", **UNCLEAR[field])
    parsed = parse(policy)
    assert (parsed.value, [each.field for each in parsed.problems]) == (None, [field])
    assert closed(in_cluster(policy))


@pytest.mark.parametrize("sources", [None, {"allow": None, "deny": [DESK]}])
def test_ranges_that_were_left_blank_are_an_error(sources):
    policy = route_policy("HTTPRoute/admin", compression={})
    policy["spec"]["sources"] = sources
    assert "is empty" in str(parse(policy).problems[0])


@pytest.mark.parametrize("field", ["spec.source", "spec.sources.alow", None])
def test_ranges_that_the_api_server_dropped_close_the_target(field):
    kept = route_policy("HTTPRoute/admin", sources={"deny": [DESK]}, compression={})
    applied = route_policy("HTTPRoute/admin", **UNCLEAR[field]) if field else kept
    kept["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(applied)}
    assert closed(in_cluster(kept)) == bool(field)


def offered(zonewise, *objects):
    output = zonewise("check", *SITE, *objects).output
    documents = output.split("---\n")[1:]
    return [yaml.safe_load(each.partition("\n\n")[0]) for each in documents]


@pytest.mark.parametrize(
    ("theirs", "sources"),
    [
        ([security(("Allow", OFFICE))], {"allow": [OFFICE]}),
        ([security(("Deny", DESK), ("Allow", OFFICE))], {"allow": [OFFICE], "deny": [DESK]}),
        ([security(("Allow", OFFICE), ("Deny", DESK))], {"allow": [OFFICE]}),
        ([security(("Deny", DESK), defaultAction="Allow")], {"deny": [DESK]}),
        ([security(("Allow", OFFICE), aim=ON_EDGE)], {"allow": [OFFICE]}),
        ([istio("DENY", ipBlocks=["192.0.2.7"])], {"deny": [DESK]}),
        ([istio("DENY", notRemoteIpBlocks=[OFFICE])], {"allow": [OFFICE]}),
        (
            [istio("ALLOW", ipBlocks=[OFFICE], notIpBlocks=[DESK])],
            {"allow": [OFFICE], "deny": [DESK]},
        ),
        (
            [
                istio("ALLOW", "nothing"),
                istio("ALLOW", "office", remoteIpBlocks=[OFFICE]),
                istio("ALLOW", "guests", remoteIpBlocks=[GUESTS]),
            ],
            {"allow": [OFFICE, GUESTS]},
        ),
    ],
)
def test_check_prints_the_policy_that_opens_a_target(zonewise, theirs, sources):
    assert closed(graph(*SITE, *theirs))
    (ours,) = offered(zonewise, *theirs)
    assert ours["spec"] == {"targetRefs": theirs[0]["spec"]["targetRefs"], "sources": sources}
    assert not closed(graph(*SITE, *theirs, ours))
    result = zonewise("check --strict", *SITE, *theirs, ours)
    assert (result.exit_code, "---" in result.output) == (0, False)


@pytest.mark.parametrize(
    ("ours", "opens"),
    [
        ([allowing("HTTPRoute/admin", DESK)], True),
        ([allowing("Gateway/edge/http", OFFICE)], True),
        ([allowing("Gateway/edge", OFFICE, GUESTS), allowing("HTTPRoute/admin", OFFICE)], True),
        ([allowing("HTTPRoute/admin", OFFICE, GUESTS)], False),
        ([allowing("HTTPRoute/admin", OFFICE, "::/0")], False),
        ([allowing("HTTPRoute/admin/write", OFFICE)], False),
        ([route_policy("HTTPRoute/admin", compression={})], False),
    ],
)
def test_a_target_opens_only_if_ours_admits_no_more(ours, opens):
    assert closed(graph(*SITE, security(("Allow", OFFICE)), *ours)) != opens


def test_more_than_an_address_stays_closed():
    with_login, by_method = security(("Allow", OFFICE)), security(("Allow", OFFICE))
    with_login["spec"]["basicAuth"] = {"users": {"name": "staff"}}
    by_method["spec"]["authorization"]["rules"][0]["operation"] = {"methods": ["GET"]}
    many = [security(("Allow", OFFICE), name=f"a{n}") for n in range(9)]
    for theirs in (
        [with_login],
        [by_method],
        [security(("Allow", "192.0.2.1/24"))],
        [istio("ALLOW", ipBlocks=[OFFICE], requestPrincipals=["*"])],
        [*many, security(("Allow", GUESTS), name="z")],
    ):
        assert closed(graph(*SITE, *theirs, allowing("Gateway/edge", DESK))), to_yaml(*theirs)


def test_a_route_that_another_controller_guards_opens_the_same_way(zonewise):
    other = gateway("old")
    other["spec"]["gatewayClassName"] = "eg"
    route = http_route("web", rule("web"), parentRefs=[{"name": "edge"}, {"name": "old"}])
    objects = (other, route, security(("Allow", OFFICE), aim=[target("Gateway", "old")]))
    assert not route_verdicts(graph(*SITE, *objects))["Accepted"][0]
    (ours,) = offered(zonewise, *objects)
    assert ours["spec"]["targetRefs"] == [target("HTTPRoute", "web")]
    assert route_verdicts(graph(*SITE, *objects, ours))["Accepted"][0]


@pytest.mark.parametrize("aim", [ON_ADMIN, ON_EDGE])
def test_a_limit_that_is_not_enforced_shows_in_the_route_until_it_is_replaced(zonewise, aim):
    each_key = [{"headers": [{"name": "x-key", "type": "Distinct"}]}]
    rules = [{"clientSelectors": each_key, "limit": {"requests": 5, "unit": "Second"}}]
    theirs = foreign(
        "BackendTrafficPolicy",
        targetRefs=aim,
        rateLimit={"local": {"rules": rules}},
        requestBuffer={"limit": "4Mi"},
        compressor=[{"type": "Gzip", "gzip": {}}],
    )
    before = route_verdicts(graph(*SITE, theirs), "admin")
    assert before["zonewise.dev/PoliciesEnforced"] == (False, "PolicyNotEnforced")
    assert before["Accepted"] == (True, "Accepted")
    (ours,) = offered(zonewise, theirs)
    assert ours["spec"] == {
        "targetRefs": aim,
        "rateLimit": {"requests": 5, "per": "1s", "byHeader": "x-key"},
        "maxRequestBody": "4Mi",
        "compression": {"encodings": ["Gzip"]},
    }
    after = graph(*SITE, theirs, ours)
    assert set(route_verdicts(after, "admin")) == {"Accepted", "ResolvedRefs"}
    assert not all_problems(after)


def test_a_shared_rate_limit_has_no_replacement(zonewise):
    limit = {"global": {"rules": [{"limit": {"requests": 5, "unit": "Second"}}]}}
    theirs = foreign("BackendTrafficPolicy", targetRefs=ON_ADMIN, rateLimit=limit)
    assert offered(zonewise, theirs) == []
