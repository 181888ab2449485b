"""What `check` and the admin pages say about Gateways and their routes."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.gateway import Gateway, GatewayClass
from xds.kube.route import AnyRoute, GRPCRoute, HTTPRoute
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.gateway.attachment import attachments, get_route, parent_gateways
from xds.translate.gateway.conditions import field_problem
from xds.translate.gateway.gateways import class_faults, gateway_state, our_class
from xds.translate.gateway.rules import route_state


def gateway_problems(view: View) -> list[Problem]:
    problems = [
        fault.about(gateway_class.ref)
        for gateway_class in view.all(GatewayClass)
        if our_class(view, gateway_class.metadata.name)
        for fault in class_faults(gateway_class)
    ]
    for gateway in view.all(Gateway):
        problems += (fault.about(gateway.ref) for fault in _gateway_faults(view, gateway))
    routes: list[AnyRoute] = [*view.all(HTTPRoute), *view.all(GRPCRoute)]
    for route in routes:
        problems += view.derive(_route_problems, route.ref)
    return problems


def _gateway_faults(view: View, gateway: Gateway) -> Iterator[Problem]:
    class_name = gateway.spec.gateway_class_name
    if state := view.derive(gateway_state, gateway.ref):
        yield from state.faults
        yield from dict.fromkeys(fault for x in state.listeners for fault in x.faults)
    elif not view.settings.live_cluster and view.get(GatewayClass, "", class_name) is None:
        message = f"not served: no GatewayClass or --gateway-class names {class_name!r}"
        yield field_problem("spec.gatewayClassName", message)


def _route_problems(view: View, ref: Ref) -> tuple[Problem, ...]:
    """A route that names only other controllers' Gateways is not ours to judge."""
    route = get_route(view, ref)
    if route is None:
        return ()
    # In a cluster the Gateway may be another controller's, and hidden by a filter.
    faults = [
        field_problem(f"spec.parentRefs[{index}]", f"{gateway} does not exist")
        for index, gateway in parent_gateways(route)
        if not view.settings.live_cluster and not view.get(Gateway, gateway.namespace, gateway.name)
    ]
    ours = view.derive(attachments, ref)
    if ours or faults:
        faults += (each.fault for each in ours if each.fault)
        faults += view.derive(route_state, ref).faults
    return tuple(fault.about(ref) for fault in dict.fromkeys(faults))
