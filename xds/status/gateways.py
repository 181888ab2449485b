"""The status of a GatewayClass, and of a Gateway with its listeners and addresses."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.gateway import Gateway, GatewayClass
from xds.model.problem import Problem
from xds.model.status import (
    Address,
    Condition,
    Feature,
    GatewayClassStatus,
    GatewayStatus,
)
from xds.status.features import supported_features
from xds.status.listeners import attached_listener_sets, listener_statuses
from xds.status.programmed import (
    gateway_addresses,
    gateway_obstacles,
    programmed_message,
)
from xds.translate.conditions import (
    ACCEPTED,
    PROGRAMMED,
    RESOLVED_REFS,
    condition,
    field_problem,
    judged,
)
from xds.translate.gateway.fleets import fleet_faults
from xds.translate.gateway.gateways import (
    GatewayState,
    class_faults,
    gateway_state,
    our_class,
)
from xds.translate.gateway.parameters import class_parameters

_RESOLVED = "All references are resolved"


def class_status(view: View, gateway_class: GatewayClass) -> GatewayClassStatus | None:
    if not our_class(view, gateway_class.metadata.name):
        return None
    faults = class_faults(gateway_class)
    if view.settings.provision:
        parameters = class_parameters(view, gateway_class)
        faults = (parameters,) if isinstance(parameters, Problem) else ()
    accepted = judged(gateway_class, ACCEPTED, faults, "Served by zonewise")
    return GatewayClassStatus((accepted,), tuple(map(Feature, supported_features(view.settings))))


def gateway_status(view: View, gateway: Gateway) -> GatewayStatus | None:
    state = view.derive(gateway_state, gateway.ref)
    if state is None:
        return None
    listeners = listener_statuses(view, gateway, gateway.ref, state, state.listeners)
    addresses = gateway_addresses(view, gateway)
    conditions = tuple(_conditions(view, gateway, state, addresses))
    return GatewayStatus(addresses, conditions, listeners, attached_listener_sets(state))


def _conditions(
    view: View, gateway: Gateway, state: GatewayState, addresses: tuple[Address, ...]
) -> Iterator[Condition]:
    # These are not among the state's faults, so that the proxies that run keep their listeners.
    parameters = [f for f in view.derive(fleet_faults, gateway.ref) if f.condition == ACCEPTED]
    invalid = ", ".join(x.spec.name for x in state.listeners if not x.accepted)
    if invalid and state.accepted and not parameters:
        some = any(listener.accepted for listener in state.listeners)
        yield condition(gateway, ACCEPTED, some, "ListenersNotValid", f"Not valid: {invalid}")
    else:
        faults = list(dict.fromkeys((*state.faults, *parameters)))
        yield judged(gateway, ACCEPTED, faults, "Served by zonewise")

    # A ListenerSet's troubles are its own, unless the Gateway serves nothing else.
    serving = [x for x in state.listeners if x.serving] or [
        x for x in state.all_listeners if x.serving
    ]
    if not (serving and state.accepted):
        yield condition(gateway, PROGRAMMED, False, "Invalid", "No listener can be served")
    elif parameters:
        message = "No proxy is started or changed until the parameters are valid"
        yield condition(gateway, PROGRAMMED, False, "Invalid", message)
    else:
        obstacles = gateway_obstacles(view, gateway, serving, addresses)
        yield judged(gateway, PROGRAMMED, obstacles, programmed_message(view))

    faults = list(state.faults)
    for listener in state.listeners:
        if any(fault.condition == RESOLVED_REFS for fault in listener.faults):
            message = f"listener {listener.spec.name} has an unresolved reference"
            faults.append(field_problem("", message, RESOLVED_REFS, "ListenersNotResolved"))
    yield judged(gateway, RESOLVED_REFS, faults, _RESOLVED)

    if any(listener.client_optional for listener in state.all_listeners):
        message = "Clients without a valid certificate are let in"
        type_ = "InsecureFrontendValidationMode"
        yield condition(gateway, type_, True, "ConfigurationChanged", message)
