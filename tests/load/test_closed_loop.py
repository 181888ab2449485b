"""Automatic drains and Balanced against simulated zones. `bench.traffic.simulation` runs more."""

from dataclasses import replace

import pytest

from bench.traffic.model import STEP, Fault, Simulation, World
from bench.traffic.simulation import KINDS, faulty_run, healthy_run, relapses

ERRORS, SLOW = Fault((0,), failing=0.5, end=70), Fault((0,), slower=10, end=70)


def run(fault, mode="Enabled", **world):
    return Simulation(World(fault=fault, **{"seconds": 90} | world), mode, seed=1).run()


@pytest.mark.parametrize(
    ("fault", "world", "most"),
    [
        (ERRORS, {}, 0.03),
        (SLOW, {}, 0.08),
        (Fault((0,), hangs=True, end=70), {}, 0.06),
        (SLOW, {"timed": False}, 0.08),
        (ERRORS, {"mode": "Balanced"}, 0.03),
        (ERRORS, {"replicas": 2}, 0.03),
    ],
)
def test_traffic_leaves_a_broken_zone_but_for_a_probe_and_comes_home_by_steps(fault, world, most):
    trace = Simulation(World(fault=fault, seconds=90, **world), "Enabled", seed=1).run()
    percents = trace.percents(0)
    assert percents[int(40 / STEP)] >= 80
    assert max(percents) == 95
    assert trace.share(trace.bad, 40, 70) < most
    assert {80, 50} <= set(percents[int(70 / STEP) :])
    assert not any(percents[int(85 / STEP) :])


def test_a_weak_zone_keeps_what_it_can_bear():
    trace = run(Fault((0,), strength=0.5), utilization=0.62, seconds=150)
    assert trace.share(trace.bad, 40) < 0.1
    assert 0.05 < trace.share(trace.crossing, 40) < 0.25


def test_observe_says_what_it_would_do_and_moves_nothing_and_disabled_says_nothing():
    observed = run(ERRORS, "Observe")
    assert (observed.percents(0)[int(40 / STEP)], observed.percents(0)[-1]) == (95, 0)
    assert not any(observed.crossing)
    assert not any(run(ERRORS, "Disabled").percents(0))


@pytest.mark.parametrize("fault", [ERRORS, SLOW])
def test_nothing_moves_when_every_zone_is_bad_or_there_are_only_two_or_requests_are_few(fault):
    assert not any(run(replace(fault, zones=(0, 1, 2))).crossing)
    assert not any(run(fault, pods=(2, 2), rates=(50, 50)).crossing)
    assert not any(run(fault, rates=(0.3, 0.3, 0.3), utilization=0.1).crossing)


@pytest.mark.parametrize("fault", [ERRORS, SLOW])
def test_bad_requests_cost_one_short_trial(fault):
    trace = run(replace(fault, of_clients=True, end=200), seconds=200)
    drained = [percent for percent in trace.percents(0) if percent]
    assert set(drained) == {50}
    assert len(drained) * STEP < 6


def test_a_drain_that_overloads_the_other_zones_is_undone():
    on, off = (
        run(replace(ERRORS, end=200), m, utilization=0.85, seconds=200)
        for m in ("Enabled", "Disabled")
    )
    assert on.share(on.bad, 30) < off.share(off.bad, 30) + 0.02
    assert max(on.percents(0)[int(60 / STEP) :]) < 50
    assert relapses(on, 0) <= 4


@pytest.mark.parametrize("seed", range(2 * len(KINDS)))
def test_a_random_fault_ends_no_worse_and_does_not_oscillate(seed):
    assert list(faulty_run(seed).broken_rules()) == []


@pytest.mark.parametrize("seed", range(3))
def test_healthy_noisy_traffic_drains_nothing(seed):
    assert healthy_run(seed, seconds=400)


def test_a_drain_that_found_no_room_is_not_followed_by_another_zones():
    assert list(faulty_run(1103).broken_rules()) == []
