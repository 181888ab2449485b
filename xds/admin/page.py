"""The status page: its files, and the JSON that it polls."""

from importlib.resources import files

from aiohttp import web

from xds.admin.concerns import Traffic, measured
from xds.admin.detail import detail
from xds.admin.overview import backends, overview
from xds.admin.replies import failure, json_reply
from xds.admin.running import Running
from xds.admin.tier_status import Report
from xds.model.ref import Ref

_FILES = {
    "/": ("index.html", "text/html"),
    "/page/style.css": ("style.css", "text/css"),
    "/page/icon.svg": ("icon.svg", "image/svg+xml"),
    **{
        f"/page/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("main", "elements", "list", "detail", "drawing")
    },
}
_MOST_ROWS = 2000


class Page:
    def __init__(self, running: Running) -> None:
        self._running = running

    def files(self) -> list[web.RouteDef]:
        return [web.get(path, _file) for path in _FILES]

    async def overview(self, request: web.Request) -> web.Response:
        running, limit = self._running, request.query.get("limit", "50")
        if not (limit.isdecimal() and len(limit) < 10):
            raise failure(web.HTTPBadRequest, "limit: not a number")
        reports, traffic = await self._survey()
        query = request.query.get("q", "")
        listed = await backends(reports, traffic, query, min(int(limit), _MOST_ROWS))
        problems = running.problems.current()
        return json_reply(overview(running.connections, running.sources, problems, listed))

    async def backend(self, request: web.Request) -> web.Response:
        _, traffic = await self._survey()
        monitor = self._running.monitor
        namespace, slash, name = request.query.get("gateway", "").partition("/")
        key = (request.query.get("name", ""), Ref("Gateway", namespace, name) if slash else None)
        if key not in monitor.reports:
            raise failure(web.HTTPNotFound, "This backend does not exist now.")
        report, proxies = monitor.reports[key], monitor.watchlist.locations(key)
        return json_reply(detail(self._running.graph, report, proxies, monitor.names, traffic))

    async def _survey(self) -> tuple[list[Report], Traffic]:
        monitor = self._running.monitor
        await monitor.catch_up(everything=True)
        reports = monitor.distinct()
        return reports, await measured(self._running.demand.rates(), reports, monitor.names)


async def _file(request: web.Request) -> web.Response:
    name, content_type = _FILES[request.path]
    body = files("xds.admin").joinpath("static", name).read_bytes()
    return web.Response(body=body, content_type=content_type, charset="utf-8")
