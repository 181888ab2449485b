"""Replicas ask each other for load and drains, since each hears only from its own proxies."""

import asyncio
import logging
import time

import grpc
import msgspec

from xds.load.demand import LiveDemand
from xds.model.address import Address
from xds.model.identity import Identity
from xds.model.traffic import PeerQuery, Summary
from xds.peers.replicas import addresses_of, channel_to
from xds.server.gate import Context, Rpc, peers
from xds.server.tls import Certificates

log = logging.getLogger(__name__)

_PATH = "/zonewise.v1alpha1.Peers/GetDemand"
# In seconds.
_DEADLINE = 2
_LOOK_UP_EVERY = 5
_UNREPORTED_INTERVAL = 5  # with no load reports, only the number of proxies changes


def peer_rpcs(demand: LiveDemand) -> list[Rpc]:
    async def answer(_: Identity, context: Context) -> None:
        data = await context.read()
        try:
            query = msgspec.json.decode(data, type=PeerQuery) if isinstance(data, bytes) else None
        except msgspec.DecodeError:
            query = None  # version 0.1 sends an empty message
        await context.write(msgspec.json.encode(demand.summary(query, time.monotonic())))

    return [Rpc(_PATH, peers, answer)]


class Peers:
    """Asks at the start, and then for as long as this replica has proxies or any proxy reports."""

    def __init__(
        self, demand: LiveDemand, name: Address, certificates: Certificates | None
    ) -> None:
        self._demand = demand
        self._name = name
        self._certificates = certificates
        self._askers: dict[Address, asyncio.Task[None]] = {}
        self._wanted = asyncio.Event()
        self._resolves = True
        self._unheard: set[Address] = set()
        self.heard = asyncio.Event()  # each peer that was there at the start has been asked once

    def wake(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        try:
            while True:
                await self._look_up()
                if not self._askers:
                    self.heard.set()
                await asyncio.sleep(_LOOK_UP_EVERY)
                # A new replica so knows the demand before a rollout sends it proxies.
                if not (self._demand.serving or self._demand.reporting):
                    self._keep(set())
                    self._wanted.clear()
                    await self._wanted.wait()
        finally:
            self._keep(set())

    async def _look_up(self) -> None:
        """A name that stops resolving leaves the known peers in place."""
        try:
            addresses = await addresses_of(self._name)
        except (OSError, UnicodeError) as error:
            if self._resolves:
                log.warning("--peers: %r does not resolve: %s", self._name.host, error)
            self._resolves = False
            return
        self._resolves = True
        self._keep(set(addresses))

    def _keep(self, addresses: set[Address]) -> None:
        for address in self._askers.keys() - addresses:
            self._askers.pop(address).cancel()
            self._answered(address)
        for address in addresses - self._askers.keys():
            self._unheard.add(address)
            self._askers[address] = asyncio.create_task(self._follow(address))

    async def _follow(self, address: Address) -> None:
        """Each peer has its own task, so that a frozen one delays no other."""
        lost, replica = False, ""
        while True:
            try:
                # A new channel after each failure also picks up rotated certificates.
                async with channel_to(address, self._certificates) as channel:
                    while (replica := await self._ask(channel, replica)) != self._demand.replica:
                        self._answered(address)
                        if lost:
                            log.info("peer %s answers again", address)
                        lost = False
                        await asyncio.sleep(self._interval())
                    self._answered(address)
                    return
            except (grpc.aio.AioRpcError, msgspec.DecodeError) as error:
                if not lost:
                    cause = error.details() if isinstance(error, grpc.aio.AioRpcError) else error
                    log.warning("peer %s is left out of the demand: %r", address, cause)
                lost = True
                self._answered(address)
            await asyncio.sleep(self._interval())

    async def _ask(self, channel: grpc.aio.Channel, replica: str) -> str:
        """Takes the replica that answered last, and returns the one that answers now."""
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_PATH)
        query = msgspec.json.encode(self._demand.query(replica, time.monotonic()))
        summary = msgspec.json.decode(await call(query, timeout=_DEADLINE), type=Summary)
        if summary.replica != self._demand.replica:
            self._demand.hear(summary, time.monotonic(), self._interval())
        return summary.replica

    def _answered(self, address: Address) -> None:
        self._unheard.discard(address)
        if not self._unheard:
            self.heard.set()

    def _interval(self) -> float:
        return self._demand.schedule.prompt if self._demand.reporting else _UNREPORTED_INTERVAL
