"""The allocator under learnt limits. Each zone sends 60 requests a second."""

from pytest import approx

from tests.priority.builders import at, backend, measured, names, pods, pool, shares, tiers
from xds.model.policy import Mode

EVEN = measured(a=60, b=60, c=60)
WEB = backend(pods(a=2, b=2, c=2))
ROOMY = dict.fromkeys(["a1", "a2", "b1", "b2", "c1", "c2"], 100)


def sent(subject, zone="a", demand=EVEN, **more):
    first = tiers(subject, zone, demand, **more)[0]
    return {
        pod: round(60 * share, 2) for pod, share in shares(first, lambda _, e: e.address).items()
    }


def test_what_a_pod_cannot_take_goes_to_its_own_zone_first():
    assert sent(WEB, limits={"a1": 3}, room=ROOMY) == approx({"a1": 3, "a2": 57})


def test_then_it_goes_to_the_least_loaded_pods_of_other_zones():
    demand, room = measured(a=60, b=60, c=20), ROOMY | {"a2": 39}
    expected = {"a1": 3, "a2": 39, "c1": 9, "c2": 9}
    assert sent(WEB, demand=demand, limits={"a1": 3}, room=room) == approx(expected)


def test_it_leaves_the_region_last():
    web = backend(pods(region="r1", a=1, b=1) + pods(region="r2", c=1))
    found = sent(web, at("a", "r1"), limits={"a1": 10}, room={"b1": 90, "c1": 200})
    assert found == approx({"a1": 10, "b1": 30, "c1": 20})


def test_what_finds_no_room_stays_and_wakes_no_backup():
    subject = pool(WEB, backend(pods("dr-", a=1), "dr"))
    more = {"limits": {"a1": 1, "a2": 1}, "room": {"b1": 35, "b2": 35, "c1": 30, "c2": 30}}
    assert sent(subject, **more) == approx({"a1": 25, "a2": 25, "b1": 5, "b2": 5})
    assert names(subject, "a", EVEN, **more) == ["a1 a2 b1 b2", "c1 c2", "dr-a1"]


def test_zones_that_a_limit_does_not_touch_get_what_they_would_without_it():
    assert tiers(WEB, "b", EVEN, limits={"a1": 1, "a2": 1}, room=ROOMY) == tiers(WEB, "b")
    assert tiers(WEB, "a", EVEN, limits={"a1": 31}, room=ROOMY) == tiers(WEB, "a")


def test_a_pod_with_no_clients_of_its_own_has_room_for_an_even_share():
    found = sent(WEB, demand=measured(a=60), limits={"a1": 1, "a2": 1})
    assert found == approx(dict.fromkeys(ROOMY, 10))


def test_a_zone_drain_moves_its_share_whatever_the_room_and_spares_a_sick_pod():
    room = dict.fromkeys(ROOMY, 30)
    found = sent(WEB, drain={"a": 50}, limits={"b1": 1}, room=room)
    assert found == approx({"a1": 15, "a2": 15, "b2": 10, "c1": 10, "c2": 10})


def test_under_balanced_no_well_pod_passes_the_tolerance_of_the_well_pods_mean():
    web = backend(pods(a=2, b=2, c=2), mode=Mode.BALANCED)
    found = sent(web, limits={"a1": 5}, room=ROOMY)
    assert (found["a1"], found["a2"]) == approx((5, 1.1 * 175 / 5))


def test_a_stated_capacity_bounds_what_other_pods_take_on():
    web = backend(pods(a=2, b=2, c=2), max_requests_per_endpoint=33)
    assert sent(web, limits={"a1": 1, "a2": 1}, room=ROOMY)["a1"] == approx(24)


def test_a_limit_holds_while_its_zone_ramps():
    web = backend(pods(a=2, b=2, c=2), ramp_up=20)
    found = sent(web, limits={"a1": 4}, room=ROOMY, ramp={"a": 0.5, "b": 1, "c": 1})
    assert (found["a1"], found["a2"]) == approx((2, 28))
