"""Objects from a cluster whose CRDs are newer than our types."""

import json

import msgspec
import pytest
from msgspec import Raw

from tests.support.gateways import (
    envoy_routes,
    graph,
    http,
    http_route,
    route_verdicts,
    rule,
    status,
    verdicts,
)
from tests.support.guards import DENY, authorizing, foreign
from tests.support.objects import backend_ref, gateway, policy, service
from xds.kube.callout import CalloutPolicy
from xds.kube.decode.stored import Schema
from xds.kube.failover_patch import LAST_APPLIED
from xds.kube.foreign import SecurityPolicy
from xds.kube.gateway import Gateway
from xds.kube.policy import LocalityPolicy
from xds.kube.route import HTTPRoute
from xds.sources.kubernetes.mirror import Mirror
from xds.translate.guards.withholding import withheld


def under(*names, **fields):
    """A schema with these fields at the end of a path. `[]` is the items of a list."""
    schema = {"properties": fields}
    for name in reversed(names):
        schema = {"items": schema} if name == "[]" else {"properties": {name: schema}}
    return msgspec.convert(schema, Schema)


SCHEMA = under(
    *("spec", "rules", "[]", "backendRefs", "[]"),
    drain={"default": "Never"},
    limits={"default": {}, "properties": {"burst": {"default": 3}}},
)


async def cluster(kind, *versions, others=None):
    """The view after a mirror has been shown each version of one object."""

    async def schema():
        return SCHEMA

    view = graph(*others or (gateway(), service("web")), live_cluster=True)
    mirror = Mirror(kind, view.apply, with_defects=True)
    for generation, each in enumerate(versions, 1):
        metadata = each["metadata"] | {"generation": generation}
        mirror.put(Raw(json.dumps(each | {"metadata": metadata}).encode()))
        await mirror.resolve_doubts(schema)
        mirror.flush()
    return view


def two_rules(first, **spec):
    return http_route("web", first, rule("web"), **spec)


def forwarding(view, host="*"):
    """Whether each path is sent to a backend."""
    routes = envoy_routes(view).get(host, ())
    return {each.match.path_separated_prefix or "/": bool(each.route) for each in routes}


async def test_a_field_at_its_default_is_ignored():
    ref = backend_ref("web", drain="Never", limits={"burst": 3})
    view = await cluster(HTTPRoute, two_rules(rule(ref, path="/a")))
    assert forwarding(view) == {"/a": True, "/": True}
    assert "PartiallyInvalid" not in route_verdicts(view)


@pytest.mark.parametrize(
    ("first", "served"),
    [
        (rule(backend_ref("web", drain="Soon"), path="/a"), {"/a": False}),
        (rule(backend_ref("web", limits={"burst": 4}), path="/a"), {"/a": False}),
        (rule("web", path="/a", sandbox=True), {"/a": False}),
        (rule("web", path="/a", timeouts={"request": "1 fortnight"}), {"/a": False}),
        (rule(*["web"] * 17, path="/a"), {"/a": False}),
        (rule("web", path="/a", match={"cookies": [{}]}), {}),
        (rule("web", path="/a", match={"method": ["GET"]}), {}),
    ],
)
async def test_anything_else_disables_only_its_rule_or_match(first, served):
    view = await cluster(HTTPRoute, two_rules(first))
    assert forwarding(view) == served | {"/": True}
    assert route_verdicts(view)["PartiallyInvalid"][0]

    mended = await cluster(HTTPRoute, two_rules(first), two_rules(rule("web", path="/a")))
    assert forwarding(mended) == {"/a": True, "/": True}


@pytest.mark.parametrize(
    "spec", [{"sandbox": True}, {"hostnames": [{}]}, {"parentRefs": [{"name": "edge", "x": 1}]}]
)
async def test_a_route_that_is_not_served_is_not_accepted(spec):
    view = await cluster(HTTPRoute, two_rules(rule("web", path="/a"), **spec))
    assert not any(forwarding(view).values())
    assert not route_verdicts(view)["Accepted"][0]


@pytest.mark.parametrize(
    "more", [{"sandbox": 1}, {"allowedRoutes": {"namespaces": {"from": "Kin"}}}]
)
async def test_a_disabled_listener_leaves_the_others_and_hands_them_none_of_its_requests(more):
    edge = gateway(listeners=[http(), http("a", hostname="a.test", **more)])
    view = await cluster(Gateway, edge, others=(http_route("web", rule("web")), service("web")))
    assert (forwarding(view), envoy_routes(view)["a.test"]) == ({"/": True}, [])
    listeners = status(view, "Gateway", "edge")["listeners"]
    assert [verdicts(each)["Accepted"][0] for each in listeners] == [True, False]


@pytest.mark.parametrize("earlier", [[], [policy("Service", "web", name="p")]])
async def test_a_policy_that_cannot_be_read_says_so_for_its_generation(earlier):
    view = await cluster(LocalityPolicy, *earlier, policy("Service", "web", name="p", mode="New"))
    (ancestor,) = status(view, "LocalityPolicy", "p")["ancestors"]
    assert verdicts(ancestor)["Accepted"] == (False, "Invalid")
    assert ancestor["conditions"][0]["observedGeneration"] == len(earlier) + 1


def pruned(applied, **kept):
    """What is stored of a CalloutPolicy whose `authorization` the API server has dropped."""
    stored = authorizing("HTTPRoute", "web")
    stored["spec"] = {"targetRefs": stored["spec"]["targetRefs"], **kept}
    stored["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(applied)} if applied else {}
    return stored


OPTIONAL = {"processing": {"backendRefs": [backend_ref("web")], "failOpen": True}}
ROUTED = (gateway(), service("web"), http_route("web", rule("web")))


@pytest.mark.parametrize(
    "stored",
    [
        pruned(None),
        pruned({"spec": {"authorization": None}}, **OPTIONAL),
        pruned({"spec": {}, "authorization": {"backendRefs": []}}, **OPTIONAL),
    ],
)
async def test_a_callout_policy_that_the_api_server_pruned_opens_nothing(stored):
    assert forwarding(await cluster(CalloutPolicy, stored, others=ROUTED)) == {"/": False}
    kept = await cluster(CalloutPolicy, authorizing("HTTPRoute", "web"), stored, others=ROUTED)
    assert kept.get(CalloutPolicy, "shop", "guard").spec.authorization.backend_refs


async def test_a_policy_that_guards_nothing_closes_nothing():
    logging = pruned(None, accessLog={"backendRefs": [backend_ref("web")], "format": "new"})
    assert forwarding(await cluster(CalloutPolicy, logging, others=ROUTED)) == {"/": True}


async def test_no_number_of_unknown_fields_hides_the_last():
    refs = [backend_ref("web", drain="Soon")] * 16
    crowded = http_route("web", *(rule(*refs, path=f"/{n}") for n in range(8)))
    assert set(forwarding(await cluster(HTTPRoute, crowded)).values()) == {False}


@pytest.mark.parametrize(("namespace", "served"), [("shop", False), ("tenant", True)])
async def test_an_unreadable_foreign_policy_closes_its_own_namespace_alone(namespace, served):
    selector = {"kind": "Gateway", "matchExpressions": [{"key": "a", "operator": "Like"}]}
    theirs = foreign("SecurityPolicy", namespace=namespace, targetSelectors=[selector], **DENY)
    view = await cluster(SecurityPolicy, theirs, others=ROUTED)
    assert (forwarding(view), withheld(view)) == ({"/": served}, False)
