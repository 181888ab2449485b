"""`/drain`: what a drain would do, under measured demand. It drains nothing."""

from collections import defaultdict

import msgspec
from aiohttp import web

from xds.admin.replies import failure, json_reply
from xds.admin.running import Running
from xds.explain.impact import by_service, concerned, impact
from xds.explain.impact_model import Assessment, Proposal
from xds.explain.subjects import Unknown
from xds.graph.warming import warmed
from xds.model.backend import BackendName
from xds.model.location import Location
from xds.monitor.pacing import paced
from xds.status.drains import all_backends


async def assessment(running: Running, request: web.Request) -> web.Response:
    asked = {**request.query, "namespaces": request.query.getall("namespace", [])}
    try:
        proposal = msgspec.convert(asked, Proposal, strict=False)
        async with warmed(running.graph, all_backends), warmed(running.graph, concerned, proposal):
            found = running.graph.derive(concerned, proposal)
    except msgspec.ValidationError as error:
        raise failure(web.HTTPBadRequest, str(error)) from None
    except Unknown as error:
        raise failure(web.HTTPNotFound, str(error)) from None

    flows: defaultdict[tuple[BackendName, Location], float] = defaultdict(float)
    for flow, rate in running.demand.rates().items():
        flows[flow.backend, flow.source] += rate
    rates = by_service(flows)
    impacts = [
        impact(running.graph, uses, proposal, rates.get(uses[0].name.ref))
        async for uses in paced(found)
    ]
    return json_reply(Assessment(tuple(impacts)))
