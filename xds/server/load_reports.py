"""The load reporting service: proxies tell us where their requests went."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

from xds.load.demand import LiveDemand
from xds.model.identity import Identity
from xds.model.limits import Limits
from xds.protocol.load_reports import ask_for_reports, read_report
from xds.server.discovery import authorize
from xds.server.gate import Context, Rpc, proxies

_PATH = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"
_LEAST_PAUSE = 0.25  # seconds between the reports that are read from one stream
_MOST_OF_A_CORE = 0.25  # even from proxies that report more often than they are told to
_LONGEST_YIELD = 0.2  # seconds that one report waits for configuration to go out
_ARRIVAL_GAP, _LONGEST_ARRIVAL = 1.5, 15  # seconds


class LoadReports:
    def __init__(
        self, demand: LiveDemand, limits: Limits, crowded: Callable[[], bool] = lambda: False
    ) -> None:
        """`crowded` says that configuration is waiting to be written."""
        self._demand = demand
        self._limits = limits
        self._crowded = crowded
        self._lock = asyncio.Lock()
        self._seldom = asyncio.Lock()  # so at most one such report is ahead of a prompt one
        self._free_at = self._joined_at = 0.0

    def rpcs(self) -> list[Rpc]:
        return [Rpc(_PATH, proxies, self._serve)]

    async def _serve(self, identity: Identity, context: Context) -> None:
        data = await context.read()
        if not isinstance(data, bytes):
            return
        node, _ = read_report(data, self._limits)
        proxy = authorize(identity, node, self._limits)
        audience, name = proxy.audience, f"{proxy.cluster} {proxy.id}"
        del data, node, proxy, _  # a Node is large, and a stream lasts
        demand, reporter = self._demand, object()
        demand.join(reporter, audience, time.monotonic())
        try:
            await self._fleet_complete(reporter)
            # A fleet connects all at once, and must not go on to report all at once.
            told = random.randint(1, demand.schedule.interval(reporter))
            await context.write(ask_for_reports(told))
            while isinstance(data := await context.read(), bytes):
                came = time.monotonic()
                prompt = told <= demand.schedule.prompt + 2
                async with nullcontext() if prompt else self._seldom, self._turn():
                    readings = read_report(data, self._limits)[1]
                    demand.report(reporter, audience, readings, came, told, name, len(data))
                del data, readings
                # Only when it is well off, or a fleet at a threshold would be told back and forth.
                if not 0.8 * told <= (interval := demand.schedule.interval(reporter)) <= 1.2 * told:
                    told = round(interval * random.uniform(0.85, 1.15))
                    await context.write(ask_for_reports(told))
                await asyncio.sleep(came + _LEAST_PAUSE - time.monotonic())
        finally:
            demand.leave(reporter)

    async def _fleet_complete(self, reporter: object) -> None:
        """A long interval follows from the size of the fleet, so it waits for the last to join."""
        schedule = self._demand.schedule
        self._joined_at = now = time.monotonic()
        give_up = now + _LONGEST_ARRIVAL
        while schedule.interval(reporter) > schedule.prompt + 2:
            if (wait := min(self._joined_at + _ARRIVAL_GAP, give_up) - time.monotonic()) <= 0:
                return
            await asyncio.sleep(wait)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """One report at a time, with the loop left free between them, and after configuration."""
        async with self._lock:
            if (wait := self._free_at - time.monotonic()) > 0.005:
                await asyncio.sleep(wait)
            give_up = time.monotonic() + _LONGEST_YIELD
            while self._crowded() and time.monotonic() < give_up:
                await asyncio.sleep(0.05)
            start, cpu = max(self._free_at, time.monotonic()), time.thread_time()
            try:
                yield
            finally:
                self._free_at = start + (time.thread_time() - cpu) / _MOST_OF_A_CORE
