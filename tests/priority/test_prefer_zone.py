import pytest

from tests.priority.builders import at, backend, names, pod, pods, tiers, unready
from xds.model.location import Level
from xds.model.policy import Mode

TWO_REGIONS = [*pods(region="r1", a=1, b=1), *pods(region="r2", c=1)]
BY_NODE = (Level.NODE, Level.ZONE, Level.REGION)


@pytest.mark.parametrize(
    ("proxy", "expected"),
    [
        (at("a", "r1"), ["a1", "b1", "c1"]),
        (at("c", "r2"), ["c1", "a1 b1"]),
        (at("d", "r1"), ["a1 b1", "c1"]),
        (at("", "r2"), ["c1", "a1 b1"]),
        (at("a"), ["a1", "b1 c1"]),
        (at(""), ["a1 b1 c1"]),
    ],
)
def test_zone_then_region_then_the_rest_with_no_gap(proxy, expected):
    assert names(backend(TWO_REGIONS), proxy) == expected


def test_an_unknown_zone_does_not_match_another_unknown():
    web = backend([pod("x", at("", "r2")), *pods(region="r1", a=1)])
    assert names(web, at("", "r1")) == ["a1", "x"]


def test_namesake_zones_in_two_regions_are_different_zones():
    web = backend([pod("far", at("1", "r2")), pod("near", at("2", "r1"))])
    assert names(web, at("1", "r1")) == ["near", "far"]


def test_a_sub_zone_counts_only_inside_its_zone():
    racks = {"near": ("a", "1"), "next": ("a", "2"), "far": ("b", "1")}
    endpoints = [pod(name, at(zone, sub_zone=rack)) for name, (zone, rack) in racks.items()]
    web = backend(endpoints, levels=(Level.SUB_ZONE, Level.ZONE))
    assert names(web, at("a", sub_zone="1")) == ["near", "next", "far"]


def test_a_level_that_the_policy_leaves_out_is_not_preferred():
    assert names(backend(TWO_REGIONS, levels=(Level.REGION,)), at("a", "r1")) == ["a1 b1", "c1"]
    assert names(backend(TWO_REGIONS, levels=()), at("a", "r1")) == ["a1 b1 c1"]


def test_disabled_gives_one_group():
    assert names(backend(TWO_REGIONS, mode=Mode.DISABLED), at("a", "r1")) == ["a1 b1 c1"]


@pytest.mark.parametrize(
    ("least", "expected"),
    [(1, ["a1", "b1", "c1"]), (2, ["a1 b1", "c1"]), (3, ["a1 b1 c1"]), (9, ["a1 b1 c1"])],
)
def test_a_thin_group_absorbs_the_next_until_it_is_not_thin(least, expected):
    assert names(backend(TWO_REGIONS, min_endpoints=least), at("a", "r1")) == expected


def test_widening_looks_only_at_the_first_group():
    web = backend([*TWO_REGIONS, pod("a2", at("a", "r1"))], min_endpoints=2)
    assert names(web, at("a", "r1")) == ["a1 a2", "b1", "c1"]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (unready("a2"), ["a1", "b1"]),  # exactly half is not fewer than half
        (unready("a2 a3"), ["a1 b1"]),
        (unready("a2 a3", terminating=True), ["a1", "b1"]),
    ],
)
def test_a_mostly_unready_zone_is_thin_but_leaving_pods_do_not_count(others, expected):
    assert names(backend([*pods(a=1, b=1), *others]), "a") == expected


def test_a_dropped_zones_unready_pods_do_not_make_the_next_group_thin():
    down = [pod(f"d{n}", at("d", "r1"), ready=False) for n in range(9)]
    assert names(backend([*TWO_REGIONS, *down]), at("d", "r1")) == ["a1 b1", "c1"]


def test_a_same_node_group_is_never_thin():
    endpoints = [pod("here", at("a", node="n1")), pod("near", at("a", node="n2")), *pods(b=1)]
    web = backend(endpoints, levels=BY_NODE, min_endpoints=3)
    assert names(web, at("a", node="n1")) == ["here", "near", "b1"]
    assert names(web, at("a", node="n3")) == ["b1 here near"]


def test_a_widened_group_says_why_and_who_decided():
    web = backend(pods(a=1, b=3), min_endpoints=3, origins=(("min_endpoints", "a policy"),))
    (part,) = tiers(web, "a")[0].parts
    assert "1 ready, under minEndpoints 3" in part.reason
    assert (part.origin, part.widened) == ("a policy", True)
    assert not tiers(web, "b")[0].parts[0].widened


def test_hints_are_followed_with_no_widening_unless_one_is_missing():
    hinted = [pod("a1", hints=("b",)), pod("b1", hints=("a",)), pod("b2", hints=("b",))]
    web = backend([*hinted, *unready("a2")], mode=Mode.HINTS, min_endpoints=3)
    assert names(web, "a") == ["b1", "a1 b2"]
    assert names(web, "c") == ["a1 b1 b2"]
    assert names(backend([*hinted, pod("c1")], mode=Mode.HINTS), "a") == ["a1 b1 b2 c1"]


def test_node_local_has_no_fallback():
    web = backend([pod("here", at("a", node="n1")), pod("a2")], mode=Mode.NODE_LOCAL)
    assert names(web, at("a", node="n1")) == ["here"]
    assert names(web, at("a", node="n2")) == []
    assert names(web, "a") == []
