"""Routes that the proxies answer with an error themselves, so that no load report shows it."""

from collections.abc import Callable, Hashable

from msgspec import Struct

from xds.graph.cell import Cells, Held
from xds.graph.view import View
from xds.model.ref import Ref
from xds.monitor.pacing import paced
from xds.translate.gateway.gateways import our_gateways
from xds.translate.gateway.route_groups import RouteGroup, gateway_groups, routes_in
from xds.translate.routes.verdict import Cause, route_verdict


class FailingRoute(Struct, frozen=True):
    route: Ref
    gateway: Ref
    cause: Cause
    reason: str

    @property
    def name(self) -> str:
        """The names of the route's clusters start with this and a slash."""
        return f"{self.route.kind.lower()}/{self.route.path}"


_Key = tuple[Ref, Ref]  # a route, and a Gateway that it names


class FailingRoutes:
    """Holds each route by itself, so that a change to one costs the same among any number."""

    def __init__(self, cells: Cells, wake: Callable[[], None]) -> None:
        self._cells, self._wake = cells, wake
        self._routes: Held[frozenset[_Key]] | None = None
        self._revised: frozenset[_Key] = frozenset()
        self._held: dict[_Key, Held[FailingRoute | None]] = {}

    @property
    def current(self) -> list[FailingRoute]:
        return [held.value for held in self._held.values() if held.value]

    async def revise(self) -> None:
        """Takes up the routes that are new, and lets go of those that are gone."""
        self._routes = self._routes or self._cells.hold(self, None, _routes)
        if (routes := self._routes.value or frozenset()) is self._revised:
            return
        async for key in paced(routes ^ self._held.keys()):
            if key in routes:
                self._held[key] = self._cells.hold(self, key, failing_route, *key)
            else:
                self._cells.release(self, self._held.pop(key))
        self._revised = routes

    def changed(self, tag: Hashable) -> None:
        """It logs nothing, since the problem behind a fault is logged."""
        if tag is None:
            self._wake()


def _routes(view: View) -> frozenset[_Key]:
    gateways = view.derive(our_gateways)
    groups = (view.derive(_keys, g, group) for g in gateways for group in gateway_groups(view, g))
    return frozenset[_Key]().union(*groups)


def _keys(view: View, gateway: Ref, group: RouteGroup) -> frozenset[_Key]:
    return frozenset((route.ref, gateway) for route in routes_in(view, group))


def failing_route(view: View, route: Ref, gateway: Ref) -> FailingRoute | None:
    fault = view.derive(route_verdict, route, gateway).fault
    return FailingRoute(route, gateway, fault.cause, str(fault)) if fault else None
