"""The access log service: proxies tell us what their clients got. Each worker has a stream."""

import asyncio
import time
from collections.abc import Callable

from xds.model.identity import Identity
from xds.model.limits import Limits
from xds.model.proxy import Proxy
from xds.protocol.access_logs import Entry, LogReader, read_logs
from xds.server.discovery import authorize
from xds.server.gate import Context, Rpc, proxies

_PATH = "/envoy.service.accesslog.v3.AccessLogService/StreamAccessLogs"
# Each second, shared equally by the streams. What is not read still counts, by weight.
_ENTRIES, _MESSAGES = 400, 500
_SAVED_SECONDS = 30  # of its share, that a quiet stream may spend at once
_FEWEST_ENTRIES, _MOST_ENTRIES = 2, 1500  # of one message
_LONGEST_PAUSE = 1.0


class AccessLogs:
    def __init__(self, limits: Limits, record: Callable[[Proxy, list[Entry]], None]) -> None:
        self._limits, self._record = limits, record
        self._streams = 0

    def rpcs(self) -> list[Rpc]:
        return [Rpc(_PATH, proxies, self._serve)]

    async def _serve(self, identity: Identity, context: Context) -> None:
        reader, proxy = LogReader(time.time()), None
        allowance, last = 0.0, time.monotonic() - _SAVED_SECONDS
        self._streams += 1
        try:
            while isinstance(data := await context.read(), bytes):
                message, now = read_logs(data), time.monotonic()
                proxy = proxy or authorize(identity, message.identifier.node, self._limits)
                share = _ENTRIES / self._streams
                allowance = min(allowance + (now - last) * share, _SAVED_SECONDS * share)
                most = max(min(int(allowance), _MOST_ENTRIES), _FEWEST_ENTRIES)
                entries = reader.entries(message, most, time.time())
                allowance, last = max(allowance - len(entries), 0), now
                self._record(proxy, entries)
                del data, message, entries
                # A proxy that is held back drops entries, and delays no request.
                await asyncio.sleep(min(self._streams / _MESSAGES, _LONGEST_PAUSE))
        finally:
            self._streams -= 1
