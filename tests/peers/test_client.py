"""One replica asks another, over real gRPC."""

import asyncio
import socket
import time
from contextlib import AsyncExitStack

import grpc
import msgspec
import pytest

from tests.support.envoy import own_address
from xds.graph.graph import Graph
from xds.load.demand import LiveDemand
from xds.model.address import Address
from xds.model.fleet import Acceptance
from xds.model.limits import Limits
from xds.peers import client
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.peers.service import PATH, peer_rpc
from xds.server.counters import Counters
from xds.server.transport import Transport

ACCEPTED = {"shop/edge": Acceptance(frozenset({"http"}), {"https": "the port is taken"})}


def replica(acceptance=dict):
    demand = LiveDemand(Graph(), lambda: None)
    return demand, Exchange(demand, lambda _: None, acceptance)


async def serve(stack, address, *rpcs):
    transport = Transport(rpcs, None, Limits(), Counters())
    stack.push_async_callback(transport.stop)
    await transport.start(address)


async def first_answers(stack, exchange, address):
    asking = client.PeerClient(exchange, address, None)
    stack.callback(asyncio.create_task(asking.run()).cancel)
    await asyncio.wait_for(asking.first_answers(), 60)


async def test_a_peer_tells_what_its_proxies_accepted_until_it_falls_silent(monkeypatch):
    monkeypatch.setattr(client, "_WAIT_AT_START", 120)
    monkeypatch.setattr(client, "_DEADLINE", 30)
    address, (demand, ours) = Address(own_address(), 18000), replica()
    async with AsyncExitStack() as stack:
        await serve(stack, address, peer_rpc(replica(lambda: ACCEPTED)[1]))
        await first_answers(stack, ours, address)
        async with grpc.aio.insecure_channel(str(address)) as channel:
            with pytest.raises(grpc.RpcError) as refused:
                await channel.unary_unary(PATH)(b"no JSON", timeout=30)
    assert refused.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert demand.peer_count == 1
    assert ours.acceptances(time.monotonic()) == [{}, ACCEPTED]
    assert ours.acceptances(time.monotonic() + 20) == [{}]


@pytest.mark.parametrize("peer", ["unresolvable", "absent", "frozen", "no such RPC", "itself"])
async def test_a_replica_waits_only_a_moment_for_peers_that_tell_it_nothing(peer, monkeypatch):
    async def never_resolves(_):
        await asyncio.Event().wait()

    monkeypatch.setattr(
        client, "_WAIT_AT_START", 0.2 if peer in ("unresolvable", "frozen") else 120
    )
    address, (demand, ours) = Address(own_address(), 18000), replica()
    async with AsyncExitStack() as stack:
        if peer == "unresolvable":
            monkeypatch.setattr(client, "addresses_of", never_resolves)
        elif peer == "frozen":
            stack.enter_context(socket.create_server((address.host, address.port)))
        elif peer != "absent":
            await serve(stack, address, *[peer_rpc(ours)] * (peer == "itself"))
        await first_answers(stack, ours, address)
    assert demand.peer_count == 0


def test_a_field_that_only_one_side_knows_does_no_harm():
    demand, ours = replica()
    ours.hear(msgspec.json.decode(b'{"replica": "b", "clock": 1, "new": [1]}', type=State), 0)
    assert demand.peer_count == 1
