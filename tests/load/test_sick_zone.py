"""A sick zone through real Envoys in three zones, counted at the pods."""

import time

import pytest

from bench.traffic.patients import Ailment
from bench.traffic.ward import OBSERVE, OURS, Scene, Ward
from tests.support.server import eventually


def kept(ward, method, seconds=2):
    now = time.monotonic()
    return ward.kept(method, now - seconds, now)


@pytest.mark.slow
def test_a_slow_zone_is_drained_stays_so_over_a_restart_and_comes_home():
    """Only Envoy's own timing shows it: these pods answer every request, and say nothing."""
    with Ward(Scene("", Ailment(slower=20), workers=64), [OURS, OBSERVE]) as ward:
        (server,) = ward.servers

        def drained(mode):
            labels = {"zone": "zone-a", "mode": mode, "evidence": "latency"}
            return server.metric("zonewise_zone_drain_ratio", **labels)

        onset = ward.set_sick(True)
        eventually(lambda: drained("enforced") == drained("observed") == 0.95, 90)
        eventually(lambda: kept(ward, OURS) < 0.15, 60)

        server.kill()
        killed = time.monotonic()
        server.start()
        eventually(lambda: server.metric("zonewise_proxies") == 3, 90)
        time.sleep(2)
        seconds = range(int(time.monotonic() - killed))
        assert max(ward.kept(OURS, killed + n, killed + n + 1) for n in seconds) < 0.4

        ward.set_sick(False)
        eventually(lambda: not server.metric("zonewise_zone_drain_ratio", mode="enforced"), 90)
        eventually(lambda: kept(ward, OURS) > 0.8, 60)
        assert ward.shares(OBSERVE, onset, time.monotonic()).cross_zone == 0
