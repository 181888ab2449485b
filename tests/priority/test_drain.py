import pytest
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
from xds.model.drain import Drain
from xds.model.policy import Mode

A = {"a": 100}
EVEN = measured(a=1, b=1, c=1)


def test_a_drained_zone_stands_behind_the_other_zones_and_ahead_of_the_backups():
    subject = pool(backend(pods(a=1, b=1, c=1)), backend(pods("dr-", a=1, b=1), "dr"))
    assert names(subject, "a", drain=A) == ["b1 c1", "a1", "dr-b1", "dr-a1"]
    assert names(subject, "b", drain=A) == ["b1", "c1", "a1", "dr-b1", "dr-a1"]


@pytest.mark.parametrize("mode", [Mode.PREFER_ZONE, Mode.BALANCED, Mode.DISABLED, Mode.HINTS])
def test_it_holds_in_every_mode(mode):
    hinted = [pod(f"{zone}1", hints=(zone,)) for zone in "abc"]
    assert names(backend(hinted, mode=mode), "a", EVEN, drain=A) == ["b1 c1", "a1"]


def test_a_backend_with_nothing_ready_elsewhere_is_unchanged():
    subject = pool(backend(pods(a=2) + unready("b1")), backend(pods("dr-", b=1), "dr"))
    assert tiers(subject, "a", drain=A) == tiers(subject, "a")


def test_internal_traffic_policy_local_is_unchanged():
    local = backend([pod("a1", at("a", node="n")), pod("b1")], mode=Mode.NODE_LOCAL)
    assert names(local, at("a", node="n"), drain=A) == ["a1"]


def test_with_every_zone_drained_the_least_drained_serves():
    web = backend(pods(a=1, b=1))
    assert names(web, "a", drain={"a": 100, "b": 100}) == ["a1", "b1"]
    assert names(web, "a", drain={"a": 100, "b": 30}) == ["b1", "a1"]


def test_widening_takes_in_no_drained_zone_and_counts_none_of_its_unready_pods():
    assert names(backend(pods(a=5, b=1, c=1), min_endpoints=3), "b", drain=A) == [
        "b1 c1",
        "a1 a2 a3 a4 a5",
    ]
    failing = [pod(f"a{n}", at("a", "r1"), ready=False) for n in (2, 3, 4)]
    web = backend(pods(region="r1", a=1, b=1) + failing + pods(region="r2", c=1))
    assert names(web, at("a", "r1"), drain=A) == ["b1", "c1", "a1"]


def test_drained_pods_count_as_ready_so_below_ready_percent_calls_in_no_backup():
    web = backend(pods(a=3, b=1), below_ready_percent=80)
    first = tiers(pool(web, backend(pods("dr-", b=1), "dr")), "a", drain=A)[0]
    assert shares(first, by_backend) == {"web": 1}


def test_the_drained_zones_of_a_backup_tier_come_after_all_its_other_zones():
    tier = [backend(pods("x-", a=1, b=1), "x"), backend(pods("y-", b=1, c=1), "y")]
    assert names(pool(backend([]), tier), "b", drain=A) == ["x-b1 y-b1", "y-c1", "x-a1"]


def test_a_region_tells_two_zones_of_one_name_apart():
    drain = Drain(at("a", "r1"), 100)
    assert [drain.covers(at("a", region)) for region in ("r1", "", "r2")] == [True, True, False]


def test_a_partial_drain_fills_the_least_loaded_pods_first():
    web = backend(pods(a=2, b=2, c=4))
    assert shares(tiers(web, "a", EVEN, drain={"a": 50})[0]) == approx({"a": 0.5, "c": 0.5})
    assert names(web, "b", EVEN, drain={"a": 50})[0] == "b1 b2"
    busy_c = measured(a=1, b=1, c=2)
    assert shares(tiers(web, "a", busy_c, drain={"a": 60})[0]) == approx(
        {"a": 0.4, "b": 0.2, "c": 0.4}
    )


def test_a_partial_drain_leaves_the_region_only_under_balanced():
    everywhere = pods(region="r1", a=1, b=1) + pods(region="r2", c=1)
    near, far = (
        shares(tiers(backend(everywhere, mode=mode), at("a", "r1"), EVEN, drain={"a": 90})[0])
        for mode in (Mode.PREFER_ZONE, Mode.BALANCED)
    )
    assert near == approx({"a": 0.1, "b": 0.9})
    assert far == approx({"a": 0.1, "b": 0.595, "c": 0.305})


def test_a_partial_drain_with_no_preference_spreads_evenly():
    web = backend(pods(a=2, b=1, c=1), mode=Mode.DISABLED)
    first = tiers(web, "b", measured(a=9, b=1), drain={"a": 50})[0]
    assert shares(first) == approx({"a": 0.25, "b": 0.375, "c": 0.375})
