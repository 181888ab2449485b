"""Finds the other replicas by a DNS name, and keeps asking each for its state."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import grpc
import msgspec

from xds.model.address import Address
from xds.model.identity import PEER_NAME
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.peers.service import PATH
from xds.server.tls import Certificates

log = logging.getLogger(__name__)

_UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
_MAX_REPLICAS = 64
_MAX_ANSWER_BYTES = 64 << 20
# In seconds.
_DEADLINE = 2
_LOOK_UP_EVERY = 5
_WAIT_AT_START = 3


class PeerClient:
    def __init__(
        self,
        exchange: Exchange,
        name: Address,
        certificates: Certificates | None,
        leading: Callable[[], bool] = lambda: False,
    ) -> None:
        """`leading` says that this replica writes status, and so asks each second."""
        self._exchange = exchange
        self._name = name
        self._certificates = certificates
        self._leading = leading
        self._followers: dict[Address, asyncio.Task[None]] = {}
        self._resolves = True
        self._unasked: set[Address] = set()
        self._all_asked = asyncio.Event()

    async def run(self) -> None:
        """Follows each peer in a task of its own, so that a frozen one delays no other."""
        async with asyncio.TaskGroup() as group:
            while True:
                addresses = await self._look_up()
                for address in self._followers.keys() - addresses:
                    self._followers.pop(address).cancel()
                for address in addresses - self._followers.keys():
                    self._unasked.add(address)
                    self._followers[address] = group.create_task(self._follow(address))
                self._asked(*self._unasked - addresses)
                await asyncio.sleep(_LOOK_UP_EVERY)

    async def first_answers(self) -> None:
        """Waits, for a moment at most, until each peer has answered or failed once."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._all_asked.wait(), _WAIT_AT_START)

    async def _look_up(self) -> set[Address]:
        """Returns the replicas' addresses, or the known ones if the name does not resolve."""
        try:
            addresses = await addresses_of(self._name)
        except (OSError, UnicodeError) as error:
            if self._resolves:
                log.warning("--peers: %r does not resolve: %s", self._name.host, error)
            self._resolves = False
            return set(self._followers)
        self._resolves = True
        return addresses

    async def _follow(self, address: Address) -> None:
        """Asks one address again and again, unless it turns out to be this replica's own."""
        lost, replica = False, ""
        while True:
            try:
                # A new channel after each failure also picks up rotated certificates.
                async with channel_to(address, self._certificates) as channel:
                    while (replica := await self._ask(channel, replica)) != self._exchange.replica:
                        if lost:
                            log.info("peer %s answers again", address)
                        lost = False
                        await self._rest(address)
                self._asked(address)
                return
            except (grpc.aio.AioRpcError, msgspec.DecodeError) as error:
                if not lost:
                    cause = error.details() if isinstance(error, grpc.aio.AioRpcError) else error
                    log.warning("peer %s is left out of the demand: %r", address, cause)
                lost = True
                if isinstance(error, grpc.aio.AioRpcError) and error.code() is _UNAVAILABLE:
                    self._exchange.gone(replica)
            await self._rest(address)

    async def _ask(self, channel: grpc.aio.Channel, replica: str) -> str:
        """Asks once. Takes the replica that answered last, and returns the one that does now."""
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(PATH)
        query = msgspec.json.encode(self._exchange.query(replica, time.monotonic()))
        state = msgspec.json.decode(await call(query, timeout=_DEADLINE), type=State)
        if state.replica != self._exchange.replica:
            self._exchange.hear(state, time.monotonic())
        return state.replica

    async def _rest(self, address: Address) -> None:
        self._asked(address)
        await asyncio.sleep(1 if self._leading() else self._exchange.interval)

    def _asked(self, *addresses: Address) -> None:
        self._unasked.difference_update(addresses)
        if not self._unasked:
            self._all_asked.set()


async def addresses_of(name: Address) -> set[Address]:
    """Resolves a name. Raises OSError or UnicodeError."""
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(name.host, name.port, type=socket.SOCK_STREAM)
    hosts = sorted({str(entry[4][0]) for entry in found})
    return {Address(host, name.port) for host in hosts[:_MAX_REPLICAS]}


def channel_to(address: Address, certificates: Certificates | None) -> grpc.aio.Channel:
    options: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", _MAX_ANSWER_BYTES),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits the old backoff
    ]
    if certificates is None:
        return grpc.aio.insecure_channel(str(address), options)
    options.append(("grpc.ssl_target_name_override", PEER_NAME))
    return grpc.aio.secure_channel(str(address), certificates.channel_credentials(), options)
