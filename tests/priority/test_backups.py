from pytest import approx

from tests.priority.builders import (
    at,
    backend,
    by_backend,
    names,
    pod,
    pods,
    pool,
    shares,
    tiers,
    unready,
)
from xds.model.policy import Mode

WEB = backend(pods(a=1, b=1))
DR = backend(pods("dr-", a=1, b=1), "dr")


def test_the_primarys_groups_come_first_then_each_tiers():
    sorry = backend(pods("sorry-", b=1), "sorry")
    assert names(pool(WEB, DR, sorry), "a") == ["a1", "b1", "dr-a1", "dr-b1", "sorry-b1"]


def test_an_empty_primary_or_tier_leaves_no_gap():
    subject = pool(backend(unready("a1")), backend([], "gone"), DR)
    assert names(subject, "b") == ["dr-b1", "dr-a1"]
    assert "given the share of shop/web:80" in tiers(subject, "b")[0].parts[0].reason


def test_each_backup_has_its_own_policy():
    flat = backend(DR.endpoints, "dr", mode=Mode.DISABLED)
    assert names(pool(WEB, flat), "a") == ["a1", "b1", "dr-a1 dr-b1"]


def test_backups_of_one_tier_split_each_priority_by_weight_not_by_size():
    big, small = backend(pods("x", a=5, b=1), "x", 1), backend(pods("y", a=1, b=4), "y", 3)
    _, _, near, far = tiers(pool(WEB, [big, small]), "a")
    assert shares(near) == approx({"a": 1})
    assert shares(near, by_backend) == shares(far, by_backend) == approx({"x": 0.25, "y": 0.75})


def test_backups_that_all_weigh_nothing_split_equally():
    both = [backend(pods("x", a=3), "x", 0), backend(pods("y", b=1), "y", 0)]
    assert shares(tiers(pool(WEB, both), "a")[2], by_backend) == approx({"x": 0.5, "y": 0.5})


def test_a_weightless_backup_serves_only_where_it_is_alone():
    both = [backend(pods("x", a=1), "x", 5), backend(pods("y", a=1, b=1), "y", 0)]
    _, _, near, far = tiers(pool(WEB, both), "a")
    assert shares(near, by_backend) == {"x": 1, "y": 0}
    assert shares(far, by_backend) == {"y": 1}


def test_an_address_in_two_tiers_is_kept_in_the_better_one():
    overlapping = backend([*pods(a=1), *pods("dr-", b=1)], "all")
    assert names(pool(WEB, overlapping), "b") == ["b1", "a1", "dr-b1"]


def test_starting_pods_wake_no_backup():
    starting = backend([pod("a1"), *unready("a2 a3 a4 b1 b2")])
    assert names(pool(starting, DR), "a") == ["a1", "dr-a1", "dr-b1"]


def test_below_the_ready_share_only_the_first_backup_tier_serves_beside_the_primary():
    def with_threshold(percent):
        web = backend([*pods(a=3), *unready("a4 a5 a6")], below_ready_percent=percent)
        return pool(web, DR, backend(pods("sorry-", a=1), "sorry"))

    assert names(with_threshold(50), "a")[0] == "a1 a2 a3"
    assert names(with_threshold(51), "a") == ["a1 a2 a3 dr-a1", "dr-b1", "sorry-a1"]
    assert shares(tiers(with_threshold(51), "a")[0], by_backend) == {"web": 0.75, "dr": 0.25}


def test_terminating_pods_stand_in_only_when_no_backend_has_a_ready_one():
    leaving = backend([*unready("a1 b1", terminating=True, serving=True), *unready("a2")])
    assert names(pool(leaving, DR), "a") == ["dr-a1", "dr-b1"]
    assert names(pool(leaving, backend([], "dr")), "b") == ["b1", "a1"]
    assert names(backend(unready("a1", terminating=True)), "a") == []


def test_backups_apply_behind_a_node_local_service():
    local = backend([pod("here", at("a", node="n1"))], mode=Mode.NODE_LOCAL)
    assert names(pool(local, DR), at("a", node="n2")) == ["dr-a1", "dr-b1"]


def test_a_called_up_backup_that_overlaps_its_primary_loads_every_pod_alike():
    web = backend(pods(a=4) + unready("a7 a8"), below_ready_percent=80)
    (only,) = tiers(pool(web, backend(pods(a=5), "all")), "a")
    assert shares(only, lambda _, e: e.address) == approx({f"a{n}": 0.2 for n in range(1, 6)})


def test_a_pod_of_two_backups_in_one_tier_gets_its_share_of_each():
    (only,) = tiers(pool(backend([]), [backend(pods(a=1), "x"), backend(pods(a=2), "y")]), "a")
    assert shares(only, lambda _, e: e.address) == approx({"a1": 0.75, "a2": 0.25})
