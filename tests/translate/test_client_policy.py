"""Which ClientPolicy applies, its status, and what `check` says of parts that cannot work."""

import pytest
from envoy_data_plane.envoy.config.listener.v3 import Listener

from tests.support.gateways import (
    EDGE,
    PORT,
    PROXY,
    envoy_routes,
    filter_,
    graph,
    grpc_route,
    http,
    http_route,
    rule,
    status,
    verdicts,
)
from tests.support.objects import backend_ref, gateway, policy, service
from tests.support.stage import client_policy
from xds.resources import gateways
from xds.status.problems import all_problems
from xds.translate.policies.client import settings_of

TWO_PORTS = gateway(listeners=[http("one"), http("two", PORT + 1)])


def problems(*objects):
    view = graph(service("web"), service("canary"), *objects)
    return [f"{problem.severity}: {problem}" for problem in all_problems(view)]


def test_field_by_field_a_listener_beats_the_gateway_and_then_the_first_by_name():
    view = graph(
        TWO_PORTS,
        client_policy("a", maxConcurrentStreams=1, bufferKiB=64),
        client_policy("b", bufferKiB=128, headers={"maxCount": 20}),
        client_policy("c", "one", maxConcurrentStreams=3),
    )
    one, two = settings_of(view, EDGE, PORT, ("one",)), settings_of(view, EDGE, PORT + 1, ("two",))
    assert (one.max_streams, one.buffer_bytes, one.max_headers) == (3, 64 << 10, 20)
    assert two.max_streams == 1
    (problem,) = all_problems(view)
    assert (problem.subject.name, problem.severity) == ("b", "warning")


def test_an_empty_policy_and_one_for_another_listener_drain_nothing():
    def encoded(*policies):
        return gateways.listener(graph(TWO_PORTS, *policies), PROXY, f"shop/edge/{PORT}").body

    other = client_policy("other", "two", proxyProtocol="Required")
    assert encoded() == encoded(client_policy()) == encoded(other)


@pytest.mark.parametrize(
    ("said", "reason", "cause"),
    [
        (client_policy(gateway="egde"), "TargetNotFound", "Gateway shop/egde does not exist"),
        (client_policy(listener="on"), "TargetNotFound", "did you mean one?"),
        (client_policy(forwardedFor={"trustedRanges": ["192.0.2.1/8"]}), "Invalid", "not a CIDR"),
        (client_policy(tls={"maxVersion": "TLSv1.1"}), "Invalid", "below the minimum"),
    ],
)
def test_a_fault_shows_in_status_and_in_check(said, reason, cause):
    (ancestor,) = status(graph(TWO_PORTS, said), "ClientPolicy", "clients")["ancestors"]
    assert verdicts(ancestor) == {"Accepted": (False, reason)}
    (problem,) = problems(TWO_PORTS, said)
    assert cause in problem


def test_a_valid_policy_is_accepted_for_its_listener():
    view = graph(TWO_PORTS, client_policy(listener="two", proxyProtocol="Required"))
    (ancestor,) = status(view, "ClientPolicy", "clients")["ancestors"]
    assert ancestor["ancestorRef"]["sectionName"] == "two"
    assert verdicts(ancestor) == {"Accepted": (True, "Accepted")}


def test_invalid_ranges_do_not_leave_the_hops_trusted_of_everyone():
    view = graph(TWO_PORTS, client_policy(forwardedFor={"trustedRanges": ["x"], "trustedHops": 1}))
    assert settings_of(view, EDGE, PORT, ("one",)).trusted_hops == 0


def test_overlapping_ranges_make_one_match_that_envoy_takes():
    ranges = ["192.0.2.0/24", " 192.0.2.0/24", "2001:db8::/32"]
    view = graph(TWO_PORTS, client_policy(forwardedFor={"trustedRanges": ranges}))
    _, trusted = Listener.parse(
        gateways.listener(view, PROXY, f"shop/edge/{PORT}").body
    ).filter_chains
    assert [r.prefix_len for r in trusted.filter_chain_match.source_prefix_ranges] == [24, 32]


def test_a_policy_that_reaches_other_listeners_of_its_port_is_a_warning():
    shared = gateway(listeners=[http("one", hostname="a.test"), http("two", hostname="b.test")])
    (problem,) = problems(shared, client_policy(listener="one", bufferKiB=64))
    assert problem.startswith("warning")
    assert "also applies to two" in problem


@pytest.mark.parametrize(
    ("match", "cure"),
    [
        (
            {"headers": [{"name": "user_id", "value": "1"}]},
            {"headers": {"withUnderscores": "Allow"}},
        ),
        ({"path": {"value": "/a%2fb"}}, {"path": {"escapedSlashes": "Keep"}}),
        (
            {"path": {"type": "RegularExpression", "value": "/a//.*"}},
            {"path": {"mergeSlashes": False}},
        ),
        (
            {"headers": [{"name": "X-Forwarded-Proto", "value": "https"}]},
            {"forwardedFor": {"trustedHops": 1}},
        ),
        (
            {"headers": [{"name": "X-Forwarded-Host", "value": "a.test"}]},
            {"forwardedFor": {"trustedHops": 1}},
        ),
    ],
)
def test_a_match_that_can_never_fire_is_a_warning_until_one_listener_lets_it(match, cure):
    route = http_route("web", rule("web", match=match))
    (problem,) = problems(TWO_PORTS, route)
    assert problem.startswith("warning: HTTPRoute shop/web: spec.rules[0].matches[0]: can never")
    assert next(iter(cure)) in problem
    assert not problems(TWO_PORTS, route, client_policy(listener="two", **cure))


def test_grpc_metadata_with_an_underscore_is_a_warning_too():
    route = grpc_route("web", rule("web", match={"headers": [{"name": "a_b", "value": "1"}]}))
    assert len(problems(gateway(), route)) == 1


def test_an_expression_that_may_match_is_no_warning():
    match = {"path": {"type": "RegularExpression", "value": "/a(/|%2F)b"}}
    assert not problems(gateway(), http_route("web", rule("web", match=match)))


def test_a_split_that_cannot_follow_the_hash_is_a_warning():
    rewritten = backend_ref("canary", filters=[filter_("URLRewrite", hostname="canary.test")])
    hashed = policy("HTTPRoute", "web", loadBalancer={"type": "ConsistentHash"})
    assert not problems(gateway(), hashed, http_route("web", rule("web", "canary")))
    (problem,) = problems(gateway(), hashed, http_route("web", rule("web", rewritten)))
    assert "the hash cannot choose between shop/web:80, shop/canary:80" in problem


@pytest.mark.parametrize(
    ("route", "stated", "idle"),
    [
        (http_route("web", rule("web")), None, None),
        (http_route("web", rule("web", timeouts={"request": "5m"})), None, None),
        (http_route("web", rule("web", timeouts={"request": "15m"})), None, 900),
        (http_route("web", rule("web", timeouts={"backendRequest": "15m"})), None, 900),
        (http_route("web", rule("web", timeouts={"request": "15m"})), "1h", None),
        (http_route("web", rule("web", timeouts={"request": "0s"})), None, 0),
        (grpc_route("web", rule("web")), None, 0),
        (grpc_route("web", rule("web")), "1h", None),
    ],
)
def test_a_route_lifts_the_idle_limit_where_it_has_to(route, stated, idle):
    policies = [client_policy(timeouts={"streamIdle": stated})] if stated else []
    (encoded,) = envoy_routes(graph(gateway(), service("web"), route, *policies))["*"]
    limit = encoded.route.idle_timeout
    assert (None if limit is None else limit.total_seconds()) == idle
