"""The reports and the tier log, on a graph with no server around it."""

import asyncio
import logging
import re

import pytest
from msgspec.structs import replace

from tests.admin.scenes import NODES, ZONES, pods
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
from tests.support.stage import callout_policy
from xds.admin.backend_metrics import drain_metrics
from xds.admin.exposition import exposed
from xds.admin.metrics import cache_metrics
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.core import Service
from xds.model.backend import BackendName
from xds.model.drain import AutoDrains, Drain
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import ResourceType
from xds.monitor import watchlist
from xds.monitor.monitor import BackendMonitor
from xds.monitor.problems import Problems
from xds.monitor.serving import Serving, standbys
from xds.resources import catalog
from xds.translate.locations import locate

WEB = "shop/web:80"


class Bench:
    def __init__(self, caplog):
        self.graph = Graph()
        self.monitor = BackendMonitor(self.graph)
        self._caplog = caplog
        caplog.set_level(logging.INFO, "xds")

    async def apply(self, *objects, gone=(), inputs=()):
        """Returns the lines that were logged."""
        self._caplog.clear()
        batch = [*changes(*objects), *(Change(c.kind, c.key, None) for c in changes(*gone))]
        self.graph.apply([*batch, *inputs])
        self.graph.settle()
        await self.monitor.catch_up()
        return self._caplog.messages

    def subscribe(self, name, **place):
        audience = Audience(location=self.graph.derive(locate, Location(**place)))
        arguments = (ResourceType.ASSIGNMENT, audience, name)
        return self.graph.hold(self, name, catalog.exact_resource, *arguments)

    def changed(self, tag):
        pass

    def tiers(self, name=WEB):
        return {zone: found.serving for zone, found in self.monitor.reports[name, None].zones}


@pytest.fixture
def bench(caplog):
    return Bench(caplog)


@pytest.fixture
def few_is_two(monkeypatch):
    monkeypatch.setattr(watchlist, "FEW_SERVICES", 2)


async def test_a_change_of_tier_is_one_line_with_its_reason(bench):
    assert await bench.apply(*NODES, *pods("web", 2, 2, 2)) == []
    assert await bench.apply(*pods("web", 1, 3, 2)) == []
    assert await bench.apply(*pods("web", 0, 3, 2)) == [
        "shop/web:80 changed tier in zone-a from preferred to widened:"
        " same region: none is ready in this zone [--default-mode]"
    ]
    assert await bench.apply(*pods("web", 0, 4, 1)) == []
    [line] = await bench.apply(*pods("web", 1, 4, 1))
    assert "in zone-a from widened to preferred: same zone" in line


@pytest.mark.parametrize(("busy", "waits"), [(0, 1), (3, 4), (1000, 20)])
async def test_reports_wait_for_a_large_push_but_not_for_ever(monkeypatch, busy, waits):
    def pushing():
        asked.append(len(monitor.reports))
        return len(asked) <= busy

    monkeypatch.setattr("xds.monitor.monitor._DELAY", 0.001)
    graph, asked = Graph(), []
    monitor = BackendMonitor(graph, pushing)
    task = asyncio.create_task(monitor.run())
    await asyncio.sleep(0)
    batch = changes(*pods("web", 1, 1, 1))
    graph.apply(batch)
    graph.settle()
    async with asyncio.timeout(30):
        while not monitor.reports:
            await asyncio.sleep(0.001)
    task.cancel()
    assert asked.count(0) == waits


async def test_a_failover_is_one_line_for_all_zones_and_routes(bench):
    routes = [route(name, "web", backups=["dr", "sorry"]) for name in ("one", "two")]
    spare = [*pods("dr", 1, 1, 1, net=2), *pods("sorry", 1, 1, 1, net=3)]
    await bench.apply(*NODES, gateway(), *routes, *pods("web", 1, 1, 1), *spare)
    [line] = await bench.apply(*pods("web", 0, 0, 0))
    assert line.startswith(
        "shop/web:80 (HTTPRoute shop/one, HTTPRoute shop/two) changed tier"
        " in zone-a, zone-b, zone-c from preferred to backup shop/dr:80: "
    )
    [line] = await bench.apply(*pods("dr", 0, 0, 0))
    assert "from backup to backup shop/sorry:80" in line
    [line] = await bench.apply(*pods("sorry", 0, 0, 0))
    assert line.endswith("from backup to empty: it has no endpoints")


async def test_a_policy_can_change_the_tier(bench):
    await bench.apply(*NODES, *pods("web", 1, 3, 3))
    [line] = await bench.apply(policy("Service", "web", minEndpoints=2))
    assert line.endswith("has 1 ready, under minEndpoints 2 [LocalityPolicy shop/service-web]")


async def test_terminating_pods_that_stand_in_are_not_called_preferred(bench):
    leaving = endpoint("127.1.0.1", "zone-a", ready=False, serving=True, terminating=True)
    await bench.apply(service("web"), endpoint_slice("web", [leaving]))
    assert bench.tiers() == {"zone-a": Serving.TERMINATING}


