"""`explain` and a ZoneDrain's status, against the resources that a proxy is sent."""

from collections import defaultdict

from envoy_data_plane.envoy.config.cluster.v3 import Cluster
from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.drains import zone_drain
from tests.support.effort import examples
from tests.support.objects import (
    backend_ref,
    changes,
    endpoint,
    endpoint_slice,
    gateway,
    policy,
    route,
    service,
)
from tests.support.stage import backend, fqdn, ip, tiered, to_backend, unix
from xds.explain.explanation_model import Question
from xds.explain.explanations import explain
from xds.graph.graph import Graph
from xds.kube.drain import ZoneDrain
from xds.load.zone_drains import ZoneDrains
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import ResourceType
from xds.resources.catalog import resource
from xds.status.drains import drain_status

NOW = 1_800_000_000
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
PROXY = Audience(Ref("Gateway", "shop", "edge"), Location(zone=ZONES[0]))
LEAVING = {"ready": False, "serving": True, "terminating": True}
CHECKED = {"healthCheck": {"active": {"type": "TCP"}}}
zones = st.sampled_from(ZONES)


@st.composite
def backends(draw, name, network):
    """A backendRef and its objects."""
    if draw(st.booleans()):
        states = st.sampled_from([{}, {}, {"ready": False}, LEAVING])
        pods = draw(st.lists(st.tuples(zones, states), max_size=4))
        members = [endpoint(f"{network}.{n}", z, **state) for n, (z, state) in enumerate(pods)]
        return backend_ref(name), [service(name), endpoint_slice(name, members)]
    forms = [
        lambda n, zone: fqdn(f"{name}-{n}.example.com", zone=zone),
        lambda n, zone: ip(f"{network}.{n}", zone=zone),
        lambda n, zone: unix(f"/run/{name}-{n}", zone=zone),
    ]
    entries = draw(st.lists(st.tuples(st.sampled_from(forms), zones), min_size=1, max_size=4))
    return to_backend(name), [backend(name, *(form(n, z) for n, (form, z) in enumerate(entries)))]


@st.composite
def routes(draw):
    primary, objects = draw(backends("web", "192.0.2"))
    written = route("front", primary)
    if draw(st.booleans()):
        backup, more = draw(backends("spare", "198.51.100"))
        written, objects = tiered(written, backup), objects + more
    spec = {"mode": draw(st.sampled_from(["PreferZone", "Balanced", "Disabled"]))}
    options = [
        CHECKED,
        {"failover": {"belowReadyPercent": 80}},
        {"loadBalancer": {"type": "ConsistentHash", "header": "x-user"}},
    ]
    for option in options:
        spec |= option if draw(st.booleans()) else {}
    return [written, policy("HTTPRoute", "front", **spec), *objects]


def graph_of(*objects):
    graph = Graph(changes=changes(gateway(), *objects))
    graph.apply(ZoneDrains(graph).advance(NOW))
    return graph


def explained(graph):
    (found,) = explain(graph, Question(backend="httproute/front", zone=ZONES[0])).backends
    return found


def sent(graph, name):
    """Each priority's addresses with their shares and backends, across the route's clusters."""
    priorities = []
    for member in (name, *(f"{name}#{n}" for n in range(1, 4))):
        if (found := resource(graph, ResourceType.CLUSTER, PROXY, member)) is None:
            break
        assignment = Cluster.parse(found.body).load_assignment or ClusterLoadAssignment.parse(
            resource(graph, ResourceType.ASSIGNMENT, PROXY, member).body
        )
        weights = defaultdict(dict)
        for locality in assignment.endpoints:
            for each in locality.lb_endpoints:
                where = each.endpoint.address
                address = where.pipe.path if where.pipe else where.socket_address.address
                key = locality.locality.sub_zone, locality.locality.zone, address
                weights[locality.priority][key] = each.load_balancing_weight
        for _, tier in sorted(weights.items()):
            priorities.append({key: weight / sum(tier.values()) for key, weight in tier.items()})
    return priorities


def shown(found):
    return [
        {
            (group.backend, e.zone, e.address): group.share / len(group.endpoints)
            for group in priority.groups
            for e in group.endpoints
        }
        for priority in found.priorities
    ]


@settings(max_examples=examples(100))
@given(routes(), st.sampled_from([None, 40, 100]), zones)
def test_explain_shows_the_priorities_and_shares_that_are_sent(objects, percent, zone):
    drains = [zone_drain(zone, now=NOW, percent=percent)] if percent else []
    graph = graph_of(*objects, *drains)
    found = explained(graph)
    assert shown(found) == [approx(tier, abs=1e-3) for tier in sent(graph, found.name)]


@settings(max_examples=examples(100))
@given(routes(), zones)
def test_a_backend_that_is_said_to_have_moved_is_first_sent_elsewhere(objects, zone):
    graph = graph_of(*objects, zone_drain(zone, now=NOW))
    found = explained(graph)
    moved = drain_status(graph, graph.get(ZoneDrain, "", zone)).moved
    first = {}
    for tier in sent(graph, found.name):
        for name in {name for name, _, _ in tier}:
            first.setdefault(name, {where for each, where, _ in tier if each == name})
    for name, serving in first.items():
        told = {drain.moves for drain in found.drains if drain.backend == name}
        assert (name in moved) == (told == {True})
        assert name not in moved or zone not in serving


def test_a_drain_moves_host_names():
    named = backend("web", *(fqdn(f"{zone}.example.com", zone=zone) for zone in ZONES[:2]))
    graph = graph_of(route("front", to_backend("web")), named, zone_drain(ZONES[0], now=NOW))
    tiers = sent(graph, explained(graph).name)
    assert [[zone for _, zone, _ in tier] for tier in tiers] == [[ZONES[1]], [ZONES[0]]]
    assert drain_status(graph, graph.get(ZoneDrain, "", ZONES[0])).moved == ("backend/shop/web",)


def test_a_terminating_pod_is_shown_ahead_of_a_host_name_backup():
    pods = [endpoint("192.0.2.1", ZONES[0]), endpoint("192.0.2.2", ZONES[0], **LEAVING)]
    graph = graph_of(
        tiered(route("front", "web"), to_backend("spare")),
        policy("HTTPRoute", "front", **CHECKED),
        service("web"),
        endpoint_slice("web", pods),
        backend("spare", fqdn("spare.example.com")),
    )
    groups = [priority.groups[0] for priority in explained(graph).priorities]
    assert [g.endpoints[0].address for g in groups] == [
        "192.0.2.1",
        "192.0.2.2",
        "spare.example.com",
    ]
    assert groups[2].reason.startswith("backup; ")
