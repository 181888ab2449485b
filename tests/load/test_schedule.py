"""How often proxies are told to report."""

from collections import Counter

import pytest

from xds.load.schedule import Schedule, work_of


def fleet(proxies, work, rounds=3, schedule=None, now=0):
    schedule = Schedule() if schedule is None else schedule
    for _ in range(rounds):
        for n in range(proxies):
            schedule.note(n, n % 3, work, now)
    return schedule, [schedule.interval(n) for n in range(proxies)]


def fast_ones(schedule, intervals):
    return {n for n, seconds in enumerate(intervals) if seconds == schedule.fast}


def test_a_small_fleet_reports_every_second():
    assert set(fleet(30, work_of(20, 65_000))[1]) == {1}


@pytest.mark.parametrize(("routes", "proxies", "share"), [(1000, 200, 0.05), (3000, 500, 0.1)])
def test_a_large_fleet_costs_a_fixed_share_and_each_zone_has_fast_proxies(routes, proxies, share):
    work = work_of(routes * 3 // 10, 61_000 + 100 * routes)
    schedule, intervals = fleet(proxies, work)
    assert sum(work / seconds for seconds in intervals) / 1e6 < share
    assert Counter(n % 3 for n in fast_ones(schedule, intervals)) == {0: 3, 1: 3, 2: 3}
    assert schedule.fast <= 5


def test_proxies_take_turns_and_one_that_leaves_is_replaced():
    schedule, intervals = fleet(200, 5000)
    first = fast_ones(schedule, intervals)
    second = fast_ones(*fleet(200, 5000, 1, schedule, now=61))
    assert len(second) == len(first)
    assert not first & second
    schedule.leave(min(second))
    assert len(fast_ones(*fleet(200, 5000, 1, schedule, now=62))) == len(first)


def test_a_drain_gets_more_fast_proxies_but_only_for_a_time():
    schedule, _ = fleet(200, 5000)
    counts = []
    for _ in range(200):
        schedule.tick(hurry=True)
        counts.append(len(fast_ones(*fleet(200, 5000, 1, schedule))))
    assert counts[:30] == [27] * 30
    assert counts[40:].count(9) > 140


def test_a_fleet_with_many_clusters_reports_slow_before_its_first_report():
    def interval(clusters):
        schedule = Schedule()
        schedule.expect(clusters)
        return max(fleet(200, None, 1, schedule)[1])

    known = max(fleet(200, work_of(300, 160_000))[1])
    assert interval(1000) == pytest.approx(known, rel=0.15)
    assert interval(10) < known / 5
