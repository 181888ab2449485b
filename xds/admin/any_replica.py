"""Answers a question about one proxy, whichever replica that proxy is connected to."""

from collections.abc import Awaitable, Callable, Mapping

import msgspec
from aiohttp import web

from xds.admin.replies import failure, json_reply
from xds.admin.running import Running
from xds.explain.subjects import Unknown
from xds.server.connection import Connection

_PEER_TIMEOUT = 20  # seconds

Answer = Callable[[Running, Connection, Mapping[str, str]], Awaitable[object]]


class _Reply(msgspec.Struct):
    """One replica's answer, or its error, or else the proxies that it does have."""

    answer: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""
    others: list[str] | None = None


class AboutProxy:
    def __init__(self, running: Running, topic: str, answer: Answer) -> None:
        self._running, self._topic, self._answer = running, topic, answer
        running.peers.answerers[topic] = self._reply

    async def handle(self, request: web.Request) -> web.Response:
        query = dict(request.query)
        replies: list[_Reply | None] = [await self._reply(query)]
        if replies[0] and replies[0].others is not None:
            replies += await self._running.peers.ask(self._topic, query, _Reply, _PEER_TIMEOUT)
        known: set[str] = set()
        for reply in filter(None, replies):
            if reply.error:
                raise failure(web.HTTPNotFound, reply.error)
            if reply.others is None:
                return json_reply(reply.answer)
            known.update(reply.others)
        advice = ". Not every replica answered" if None in replies else ""
        unknown = Unknown("connected proxy", query.get("proxy", ""), sorted(known), advice)
        raise failure(web.HTTPNotFound, str(unknown))

    async def _reply(self, query: Mapping[str, str]) -> _Reply:
        # Of several streams with one id, the newest.
        connections = {each.proxy.id: each for each in self._running.connections}
        if (connection := connections.get(query.get("proxy", ""))) is None:
            return _Reply(others=list(connections))
        try:
            answer = await self._answer(self._running, connection, query)
        except Unknown as error:
            return _Reply(error=str(error))
        return _Reply(msgspec.Raw(msgspec.json.encode(answer)))
