"""From reports to what is served, on a clock that the test turns."""

import itertools

import msgspec
import pytest
from msgspec.structs import replace
from pytest import approx

from tests.support import objects
from tests.support.gateways import cluster_of
from tests.support.objects import changes, endpoint, endpoint_slice, node, policy, route, service
from xds.admin.backend_metrics import traffic_metrics
from xds.explain.explanation_model import Question
from xds.explain.explanations import explain
from xds.graph.graph import Graph
from xds.load.attribution import MAX_STRANGE_ZONES
from xds.load.demand import LiveDemand
from xds.model.demand import Basis, Demand
from xds.model.location import Location
from xds.model.proxy import Audience, Subscriber
from xds.model.ref import Ref
from xds.model.traffic import Reading
from xds.monitor.zones import ZoneNames
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.resources.assignments import assignment_at
from xds.translate.backends.services import service_upstream

EDGE = Ref("Gateway", "shop", "edge")
WEB = "shop/web:80"
BALANCED = policy("Service", "web", mode="Balanced")


def proxy(zone, **more):
    return Audience(EDGE, Location(zone=zone), **more)


def sent(requests, to="a", cluster=WEB, backend=WEB, errors=0, seconds=1):
    return Reading(
        requests,
        errors,
        requests - errors,
        assignment=cluster,
        locality=Location("", to, backend),
        seconds=seconds,
    )


class Replica:
    def __init__(self, *more):
        pods = [endpoint(f"192.0.2.{n}", zone) for n, zone in enumerate("aabb")]
        nodes = [node(f"node-{zone}", zone) for zone in "abc"]
        base = (*nodes, objects.gateway(), service("web"), endpoint_slice("web", pods))
        self.graph, self.now = Graph(changes=changes(*base, *more)), 0
        self.arriving, self._ids = False, itertools.count()
        self.demand = LiveDemand(self.graph, lambda: None, lambda: self.arriving)
        self.exchange = Exchange(self.demand, self.graph.apply)

    def via(self, route_name, primary=None):
        return cluster_of(self.graph, route_name, primary)

    def connect(self, zone, names=frozenset({WEB})):
        self.demand.subscribed(Subscriber(str(next(self._ids)), proxy(zone), names), True)

    def ask(self, peer):
        query = self.exchange.query(peer.exchange.replica, self.now)
        sent = msgspec.json.encode(peer.exchange.answer(query, peer.now))
        self.exchange.hear(msgspec.json.decode(sent, type=State), self.now)

    def run(self, seconds, reports=()):
        """`reports` are pairs of a proxy and the readings that it sends each second."""
        made = []
        for _ in range(seconds):
            self.now += 1
            for audience, readings in reports:
                self.demand.report(audience, audience, readings, self.now, 1)
            made += (found := self.demand.tick(self.now))
            self.graph.apply(found)
            self.graph.settle()
        return made

    def used(self, name=WEB):
        """Where the demand on the backend is known from, and its shares."""
        (demand, *_) = explain(self.graph, Question(backend=name, zone="a")).backends[0].demand
        return demand.source, {each.zone: each.share for each in demand.zones}

    def local_share(self, name=WEB):
        top = explain(self.graph, Question(backend=name, zone="a")).backends[0].priorities[0]
        return sum(group.share for group in top.groups if group.endpoints[0].zone == "a")


BUSY_A = [(proxy("a"), [sent(500), sent(300, to="b")]), (proxy("b"), [sent(200, to="b")])]


def test_demand_is_fixed_else_measured_else_by_proxies_else_equal():
    replica = Replica(BALANCED)
    assert replica.used() == (Basis.EQUAL, dict.fromkeys("abc", 0.3333))
    for zone in ("a", "b", "b", "b", ""):
        replica.connect(zone)
    replica.run(1)
    assert replica.used() == (Basis.PROXIES, {"a": 0.25, "b": 0.75})
    replica.run(10, BUSY_A)
    assert replica.used() == (Basis.MEASURED, {"a": 0.8, "b": 0.2})
    assert replica.local_share() == approx(0.55 / 0.8)
    fixed = policy("Service", "web", mode="Balanced", balanced={"demand": {"a": 1, "c": 9}})
    replica.graph.apply(changes(fixed))
    assert replica.used() == (Basis.POLICY, {"a": 0.1, "c": 0.9})


