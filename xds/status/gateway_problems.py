"""What `check` and the admin pages say about Gateways and their routes."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.gateway import Gateway, GatewayClass, ListenerSet
from xds.kube.route import ROUTE_TYPES, AnyRoute, is_l4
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
from xds.translate.gateway.l4_chains import routes_with_traffic
from xds.translate.routes.rules import route_state
from xds.translate.routes.sizes import size_fault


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
    for kind in ROUTE_TYPES.values():
        for route in view.all(kind):
            problems += view.derive(_route_problems, route.ref)
    return problems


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
    """Whether a route's parent is surely absent. In a cluster a filter may just hide it."""
    kind = Gateway if parent.kind == "Gateway" else ListenerSet
    return not view.settings.live_cluster and not view.get(kind, parent.namespace, parent.name)


def _route_problems(view: View, ref: Ref) -> tuple[Problem, ...]:
    """A route's problems. One that names only other controllers' Gateways has none."""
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
        faults += (each.fault for each in ours if each.fault)
        faults += view.derive(route_state, ref).faults
    for gateway in sorted({each.gateway for each in ours if each.hosts}):
        if too_large := view.derive(size_fault, ref, gateway):
            faults.append(too_large)
        elif is_l4(ref) and ref not in view.derive(routes_with_traffic, gateway):
            cause = "its listeners are not served, or other routes have their ports and hostnames"
            faults.append(field_problem("spec.parentRefs", f"{gateway} sends it nothing: {cause}"))
    return tuple(fault.about(ref) for fault in dict.fromkeys(faults))


def service_parents(view: View) -> Iterator[Problem]:
    """Warns of routes with a Service as parent. Only `check` does: beside a mesh they are right."""
    routes: list[AnyRoute] = [route for kind in ROUTE_TYPES.values() for route in view.all(kind)]
    for route in routes:
        for index, parent in enumerate(route.spec.parent_refs):
            if parent.kind == "Service":
                cause = (
                    "a Service as a parent needs a mesh, and zonewise does not serve it; attach "
                    "the route to an internal Gateway instead (docs/internal-gateway.md)"
                )
                yield field_problem(f"spec.parentRefs[{index}]", cause).about(route.ref)
