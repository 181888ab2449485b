import asyncio

import pytest

from xds.server import semaphore
from xds.server.semaphore import WeightedSemaphore


class Crowd:
    def __init__(self, places):
        self.semaphore = WeightedSemaphore(places)
        self.inside, self.tasks = [], {}

    async def arrive(self, **sizes):
        for name, size in sizes.items():
            self.tasks[name] = asyncio.create_task(self._stay(name, size))
        return await self._settled()

    async def leave(self, *names):
        for name in names:
            self.tasks.pop(name).cancel()
        return await self._settled()

    async def _stay(self, name, size):
        async with self.semaphore.turn(size):
            self.inside.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.inside.remove(name)

    async def _settled(self):
        for _ in range(5):
            await asyncio.sleep(0)
        return "".join(self.inside)


@pytest.fixture
async def crowd(monkeypatch):
    monkeypatch.setattr(semaphore, "_TIMEOUT_SECONDS", 600)
    crowd = Crowd(10)
    yield crowd
    await crowd.leave(*crowd.tasks)


async def test_places_are_given_in_order_and_by_size(crowd):
    assert await crowd.arrive(a=6, b=4, c=3, d=3, e=1) == "ab"
    assert crowd.semaphore.has_waiters()
    assert await crowd.leave("a") == "bcd"
    assert await crowd.leave("c") == "bde"
    assert not crowd.semaphore.has_waiters()


async def test_a_message_larger_than_all_places_passes(crowd):
    assert await crowd.arrive(a=500, b=1) == "a"
    assert await crowd.leave("a") == "b"


async def test_one_that_gives_up_takes_no_place_with_it(crowd):
    assert await crowd.arrive(a=10, b=10, c=10, d=10, e=10) == "a"
    assert await crowd.leave("b") == "a"
    crowd.tasks.pop("a").cancel()
    await asyncio.sleep(0)  # c is given a's places, and has yet to hear of it
    assert await crowd.leave("c") == "d"


async def test_the_slow_give_up_their_places_once(crowd, monkeypatch):
    monkeypatch.setattr(semaphore, "_TIMEOUT_SECONDS", 0.01)
    await crowd.arrive(a=10)
    monkeypatch.setattr(semaphore, "_TIMEOUT_SECONDS", 600)
    await crowd.arrive(b=10, c=10)
    async with asyncio.timeout(30):
        while crowd.inside != ["a", "b"]:
            await asyncio.sleep(0.01)
    assert await crowd.leave("a") == "b"
