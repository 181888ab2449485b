"""Automatic drains among the other inputs: manual drains, peers, restarts and large fleets."""

import time

import msgspec
import pytest

from tests.load.test_live_demand import WEB, proxy
from tests.support import objects
from tests.support.objects import changes, endpoint, endpoint_slice, node, policy, service
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.load.demand import LiveDemand
from xds.model.drain import AutoDrains, Drain, ManualDrains
from xds.model.location import Location
from xds.model.proxy import Proxy, Subscriber
from xds.model.ref import Ref
from xds.model.traffic import Reading
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.render.wire import text
from xds.resources.assignments import assignment_at
from xds.translate.backends.services import service_upstream

NAMES = frozenset({WEB})


class Replica:
    def __init__(self, mode="Enabled", **more):
        pods = [endpoint(f"192.0.2.{n}", zone) for n, zone in enumerate("aabbcc")]
        self.graph = Graph(
            changes=changes(
                *(node(f"node-{zone}", zone) for zone in "abc"),
                objects.gateway(),
                service("web"),
                endpoint_slice("web", pods),
                policy("Service", "web", autoDrain={"mode": mode}, **more),
            )
        )
        self.now = time.monotonic()
        self.demand = LiveDemand(self.graph, lambda: None)
        self.exchange = Exchange(self.demand)

    def run(self, seconds, zones="abc", also=(), fails=lambda source, to: to == "a"):
        """Zone a fails half. Each zone's proxy sends 100 a second where it is told to."""
        for _ in range(seconds):
            self.now += 1
            for zone in zones:
                moved = self.drained().get(zone, 0)
                sent = {to: 100 - moved if to == zone else moved // 2 for to in "abc"}
                readings = [line(to, n, n // 2 * fails(zone, to)) for to, n in sent.items() if n]
                self.demand.report(zone, proxy(zone), readings, self.now, 1, zone)
            for name, zone, readings in also:
                self.demand.report(object(), proxy(zone), readings, self.now, 1, name)
            self.apply(self.demand.tick(self.now))

    def apply(self, found):
        self.graph.apply(found)
        self.graph.settle()

    def drained(self):
        return {d.zone.zone: d.percent for each in self.graph.all(AutoDrains) for d in each.drains}

    def ask(self, peer):
        query = self.exchange.query(peer.exchange.replica, self.now)
        sent = msgspec.json.encode(peer.exchange.answer(query, peer.now))
        self.exchange.hear(msgspec.json.decode(sent, type=State), self.now)

    def version(self):
        upstream = service_upstream(self.graph, WEB)
        return self.graph.derive(assignment_at, upstream, None, Location(zone="a")).version

    def connect(self, name, version=None):
        """Returns whether that changed a drain."""
        self.demand.subscribed(Subscriber(f"edge {name}", proxy("a"), NAMES), True)
        recall, who = self.demand.recall, Proxy(name, "edge", "envoy", proxy("a"))
        news = version and recall.hear(who, NAMES, [text(1, WEB) + text(2, version)], self.now)
        self.apply(self.demand.drainer.publish(self.now))
        return bool(news)


def line(to, requests, errors=0):
    where = Location("", to, WEB)
    return Reading(
        WEB, where, requests, errors, 1, requests - errors, 0, 0, requests, 50 * requests
    )


@pytest.fixture(scope="module")
def versions():
    """Of the assignment before a drain, and under one."""
    replica = Replica()
    before = replica.version()
    replica.run(12)
    return before, replica.version()


def test_a_drain_says_which_zone_on_what_evidence_and_since_when():
    replica = Replica()
    replica.run(12)
    (drain,) = replica.graph.all(AutoDrains)[0].drains
    assert str(drain) == (
        "a is drained 95% by autoDrain until it recovers: 50% of requests fail,"
        " against 0% for the same clients in other zones"
    )
    assert (drain.symptom, drain.since) == ("errors", pytest.approx(time.time(), abs=60))


@pytest.mark.parametrize("period", [2, 3])
def test_a_slow_zone_is_drained_though_reports_keep_catching_the_others_in_a_burst(period):
    def report(zone, second):
        waiting, waited = (30 * (zone != "a" and at % period == 0) for at in (second, second - 1))
        answered = 100 - waiting + waited
        spent = answered * (500 if zone == "a" else 50)
        where = Location("", zone, WEB)
        return zone, zone, [Reading(WEB, where, 100, 0, 1, answered, waiting, 0, answered, spent)]

    replica = Replica()
    for second in range(1, 11):
        replica.run(1, zones="", also=[report(zone, second) for zone in "abc"])
    assert replica.drained().keys() == {"a"}


def test_a_manual_drain_of_another_zone_ends_an_automatic_one_and_prevents_the_next():
    replica = Replica()
    replica.run(12)
    by_hand = Drain(Location(zone="b"), 100, source=Ref("ZoneDrain", "", "b"))
    replica.apply([Change(ManualDrains, (), ManualDrains((by_hand,)))])
    for _ in range(20):
        replica.run(1)
        assert replica.drained() == {}


def test_a_stated_capacity_bounds_the_cut():
    replica = Replica(balanced={"maxRequestsPerEndpoint": 60})
    replica.run(20)
    assert replica.drained() == {"a": 40}


def test_a_drain_ends_with_its_policy_and_lapses_with_its_evidence():
    for mode in ("Observe", "Disabled"):
        replica = Replica()
        before = replica.version()
        replica.run(12)
        replica.apply(changes(policy("Service", "web", autoDrain={"mode": mode})))
        assert replica.version() == before
        replica.run(1)
        assert replica.drained() == {}
    replica = Replica()
    replica.run(12)
    replica.run(70, zones="")
    assert replica.drained() == {"a": 80}
    replica.run(130, zones="")
    assert replica.drained() == {}
    replica.run(70, zones="")
    assert not replica.demand.busy


def test_a_liar_drains_nothing_however_many_streams_it_has():
    replica = Replica()
    lies = [("liar", "b", [line("b", 1000, 1000)])] * 5
    for _ in range(30):
        replica.run(1, zones="bc", also=[*lies, ("honest", "a", [line("a", 100)])])
        assert replica.drained() == {}


def test_a_new_replica_has_its_peers_drain_before_any_proxy_reports_to_it():
    old, new = Replica(), Replica()
    old.now += 5000  # each has a clock of its own
    old.run(12)
    new.ask(old)
    new.apply(new.demand.drainer.publish(new.now))
    assert (new.drained(), new.version()) == ({"a": 95}, old.version())


def test_a_restarted_replica_takes_up_the_drain_that_proxies_hold(versions):
    replica = Replica()
    assert replica.connect("first", versions[1])
    assert replica.version() == versions[1]
    assert not replica.connect("second", versions[1])
    replica.connect("new")
    for _ in range(20):
        replica.run(1)
        assert replica.drained() == {"a": 95}


@pytest.mark.parametrize("liar_first", [True, False])
@pytest.mark.parametrize("resumes", [True, False])
def test_one_proxy_that_claims_a_drain_moves_no_other_proxys_traffic(versions, liar_first, resumes):
    replica = Replica()
    arrivals = [("honest", versions[0] if resumes else None), ("liar", versions[1])]
    for name, version in arrivals[:: -1 if liar_first else 1]:
        replica.connect(name, version)
    replica.run(1, zones="")
    assert replica.drained() == {}
    assert not any(replica.connect("liar", version) for version in versions * 5)


def test_no_drain_is_taken_up_late_or_under_observe_or_from_a_damaged_version(versions):
    late = Replica()
    late.run(130, zones="")
    assert not late.connect("first", versions[1])
    assert not Replica("Observe").connect("first", versions[1])
    for mark in (b'[[0,"","a",100]]', b'[[0,"","nowhere",95]]', b'[[7,"","a",95]]', b"\xff]]"):
        assert not Replica().connect("first", versions[0] + mark.hex())


def test_a_replica_whose_routes_only_observe_follows_one_that_drains():
    draining, observing = Replica(), Replica("Observe")
    seen = []
    for _ in range(30):
        observing.run(1)
        draining.ask(observing)
        draining.run(1)
        observing.ask(draining)
        seen.append(draining.drained().get("a", 0))
    assert seen == sorted(seen)
    assert draining.drained() == observing.drained() == {"a": 95}


def test_clients_that_were_to_blame_do_not_excuse_a_later_sickness():
    replica = Replica()
    replica.run(20, fails=lambda source, to: source == "a")
    assert replica.drained() == {}
    replica.run(5, fails=lambda source, to: False)
    replica.run(12)
    assert replica.drained() == {"a": 95}
