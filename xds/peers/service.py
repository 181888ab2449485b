"""The one RPC that a replica answers for its peers."""

import time

import msgspec

from xds.model.identity import Identity
from xds.model.limits import Malformed
from xds.peers.exchange import Exchange
from xds.peers.messages import Query
from xds.server.gate import Context, Rpc, peers

PATH = "/zonewise.v1alpha1.Peers/GetState"


def peer_rpc(exchange: Exchange) -> Rpc:
    async def answer(_: Identity, context: Context) -> None:
        if not isinstance(data := await context.read(), bytes):
            return
        try:
            query = msgspec.json.decode(data, type=Query)
        except msgspec.DecodeError as error:
            raise Malformed(f"not a peer's query: {error}") from None
        await context.write(msgspec.json.encode(exchange.answer(query, time.monotonic())))

    return Rpc(PATH, peers, answer)
