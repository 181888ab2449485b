import asyncio
from itertools import groupby

from xds.server import time_slices
from xds.server.time_slices import TimeSlices


async def test_a_fleet_passes_in_order_and_a_few_in_each_turn_of_the_loop(monkeypatch):
    class Clock:
        now, turn = 0.0, 0

        @classmethod
        def monotonic(cls):
            return cls.now

    async def request(number):
        await slices.turn()
        Clock.now += 0.003
        passed.append((number, Clock.turn))

    monkeypatch.setattr(time_slices, "time", Clock)
    slices, passed = TimeSlices(), []
    fleet = asyncio.gather(*map(request, range(200)))
    while not fleet.done() and Clock.turn < 10_000:
        Clock.turn += 1
        await asyncio.sleep(0)
    assert [number for number, _ in passed] == list(range(200))
    assert max(len(list(together)) for _, together in groupby(turn for _, turn in passed)) <= 8
