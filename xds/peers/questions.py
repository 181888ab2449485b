"""Questions that one replica puts to the others when it needs to, such as about a proxy."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import grpc
import msgspec

from xds.model.address import Address
from xds.model.identity import Identity
from xds.model.limits import Malformed
from xds.peers.client import addresses_of, channel_to
from xds.server.gate import Context, Rpc, peers
from xds.server.tls import Certificates

PATH = "/zonewise.v1alpha1.Peers/Ask"

T = TypeVar("T")
Answerer = Callable[[Mapping[str, str]], Awaitable[object]]


class _Question(msgspec.Struct):
    topic: str
    query: dict[str, str]


class Questions:
    def __init__(self, certificates: Certificates | None) -> None:
        self.name: Address | None = None  # of all replicas, once this one listens
        self.answerers: dict[str, Answerer] = {}  # by topic
        self._certificates = certificates

    def rpc(self) -> Rpc:
        return Rpc(PATH, peers, self._answer)

    async def ask(
        self, topic: str, query: Mapping[str, str], shape: type[T], timeout: float
    ) -> list[T | None]:
        """Each replica's answer, which may include this one's. None stands for a failure."""
        try:
            async with asyncio.timeout(timeout):
                addresses = await addresses_of(self.name) if self.name else set()
        except (OSError, UnicodeError):
            return [None]
        question = msgspec.json.encode(_Question(topic, dict(query)))

        async def ask_one(address: Address) -> T | None:
            try:
                async with channel_to(address, self._certificates) as channel:
                    call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(PATH)
                    return msgspec.json.decode(await call(question, timeout=timeout), type=shape)
            except (grpc.aio.AioRpcError, msgspec.DecodeError):
                return None

        return await asyncio.gather(*map(ask_one, sorted(addresses, key=str)))

    async def _answer(self, _: Identity, context: Context) -> None:
        if not isinstance(data := await context.read(), bytes):
            return
        try:
            question = msgspec.json.decode(data, type=_Question)
            answerer = self.answerers[question.topic]
        except (msgspec.DecodeError, KeyError) as error:
            raise Malformed(f"not a peer's question: {error}") from None
        await context.write(msgspec.json.encode(await answerer(question.query)))
