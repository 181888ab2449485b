"""The status of a GatewayClass, and of a Gateway with its listeners and addresses."""

from collections.abc import Iterator

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway, GatewayClass
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import (
    Address,
    Condition,
    Feature,
    GatewayClassStatus,
    GatewayStatus,
)
from xds.translate.gateway.conditions import (
    ACCEPTED,
    PROGRAMMED,
    RESOLVED_REFS,
    condition,
    field_problem,
    judged,
)
from xds.translate.gateway.features import supported_features
from xds.translate.gateway.gateways import (
    GatewayState,
    class_faults,
    gateway_state,
    our_class,
)
from xds.translate.gateway.listener_status import attached_listener_sets, listener_statuses

_MAX_ADDRESSES = 16
_RESOLVED = "All references are resolved"


def _fronted(service: Service) -> list[Ref]:
    name = service.metadata.labels.get(GATEWAY_NAME_LABEL)
    return [Ref("Gateway", service.metadata.namespace, name)] if name else []


_SERVICES_BY_GATEWAY = Index(Service, _fronted)


def class_status(view: View, gateway_class: GatewayClass) -> GatewayClassStatus | None:
    if not our_class(view, gateway_class.metadata.name):
        return None
    accepted = judged(gateway_class, ACCEPTED, class_faults(gateway_class), "Served by zonewise")
    return GatewayClassStatus((accepted,), tuple(map(Feature, supported_features(view.settings))))


def gateway_status(view: View, gateway: Gateway) -> GatewayStatus | None:
    state = view.derive(gateway_state, gateway.ref)
    if state is None:
        return None
    listeners = listener_statuses(view, gateway, gateway.ref, state, state.listeners)
    addresses = _addresses(view, gateway)
    conditions = tuple(_conditions(gateway, state, addresses))
    return GatewayStatus(addresses, conditions, listeners, attached_listener_sets(state))


def _addresses(view: View, gateway: Gateway) -> tuple[Address, ...]:
    services = view.find(_SERVICES_BY_GATEWAY, gateway.ref)
    found = [] if services else [Address(a.type, a.value) for a in gateway.spec.addresses]
    for service in services:
        outside = [
            Address("IPAddress", each.ip) if each.ip else Address("Hostname", each.hostname)
            for each in service.status.load_balancer.ingress
        ]
        # Whoever read the cluster IP of a pending load balancer would publish the wrong address.
        if outside or service.spec.type == "LoadBalancer":
            found += outside
        else:
            found.append(Address("IPAddress", service.spec.cluster_ip))
    usable = (address for address in found if address.value not in ("", "None"))
    return tuple(dict.fromkeys(usable))[:_MAX_ADDRESSES]


def _conditions(
    gateway: Gateway, state: GatewayState, addresses: tuple[Address, ...]
) -> Iterator[Condition]:
    invalid = ", ".join(x.spec.name for x in state.listeners if not x.accepted)
    if invalid and state.accepted:
        some = any(listener.accepted for listener in state.listeners)
        yield condition(gateway, ACCEPTED, some, "ListenersNotValid", f"Not valid: {invalid}")
    else:
        yield judged(gateway, ACCEPTED, state.faults, "Served by zonewise")

    yield judged(gateway, PROGRAMMED, _obstacles(gateway, state, addresses), "Offered to proxies")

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


def _obstacles(
    gateway: Gateway, state: GatewayState, addresses: tuple[Address, ...]
) -> Iterator[Problem]:
    if not (state.accepted and any(listener.serving for listener in state.all_listeners)):
        yield field_problem("", "No listener can be served", PROGRAMMED, "Invalid")
    for index, wanted in enumerate(gateway.spec.addresses):
        field = f"spec.addresses[{index}]"
        if not addresses:
            message = f"no Service labelled {GATEWAY_NAME_LABEL} gives this Gateway an address"
            yield field_problem(field, message, PROGRAMMED, "AddressNotAssigned")
        elif wanted.value and Address(wanted.type, wanted.value) not in addresses:
            message = f"the Gateway's Service does not have the address {wanted.value}"
            yield field_problem(field, message, PROGRAMMED, "AddressNotUsable")
