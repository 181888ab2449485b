"""`/drain`: what a drain would do, under measured demand. It drains nothing."""

from collections import defaultdict

import msgspec
from aiohttp import web

from xds.admin.replies import failure, json_reply
from xds.admin.running import Running
from xds.explain.impact import by_service, concerned, impact, proxy_impacts
from xds.explain.impact_model import Assessment, Proposal
from xds.explain.subjects import Unknown
from xds.graph.warming import warmed
from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.ref import Ref
from xds.monitor.pacing import paced
from xds.status.drains import served_upstreams


async def assessment(running: Running, request: web.Request) -> web.Response:
    asked = {**request.query, "namespaces": request.query.getall("namespace", [])}
    try:
        proposal = msgspec.convert(asked, Proposal, strict=False)
        async with (
            warmed(running.graph, served_upstreams),
            warmed(running.graph, concerned, proposal),
        ):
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
    proxies = proxy_impacts(running.graph, proposal, await _by_gateway(running))
    return json_reply(Assessment(tuple(impacts), tuple(proxies)))


async def _by_gateway(running: Running) -> dict[Ref, dict[Location, float]]:
    """The requests a second that each Gateway's proxies send, by their zone."""
    rates: defaultdict[Ref, dict[Location, float]] = defaultdict(lambda: defaultdict(float))
    async for cluster in paced(running.demand.clusters()):
        for line, load in running.demand.loads(cluster).items():
            if line.gateway:
                rates[line.gateway][line.flow.source] += round(load.requests, 3)
    return rates
