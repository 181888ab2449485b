"""The control loop, on exact reports that follow the assignments. Each zone sends 120 a second."""

from collections import defaultdict

import msgspec
import pytest
from pytest import approx

from tests.support import objects
from tests.support.clouds import CLOUDS
from xds.graph.graph import Graph
from xds.load.demand import LiveDemand
from xds.model.drain import AutoDrains
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.traffic import Counts, Reading
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.resources.assignments import assignment_at, priorities_at
from xds.translate.backends.services import service_upstream

WEB = "shop/web:80"
REGION, ZONES = CLOUDS["gcp"]
A, B, C = ZONES
# Four pods in each zone, two on each Node.
PODS = {f"192.0.2.{n}": (ZONES[n // 4], f"node-{n // 2}", f"web-{n}") for n in range(12)}


def well(source, pod):
    """The share of requests that fail, and the milliseconds that the others take."""
    return 0, 50


def sick(*names, fails=0.5, takes=50):
    return lambda source, pod: (fails, takes) if set(PODS[pod]) & set(names) else (0, 50)


def counts(requests, fails, takes):
    errors = requests * fails
    served = requests - errors
    return Counts(requests, errors, served, 0, requests, served * takes, served, served * takes)


def report(by_pod, each_pod=True):
    zones = defaultdict(list)
    for pod, each in by_pod.items():
        zones[PODS[pod][0]].append(((pod, 8080), each))
    return [
        Reading(
            *map(sum, zip(*(msgspec.structs.astuple(each) for _, each in pods), strict=True)),
            assignment=WEB,
            locality=Location(REGION, zone, WEB),
            pods=pods * each_pod,
        )
        for zone, pods in zones.items()
    ]


class Replica:
    def __init__(self, name="a", **policy):
        self.graph = Graph(
            changes=objects.changes(
                *(objects.node(node, zone, REGION) for zone, node, _ in set(PODS.values())),
                objects.service("web"),
                self.slice(PODS),
                *[objects.policy("Service", "web", **policy)] * bool(policy),
            )
        )
        self.now = 1000
        self.demand = LiveDemand(self.graph, lambda: None)
        self.demand.loop.replica = name
        self.exchange = Exchange(self.demand, self.apply)

    @staticmethod
    def slice(addresses):
        return objects.endpoint_slice(
            "web",
            [
                objects.endpoint(each, *PODS[each][:2]) | {"targetRef": {"name": PODS[each][2]}}
                for each in addresses
            ],
        )

    def at(self, function, zone):
        upstream = service_upstream(self.graph, WEB)
        return self.graph.derive(function, upstream, None, Location(REGION, zone))

    def sent(self, zone):
        parts = self.at(priorities_at, zone)[0].parts
        return {e.address: 120 * p.share / len(p.endpoints) for p in parts for e in p.endpoints}

    def crossing(self, zone=A):
        return sum(rate for pod, rate in self.sent(zone).items() if PODS[pod][0] != zone) / 120

    def run(self, seconds, fares=well, zones=ZONES, liar=None, peer=None):
        for _ in range(seconds):
            self.now += 1
            for zone in zones:
                sent = {pod: counts(n, *fares(zone, pod)) for pod, n in self.sent(zone).items()}
                self.tell(zone, zone, sent)
            for stream in range(3 if liar else 0):
                self.tell(stream, A, liar[0], "liar", liar[1])
            if peer:
                self.ask(peer)
            self.apply(self.demand.tick(self.now))

    def tell(self, reporter, zone, sent, proxy=None, each_pod=True):
        audience = Audience(location=Location(REGION, zone))
        self.demand.report(reporter, audience, report(sent, each_pod), self.now, 1, proxy or zone)

    def ask(self, peer):
        query = self.exchange.query(peer.exchange.replica, self.now)
        answer = msgspec.json.encode(peer.exchange.answer(query, self.now))
        self.exchange.hear(msgspec.json.decode(answer, type=State), self.now)

    def apply(self, changes):
        self.graph.apply(changes)
        self.graph.settle()

    def drains(self):
        return [str(drain) for each in self.graph.all(AutoDrains) for drain in each.drains]

    def bodies(self):
        return [self.at(assignment_at, zone).body for zone in ZONES]


@pytest.fixture
def replica():
    replica = Replica()
    replica.run(5)
    return replica


def test_well_pods_get_the_bytes_that_they_would_with_the_loop_off(replica):
    off = Replica(autoDrain={"mode": "Disabled"}).bodies()
    assert replica.bodies() == off
    replica.run(10, sick(A))
    assert replica.bodies()[0] != off[0]
    assert replica.bodies()[1:] == off[1:]
    replica.run(15)
    assert (replica.bodies(), replica.drains()) == (off, [])


@pytest.mark.parametrize(
    ("name", "subject", "crossing"),
    [
        ("web-1", f"pod web-1 on Node node-0 in {REGION}/{A}", 0),
        ("node-0", f"Node node-0 in {REGION}/{A}", 0),
        (A, f"{REGION}/{A}", 0.96),
    ],
)
def test_a_drain_names_the_pod_node_or_zone_and_the_evidence(replica, name, subject, crossing):
    replica.run(15, sick(name))
    evidence = "50% of requests fail, against 0% at the best pods"
    assert replica.drains() == [
        f"{subject} is drained 96% by autoDrain until it recovers: {evidence}"
    ]
    assert replica.crossing() == approx(crossing, abs=0.005)


def test_the_thresholds_are_the_policys():
    lenient = Replica(autoDrain={"errorPercent": 60, "latencyFactor": 20})
    lenient.run(15, sick(A, takes=500))
    assert lenient.drains() == []


@pytest.mark.parametrize("fares", [sick(*ZONES), sick(*ZONES, fails=0, takes=900)])
def test_equal_badness_moves_nothing(replica, fares):
    for _ in range(15):
        replica.run(1, fares)
        assert replica.drains() == []


def test_a_few_milliseconds_more_move_nothing():
    replica = Replica()
    replica.run(15, lambda _, pod: (0, 15 if PODS[pod][0] == A else 2))
    assert replica.drains() == []


@pytest.mark.parametrize("bad", [(0.5, 50), (0, 400)])
def test_bad_clients_cost_one_probe_and_do_not_excuse_a_later_sickness(replica, bad):
    replica.run(25, lambda source, _: bad if source == A else (0, 50))
    for _ in range(20):
        replica.run(1, lambda source, _: bad if source == A else (0, 50))
        assert replica.crossing() == 0
    replica.run(5)
    replica.run(15, sick(A, fails=bad[0], takes=bad[1]))
    assert replica.crossing() > 0.9


@pytest.mark.parametrize("fares", [sick(A), sick(A, fails=0, takes=500)])
def test_a_backend_whose_only_proxy_is_in_the_sick_zone_leaves_it(fares):
    replica = Replica()
    replica.run(5, zones=[A])
    replica.run(15, fares, zones=[A])
    assert replica.crossing() > 0.9


@pytest.mark.parametrize("claim", [(1000, 1, 50), (1000, 0, 5000), (1000, 0, 0.1)])
@pytest.mark.parametrize("each_pod", [True, False])
def test_a_liar_moves_nothing_however_many_streams_it_has(replica, claim, each_pod):
    lie = {pod: counts(*claim) for pod in PODS if PODS[pod][0] == A}
    for _ in range(15):
        replica.run(1, liar=(lie, each_pod))
        assert replica.drains() == []


def test_observe_says_what_it_would_do_and_moves_nothing():
    replica = Replica(autoDrain={"mode": "Observe"})
    before = replica.bodies()
    replica.run(10, sick(A))
    assert f"{A} would be drained" in replica.drains()[0]
    assert replica.bodies() == before
    replica.run(15)
    assert replica.drains() == []


def test_limits_end_with_their_policy_their_pods_or_their_evidence():
    off = objects.policy("Service", "web", autoDrain={"mode": "Disabled"})
    for edit, seconds in ((off, 1), (Replica.slice(list(PODS)[1:]), 1), (None, 200)):
        replica = Replica()
        replica.run(10, sick("web-0"))
        assert replica.drains()
        replica.apply(objects.changes(edit) if edit else [])
        replica.run(seconds, zones=[])
        assert replica.drains() == []


def test_replicas_agree_and_one_goes_on_when_the_leader_is_gone():
    first, second = Replica("a"), Replica("b")
    for _ in range(15):
        first.run(1, sick(A), zones=[A], peer=second)
        second.run(1, sick(A), zones=[B, C], peer=first)
    assert first.crossing() > 0.9
    assert (first.bodies(), first.drains()) == (second.bodies(), second.drains())

    new = Replica("0")
    new.now = first.now
    for peer in (first, second):
        new.ask(peer)
    assert new.bodies() == first.bodies()
    for peer in (first, second):
        new.exchange.gone(peer.exchange.replica)
    for _ in range(15):
        new.run(1, sick(A))
        assert new.crossing() > 0.9
    new.run(15)
    assert new.crossing() == 0


def test_in_a_large_fleet_a_sick_pod_is_still_found(replica):
    for number in range(100):
        replica.demand.schedule.note(number, "another Gateway", 600, replica.now)
    assert not replica.demand.schedule.small
    replica.run(10, sick("web-0", fails=0, takes=500))
    assert "pod web-0" in replica.drains()[0]
