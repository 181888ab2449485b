"""Envoy's health checks carry no token, so with --envoy-gateway that one call needs none."""

import asyncio

import grpc
import pytest

from tests.support.certificates import Files, authority, credentials
from xds.demo.process import free_ports
from xds.model.address import Address
from xds.model.limits import Forbidden, Limits
from xds.server.counters import Counters
from xds.server.health import health_rpcs
from xds.server.tls import Certificates, TlsFiles
from xds.server.transport import Transport

OK, DENIED = grpc.StatusCode.OK, grpc.StatusCode.PERMISSION_DENIED


@pytest.mark.parametrize(("public", "expected"), [(True, [OK, DENIED]), (False, [DENIED, DENIED])])
async def test_only_the_check_is_open_and_only_when_asked(tmp_path, public, expected):
    async def review(token):
        raise Forbidden("token", "no token is good")

    ca = authority()
    files = Files(tmp_path / "tls", ca)
    certificates = Certificates(TlsFiles(files.cert, files.key, files.ca), Counters())
    rpcs = health_rpcs(asyncio.Event(), public)
    transport = Transport(rpcs, certificates, Limits(), Counters(), review)
    for_tokens = Address("127.0.0.1", free_ports(1)[0])
    await transport.start(Address("127.0.0.1", 0), for_tokens)
    try:
        async with grpc.aio.secure_channel(str(for_tokens), credentials(ca)) as channel:
            calls = [channel.unary_unary(rpc.path)(b"", timeout=60) for rpc in rpcs]
            assert [await call.code() for call in calls] == expected
    finally:
        await transport.stop()
