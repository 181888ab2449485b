from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.priority.builders import (
    at,
    backend,
    by_backend,
    measured,
    names,
    pod,
    pods,
    pool,
    shares,
    tiers,
    unready,
)
from tests.support.effort import examples
from tests.support.optimum import least_cross_zone
from xds.model.demand import Basis, Demand
from xds.model.location import Level
from xds.model.policy import Mode

EQUAL = measured(a=100, b=100, c=100)


def balanced(endpoints, *args, **policy):
    return backend(endpoints, *args, mode=Mode.BALANCED, **policy)


def first(*args, **more):
    return shares(tiers(*args, **more)[0])


def test_a_thin_zone_keeps_what_fits_and_the_least_loaded_pods_take_the_rest():
    # zone a keeps 1.1/12 of all; the other 11 pods end level, each with (1 - 1.1/12) / 11.
    level = (1 - 1.1 / 12) / 11
    expected = {"a": 1.1 / 4, "b": 3 * 5 * level - 1, "c": 3 * 6 * level - 1}
    assert first(balanced(pods(a=1, b=5, c=6)), "a", EQUAL) == approx(expected)


def test_a_zone_that_keeps_everything_gets_the_prefer_zone_tiers():
    endpoints = pods(a=1, b=5, c=6)
    assert tiers(balanced(endpoints), "b", EQUAL) == tiers(backend(endpoints), "b")


def test_a_thin_zone_is_not_widened():
    web = balanced([*pods(a=1, b=1), *unready("a2 a3")], min_endpoints=3)
    assert names(web, "a", measured(a=1, b=1)) == ["a1", "b1"]


def test_zones_that_take_no_overflow_stand_behind():
    demand = measured(a=30, b=35, c=10)
    assert names(balanced(pods(a=1, b=2, c=2)), "a", demand) == ["a1 c1 c2", "b1 b2"]


def test_a_zone_with_no_pod_sends_everything_where_there_is_room():
    assert first(balanced(pods(b=3, c=6)), "a", EQUAL) == approx({"c": 1})


def test_overflow_leaves_the_region_only_when_no_zone_there_has_room():
    web = balanced([*pods(region="r1", a=1, b=2), *pods(region="r2", c=3)], tolerance_percent=0)

    def from_a(a, c):
        demand = Demand.of(Basis.MEASURED, {at("a", "r1"): a, at("c", "r2"): c})
        return first(web, at("a", "r1"), demand)

    assert from_a(30, 30) == approx({"a": 1 / 3, "b": 2 / 3})
    assert from_a(48, 12) == approx({"a": 10 / 48, "b": 20 / 48, "c": 18 / 48})


def test_a_regions_own_overflow_has_first_call_on_its_room():
    endpoints = [*pods(region="r1", a=1), *pods(region="r2", b=1, c=2)]
    demand = Demand.of(Basis.MEASURED, {at("a", "r1"): 20, at("b", "r2"): 20})
    web = balanced(endpoints, tolerance_percent=0)
    assert first(web, at("b", "r2"), demand) == approx({"b": 0.5, "c": 0.5})


def test_a_zone_is_the_same_zone_where_one_side_lacks_its_region():
    web = balanced(pods(region="r1", a=1, b=3), tolerance_percent=0)
    assert first(web, "a", measured(a=1, b=1)) == approx({"a": 0.5, "b": 0.5})


def test_without_the_zone_level_regions_are_balanced():
    endpoints = [*pods(region="r1", a=1, b=1), *pods(region="r2", c=2)]
    web = balanced(endpoints, levels=(Level.REGION,), tolerance_percent=0)
    demand = Demand.of(Basis.MEASURED, {at("a", "r1"): 2, at("b", "r1"): 1, at("c", "r2"): 1})
    assert first(web, at("", "r1"), demand) == approx({"a": 1 / 3, "b": 1 / 3, "c": 1 / 3})


def test_a_proxy_with_no_zone_uses_all_pods_and_takes_room_from_each():
    web = balanced([*pods(a=1, b=2), pod("x", at(""))], tolerance_percent=0)
    demand = measured(**{"a": 40, "": 40})
    assert names(web, "", demand) == ["a1 b1 b2 x"]
    assert first(web, "a", demand) == approx({"a": 0.25, "b": 0.5, "": 0.25})


def test_other_routes_load_is_taken_off_the_room_first():
    web = balanced(pods(a=2, b=2), tolerance_percent=0)
    assert first(web, "a", measured({"a": 30}, a=50, b=20)) == approx({"a": 0.4, "b": 0.6})
    assert names(web, "a", measured({"a": 80}, a=20)) == ["b1 b2", "a1 a2"]


@pytest.mark.parametrize(
    ("rates", "kept"),
    [
        ({"a": 1200, "b": 1}, 1),
        ({"a": 1800, "b": 100}, 2 / 3),
        ({"a": 3000, "b": 1000}, 2000 / 3000),  # all are full, so load is even
    ],
)
def test_with_a_capacity_a_zone_keeps_what_its_pods_can_take(rates, kept):
    web = balanced(pods(a=6, b=6), max_requests_per_endpoint=200)
    assert first(web, "a", measured(**rates))["a"] == approx(kept)


def test_a_capacity_means_nothing_without_request_rates():
    web = balanced(pods(a=1, b=1), max_requests_per_endpoint=200)
    assert first(web, "a", Demand.of(Basis.PROXIES, {at("a"): 1}))["a"] == approx(0.55)


def test_backups_stay_behind_and_are_balanced_inside_their_weight():
    spread = balanced(pods("x", a=1, b=3), "x", 3, tolerance_percent=0)
    subject = pool(balanced(pods(a=1, b=3)), [spread, backend(pods("y", a=1), "y", 1)])
    primary, backup = tiers(subject, "a", measured(a=1, b=1))
    assert shares(primary, by_backend) == approx({"web": 1})
    assert shares(backup, by_backend) == approx({"x": 0.75, "y": 0.25})
    assert shares(backup) == approx({"a": 0.625, "b": 0.375})


ZONE = st.tuples(st.integers(0, 12), st.integers(0, 1000), st.sampled_from([0, 0, 0, 40, 700]))


@settings(max_examples=examples(200))
@given(
    st.lists(ZONE, min_size=2, max_size=5).filter(
        lambda zones: any(z[0] for z in zones) and any(z[1] for z in zones)
    ),
    st.sampled_from([0, 5, 10, 50, 300]),
)
def test_no_split_inside_the_tolerance_has_less_cross_zone_traffic(zones, tolerance):
    counts = {name: count for name, (count, _, _) in zip("abcde", zones, strict=False)}
    rates = {name: rate for name, (_, rate, _) in zip("abcde", zones, strict=False)}
    other = {name: x if n else 0 for name, (n, _, x) in zip("abcde", zones, strict=False)}
    web = balanced(pods(region="r1", **counts), tolerance_percent=tolerance)

    total, crossing, load = sum(rates.values()) + sum(other.values()), 0, defaultdict(float, other)
    for source, rate in rates.items():
        for zone, share in first(web, at(source, "r1"), measured(other, **rates)).items():
            load[zone] += rate * share
            crossing += rate * share * (zone != source)

    ceiling = (1 + tolerance / 100) * total / sum(counts.values())
    for zone, count in counts.items():
        assert load[zone] <= max(ceiling * count, other[zone]) + 1e-4
    columns = ([*each.values()] for each in (counts, rates))
    best = least_cross_zone(*columns, tolerance / 100, [*other.values()])
    assert crossing / total == approx(best, abs=1e-6)
