"""The upstreams of a Gateway's routes."""

from xds.graph.view import View
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.gateway.attachment import attached_routes, hosts_on
from xds.translate.gateway.gateways import ROUTE_KINDS
from xds.translate.routes.rules import route_rules, upstreams_of
from xds.translate.routes.sizes import size_fault

_KINDS = {kind.lower(): kind for kind in ROUTE_KINDS}


def gateway_upstreams(view: View, gateway: Ref) -> frozenset[str]:
    routes = view.derive(attached_routes, gateway)
    return frozenset(name for route, _ in routes for name in view.derive(_names, route, gateway))


def _names(view: View, route: Ref, gateway: Ref) -> frozenset[str]:
    too_large = view.derive(size_fault, route, gateway)
    return frozenset(() if too_large else view.derive(route_upstreams, route))


def find_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    """The upstream with this name. Reads only the route that the name starts with."""
    match name.split("/", 3):
        case [kind, namespace, route_name, _] if kind in _KINDS:
            route = Ref(_KINDS[kind], namespace, route_name)
            if view.derive(hosts_on, route, gateway):
                return view.derive(route_upstreams, route).get(name)
    return None


def route_upstreams(view: View, route: Ref) -> dict[str, Upstream]:
    """A route's upstreams by name."""
    return {upstream.name: upstream for upstream in upstreams_of(route_rules(view, route))}
