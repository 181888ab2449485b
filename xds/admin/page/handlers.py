"""The status page: its files, and the JSON that it polls."""

import time
from importlib.resources import files

from aiohttp import web
from msgspec.structs import asdict

from xds.admin.page.data import PageDataCache
from xds.admin.page.detail import Detail, detail
from xds.admin.page.overview import overview
from xds.admin.page.proxy_list import proxy_list
from xds.admin.replies import failure, json_reply
from xds.admin.running import Running
from xds.model.history import LOST
from xds.model.ref import Ref
from xds.monitor.history import HOUR, STEP
from xds.monitor.wording import matches
from xds.translate.routes.upstreams import routes_to_primary

_FILES = {
    "/": ("index.html", "text/html"),
    "/page/style.css": ("style.css", "text/css"),
    "/page/icon.svg": ("icon.svg", "image/svg+xml"),
    **{
        f"/page/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("main", "elements", "list", "detail", "drawing", "cost", "proxies", "history")
    },
}
_MOST_ROWS = 2000
_LONGEST_FILTER = 200


class Page:
    def __init__(self, running: Running) -> None:
        self._running = running
        self._cache = PageDataCache(running)

    def files(self) -> list[web.RouteDef]:
        return [web.get(path, _file) for path in _FILES]

    async def overview(self, request: web.Request) -> web.Response:
        running = self._running
        of_rows, of_proxies = _asked(request, "q", "limit"), _asked(request, "proxy", "proxy_limit")
        data = await self._cache.get()
        listed = await data.backends(*of_rows)
        proxies = await proxy_list(running.graph, running.connections, *of_proxies)
        problems, drains = running.problems.current(), await data.drain_notices()
        lost = running.history.lasting(LOST)
        whole = overview(running.connections, running.sources, problems, listed, drains, lost)
        whole.lost = len(lost)
        whole.proxy_list, whole.peers = proxies, running.demand.peer_count
        return json_reply(whole)

    async def history(self, request: web.Request) -> web.Response:
        history, (words, limit) = self._running.history, _asked(request, "q", "limit")
        found = [
            e
            for e in history.episodes()
            if matches(words, (e.state, e.subject, e.reason, *e.zones))
        ]
        end = time.time() // STEP * STEP  # the point that is still being summed is left out
        points = [asdict(point) for point in history.points if point.at < end]
        chart = {"from": end - HOUR, "to": end, "step": STEP, "points": points}
        return json_reply({"matching": len(found), "rows": found[:limit], "chart": chart})

    async def backend(self, request: web.Request) -> web.Response:
        data, monitor = await self._cache.get(), self._running.monitor
        name, gateway = request.query.get("name", ""), request.query.get("gateway", "")
        namespace, slash, gateway_name = gateway.partition("/")
        key = (name, Ref("Gateway", namespace, gateway_name) if slash else None)
        if report := data.reports.get(key) or monitor.reports.get(key):
            proxies, more = self._cache.proxies(report), data.more(report)
            graph = self._running.graph
            found = detail(graph, report, proxies, monitor.names, data.traffic, more)
            found.desired = self._running.placement.of(report.upstream.primary.ref)
            return json_reply(found)
        # Whoever was looking at a backend when it was deleted is shown what became of its route.
        users = set(map(str, routes_to_primary(self._running.graph, name)))
        for route in data.routes():
            its_own = f"{name}/".startswith(f"{route.name}/") or route.routes[0] in users
            if route.gateway == gateway and its_own:
                return json_reply(Detail(route, False, [], [], []))
        raise failure(web.HTTPNotFound, "This backend does not exist now.")


def _asked(request: web.Request, filter_name: str, limit_name: str) -> tuple[str, int]:
    words, limit = request.query.get(filter_name, ""), request.query.get(limit_name, "50")
    if not (limit.isdecimal() and len(limit) < 10):
        raise failure(web.HTTPBadRequest, f"{limit_name}: not a number")
    return words[:_LONGEST_FILTER], min(int(limit), _MOST_ROWS)


async def _file(request: web.Request) -> web.Response:
    name, content_type = _FILES[request.path]
    body = files("xds.admin.page").joinpath("static", name).read_bytes()
    return web.Response(body=body, content_type=content_type, charset="utf-8")
