"""The routes of a Gateway in groups, so that a change to one route recomputes one group."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar
from zlib import crc32

from xds.graph.view import Index, View
from xds.kube.route import ROUTE_TYPES, AnyRoute
from xds.model.ref import Ref
from xds.translate.gateway.attachment import hosts_on, listener_set_refs, parents

T = TypeVar("T")

# A Gateway or a ListenerSet, and a hash of the names of its routes.
RouteGroup = tuple[Ref, int]

_GROUPS = 64  # of the routes that name a Gateway; those of a ListenerSet are one group


def _groups_of(route: AnyRoute) -> set[RouteGroup]:
    number = crc32(route.ref.path.encode()) % _GROUPS
    return {(parent, number if parent.kind == "Gateway" else 0) for _, parent in parents(route)}


def _gateway_groups_of(route: AnyRoute) -> list[RouteGroup]:
    return [group for group in _groups_of(route) if group[0].kind == "Gateway"]


_ROUTES: list[Index[AnyRoute]] = [Index(kind, _groups_of) for kind in ROUTE_TYPES.values()]
_IN_USE: list[Index[AnyRoute]] = [Index(kind, _gateway_groups_of) for kind in ROUTE_TYPES.values()]


def for_routes(
    view: View, gateway: Ref, function: Callable[[View, Ref, Ref], T | None]
) -> dict[Ref, T]:
    """`function(view, route, gateway)` for each attached route, leaving out empty results."""
    found: dict[Ref, T] = {}
    for group in gateway_groups(view, gateway):
        found |= view.derive(_for_group, gateway, group, function)
    return found


def gateway_groups(view: View, gateway: Ref) -> list[RouteGroup]:
    """The groups of a Gateway and of its ListenerSets. A route may be in several."""
    both = (gateway, *view.derive(listener_set_refs, gateway))
    return [group for parent in both for group in route_groups(view, parent)]


def all_groups(view: View) -> frozenset[RouteGroup]:
    """The groups of every parent that a route names, whether or not it exists or is ours."""
    return frozenset[RouteGroup]().union(*map(view.keys, _ROUTES))


def route_groups(view: View, parent: Ref) -> tuple[RouteGroup, ...]:
    return view.derive(_groups_in_use, parent) if parent.kind == "Gateway" else ((parent, 0),)


def routes_in(view: View, group: RouteGroup) -> list[AnyRoute]:
    """The routes that name the group's parent, attached or not."""
    return [route for index in _ROUTES for route in view.find(index, group)]


def _for_group(
    view: View, gateway: Ref, group: RouteGroup, function: Callable[[View, Ref, Ref], Any]
) -> dict[Ref, Any]:
    return {
        route.ref: result
        for route in routes_in(view, group)
        if view.derive(hosts_on, route.ref, gateway)
        and (result := view.derive(function, route.ref, gateway))
    }


def _groups_in_use(view: View, gateway: Ref) -> tuple[RouteGroup, ...]:
    return view.derive(_groups_by_gateway).get(gateway, ())


def _groups_by_gateway(view: View) -> dict[Ref, tuple[RouteGroup, ...]]:
    found: defaultdict[Ref, list[RouteGroup]] = defaultdict(list)
    for group in sorted({group for index in _IN_USE for group in view.keys(index)}):
        found[group[0]].append(group)
    return {gateway: tuple(groups) for gateway, groups in found.items()}
