"""A stream that cannot carry its updates ends, and a proxy that loops on them is reported."""

import asyncio
import json
import time

import grpc
import pytest

from tests.support.client import CDS, EDS, Client
from tests.support.server import Server, eventually
from tests.support.wire import Plane
from xds.model.address import Address
from xds.model.proxy import Audience, Proxy
from xds.protocol.responses import Response
from xds.server.connection import Shared
from xds.server.counters import Counters
from xds.server.discovery import Discovery
from xds.server.reconnects import FORGET_SECONDS, STREAMS_IN_A_LOOP, ReconnectLoops
from xds.server.transport import Transport

WEB = "shop/web:80"


async def test_a_failed_write_ends_its_stream(shop, delta, monkeypatch, caplog):
    def fail(_):
        raise OverflowError("too long")

    monkeypatch.setattr(Response, "encode", fail)
    plane, ready, counters = Plane(*shop), asyncio.Event(), Counters()
    ready.set()
    discovery = Discovery(Shared(plane.cache, plane.limits, counters, time.monotonic), ready)
    transport = Transport(discovery.rpcs(), None, plane.limits, counters)
    address = await transport.start(Address("127.0.0.1", 0))
    try:
        with Client(str(address), delta) as client, pytest.raises(grpc.RpcError) as ended:
            await asyncio.to_thread(client.fetch, EDS, [WEB])
    finally:
        await transport.stop()
    assert ended.value.code() is grpc.StatusCode.INTERNAL
    assert "OverflowError: too long" in caplog.text
    assert not discovery.connections


def test_a_proxy_that_keeps_reconnecting_without_an_ack_is_a_problem(tmp_path, shop):
    def visit(name, acknowledged):
        with Client(server.address, id=name) as client:
            for kind, names in ((CDS, ()), (EDS, [WEB])):
                client.send(kind, names)
                reply = client.receive()
                if kind in acknowledged:
                    client.send(kind, nonce=reply.nonce)
            wanted = [len(acknowledged) == 2]
            eventually(lambda: [each["in_sync"] for each in proxies()] == wanted)
        eventually(lambda: not proxies())

    def proxies():
        return json.loads(server.get("/proxies")[1])["proxies"]

    with Server(tmp_path, *shop) as server:
        for _ in range(STREAMS_IN_A_LOOP):
            assert server.metric("zonewise_proxies_reconnecting") == 0
            visit("healthy", (CDS, EDS))
            visit("looping", (CDS,))
        assert server.metric("zonewise_proxies_reconnecting") == 1
        assert server.metric("zonewise_problems", severity="error") == 1
        assert "and so get no updates: 'looping'." in server.get("/page/overview")[1]
        assert server.log.count("keeps reconnecting") == 1
        visit("looping", (CDS, EDS))
        assert server.metric("zonewise_proxies_reconnecting") == 0


def test_a_loop_is_forgotten_and_proxies_that_share_an_id_make_none():
    now = 0
    loops, proxy = ReconnectLoops(lambda: now), Proxy("edge", "shop/edge", "envoy", Audience())
    for number in range(STREAMS_IN_A_LOOP):
        loops.stream_ended(proxy, f"ipv4:192.0.2.{number}:40000", answered=False)
    assert loops.proxy_ids() == []
    for number in range(STREAMS_IN_A_LOOP):
        loops.stream_ended(proxy, f"ipv4:192.0.2.99:4000{number}", answered=False)
    assert loops.proxy_ids() == ["edge"]
    now = FORGET_SECONDS + 1
    assert loops.proxy_ids() == []
