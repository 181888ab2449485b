"""A real Envoy with a token, against the real gate. The test decides which tokens are good."""

import asyncio
import json
import time
from pathlib import Path

from tests.support.certificates import Files, authority
from tests.support.envoy import Envoy
from xds.demo.process import free_ports
from xds.model.address import Address
from xds.model.identity import Admission, Identity
from xds.model.limits import Forbidden, Limits
from xds.model.ref import Ref
from xds.render.bootstrap import ClientTls, sds_files
from xds.server.counters import Counters
from xds.server.gate import Rpc, proxies
from xds.server.tls import Certificates, TlsFiles
from xds.server.transport import Transport

ADS = "/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources"


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


async def test_a_stream_ends_with_its_token_and_the_next_has_the_renewed_one(tmp_path):
    expiry = {}
    admitted = asyncio.Queue()

    async def review(token):
        # Each token lasts a second from its first use.
        if expiry.setdefault(token, time.time() + 1) < time.time():
            raise Forbidden("token", "the token has expired")
        return Admission(Identity(frozenset({Ref("Gateway", "shop", token)})), expiry[token])

    async def stay(identity, context):
        admitted.put_nowait({gateway.name for gateway in identity.gateways})
        await asyncio.Event().wait()

    files, token = Files(tmp_path / "tls", authority()), tmp_path / "token"
    tls = ClientTls("", "", str(files.ca), "127.0.0.1", str(tmp_path), str(token))
    for path, content in sds_files(tls).items():
        Path(path).write_text(json.dumps(content))
    replace(token, "first")

    certificates = Certificates(TlsFiles(files.cert, files.key, files.ca), Counters())
    transport = Transport([Rpc(ADS, proxies, stay)], certificates, Limits(), Counters(), review)
    for_tokens = Address("127.0.0.1", free_ports(1)[0])
    await transport.start(Address("127.0.0.1", 0), for_tokens)
    try:
        with Envoy(str(for_tokens), gateway="shop/edge", tls=tls, wait=False):
            async with asyncio.timeout(60):
                assert await admitted.get() == {"first"}
                replace(token, "second")
                while await admitted.get() != {"second"}:
                    pass
    finally:
        await transport.stop()
