"""The pods that each zone should have."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.effort import examples
from xds.monitor.desired_pods import for_capacity, for_total

ZONES = {"a", "b", "c"}
SKEWED = {"a": 840, "b": 240, "c": 120}
PATIENCE = 12


def decisions(demands, last=None):
    return [last := for_capacity(last, rates, ZONES, 100, PATIENCE) for rates in demands]


@settings(max_examples=examples(200), derandomize=True)
@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.floats(0, 5000)), min_size=1, max_size=20)
)
def test_each_zone_carries_its_own_demand_and_any_two_carry_all(demands):
    for rates, placed in zip(demands, decisions(demands), strict=True):
        pods = placed.pods
        assert all(pods[zone] * 100 >= max(rates.get(zone, 0), 1) - 1e-6 for zone in ZONES)
        assert (sum(pods.values()) - max(pods.values())) * 100 >= sum(rates.values()) - 1e-6
        assert placed.cross_zone == 0


def test_noise_changes_nothing():
    noise = random.Random(1)
    demands = [{z: x * noise.uniform(0.96, 1.04) for z, x in SKEWED.items()} for _ in range(200)]
    found = decisions([SKEWED, *demands])
    assert all(each.pods == {"a": 10, "b": 9, "c": 5} for each in found)


def test_pods_are_added_at_once_and_removed_later():
    moved = {"a": 120, "b": 240, "c": 840}
    _, first, *rest = decisions([SKEWED, *[moved] * 3 * PATIENCE])
    assert first.pods == rest[PATIENCE - 2].pods == {"a": 10, "b": 9, "c": 10}
    assert all(each.pods == {"a": 5, "b": 9, "c": 10} for each in rest[PATIENCE:])


def test_a_lull_at_the_moment_of_removal_takes_no_pod_that_is_needed():
    moved, lull = {"a": 120, "b": 240, "c": 840}, {"a": 60, "b": 120, "c": 420}
    found = decisions([SKEWED, *[moved] * PATIENCE, lull, *[moved] * PATIENCE])
    assert all(each.pods == {"a": 5, "b": 9, "c": 10} for each in found[PATIENCE + 1 :])


def test_a_single_zone_and_an_absurd_capacity_get_an_answer():
    assert for_capacity(None, {"a": 250}, {"a"}, 100, PATIENCE).pods == {"a": 3}
    assert sum(for_capacity(None, SKEWED, ZONES, 1e-9, PATIENCE).pods.values()) < 25_000


def test_with_no_capacity_todays_pods_are_shared_out_and_half_outlast_any_zone():
    placed = for_total(None, SKEWED, ZONES, 12)
    assert (placed.pods, placed.cross_zone) == ({"a": 6, "b": 4, "c": 2}, 0.2)
    assert for_total(placed, {"a": 840, "b": 190, "c": 170}, ZONES, 12).pods == placed.pods
    assert for_total(placed, {"c": 840, "b": 240, "a": 120}, ZONES, 12).pods["c"] == 6
    assert for_total(None, SKEWED, ZONES, 1).pods == dict.fromkeys(ZONES, 1)
