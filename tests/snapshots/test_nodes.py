"""A result of its own is computed only for a Node that holds a pod."""

from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.client import EDS, priorities
from tests.support.effort import examples
from tests.support.objects import endpoint, endpoint_slice, service
from tests.support.wire import Plane
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.resource import ResourceType
from xds.resources.catalog import exact_resource
from xds.snapshots.amendments import Amendments

NAME = "shop/web:80"


def pods(*nodes):
    return endpoint_slice("web", [endpoint(f"192.0.2.{n}", "abc"[n % 3], f"n{n}") for n in nodes])


def test_the_other_nodes_share_their_zones_result_until_a_pod_arrives():
    plane = Plane(service("web", trafficDistribution="PreferSameNode"), pods(0, 3))
    wires = [plane.connect(True, zone="abc"[n % 3], node=f"n{n}") for n in range(30)]

    def first(wire):
        return priorities(wire.reply(EDS).resources[NAME])[0]

    for wire in wires:
        wire.subscribe(EDS, NAME)
    assert first(wires[0]) == ["192.0.2.0:8080"]
    assert first(wires[6]) == ["192.0.2.0:8080", "192.0.2.3:8080"]
    assert plane.graph.computed["encode_assignment"] == 2 + 3

    plane.apply(pods(3, 6))
    assert first(wires[0]) == ["192.0.2.3:8080", "192.0.2.6:8080"]
    assert first(wires[6]) == ["192.0.2.6:8080"]


def fleet(plane, nodes, *names):
    wires = [plane.connect(True, zone="abc"[n % 3], node=f"n{n}") for n in nodes]
    for wire in wires:
        wire.subscribe(EDS, *names)
    return wires


def test_a_node_without_a_pod_costs_the_same_however_many_services_there_are():
    def cells_for_a_node(services):
        names = [f"web-{i}" for i in range(services)]
        plane = Plane(
            *(service(name, trafficDistribution="PreferSameNode") for name in names),
            *(endpoint_slice(name, [endpoint("192.0.2.1", "a", "n0")]) for name in names),
        )
        wanted = [f"shop/{name}:80" for name in names]
        fleet(plane, range(6), *wanted)
        before = len(plane.graph)
        fleet(plane, range(6, 36), *wanted)
        return (len(plane.graph) - before) / 30

    assert cells_for_a_node(40) == cells_for_a_node(1)


SPECS = [{"trafficDistribution": "PreferSameNode"}, {"internalTrafficPolicy": "Local"}, {}]
STATES = st.tuples(st.sampled_from(SPECS), st.sets(st.integers(0, 5), max_size=3))


@settings(max_examples=examples(30))
@given(st.lists(STATES, min_size=2, max_size=6))
def test_each_node_is_told_of_every_change_to_its_own_result(states):
    plane = Plane(service("web"), pods())
    wires, held = fleet(plane, range(6), NAME), {}
    for spec, nodes in states:
        plane.apply(service("web", **spec), pods(*sorted(nodes)))
        for n, wire in enumerate(wires):
            for reply in wire.replies():
                held[n] = bytes(reply.resources[NAME])
                wire.ack(EDS)
            audience = Audience(location=Location(zone="abc"[n % 3], node=f"n{n}"))
            right = exact_resource(plane.graph, ResourceType.ASSIGNMENT, audience, NAME)
            selection = wire.stream.subscriptions[EDS].selection
            assert selection.resources[NAME].body == right.body
            assert selection.digest == int(right.version, 16)
            assert held[n] == bytes(ClusterLoadAssignment.parse(right.body))
    for wire in wires:
        wire.close()
    assert (len(plane.graph), len(plane.cache)) == (0, 0)


def test_a_node_with_a_pod_waits_for_the_hook_and_is_not_sent_its_neighbours_result():
    plane, asked = Plane(service("web", trafficDistribution="PreferSameNode"), pods(0, 3)), []
    plane.cache.amendments = Amendments([], asked.append)
    with_pod, without = fleet(plane, [0, 6], NAME)
    own, shared = sorted(asked, key=lambda each: len(tiers(each.own)[0]))

    shared.resolve(shared.own)
    plane.cache.publish()
    assert len(priorities(without.reply(EDS).resources[NAME])[0]) == 2
    assert not any(reply.resources for reply in with_pod.replies())

    own.resolve(own.own)
    plane.cache.publish()
    assert priorities(with_pod.reply(EDS).resources[NAME])[0] == ["192.0.2.0:8080"]


def tiers(resource):
    return priorities(ClusterLoadAssignment.parse(resource.body))
