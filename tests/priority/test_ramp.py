import pytest
from pytest import approx

from tests.priority.builders import (
    backend,
    by_backend,
    measured,
    names,
    pods,
    pool,
    shares,
    tiers,
    unready,
)
from xds.model.policy import Mode

WEB = backend(pods(a=2, b=1, c=3), ramp_up=20)
DR = backend(pods("dr-", a=1, b=1), "dr")


def test_a_zone_that_the_ramp_does_not_yet_list_gets_nothing_but_is_next_in_line():
    assert names(WEB, "a", ramp={"b": 1, "c": 1}) == ["b1 c1 c2 c3", "a1 a2"]


@pytest.mark.parametrize("done", [0.1, 0.5, 0.9])
def test_a_returning_zone_has_as_much_of_its_share_as_of_its_ramp(done):
    ramp = {"a": done, "b": 1, "c": 1}
    rest = 1 - done
    assert shares(tiers(WEB, "a", ramp=ramp)[0]) == approx(
        {"a": done, "b": rest / 4, "c": rest * 0.75}
    )
    assert shares(tiers(WEB, "elsewhere", ramp=ramp)[0])["a"] == approx(done / 3)


def test_proxies_that_do_not_use_the_returning_zone_are_sent_nothing_new():
    assert tiers(WEB, "b", ramp={"a": 0.3, "b": 1, "c": 1}) == tiers(WEB, "b")
    assert tiers(WEB, "a", ramp={"a": 1, "b": 1, "c": 1}) == tiers(WEB, "a")


def test_a_returning_primary_takes_over_from_its_backup_gradually():
    subject = pool(WEB, DR)
    assert names(subject, "a", ramp={})[:2] == ["dr-a1", "a1 a2"]
    top = tiers(subject, "a", ramp=dict.fromkeys("abc", 0.25))[0]
    assert shares(top, by_backend) == approx({"web": 0.25, "dr": 0.75})
    assert shares(top) == approx({"a": 1})


def test_zones_that_return_one_after_another_each_follow_their_own_ramp():
    top = tiers(pool(backend(pods(a=1, b=1), ramp_up=20), DR), "a", ramp={"a": 0.2, "b": 0.5})[0]
    assert shares(top, lambda _, e: e.address) == approx({"a1": 0.2, "b1": 0.3, "dr-a1": 0.5})


def test_with_nothing_to_stand_in_the_returning_pods_take_it_all():
    leaving = unready("b1", terminating=True, serving=True)
    assert names(backend([*pods(a=1), *leaving], ramp_up=20), "a", ramp={}) == ["a1"]


def test_a_ramp_works_under_balanced():
    web = backend(pods(a=1, b=3), mode=Mode.BALANCED, tolerance_percent=0, ramp_up=20)
    top = tiers(web, "a", measured(a=1, b=1), ramp={"a": 0.5, "b": 1})[0]
    assert shares(top) == approx({"a": 0.25, "b": 0.75})


def test_a_pod_that_a_rollout_moves_to_another_zone_does_not_ramp_up_from_the_backup():
    moved = pool(backend(pods(b=1)), DR)
    assert names(moved, "a", ramp={"a": 1})[0] == "b1"
