"""`/explain`: the server's side of `explain --server`."""

from collections.abc import Mapping

from aiohttp import web
from msgspec.structs import replace

from xds.admin.client_results import client_results
from xds.admin.replies import failure
from xds.admin.running import Running
from xds.explain.explanation_model import Explained, Explanation, Question
from xds.explain.explanations import Inquiry, answer, inquire, inquire_for
from xds.explain.subjects import Unknown
from xds.graph.warming import warmed
from xds.monitor.pacing import paced
from xds.server.connection import Connection


async def explanation(running: Running, query: Mapping[str, str]) -> Explanation:
    question = Question(**{field: query.get(field, "") for field in Question.__struct_fields__})
    try:
        async with warmed(running.graph, inquire, question):
            inquiry = running.graph.derive(inquire, question)
    except Unknown as error:
        raise failure(web.HTTPNotFound, str(error)) from None
    return await _answer(running, inquiry, query)


async def for_proxy(
    running: Running, connection: Connection, query: Mapping[str, str]
) -> Explanation:
    """Explains what a connected proxy gets. Raises Unknown."""
    asked = (query.get("backend", ""), connection.proxy.audience)
    async with warmed(running.graph, inquire_for, *asked):
        inquiry = running.graph.derive(inquire_for, *asked)
    return await _answer(running, inquiry, query)


async def _answer(running: Running, inquiry: Inquiry, query: Mapping[str, str]) -> Explanation:
    backends: list[Explained] = []
    assignments: dict[bytes, None] = {}
    async for subject in paced(inquiry.subjects):
        part = answer(running.graph, replace(inquiry, subjects=[subject]), query.get("xds") == "1")
        clients = client_results(running, subject.upstream, subject.gateway)
        backends += (replace(each, clients=clients) for each in part.backends)
        assignments |= dict.fromkeys(part.assignments)
    return Explanation(inquiry.where, tuple(backends), inquiry.warnings, tuple(assignments))
