"""Hints that somebody wrote into the slices of a Service with no setting of its own."""

import pytest

from tests.support.objects import changes, endpoint, endpoint_slice, policy, service
from xds.graph.graph import Graph
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.settings import Settings
from xds.resources.assignments import priorities_at
from xds.translate.backends.services import service_upstream


def first_zones(hints, *objects, node="", field="forZones", **settings):
    """Where a proxy in zone a sends, when the pods of zones a, b and c have these hints."""
    members = [
        endpoint(f"192.0.2.{n}", zone)
        | ({} if hint == "-" else {"hints": {field: [{"name": hint}]}})
        for n, (zone, hint) in enumerate(zip("abc", hints, strict=True))
    ]
    graph = Graph(Settings(**settings), changes(service("web"), endpoint_slice("web", members)))
    graph.apply(changes(*objects) if objects else ())
    upstream = service_upstream(graph, "shop/web:80")
    first, *_ = priorities_at(graph, upstream, None, Location(zone="a", node=node))
    return "".join(sorted(e.location.zone for e in first.endpoints))


def test_they_count_also_where_locality_is_opt_in():
    assert first_zones("aab") == "ab"
    assert first_zones("abc", default_mode=Mode.DISABLED) == "a"


def test_hints_for_nodes_count_too():
    assert first_zones("xyz", field="forNodes", node="y") == "b"
    assert first_zones("xyz", field="forNodes", node="other") == "abc"


def test_incomplete_hints_leave_the_default_in_place():
    assert first_zones("ba-") == "a"


@pytest.mark.parametrize(
    "choice",
    [
        policy("Service", "web", mode="PreferZone"),
        policy("Service", "web", minReadyPercent=0),
        service("web", trafficDistribution="PreferSameZone"),
    ],
)
def test_a_choice_in_a_manifest_wins(choice):
    assert first_zones("cab", choice) == "a"


def test_flags_that_prevent_overload_win():
    assert first_zones("cab", default_mode=Mode.BALANCED) == "a"
    assert first_zones("cab", min_endpoints=2) == "abc"