def test_steady_demand_and_one_proxy_more_among_many_change_nothing():
    replica = Replica(BALANCED)
    for zone in "ab" * 50:
        replica.connect(zone)
    replica.run(12, BUSY_A)
    replica.connect("a")
    assert replica.run(300, BUSY_A) == []


def test_a_silent_reporter_lapses_and_with_none_left_it_falls_back_and_rests():
    replica = Replica(BALANCED)
    replica.run(10, BUSY_A)
    replica.run(15, BUSY_A[1:])
    assert replica.used() == (Basis.MEASURED, {"b": 1})
    replica.run(25)
    assert replica.used()[0] is Basis.EQUAL
    assert not replica.demand.busy


def test_a_departed_reporter_leaves_no_remainder():
    replica = Replica(BALANCED)
    replica.run(3, [(proxy("a"), [sent(10, seconds=3)]), (proxy("b"), [sent(7, seconds=0.9)])])
    replica.demand.store.forget(proxy("a"))
    assert [flow.source.zone for flow in replica.demand.rates()] == ["b"]


def test_requests_count_against_the_service_that_served_them_over_every_route():
    replica = Replica(
        BALANCED,
        service("other"),
        route("one", "web"),
        route("two", "other", backups=["web"]),
    )
    reports = [
        (proxy("a"), [sent(100, cluster=replica.via("one")), sent(200)]),
        (proxy("b"), [sent(100, cluster=replica.via("two", "other"))]),
    ]
    replica.run(10, reports)
    assert replica.used(replica.via("one")) == (Basis.MEASURED, {"a": 0.75, "b": 0.25})


def test_a_route_that_is_not_balanced_takes_room_where_its_requests_land():
    strict = policy("HTTPRoute", "strict", mode="PreferZone")
    replica = Replica(BALANCED, route("strict", "web"), strict)
    replica.run(
        10, [(proxy("a"), [sent(500)]), (proxy("c"), [sent(500, cluster=replica.via("strict"))])]
    )
    assert replica.local_share() == approx((550 - 500) / 500)


def test_a_canary_is_balanced_by_its_own_demand_and_pods():
    both = route("web", objects.backend_ref("web", weight=9), objects.backend_ref("new", weight=1))
    pods = [endpoint("192.0.2.10", "a"), *(endpoint(f"192.0.2.2{n}", "b") for n in range(3))]
    replica = Replica(
        both,
        policy("HTTPRoute", "web", mode="Balanced"),
        service("new"),
        endpoint_slice("new", pods),
    )
    readings = [
        sent(900, cluster=replica.via("web", "web")),
        sent(100, "a", replica.via("web", "new"), "shop/new:80"),
    ]
    replica.run(10, [(proxy("a"), readings), (proxy("b"), readings)])
    assert replica.local_share(replica.via("web", "web")) == 1
    assert replica.local_share(replica.via("web", "new")) == approx(0.55)


def test_an_idle_backend_with_a_capacity_keeps_traffic_in_its_zone():
    replica = Replica(
        policy("Service", "web", mode="Balanced", balanced={"maxRequestsPerEndpoint": 9})
    )
    replica.connect("a")
    replica.run(1)
    assert replica.local_share() == approx(0.55)
    replica.run(8, [(proxy("a"), [])])
    assert replica.local_share() == 1


def test_a_prefer_zone_backend_is_counted_but_reads_no_demand():
    class Holder:
        def changed(self, _):
            raise AssertionError("its assignment changed")

    replica = Replica()
    graph = replica.graph
    graph.hold(
        Holder(), None, assignment_at, service_upstream(graph, WEB), None, Location(zone="a")
    )
    replica.connect("a")
    made = replica.run(10, [(proxy("a"), [sent(500, to="b", errors=5)])])
    graph.settle()
    assert graph.computed["encode_assignment"] == 2  # again, once its zones have reason to ramp
    assert Demand not in {change.kind for change in made}
    ((flow, count),) = replica.demand.store.counts.items()
    assert (str(flow.backend), flow.source.zone, flow.destination.zone) == (WEB, "a", "b")
    assert (count.requests, count.errors) == (5000, 50)


