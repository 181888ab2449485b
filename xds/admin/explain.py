"""`/explain`: the server's side of `explain --server`."""

from collections.abc import Mapping

from aiohttp import web
from msgspec.structs import replace

from xds.admin.replies import failure
from xds.admin.running import Running
from xds.explain.explanation_model import Explanation, Question
from xds.explain.explanations import Inquiry, answer, inquire, inquire_for
from xds.explain.subjects import Unknown
from xds.graph.warming import warmed
from xds.monitor.pacing import paced


async def explanation(running: Running, query: Mapping[str, str]) -> Explanation:
    try:
        inquiry = await _inquiry(running, query)
    except Unknown as error:
        raise failure(web.HTTPNotFound, str(error)) from None
    parts = [
        answer(running.graph, replace(inquiry, subjects=[subject]), query.get("xds") == "1")
        async for subject in paced(inquiry.subjects)
    ]
    backends = tuple(backend for part in parts for backend in part.backends)
    assignments = dict.fromkeys(body for part in parts for body in part.assignments)
    return Explanation(inquiry.where, backends, inquiry.warnings, tuple(assignments))


async def _inquiry(running: Running, query: Mapping[str, str]) -> Inquiry:
    question = Question(**{field: query.get(field, "") for field in Question.__struct_fields__})
    if (proxy := query.get("proxy")) is None:
        async with warmed(running.graph, inquire, question):
            return running.graph.derive(inquire, question)
    # Of several streams with one id, the newest.
    audiences = {c.proxy.id: c.proxy.audience for c in running.connections}
    if proxy not in audiences:
        raise Unknown("connected proxy", proxy, sorted(audiences))
    async with warmed(running.graph, inquire_for, question.backend, audiences[proxy]):
        return running.graph.derive(inquire_for, question.backend, audiences[proxy])
