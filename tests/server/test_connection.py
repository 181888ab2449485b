"""The writing side of a stream, with a list in place of gRPC."""

import asyncio
import time

from tests.support.client import CDS, LDS, RDS, decode_reply, encode_request, proxy_node
from tests.support.objects import route, service
from tests.support.wire import Plane, route_names
from xds.protocol import ordering
from xds.protocol.node import read_proxy
from xds.protocol.requests import DeltaReader
from xds.server.connection import Connection, Shared
from xds.server.counters import Counters


class Written(list):
    async def write(self, data):
        self.append(decode_reply(True, data))


async def test_a_deadline_that_passes_with_nothing_owed_is_cleared(shop, monkeypatch):
    """Or the writer would wake for it again and again, on a whole core."""
    monkeypatch.setattr(ordering, "HOLD_SECONDS", 0.05)
    plane, written = Plane(*shop, service("api")), Written()
    shared = Shared(plane.cache, plane.limits, Counters(), time.monotonic)
    proxy = read_proxy(bytes(proxy_node(zone="a")), plane.limits)
    connection = Connection(shared, proxy, True, "")
    writer = asyncio.create_task(connection.write(written))

    async def send(*request, **details):
        data = encode_request(True, *request, **details)
        connection.receive(DeltaReader(plane.limits).read(data))
        await asyncio.sleep(0)

    await send(LDS)
    routes = route_names(written[-1].resources)
    await send(RDS, routes)
    await send(CDS)
    plane.apply(route("site", "api"))
    await asyncio.sleep(0)
    assert connection.stream.deadline  # the route waits for its new cluster's assignment
    await send(RDS, unsubscribe=routes)
    async with asyncio.timeout(30):
        while connection.stream.deadline:
            await asyncio.sleep(0.01)
    connection.finish()
    await writer