@pytest.mark.parametrize(
    ("audience", "reading"),
    [
        (proxy("c"), sent(2**64 - 1)),
        (proxy("c"), sent(1000, seconds=1e-9)),
        (proxy("c"), sent(1000, seconds=0)),
        (proxy("c"), sent(1000, seconds=-1)),
        (proxy("c"), sent(2**63, seconds=2**62)),
        (proxy("c"), sent(1, errors=2**64 - 1)),
        (proxy("c"), sent(1000, cluster="shop/invented:80")),
        (proxy("c"), sent(1000, cluster="shop/other:80")),  # which web is no part of
        (proxy("c", namespaces=frozenset({"elsewhere"})), sent(1000)),
        (Audience(Ref("Gateway", "shop", "another")), sent(1000, cluster=f"http/{WEB}")),
    ],
)
def test_an_absurd_or_unentitled_report_counts_for_nothing(audience, reading):
    replica = Replica(BALANCED, service("other"), route("one", "web"))
    replica.run(10, [*BUSY_A, (audience, [reading])])
    assert replica.used() == (Basis.MEASURED, {"a": 0.8, "b": 0.2})
    counts = replica.demand.store.counts.values()
    assert (sum(c.requests for c in counts), sum(c.errors for c in counts)) == (10_000, 0)


def test_invented_zones_make_a_bounded_number_of_flows_and_crowd_out_no_real_one():
    replica = Replica(BALANCED)
    for n in range(300):
        replica.run(1, [(proxy(f"from-{n}"), [sent(1, to=f"to-{n}-{m}") for m in range(20)])])
    replica.run(1, [(proxy("c"), [sent(1)])])
    flows = replica.demand.store.counts
    assert len(flows) == MAX_STRANGE_ZONES + 2
    assert {(f.source.zone, f.destination.zone) for f in flows} >= {("", ""), ("c", "a")}
    replica.run(1000)
    assert not flows


def test_the_allowance_of_unknown_zones_is_given_back():
    replica = Replica(BALANCED)
    replica.run(1, [(proxy(f"gone-{n}"), [sent(1)]) for n in range(MAX_STRANGE_ZONES)])
    replica.run(1, [(proxy("late"), [sent(1)])])
    assert "late" not in {flow.source.zone for flow in replica.demand.rates()}
    replica.run(610, [(proxy("late"), [sent(1)])])
    assert {flow.source.zone for flow in replica.demand.rates()} == {"late"}


def test_no_counter_falls_after_a_change_of_mode_or_when_a_zone_stops_sending():
    def scrape():
        families = traffic_metrics(replica.demand, ZoneNames())
        samples = (s for family in families for s in family.samples)
        return {(s.name, *s.labels.values()): s.value for s in samples if s.labels}

    replica, timed = Replica(), replace(sent(10), timed=10, milliseconds=50)
    replica.run(100, [(proxy("a"), [timed]), (proxy("b"), [timed])])
    replica.graph.apply(changes(BALANCED))
    replica.graph.settle()
    before = scrape()
    for _ in range(110):
        replica.run(10, [(proxy("a"), [timed])])
        after = scrape()
        assert [key for key in after if after[key] < before.get(key, 0)] == []
        before = after
    assert after["zonewise_requests_total", WEB, "a", "a"] == 12_000
    assert ("zonewise_requests_total", WEB, "b", "a") not in after


def test_a_large_fleet_reports_less_often():
    replica = Replica()
    for n in range(2000):
        replica.demand.report(n, proxy("a"), [], 0, 1)
    assert replica.demand.interval == 40


def test_two_replicas_reach_the_bytes_of_one_and_a_lost_peer_only_narrows_the_estimate():
    alone, first, second = Replica(BALANCED), Replica(BALANCED), Replica(BALANCED)
    for _ in range(12):
        alone.run(1, BUSY_A)
        for replica, peer, report in zip((first, second), (second, first), BUSY_A, strict=True):
            replica.ask(peer)
            replica.run(1, [report])

    def served(replica):
        graph = replica.graph
        return graph.derive(assignment_at, service_upstream(graph, WEB), None, Location(zone="a"))

    assert served(first) == served(second) == served(alone)
    first.run(15, BUSY_A[:1])
    assert first.used() == (Basis.MEASURED, {"a": 1})
    assert first.demand.peer_count == 0