async def test_overflow_is_how_balanced_works(bench):
    await bench.apply(*NODES, *pods("web", 1, 0, 6), policy("Service", "web", mode="Balanced"))
    assert bench.tiers() == dict(zip(ZONES, ["preferred", "widened", "preferred"], strict=True))


async def test_once_proxies_subscribe_only_their_zones_count(bench):
    await bench.apply(*NODES, *pods("web", 1, 0, 0))
    held = bench.subscribe("shop/web:http", zone="zone-a")
    assert await bench.apply() == []
    assert bench.tiers() == {"zone-a": Serving.PREFERRED}
    bench.graph.release(bench, held)
    assert await bench.apply() == []
    assert list(bench.tiers()) == list(ZONES)


async def test_a_node_local_service_is_judged_on_the_nodes_of_its_proxies(bench):
    await bench.apply(*NODES, *pods("web", 1, 0, 0, internalTrafficPolicy="Local"))
    assert bench.tiers() == {"zone-a": Serving.PREFERRED}
    bench.subscribe(WEB, node="node-a")
    bench.subscribe(WEB, node="node-b")
    await bench.apply()
    assert bench.tiers() == {"zone-a": Serving.PREFERRED, "zone-b": Serving.EMPTY}


async def test_made_up_zones_get_a_bounded_number_of_names_and_give_them_back(bench):
    await bench.apply(*NODES, *pods("web", 1, 1, 1))
    held = []
    for zone in ["z" * 64, *(f"made-up-{number}" for number in range(40)), "zone-c"]:
        held.append(bench.subscribe(WEB, zone=zone))
        await bench.apply()
    assert bench.tiers().keys() == {"", "zone-c", *(f"made-up-{number}" for number in range(32))}

    for each in held[:33]:
        bench.graph.release(bench, each)
    await bench.apply()
    await bench.apply()
    assert bench.tiers().keys() == {"zone-c", *(f"made-up-{number}" for number in range(32, 40))}


async def test_what_is_deleted_leaves_no_report_and_nothing_cached(bench):
    await bench.apply(*NODES, gateway())
    entries = len(bench.graph)
    objects = [*pods("web", 1, 1, 1), route("web", "web")]
    await bench.apply(*objects)
    assert len(bench.monitor.reports) == 2
    assert len(bench.monitor.distinct()) == 1
    await bench.apply(gone=objects)
    assert (bench.monitor.reports, len(bench.graph)) == ({}, entries)


async def test_among_many_services_only_those_in_use_cost_anything(bench, few_is_two):
    await bench.apply(*NODES, *(each for name in "abc" for each in pods(name, 1, 1, 1)))
    entries = len(bench.graph)
    await bench.apply(*pods("web", 1, 1, 1))
    await bench.apply(*(each for number in range(20) for each in pods(f"s{number}", 1, 1, 1)))
    assert (bench.monitor.reports, len(bench.graph)) == ({}, entries)

    bench.subscribe(WEB, zone="zone-a")
    entries = len(bench.graph)
    await bench.apply()
    assert (list(bench.monitor.reports), len(bench.graph)) == ([(WEB, None)], entries + 1)
    assert len(await bench.apply(*pods("web", 0, 1, 1), *pods("s1", 0, 1, 1))) == 1


async def test_all_services_are_followed_while_someone_asks(bench, few_is_two, monkeypatch):
    await bench.apply(*NODES, *(each for n in range(20) for each in pods(f"s{n}", 1, 1, 1)))
    entries = len(bench.graph)
    await bench.monitor.catch_up(everything=True)
    before = dict(bench.monitor.reports)
    assert (len(before), bench.monitor.monitored()) == (20, [])

    assert await bench.apply(*pods("s3", 0, 1, 1)) == []
    renewed = [key for key, report in bench.monitor.reports.items() if report is not before[key]]
    assert renewed == [("shop/s3:80", None)]

    monkeypatch.setattr(watchlist, "FOLLOW_SECONDS", 0)
    await bench.monitor.catch_up(everything=True)
    await asyncio.sleep(0.001)
    await bench.apply()
    assert (bench.monitor.reports, len(bench.graph)) == ({}, entries)


async def test_the_primaries_of_a_callout_are_not_taken_for_backups(bench):
    refs = [backend_ref("one"), backend_ref("two"), backend_ref("spare", failover=True)]
    await bench.apply(
        *NODES,
        gateway(),
        *pods("one", 1, 1, 1),
        *pods("two", 1, 1, 1, net=2),
        *pods("spare", 1, 1, 1, net=3),
        callout_policy("Gateway", "edge", authorization={"backendRefs": refs}),
    )
    (report,) = (report for report in bench.monitor.reports.values() if report.in_use)
    assert {(s.serving, s.reason) for _, s in report.zones} == {(Serving.PREFERRED, "same zone")}
    assert list(map(str, standbys([report]))) == ["shop/spare:80"]
    assert await bench.apply(*pods("one", 0, 0, 0)) == []
    (line,) = await bench.apply(*pods("two", 0, 0, 0))
    assert "from preferred to backup shop/spare:80" in line


