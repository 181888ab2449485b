"""Short runs of bench/traffic: real Envoys in three zones, counted at the pods."""

import json
from itertools import pairwise

import pytest

from bench.traffic.rig import Rig
from bench.traffic.scenes import ramp_shares
from tests.support.optimum import least_cross_zone
from tests.support.server import eventually


def measured_rate(rig):
    _, body = rig.servers[0].get("/explain?backend=shop/web:80&zone=zone-a")
    return json.loads(body)["backends"][0]["demand"][0]["requests_per_second"] or 0


@pytest.mark.slow
def test_balanced_follows_demand_that_two_replicas_each_see_a_part_of():
    layout, rates = (1, 5, 6), (294, 84, 42)
    best = least_cross_zone(layout, rates)
    with Rig(layout, {"mode": "Balanced"}, replicas=2) as rig:
        rig.send(rates)
        rig.wait_for(lambda s: abs(s.cross_zone() - best) < 0.02 and s.hottest_pod < 1.15)
        assert rig.failures == 0


@pytest.mark.slow
def test_traffic_stays_in_a_zone_below_its_capacity_and_the_excess_crosses():
    with Rig((4, 4, 4), {"mode": "Balanced", "balanced": {"maxRequestsPerEndpoint": 50}}) as rig:
        rig.send((150, 20, 20))
        eventually(lambda: measured_rate(rig) > 100, 90)
        rig.wait_for(lambda sample: sample.cross_zone() == 0, window=1)
        rig.send((300, 20, 20))
        rig.wait_for(lambda sample: abs(sample.cross_zone("zone-a") - 1 / 3) < 0.02)
        assert rig.failures == 0


@pytest.mark.slow
def test_a_returning_primary_takes_its_traffic_back_with_no_burst():
    shares, failures = ramp_shares(6, backup=True, steps=3)
    assert shares[0] < 0.5
    assert all(before < after for before, after in pairwise(shares))
    assert shares[-1] > 0.8
    assert failures == 0
