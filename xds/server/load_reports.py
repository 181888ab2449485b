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
from xds.snapshots.arrivals import Arrivals

_PATH = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"
_LEAST_PAUSE = 0.25  # seconds between the reports that are read from one stream
_MOST_OF_A_CORE = 0.25  # even from proxies that report more often than they are told to
_LONGEST_YIELD = 0.2  # seconds that one report waits for configuration to go out


class LoadReports:
    def __init__(
        self,
        demand: LiveDemand,
        limits: Limits,
        arrivals: Arrivals,
        pushing: Callable[[], bool] = lambda: False,
    ) -> None:
        """Serves load reports. `pushing` says that configuration is waiting to be written."""
        self._demand = demand
        self._limits = limits
        self._arrivals = arrivals
        self._pushing = pushing
        self._lock = asyncio.Lock()
        self._slow = asyncio.Lock()  # so at most one slow report is ahead of a fast one
        self._free_at = 0.0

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
        self._arrivals.note()
        try:
            # A long interval follows from the size of the fleet, so it waits for the last to join.
            if demand.schedule.interval(reporter) > demand.schedule.fast + 2:
                await self._arrivals.ended()
            # A fleet connects all at once, and must not go on to report all at once.
            told = random.randint(1, demand.schedule.interval(reporter))
            by_pod = demand.schedule.is_fast(reporter)
            await context.write(ask_for_reports(told, by_pod))
            while isinstance(data := await context.read(), bytes):
                came = time.monotonic()
                fast = told <= demand.schedule.fast + 2
                async with nullcontext() if fast else self._slow, self._turn():
                    readings = read_report(data, self._limits)[1]
                    demand.report(reporter, audience, readings, came, told, name, len(data))
                del data, readings
                # Only when it is well off, or a fleet at a threshold would be told back and forth.
                interval, wanted = (
                    demand.schedule.interval(reporter),
                    demand.schedule.is_fast(reporter),
                )
                if wanted != by_pod or not 0.8 * told <= interval <= 1.2 * told:
                    told, by_pod = round(interval * random.uniform(0.85, 1.15)), wanted
                    await context.write(ask_for_reports(told, by_pod))
                await asyncio.sleep(came + _LEAST_PAUSE - time.monotonic())
        finally:
            demand.leave(reporter)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Admits one report at a time, after configuration, with the loop left free between."""
        async with self._lock:
            if (wait := self._free_at - time.monotonic()) > 0.005:
                await asyncio.sleep(wait)
            give_up = time.monotonic() + _LONGEST_YIELD
            while self._pushing() and time.monotonic() < give_up:
                await asyncio.sleep(0.05)
            start, cpu = max(self._free_at, time.monotonic()), time.thread_time()
            try:
                yield
            finally:
                self._free_at = start + (time.thread_time() - cpu) / _MOST_OF_A_CORE
