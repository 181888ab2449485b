"""One proxy's stream: moves bytes between gRPC and the protocol state."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from xds.graph.warming import pause, warmed
from xds.model.limits import Limits, OverLimit
from xds.model.proxy import Proxy
from xds.model.resource import Resource, ResourceType
from xds.protocol.requests import Request
from xds.protocol.responses import Responses
from xds.protocol.stream import Rejection, Stream
from xds.resources.catalog import audience_for
from xds.resources.warm_up import subscribed
from xds.server.counters import Counters
from xds.server.gate import Context
from xds.server.semaphore import WeightedSemaphore
from xds.server.time_slices import TimeSlices
from xds.snapshots.cache import SnapshotCache
from xds.snapshots.feed import FeedKey
from xds.snapshots.snapshot import NodeSnapshot
from xds.translate.envoy_gateway.gateways import is_theirs

log = logging.getLogger(__name__)

_KINDS = {kind.value: kind for kind in ResourceType}
_BURST_SECONDS = 10
_LARGE_RESPONSE = 32 << 10


@dataclass
class Shared:
    """What all connections use together."""

    cache: SnapshotCache
    limits: Limits
    counters: Counters
    changed_at: Callable[[], float]  # when the change now being published came in
    responses: Responses = field(default_factory=Responses)
    large_writes: WeightedSemaphore = field(
        default_factory=lambda: WeightedSemaphore(8 << 20)
    )  # bytes
    first_reads: WeightedSemaphore = field(default_factory=lambda: WeightedSemaphore(64))
    # Held to compute for a new audience, so that the rest of its proxies find the result.
    computing: asyncio.Lock = field(default_factory=asyncio.Lock)
    opening: TimeSlices = field(default_factory=TimeSlices)

    def busy(self) -> bool:
        """Whether proxies wait for configuration, which goes ahead of reports of any kind."""
        return (
            self.large_writes.has_waiters() or self.computing.locked() or self.opening.has_waiters()
        )


class Connection:
    def __init__(self, shared: Shared, proxy: Proxy, delta: bool, address: str) -> None:
        self.proxy = proxy
        self.address = address
        self.connected_at = time.time()
        # On the monotonic clock: its last request, or the first response that followed it.
        self.silent_since = time.monotonic()
        self._spoke_last = True
        self.last_rejection: tuple[float, Rejection] | None = None  # with its time
        self.snapshot = NodeSnapshot(shared.cache, proxy, self._changed, self._forbidden)
        gateway = proxy.audience.gateway
        # A proxy of Envoy Gateway has a stream for each cluster.
        self.one_of_many = gateway is not None and shared.cache.cells.derive(is_theirs, gateway)
        expects_routes = proxy.user_agent == "envoy" and bool(gateway) and not self.one_of_many
        self.stream = Stream(self.snapshot, shared.responses, shared.limits, delta, expects_routes)
        self._shared = shared
        self._wake: asyncio.Future[None] | None = None
        self._behind_since = 0.0
        self._finishing = False
        self._allowance = float(shared.limits.requests_per_second * _BURST_SECONDS)
        self._allowance_at = time.monotonic()

    async def open(self, request: Request) -> None:
        """Receives the first request of a type, which is costly, without stalling the loop."""
        cache, kind = self._shared.cache, _KINDS.get(request.type_url)
        cache.arrivals.note()
        if kind and not cache.serves(kind, audience_for(kind, self.snapshot.audience)):
            async with self._shared.computing:
                audience = audience_for(kind, self.snapshot.audience)
                if not cache.serves(kind, audience):
                    names = request.names.union(request.subscribe) - {"*"}
                    cache.check_room(FeedKey(kind, audience, names))
                    async with warmed(cache.cells, subscribed, kind, audience, names):
                        await pause()
                        await self.receive_when_settled(request)
                    await pause()  # its response is encoded before the next audience begins
                    cache.arrivals.note()
                    return
        await self._shared.opening.turn()
        while not cache.settled.is_set():
            await cache.settled.wait()
            await self._shared.opening.turn()
        cache.arrivals.note()
        self.receive(request)

    async def receive_when_settled(self, request: Request) -> None:
        while not self._shared.cache.settled.is_set():
            await self._shared.cache.settled.wait()
        self.receive(request)

    def receive(self, request: Request) -> None:
        self.silent_since = now = time.monotonic()
        self._spoke_last = True
        self._allowance -= 1
        if self._allowance < 0:
            self._replenish(now)
        if rejection := self.stream.receive(request, now):
            self._rejected(rejection)
        if self.stream.owing:
            self._wake_writer()

    def finish(self) -> None:
        """Notes that the client will send no more, so `write` returns once it is answered."""
        self._finishing = True
        self._wake_writer()

    async def write(self, context: Context) -> None:
        loop = asyncio.get_running_loop()
        stream, counters = self.stream, self._shared.counters
        while True:
            # Asked even when nothing is owed, since only that clears a deadline that has passed.
            if response := stream.respond(now := time.monotonic()):
                size = len(response.body)
                counters.responses += 1
                counters.response_bytes += size
                self._allowance += 1
                if self._spoke_last:
                    self.silent_since, self._spoke_last = now, False
                if self._behind_since:
                    counters.pushed(now - self._behind_since)
                    self._behind_since = 0.0
                if size < _LARGE_RESPONSE:
                    await context.write(response.encode())
                else:
                    async with self._shared.large_writes.turn(size):
                        await context.write(response.encode())
                if stream.owing:
                    continue
            response = None
            if self._finishing:
                return
            self._wake = loop.create_future()
            deadline = stream.deadline
            # Not `call_at`: the loop's clock need not be ours.
            timer = deadline and loop.call_later(deadline - time.monotonic(), self._wake_writer)
            try:
                await self._wake
            finally:
                if timer:
                    timer.cancel()

    def close(self) -> None:
        self.snapshot.close()
        self.stream.subscriptions.clear()

    def _changed(
        self, kind: ResourceType, names: frozenset[str], gone: Mapping[str, Resource]
    ) -> None:
        self.stream.changed(kind, names, gone)
        self._behind_since = self._behind_since or self._shared.changed_at()
        self._wake_writer()

    def _wake_writer(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    def _replenish(self, now: float) -> None:
        rate = self._shared.limits.requests_per_second
        self._allowance += min(now - self._allowance_at, _BURST_SECONDS) * rate
        self._allowance_at = now
        if self._allowance < 0:
            raise OverLimit("rate", f"over {rate} requests a second on one stream")

    def _rejected(self, rejection: Rejection) -> None:
        self._shared.counters.rejections[rejection.kind.label] += 1
        repeated = self.last_rejection and self.last_rejection[1] == rejection
        self.last_rejection = (time.time(), rejection)
        if not repeated:
            kind, version, message = rejection.kind.label, rejection.version, rejection.message
            log.warning("proxy %r rejected %s %s: %r", self.proxy.id, kind, version, message)

    def _forbidden(self, names: frozenset[str]) -> None:
        self._shared.counters.refusals["namespace"] += len(names)
        log.warning(
            "refused proxy %r %d names outside its certificate's namespaces, such as %r",
            self.proxy.id,
            len(names),
            min(names),
        )
