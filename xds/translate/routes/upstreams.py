"""The upstreams of a Gateway's routes, and the routes that share each."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from xds.graph.view import Index, View
from xds.kube.route import ROUTE_TYPES, GRPCRoute, HTTPRoute
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.gateway.attachment import hosts_on
from xds.translate.gateway.route_groups import for_routes
from xds.translate.routes.rules import route_rules, upstreams_of
from xds.translate.routes.sizes import size_fault
from xds.translate.routes.upstream_names import SHARED_PREFIXES, primary_key, primary_key_in

_OWN_PREFIXES = {kind.lower(): kind for kind in ROUTE_TYPES if kind not in SHARED_PREFIXES}


def _primary_keys(route: HTTPRoute | GRPCRoute) -> set[str]:
    return {primary_key(target) for target in _targets(route)}


def _targets(route: HTTPRoute | GRPCRoute) -> Iterator[Ref]:
    """What a route's backendRefs and mirrors name."""
    for rule in route.spec.rules:
        yield from (ref.target(route.ref) for ref in rule.backend_refs)
        for each in (*rule.filters, *(each for ref in rule.backend_refs for each in ref.filters)):
            if each.request_mirror:
                yield each.request_mirror.backend_ref.target(route.ref)


_ROUTES_BY_BACKEND: list[Index[HTTPRoute | GRPCRoute]] = [
    Index(kind, _primary_keys) for kind in (HTTPRoute, GRPCRoute)
]


def gateway_upstreams(view: View, gateway: Ref) -> frozenset[str]:
    return frozenset(upstream.name for upstream in upstreams_by_route(view, gateway))


def upstreams_by_route(view: View, gateway: Ref) -> list[Upstream]:
    """Each upstream once for each route that has it, as its owner."""
    return list(chain.from_iterable(for_routes(view, gateway, served_upstreams).values()))


def served_upstreams(view: View, route: Ref, gateway: Ref) -> tuple[Upstream, ...]:
    too_large = view.derive(size_fault, route, gateway)
    return () if too_large else tuple(view.derive(_route_upstreams, route).values())


def find_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    """The upstream of a name. The first of its routes is its owner; any would mean the same."""
    return next(iter(namesakes(view, gateway, name)), None)


def routes_using(view: View, upstream: Upstream, gateway: Ref | None) -> tuple[Ref, ...]:
    """The routes that share an upstream. For a callout's, its policy."""
    if gateway is None or upstream.owner is None or upstream.owner.kind not in SHARED_PREFIXES:
        return (upstream.owner,) if upstream.owner else ()
    owners = (each.owner for each in namesakes(view, gateway, upstream.name))
    return tuple(route for route in owners if route and not view.derive(size_fault, route, gateway))


def routes_to_primary(view: View, name: str) -> set[Ref]:
    """The routes that name the primary of a shared upstream, even if that is gone."""
    key = primary_key_in(name)
    return {route.ref for index in _ROUTES_BY_BACKEND for route in view.find(index, key)}


def namesakes(view: View, gateway: Ref, name: str) -> tuple[Upstream, ...]:
    """The upstream of a name as each of its routes has it. Reads only routes to its backend."""
    match name.split("/", 3):
        case [prefix, *_] if prefix in SHARED_PREFIXES.values():
            return view.derive(_upstreams_to, gateway, primary_key_in(name)).get(name, ())
        case [prefix, namespace, route_name, _] if prefix in _OWN_PREFIXES:
            route = Ref(_OWN_PREFIXES[prefix], namespace, route_name)
            attached = view.derive(hosts_on, route, gateway)
            if found := attached and view.derive(_route_upstreams, route).get(name):
                return (found,)
    return ()


def _upstreams_to(view: View, gateway: Ref, key: str) -> dict[str, tuple[Upstream, ...]]:
    found = defaultdict(list)
    for index in _ROUTES_BY_BACKEND:
        for route in view.find(index, key):
            if view.derive(hosts_on, route.ref, gateway):
                for name, upstream in view.derive(_route_upstreams, route.ref).items():
                    if primary_key_in(name) == key:
                        found[name].append(upstream)
    return {name: tuple(upstreams) for name, upstreams in found.items()}


def _route_upstreams(view: View, route: Ref) -> dict[str, Upstream]:
    return {upstream.name: upstream for upstream in upstreams_of(route_rules(view, route))}