async def test_a_name_that_holds_a_semicolon_is_logged_whole(bench):
    objects = [*pods("dr", 1, 1, 1, net=2), route("a; b", "web", backups=["dr"])]
    await bench.apply(*NODES, gateway(), *objects, *pods("web", 1, 1, 1))
    [line] = await bench.apply(*pods("web", 0, 0, 0))
    assert line.endswith("same zone [--default-mode]")


def faults(bench):
    return {f.route.name: (f.cause, f.reason) for f in bench.monitor.failing_routes.current}


async def test_each_way_in_which_a_route_fails_with_no_backend_to_show_it(bench):
    def rules(*lists):
        paths = ({"matches": [{"path": {"value": f"/{n}"}}]} for n in range(len(lists)))
        return [path | {"backendRefs": refs} for path, refs in zip(paths, lists, strict=True)]

    tls = {"certificateRefs": [{"name": "lost"}]}
    secure = [{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]
    web = backend_ref("web")
    routes = [
        route("well", "web"),
        route("shut-on-purpose", rules=rules([web], [])),
        route("gone", "deleted"),
        route("partly", rules=rules([web], [backend_ref("web", port=81)])),
        route("weightless", backend_ref("web", weight=0)),
        route("stray", "web", parentRefs=[{"name": "edge", "sectionName": "other"}]),
        route("secure", "web", parent="secure"),
    ]
    await bench.apply(
        gateway(), gateway("secure", listeners=secure), *pods("web", 1, 1, 1), *routes
    )
    expected = {
        "gone": ("rule", "every request fails: spec.rules[0].backendRefs[0]: Service shop/deleted"),
        "partly": ("rule", "some requests fail: spec.rules[1].backendRefs[0]"),
        "weightless": ("rule", "no backendRef has weight"),
        "stray": ("detached", "has no listener with this sectionName"),
        "secure": ("listener", "Secret shop/lost"),
    }
    found = faults(bench)
    assert found.keys() == expected.keys()
    for name, (cause, words) in expected.items():
        assert found[name][0] == cause
        assert words in found[name][1]

    await bench.apply(*pods("deleted", 1, 1, 1), gone=routes[3:])
    assert faults(bench) == {}


async def test_an_automatic_drain_is_logged_as_it_moves_and_not_as_its_evidence_does(bench):
    name = BackendName(Ref("Service", "shop", "web"), 80)

    def verdict(percent, evidence, enforced=True):
        drain = Drain(Location("east", "zone-a"), percent, evidence, enforced=enforced)
        return AutoDrains((replace(drain, symptom="errors"),), name) if percent else None

    async def lines(*arguments):
        return await bench.apply(inputs=[Change(AutoDrains, (name,), verdict(*arguments))])

    def shown():
        report = bench.monitor.reports[WEB, None]
        return [(c.kind, c.zones) for c in bench.monitor.drains.issues(report)]

    await bench.apply(*NODES, *pods("web", 1, 1, 1))
    assert await lines(75, "48% errors", False) == [
        "shop/web:80: east/zone-a would be drained 75% by autoDrain until it recovers: 48% errors"
    ]
    assert shown() == [("sick", ("zone-a",))]
    assert await lines(75, "51% errors", False) == []

    await bench.apply(policy("Service", "web", autoDrain={"mode": "Enabled"}))
    [line] = await lines(95, "50% errors")
    assert "zone-a is drained 95%" in line
    assert shown() == [("drained", ("zone-a",))]
    families = drain_metrics(bench.monitor.drains.current, bench.monitor.names)
    text = (await exposed(families, ())).decode()
    labels = 'backend="shop/web:80",by="autoDrain",evidence="errors",mode="enforced",zone="zone-a"'
    assert f"zonewise_zone_drain_ratio{{{labels}}} 0.95" in text

    assert await lines(0, "") == ["shop/web:80: east/zone-a is no longer drained by autoDrain"]
    assert shown() == []


async def test_a_failed_computation_is_a_problem_and_a_metric_while_it_lasts(bench, monkeypatch):
    def needs_a_service(view):
        return view.get(Service, "shop", "web").ref

    async def metrics():
        text = (await exposed(cache_metrics(bench.graph), ())).decode()
        return re.findall(
            r"^zonewise_(computation_failures_total|computations_failing) (.*)", text, re.M
        )

    problems = Problems(bench.graph, [])
    bench.graph.hold(bench, None, needs_a_service)
    [problem] = problems.current()
    assert (problem.severity, "needs_a_service" in problem.cause) == ("error", True)
    assert await metrics() == [
        ("computation_failures_total", "1.0"),
        ("computations_failing", "1.0"),
    ]

    await bench.apply(service("web"))
    [passed] = problems.current()
    assert passed.cause.startswith("internal error in needs_a_service, 1 so far")
    monkeypatch.setattr("xds.monitor.problems.RECENT_SECONDS", 0)
    assert problems.current() == []
    assert await metrics() == [
        ("computation_failures_total", "1.0"),
        ("computations_failing", "0.0"),
    ]
