import asyncio

import pytest

from tests.support.client import EDS
from tests.support.objects import changes, endpoint, endpoint_slice, service
from tests.support.wire import Plane
from xds.graph.view import Change
from xds.kube.core import EndpointSlice
from xds.model.demand import ProxyCounts
from xds.reconcile.pacer import Pacer
from xds.snapshots.arrivals import QUIET_SECONDS, Arrivals


def storm(pacer, rounds, cost, urgent=False):
    """Back-to-back rounds on a made-up clock. Returns the time and the CPU that they took."""
    now = cpu = 0.0
    for _ in range(rounds):
        now += pacer.delays(now, cpu)[urgent] + cost
        cpu += cost
    return now, cpu


def test_the_first_changes_wait_for_nothing():
    assert storm(Pacer(), 5, 0.25) == (1.25, 1.25)


@pytest.mark.parametrize("urgent", [False, True])
@pytest.mark.parametrize("cost", [0.01, 0.3, 0.8, 1.1])
def test_a_storm_gets_about_half_a_core(cost, urgent):
    now, cpu = storm(Pacer(), int(200 / cost), cost, urgent)
    assert 0.45 < cpu / now < 0.55


def test_lost_endpoints_go_first_in_a_storm_and_quiet_forgives_it():
    pacer = Pacer()
    now, cpu = storm(pacer, 100, 0.1)
    usual, urgent = pacer.delays(now, cpu)
    assert usual > urgent == 0
    assert pacer.delays(now + 5, cpu) == (0, 0)


async def test_a_paced_round_merges_additions_and_starts_at_once_for_a_loss(monkeypatch):
    def pods(*numbers):
        return changes(endpoint_slice("web", [endpoint(f"127.0.0.{n}") for n in numbers]))

    plane = Plane()
    plane.submit(pods(1))
    monkeypatch.setattr(Pacer, "delays", lambda *_: (3600, 0))
    reconciler, before = plane.reconciler, plane.reconciler.rounds
    running = asyncio.create_task(reconciler.run())
    for batch, rounds in ((pods(1, 2), 0), (pods(1, 2, 3), 0), (pods(2, 3), 1)):
        reconciler.submit(batch)
        for _ in range(20):
            await asyncio.sleep(0)
        assert reconciler.rounds - before == rounds
    running.cancel()


async def test_a_large_round_pauses_and_is_published_as_a_whole(monkeypatch):
    def pods(address):
        return [endpoint_slice(f"s{number}", [endpoint(address)]) for number in range(50)]

    monkeypatch.setattr("xds.reconcile.reconciler._STRETCH_SECONDS", 0.0002)
    plane = Plane(*(service(f"s{number}") for number in range(50)), *pods("127.0.0.1"))
    wire = plane.connect(True)
    wire.subscribe(EDS, *(f"shop/s{number}:80" for number in range(50)))
    wire.reply(EDS)
    running = asyncio.create_task(plane.reconciler.run())
    plane.reconciler.submit(changes(*pods("127.0.0.2")))
    paused = False
    async with asyncio.timeout(60):
        while not (replies := wire.replies()):
            paused |= not plane.cache.settled.is_set()
            await asyncio.sleep(0)
    running.cancel()
    assert paused
    assert [len(reply.resources) for reply in replies] == [50]


async def test_demand_waits_for_an_arriving_fleet_and_endpoints_do_not():
    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    plane = Plane()
    now = 0
    plane.cache.arrivals = Arrivals(lambda: now)
    plane.cache.arrivals.note()
    running = asyncio.create_task(plane.reconciler.run())
    counts = [Change(ProxyCounts, (number,), ProxyCounts(())) for number in range(100)]
    plane.reconciler.submit([*counts, *changes(endpoint_slice("web", []))])
    await until(lambda: plane.graph.all(EndpointSlice))
    assert plane.graph.all(ProxyCounts) == ()
    now = QUIET_SECONDS
    await until(lambda: len(plane.graph.all(ProxyCounts)) == 100)
    running.cancel()
