"""A result of its own is computed only for a Node that holds a pod."""

from tests.support.client import EDS, priorities
from tests.support.objects import endpoint, endpoint_slice, service
from tests.support.wire import Plane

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
