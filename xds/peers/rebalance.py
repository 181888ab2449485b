"""Evens out proxies among replicas: one that has too many hangs up on a few at a time.

A proxy keeps its configuration meanwhile, and its next connection may go to any replica.
"""

import asyncio
import logging
import os
import random
import socket
from collections.abc import Collection, Sequence
from contextlib import suppress
from math import ceil
from statistics import fmean
from urllib.parse import unquote
from uuid import uuid4

import grpc
import msgspec

from xds.model.address import Address
from xds.model.identity import Identity
from xds.peers.replicas import addresses_of, channel_to
from xds.server.connection import Connection
from xds.server.gate import Context, Rpc, peers
from xds.server.tls import Certificates

log = logging.getLogger(__name__)

_PATH = "/zonewise.v1alpha1.Peers/GetStreams"
_TOLERANCE = 0.1  # over the mean, and one stream more
_MOST_AT_ONCE = 0.05  # of this replica's streams
# In seconds.
_PERIOD, _LONGEST_PERIOD = 5.0, 600.0
_DEADLINE = 2
_SETTLING = 2  # for those that were sent away to connect again


class _Streams(msgspec.Struct):
    replica: str
    count: int
    ready: bool


def surplus(own: int, others: Sequence[int]) -> int:
    """How many streams to end in this round."""
    mean = fmean([own, *others])
    if own <= mean * (1 + _TOLERANCE) + 1:
        return 0
    return min(int(own - mean), max(2, ceil(own * _MOST_AT_ONCE)))


class Rebalancer:
    def __init__(self, connections: Collection[Connection], ready: asyncio.Event) -> None:
        self._connections = connections
        self._ready = ready
        self._replica = uuid4().hex

    def rpcs(self) -> list[Rpc]:
        return [Rpc(_PATH, peers, self._answer)]

    async def run(self, name: Address, certificates: Certificates | None) -> None:
        """`name` resolves to every replica."""
        period = _PERIOD
        while True:
            await asyncio.sleep(period - _SETTLING)
            others = await self._count_others(name, certificates) if self._connections else []
            before = len(self._connections)
            leaving = self._choose(surplus(before, others))
            if leaving:
                log.info("ending %d of %d streams; peers have %s", len(leaving), before, others)
                _hang_up(leaving)
            await asyncio.sleep(_SETTLING)
            # With session affinity, say, they all come back, and asking often would only cost.
            futile = leaving and len(self._connections) >= before
            period = min(1.5 * period, _LONGEST_PERIOD) if futile else _PERIOD

    def _choose(self, count: int) -> set[str]:
        """Only Envoys with no update under way. A gRPC client may fail calls with no server."""
        if not count:
            return set()
        settled = [
            each.address
            for each in self._connections
            if each.proxy.user_agent == "envoy" and not each.stream.owing
        ]
        return set(random.sample(settled, min(count, len(settled))))

    async def _answer(self, _: Identity, context: Context) -> None:
        await context.read()
        streams = _Streams(self._replica, len(self._connections), self._ready.is_set())
        await context.write(msgspec.json.encode(streams))

    async def _count_others(self, name: Address, certificates: Certificates | None) -> list[int]:
        """A replica that is not ready, or does not answer, could not take a proxy either."""
        try:
            addresses = await addresses_of(name)
        except (OSError, UnicodeError):
            return []
        answers = await asyncio.gather(*(_ask(address, certificates) for address in addresses))
        counts = {each.replica: each.count for each in answers if each and each.ready}
        return [count for replica, count in counts.items() if replica != self._replica]


async def _ask(address: Address, certificates: Certificates | None) -> _Streams | None:
    try:
        async with channel_to(address, certificates) as channel:
            call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_PATH)
            return msgspec.json.decode(await call(b"", timeout=_DEADLINE), type=_Streams)
    except (grpc.aio.AioRpcError, msgspec.DecodeError):
        return None


def _hang_up(clients: Collection[str]) -> None:
    """Takes addresses as gRPC writes them, such as `ipv4:192.0.2.7:40000`.

    Ending only the stream would not do: behind a Service, Envoy opens the next one on the same
    connection. grpcio cannot close one connection, so its socket is found and shut down.
    """
    wanted = {unquote(client).partition(":")[2] for client in clients}
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):  # it is no connected socket, or is closed by now
            copy = os.dup(int(descriptor))
            try:
                connection = socket.socket(fileno=copy)
            except OSError:
                os.close(copy)
                raise
            with connection:
                peer = connection.getpeername()
                host, port, *_ = peer if isinstance(peer, tuple) else ("", 0)
                if str(Address(host.removeprefix("::ffff:"), port)) in wanted:
                    connection.shutdown(socket.SHUT_RDWR)
