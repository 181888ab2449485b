"""Work follows the change, not the size of the cluster or of the fleet."""

from tests.support.client import EDS, priorities
from tests.support.objects import endpoint, endpoint_slice, gateway, node, route, service
from tests.support.wire import Plane
from xds.model.proxy import Subscriber

ZONES = "abc"


def pods(name, first=1):
    return endpoint_slice(name, [endpoint(f"127.0.{first}.{n}", z) for n, z in enumerate(ZONES)])


def cluster_of(size, **options):
    names = [f"s{number}" for number in range(size)]
    objects = [each for name in names for each in (service(name), pods(name))]
    return Plane(*objects, **options), [f"shop/{name}:80" for name in names]


def fleet(plane, names, size):
    wires = [plane.connect(True, zone=ZONES[n % 3], node=f"n{n}") for n in range(size)]
    for wire in wires:
        wire.subscribe(EDS, *names)
        wire.stream.respond(plane.now)
    return wires


def cost_of(plane, *objects):
    before = plane.graph.computed.copy()
    plane.apply(*objects)
    return plane.graph.computed - before


def test_one_change_costs_an_encoding_a_zone_whatever_the_sizes():
    costs = []
    for services, proxies in ((3, 3), (30, 60)):
        plane, names = cluster_of(services)
        wires = fleet(plane, names, proxies)
        costs.append(cost_of(plane, pods("s1", first=2)))
        assert len({id(wire.stream.respond(plane.now).body) for wire in wires}) == 3
        assert len({id(wire.stream.subscriptions[EDS].selection.names) for wire in wires}) == 1
    assert costs[0] == costs[1]
    assert costs[0]["encode_assignment"] == 3


def test_an_endpoint_change_rebuilds_no_route_listener_or_cluster():
    plane = Plane(gateway(), route("site", "web"), service("web"), pods("web"))
    wire = plane.connect(True, zone="a")
    wire.start_like_envoy()
    assert cost_of(plane, pods("web", first=2))["resource"] == 1
    assert wire.reply(EDS)


def test_a_node_local_service_does_not_stop_proxies_from_sharing_the_others():
    plane, names = cluster_of(2)
    wires = fleet(plane, names, 6)
    on_nodes = [endpoint(f"127.0.5.{n}", ZONES[n % 3], f"n{n}") for n in range(6)]
    plane.apply(service("s0", internalTrafficPolicy="Local"), endpoint_slice("s0", on_nodes))
    got = [priorities(wire.reply(EDS).resources[names[0]]) for wire in wires]
    assert got == [[[f"127.0.5.{n}:8080"]] for n in range(6)]
    assert cost_of(plane, pods("s1", first=2))["encode_assignment"] == 3


def test_a_name_added_to_a_long_list_costs_what_one_added_to_a_short_list_does():
    lookups = []
    for size in (3, 30):
        plane, names = cluster_of(size)
        (wire,) = fleet(plane, names[1:], 1)
        before = plane.graph.hits
        wire.subscribe(EDS, names[0])
        lookups.append(plane.graph.hits - before)
        assert list(wire.reply(EDS).resources) == names[:1]
    assert lookups[0] == lookups[1]


def test_relabelling_a_node_moves_its_proxy():
    plane = Plane(node("n1", "a"), service("web"), pods("web"))
    wire = plane.connect(True, node="n1")
    wire.subscribe(EDS, "shop/web:80")
    assert priorities(wire.reply(EDS).resources["shop/web:80"])[0] == ["127.0.1.0:8080"]
    plane.apply(node("n1", "c"))
    assert priorities(wire.reply(EDS).resources["shop/web:80"])[0] == ["127.0.1.2:8080"]


def test_nothing_stays_cached_once_nobody_holds_it():
    plane, names = cluster_of(3)
    for wire in fleet(plane, [*names, "made/up:1"], 4):
        assert len(plane.graph) > 0
        wire.close()
    assert (len(plane.graph), len(plane.cache)) == (0, 0)


def test_a_fleet_that_reconnects_at_once_finds_its_assignments_cached_and_current():
    timers = []
    plane, names = cluster_of(3, later=lambda _, action: timers.append(action))
    for wire in fleet(plane, names, 6):
        wire.close()
    assert cost_of(plane, pods("s1", first=2))["encode_assignment"] == 3
    encoded = plane.graph.computed["encode_assignment"]
    wire = plane.connect(True, zone="a")
    wire.subscribe(EDS, *names)
    assert priorities(wire.reply(EDS).resources[names[1]])[0] == ["127.0.2.0:8080"]
    assert plane.graph.computed["encode_assignment"] == encoded
    wire.close()
    for expire in timers:
        expire()
    assert (len(plane.graph), len(plane.cache)) == (0, 0)


def test_only_a_few_feeds_outlast_their_proxies():
    plane, names = cluster_of(1, later=lambda *_: None)
    for number in range(50):
        wire = plane.connect(True, zone=f"made-up-{number}")
        wire.subscribe(EDS, *names)
        wire.close()
    assert len(plane.cache) == 16


def test_a_proxy_is_one_subscriber_however_many_streams_it_has():
    plane, names = cluster_of(2)
    told = []
    plane.graph.on_interest(Subscriber, lambda key, came: told.append((key[0].names, came)))
    wires = [plane.connect(delta, zone="a") for delta in (True, False, True)]
    for wire in wires:
        wire.subscribe(EDS, names[0])
    for wire in wires:
        assert told == [({names[0]}, True)]
        wire.close()
    assert told[1:] == [({names[0]}, False)]
