"""Finds proxies that keep reconnecting without ever answering an update.

Such a proxy has no stream that lasts long enough to look stuck, and it sends no NACK.
"""

import logging
import time
from collections.abc import Callable

from cachetools import TTLCache

from xds.model.problem import Problem
from xds.model.proxy import Proxy

log = logging.getLogger(__name__)

STREAMS_IN_A_LOOP = 5
FORGET_SECONDS = 90  # Envoy waits up to 30 s between attempts, and may try other replicas
_MOST_PROXIES = 10_000
_IDS_SHOWN = 3


class ReconnectLoops:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        # By a proxy's id and host: how many of its streams in a row ended unanswered.
        self._unanswered: TTLCache[tuple[str, str], int]
        self._unanswered = TTLCache(_MOST_PROXIES, FORGET_SECONDS, clock)

    def stream_ended(self, proxy: Proxy, address: str, answered: bool) -> None:
        """Counts a stream's end. `answered`: each type that it asked for had an ACK or a NACK."""
        key = proxy.id, address.rpartition(":")[0]
        count = self._unanswered.pop(key, 0) + 1
        if answered:
            return
        self._unanswered[key] = count
        if count == STREAMS_IN_A_LOOP:
            log.warning("proxy %r at %s keeps reconnecting without an ACK", proxy.id, address)

    def proxy_ids(self) -> list[str]:
        """The proxies that are in a loop now."""
        counts = self._unanswered
        return sorted(key[0] for key in list(counts) if counts.get(key, 0) >= STREAMS_IN_A_LOOP)

    def problems(self) -> list[Problem]:
        if not (ids := self.proxy_ids()):
            return []
        named = ", ".join(map(repr, ids[:_IDS_SHOWN]))
        more = f" and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else ""
        cause = "proxies keep reconnecting without an ACK, and so get no updates"
        return [Problem(f"{cause}: {named}{more}. Their logs say why each stream ends")]
