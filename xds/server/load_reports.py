"""The load reporting service: proxies tell us where their requests went."""

import asyncio
import time

from xds.load.demand import LiveDemand
from xds.model.identity import Identity
from xds.model.limits import Limits
from xds.protocol.load_reports import ask_for_reports, read_report
from xds.server.discovery import authorize
from xds.server.gate import Context, Rpc, proxies

_PATH = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"
_LEAST_PAUSE = 0.25  # seconds between the reports that are read from one stream


class LoadReports:
    def __init__(self, demand: LiveDemand, limits: Limits) -> None:
        self._demand = demand
        self._limits = limits

    def rpcs(self) -> list[Rpc]:
        return [Rpc(_PATH, proxies, self._serve)]

    async def _serve(self, identity: Identity, context: Context) -> None:
        data = await context.read()
        if not isinstance(data, bytes):
            return
        node, _ = read_report(data, self._limits)
        audience = authorize(identity, node, self._limits).audience
        del data, node  # a Node is large, and a stream lasts
        reporter = object()
        interval = 0
        try:
            while True:
                # Only when it is well off, or a fleet at a threshold would be told back and forth.
                if not interval / 2 < self._demand.interval < interval * 2:
                    interval = self._demand.interval
                    await context.write(ask_for_reports(interval))
                if not isinstance(data := await context.read(), bytes):
                    return
                _, readings = read_report(data, self._limits)
                self._demand.report(reporter, audience, readings, time.monotonic(), interval)
                del data, readings, _
                await asyncio.sleep(_LEAST_PAUSE)
        finally:
            self._demand.store.forget(reporter)
