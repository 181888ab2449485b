"""What `check` and the admin pages say about Gateways and their routes."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.gateway import Gateway, GatewayClass, ListenerSet
from xds.kube.route import ROUTE_TYPES, AnyRoute
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import field_problem
from xds.translate.gateway.attachment import attachments, get_route, parents
from xds.translate.gateway.fleets import fleet_faults
from xds.translate.gateway.gateways import (
    class_faults,
    gateway_state,
    listener_set_state,
    our_class,
)
from xds.translate.gateway.route_groups import RouteGroup, all_groups, routes_in
from xds.translate.routes.rules import route_state
from xds.translate.routes.verdict import route_verdict


def gateway_problems(view: View) -> list[Problem]:
    problems = [
        fault.about(gateway_class.ref)
        for gateway_class in view.all(GatewayClass)
        if our_class(view, gateway_class.metadata.name)
        for fault in class_faults(gateway_class)
    ]
    for gateway in view.all(Gateway):
        problems += (fault.about(gateway.ref) for fault in _gateway_faults(view, gateway))
    for listener_set in view.all(ListenerSet):
        faults = dict.fromkeys(_listener_set_faults(view, listener_set))
        problems += (fault.about(listener_set.ref) for fault in faults)
    of_routes: dict[Ref, tuple[Problem, ...]] = {}
    for group in all_groups(view):
        of_routes |= view.derive(_group_problems, group)
    return problems + [problem for route in sorted(of_routes) for problem in of_routes[route]]


def _group_problems(view: View, group: RouteGroup) -> dict[Ref, tuple[Problem, ...]]:
    refs = (route.ref for route in routes_in(view, group))
    return {ref: found for ref in refs if (found := view.derive(_route_problems, ref))}


def _gateway_faults(view: View, gateway: Gateway) -> Iterator[Problem]:
    class_name = gateway.spec.gateway_class_name
    if state := view.derive(gateway_state, gateway.ref):
        yield from dict.fromkeys((*state.faults, *view.derive(fleet_faults, gateway.ref)))
        yield from dict.fromkeys(fault for x in state.listeners for fault in x.faults)
    elif not view.settings.live_cluster and view.get(GatewayClass, "", class_name) is None:
        message = f"not served: no GatewayClass or --gateway-class names {class_name!r}"
        yield field_problem("spec.gatewayClassName", message)


def _listener_set_faults(view: View, listener_set: ListenerSet) -> Iterator[Problem]:
    if found := view.derive(listener_set_state, listener_set.ref):
        state = found[1]
        yield from [state.refusal] if state.refusal else ()
        yield from (fault for listener in state.listeners for fault in listener.faults)
    elif listener_set.gateway is None:
        yield field_problem("spec.parentRef", "is not a Gateway, so nothing serves it")
    elif _is_missing(view, listener_set.gateway):
        yield field_problem("spec.parentRef", f"{listener_set.gateway} does not exist")


def _is_missing(view: View, parent: Ref) -> bool:
    """Whether a parent is absent from files. In a cluster a filter may be hiding it."""
    kind = Gateway if parent.kind == "Gateway" else ListenerSet
    return not view.settings.live_cluster and not view.get(kind, parent.namespace, parent.name)


def _route_problems(view: View, ref: Ref) -> tuple[Problem, ...]:
    """The problems of a route, unless it names only other controllers' Gateways."""
    route = get_route(view, ref)
    if route is None:
        return ()
    faults = [
        field_problem(f"spec.parentRefs[{index}]", f"{parent} does not exist")
        for index, parent in parents(route)
        if _is_missing(view, parent)
    ]
    ours = view.derive(attachments, ref)
    if ours or faults:
        faults += view.derive(route_state, ref).faults
    for gateway in sorted({each.gateway for each in ours}):
        for parent in view.derive(route_verdict, ref, gateway).parents:
            faults += (problem for fault in parent.faults for problem in fault.problems)
    return tuple(dict.fromkeys(each.about(each.subject or ref) for each in faults))


def service_parents(view: View) -> Iterator[Problem]:
    """Warns of routes with a Service as parent. Only `check` does: a mesh may serve them."""
    routes: list[AnyRoute] = [route for kind in ROUTE_TYPES.values() for route in view.all(kind)]
    for route in routes:
        for index, parent in enumerate(route.spec.parent_refs):
            if parent.kind == "Service":
                cause = (
                    "a Service as a parent needs a mesh, and zonewise does not serve it; attach "
                    "the route to an internal Gateway instead (docs/internal-gateway.md)"
                )
                yield field_problem(f"spec.parentRefs[{index}]", cause).about(route.ref)
