"""The admin port. Every route only reads, and none has key material."""

import logging
from functools import partial
from itertools import chain

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import ProcessCollector

from xds.admin.access import Access
from xds.admin.any_replica import AboutProxy
from xds.admin.backend_metrics import backend_metrics, placement_metrics, traffic_metrics
from xds.admin.client_metrics import client_metrics
from xds.admin.client_results import failing_backends
from xds.admin.drain import assessment
from xds.admin.explain import explanation, for_proxy
from xds.admin.exposition import CONTENT_TYPE, Family, exposed
from xds.admin.metrics import cache_metrics, reconnect_metrics, source_metrics, stream_metrics
from xds.admin.page.handlers import Page
from xds.admin.proxies import proxy_state
from xds.admin.proxy_config import proxy_config
from xds.admin.replies import failure, json_reply
from xds.admin.routes import Routes
from xds.admin.running import Running
from xds.graph.warming import warmed
from xds.model.address import Address, PortError
from xds.model.location import Location
from xds.monitor.pacing import paced
from xds.status.problems import all_problems

log = logging.getLogger(__name__)

_LONGEST_NAME = 253
_UNSYNCED = "waiting for the sources to sync"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Admin:
    def __init__(self, running: Running, access: Access) -> None:
        self._running = running
        self._routes = Routes(running.graph, running.monitor)
        self._process = ProcessCollector(registry=None)
        self._explain_proxy = AboutProxy(running, "explain", for_proxy)
        page = Page(running)
        views: dict[str, Handler] = {
            "/routes": self._listing,
            "/routes/{zone}": self._listing,
            "/explain": self._explain,
            "/proxy-config": AboutProxy(running, "proxy-config", proxy_config).handle,
            "/settings": self._settings,
            "/failing": self._failing,
            "/drain": partial(assessment, running),
            "/page/overview": page.overview,
            "/page/history": page.history,
            "/page/backend": page.backend,
        }
        app = web.Application(middlewares=[access.check])
        app.on_response_prepare.append(_add_headers)
        app.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
                web.get("/proxies", self._proxies),
                *page.files(),
                *(web.get(path, self._once_synced(view)) for path, view in views.items()),
            ]
        )
        log.addFilter(_our_fault)
        self._runner = web.AppRunner(app, logger=log, access_log=None, shutdown_timeout=1)

    async def start(self, address: Address) -> Address:
        """Opens the port, and returns the address with the port that was bound."""
        await self._runner.setup()
        # asyncio binds `::` for IPv6 alone. With no host it binds each family that the kernel has.
        host = None if address.host == "::" and address.port else address.host
        try:
            await web.TCPSite(self._runner, host, address.port).start()
        except OSError as error:
            raise PortError(address, error.strerror or str(error)) from None
        return Address(address.host, self._runner.addresses[0][1])

    async def run(self) -> None:
        """Follows the backends and the problems, from when the sources have synced."""
        await self._running.ready.wait()
        async with warmed(self._running.graph, all_problems):
            self._running.problems.start()
        await self._running.monitor.run()

    async def stop(self) -> None:
        await self._runner.cleanup()

    def _once_synced(self, view: Handler) -> Handler:
        """Makes a view answer 503 until the sources have synced.

        An empty list from a server that is still starting would wipe a working client.
        """

        async def guarded(request: web.Request) -> web.StreamResponse:
            if not self._running.ready.is_set():
                raise failure(web.HTTPServiceUnavailable, _UNSYNCED)
            return await view(request)

        return guarded

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        if self._running.ready.is_set():
            return web.Response(text="ok\n")
        return web.Response(status=503, text=f"{_UNSYNCED}\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        running = self._running
        families = chain(
            stream_metrics(running.counters, running.connections),
            reconnect_metrics(running.reconnect_loops),
            cache_metrics(running.graph),
            source_metrics(running.sources, running.problems.current()),
            map(Family, self._process.collect()),
            backend_metrics(running.monitor),
            client_metrics(running.clients.counted),
            placement_metrics(running.placement),
            traffic_metrics(running.demand, running.monitor.names),
        )
        body = await exposed(families, request.query.getall("name[]", ()))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def _failing(self, _: web.Request) -> web.Response:
        return json_reply(await failing_backends(self._running))

    async def _listing(self, request: web.Request) -> web.Response:
        zone, region = request.match_info.get("zone"), request.query.get("region", "")
        if max(len(zone or ""), len(region)) > _LONGEST_NAME:
            raise failure(web.HTTPBadRequest, f"a name is over {_LONGEST_NAME} characters")
        listing = await self._routes.listing(Location(region, zone) if zone else None)
        if any(tag.value in (listing.version, "*") for tag in request.if_none_match or ()):
            response = web.Response(status=304)
        else:
            response = web.Response(body=listing.body, content_type="application/json")
        response.etag = listing.version
        return response

    async def _proxies(self, _: web.Request) -> web.Response:
        graph, connections = self._running.graph, self._running.connections
        ordered = sorted(connections, key=lambda connection: connection.proxy.id)
        states = [proxy_state(graph, c) async for c in paced(ordered) if c in connections]
        return json_reply({"proxies": states})

    async def _explain(self, request: web.Request) -> web.Response:
        if "proxy" in request.query:
            return await self._explain_proxy.handle(request)
        return json_reply(await explanation(self._running, request.query))

    async def _settings(self, _: web.Request) -> web.Response:
        return json_reply(self._running.graph.settings)


def _our_fault(record: logging.LogRecord) -> bool:
    """Filters out the traceback that aiohttp logs for a malformed request."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
