"""What Balanced counts as demand, and that no history of it can hold back an endpoint."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.load.test_live_demand import BALANCED, WEB, Replica, proxy, sent
from tests.support.objects import changes, endpoint, endpoint_slice, policy, route, service
from xds.load.timers import LoadTimers
from xds.model.demand import Basis, ProxyCounts
from xds.model.location import Location
from xds.model.proxy import Audience, Subscriber
from xds.model.traffic import Reading
from xds.resources.assignments import priorities_at
from xds.translate.backends.services import service_upstream

CAPPED = policy("Service", "web", mode="Balanced", balanced={"maxRequestsPerEndpoint": 50})


def served(to, requests, errors=0, timed=None, **more):
    timed = requests if timed is None else timed
    where = Location("", to, WEB)
    timing = {"timed": timed, "milliseconds": 50 * timed}
    return Reading(
        requests, errors, requests - errors, assignment=WEB, locality=where, **timing, **more
    )


def demand(a, b, objects=(BALANCED,)):
    replica = Replica(*objects)
    replica.run(20, [(proxy("a"), a), (proxy("b"), b)])
    return replica.used()[1]


def test_a_zone_that_is_full_of_streams_is_not_taken_for_idle():
    streams, requests = [served("a", 0, in_progress=16)], [served("b", 100, in_progress=5)]
    assert demand(streams, requests) == {"a": 0.5, "b": 0.5}
    assert demand(streams, requests, [CAPPED]) == {"b": 1}  # a capacity is stated in requests


def test_slow_requests_and_a_burst_are_not_streams():
    slow = Reading(100, 0, 100, 55, 100, 100 * 500, assignment=WEB, locality=Location("", "a", WEB))
    assert demand([slow], [served("b", 100)]) == {"a": 0.5, "b": 0.5}
    replica = Replica(BALANCED)
    for waiting in [5] * 12 + [80, 80] + [5] * 3:
        a = [served("a", 100, in_progress=waiting)]
        made = replica.run(1, [(proxy("a"), a), (proxy("b"), [served("b", 100)])])
        assert waiting == 5 or not made
    assert replica.used()[1] == {"a": 0.5, "b": 0.5}


def test_open_connections_are_the_demand_of_a_tcp_proxy():
    a, b = (
        [Reading(1, in_progress=n, assignment=WEB, locality=Location("", z, WEB))]
        for z, n in (("a", 900), ("b", 100))
    )
    assert demand(a, b) == approx({"a": 0.9, "b": 0.1}, abs=0.01)


@pytest.mark.parametrize(
    "a",
    [
        [served("a", 100, errors=50), served("b", 50, timed=0, priority=1)],  # retried 503s
        [served("a", 100, errors=50, timed=50), served("b", 50, retries=50, priority=1)],
        [served("a", 100, errors=50)],  # not retried
        [served("a", 100, errors=50, timed=50)],  # timed out, and not retried
    ],
)
def test_a_request_counts_once_however_often_it_is_tried(a):
    assert demand(a, [served("b", 100)]) == {"a": 0.5, "b": 0.5}


def test_a_proxy_counts_once_and_only_for_the_services_that_it_uses():
    replica = Replica(BALANCED, service("other"), route("one", "web"))

    def subscribe(name, zone, *names, **more):
        audience = Audience(proxy(zone).gateway, Location(zone=zone), **more)
        replica.demand.subscribed(each := Subscriber(name, audience, frozenset(names)), True)
        return each

    subscribe("first", "a", replica.via("one"))
    second = subscribe("second", "b", WEB)
    for n in range(30):
        subscribe("first", "a", WEB, f"shop/web:{n}")
        subscribe(f"stranger-{n}", "c", "shop/other:80")
        subscribe(f"tenant-{n}", "c", WEB, namespaces=frozenset({"elsewhere"}))
    replica.run(1)
    assert replica.used() == (Basis.PROXIES, {"a": 0.5, "b": 0.5})
    replica.demand.subscribed(second, False)
    replica.run(1)
    assert replica.used() == (Basis.PROXIES, {"a": 1})


def test_loads_are_summed_by_cluster_over_proxies():
    replica = Replica()
    hung = Reading(
        20, in_progress=10, assignment=WEB, locality=Location("", "b", WEB), seconds=2, priority=1
    )
    one = [served("a", 100, errors=10, in_progress=4), hung]
    replica.run(2, [(proxy("a"), one), (proxy("a", proxyless=True), one)])
    assert replica.demand.clusters() == {WEB}
    first, second = replica.demand.loads(WEB).items()
    assert (first[0].flow.destination.zone, second[0].priority) == ("a", 1)
    assert (first[1].requests, first[1].errors, first[1].in_progress) == (200, 20, 8)
    assert first[1].milliseconds / first[1].timed == 50
    assert (first[1].abandoned, second[1].abandoned) == (0, 20)


class Assignment:
    def __init__(self, replica):
        self._graph = graph = replica.graph
        upstream = service_upstream(graph, WEB)
        self._held = graph.hold(self, None, priorities_at, upstream, None, Location(zone="a"))

    def changed(self, _):
        pass

    def after_losing_pods(self):
        self._graph.apply(changes(endpoint_slice("web", [endpoint("192.0.2.9", "b")])))
        self._graph.settle()
        return [each.address for tier in self._held.value for each in tier.endpoints]


_RATES = st.sampled_from([0, 0, 1, 3, 400, 20_000])
_SPELLS = st.lists(st.tuples(st.integers(1, 16), _RATES, _RATES, _RATES), max_size=6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(_SPELLS, st.sampled_from([BALANCED, CAPPED]))
def test_no_history_of_demand_fails_a_computation(spells, chosen):
    replica = Replica(chosen)
    assignment = Assignment(replica)
    for seconds, a, b, streams in [(8, 400, 100, 0), (11, 0, 0, 0), *spells]:
        reports = [
            (proxy("a"), [served("a", a, in_progress=streams)]),
            (proxy("b"), [sent(b, "b")]),
        ]
        replica.run(seconds, reports)
    assert assignment.after_losing_pods() == ["192.0.2.9"]
    assert not replica.graph.failed
    assert not replica.demand.failed


async def test_a_fault_in_demand_is_shown_and_holds_back_no_endpoint(monkeypatch):
    replica = Replica(BALANCED)
    LoadTimers(replica.graph, list, lambda: False)
    assignment = Assignment(replica)
    monkeypatch.setattr("xds.priority.balanced.allocate", lambda *_: 1 / 0)
    assert assignment.after_losing_pods() == ["192.0.2.9"]
    await asyncio.sleep(0)
    (problem,) = replica.graph.failures()
    assert "shop/web:80 is served without its demand: ZeroDivisionError" in problem.cause
    assert replica.graph.failed.total() == 1
    replica.graph.apply(changes(policy("Service", "web", mode="PreferZone")))
    replica.graph.settle()
    await asyncio.sleep(0)
    assert replica.graph.failures() == []
    replica.graph.apply(changes(BALANCED))

    monkeypatch.setattr("xds.load.work.Meter.observe", lambda *_: 1 / 0)
    replica.connect("a")
    assert replica.run(1, [(proxy("a"), [sent(5)])])  # the count of proxies
    assert replica.demand.failed.total() == 1


def test_a_large_fleet_is_counted_once_it_has_arrived_and_only_if_it_is_uneven():
    replica = Replica(*(service(f"service-{n}") for n in range(101)))
    names = frozenset(f"shop/service-{n}:80" for n in range(101))

    def arrive(zones):
        made, replica.arriving = [], True
        for zone in zones:
            replica.connect(zone, names)
            made += replica.run(1)
        replica.arriving = False
        assert not made
        assert replica.demand.busy
        return [change for change in replica.run(5) if change.kind is ProxyCounts]

    assert len(arrive("abcabc")) == 0
    assert len(arrive("aaaa")) == len(names)
    assert not replica.demand.busy
