"""The status of a GatewayClass, and of a Gateway with its listeners and addresses."""

from collections import Counter
from collections.abc import Iterator

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway, GatewayClass
from xds.kube.grant import GATEWAY_GROUP
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import (
    Address,
    Condition,
    Feature,
    GatewayClassStatus,
    GatewayStatus,
    GroupKind,
    ListenerStatus,
)
from xds.translate.gateway.attachment import attached_routes
from xds.translate.gateway.conditions import (
    ACCEPTED,
    CONFLICTED,
    PROGRAMMED,
    RESOLVED_REFS,
    condition,
    field_problem,
    judged,
    listed,
)
from xds.translate.gateway.features import SUPPORTED_FEATURES
from xds.translate.gateway.gateways import (
    GatewayState,
    Listener,
    class_faults,
    gateway_state,
    our_class,
)
from xds.translate.gateway.hostnames import intersection
from xds.translate.gateway.rules import route_state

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
    return GatewayClassStatus((accepted,), tuple(map(Feature, SUPPORTED_FEATURES)))


def gateway_status(view: View, gateway: Gateway) -> GatewayStatus | None:
    state = view.derive(gateway_state, gateway.ref)
    if state is None:
        return None
    counts = view.derive(_attached_counts, gateway.ref)
    listeners = tuple(
        ListenerStatus(
            listener.spec.name,
            tuple(GroupKind(GATEWAY_GROUP, kind) for kind in listener.kinds),
            counts[listener.spec.name],
            tuple(_listener_conditions(gateway, state, listener)),
        )
        for listener in state.listeners
    )
    addresses = _addresses(view, gateway)
    return GatewayStatus(addresses, tuple(_conditions(gateway, state, addresses)), listeners)


def _attached_counts(view: View, gateway: Ref) -> Counter[str]:
    return Counter(
        listener
        for route, hosts in view.derive(attached_routes, gateway)
        if view.derive(_accepted, route)
        for listener in {name for name, _ in hosts}
    )


def _accepted(view: View, route: Ref) -> bool:
    return view.derive(route_state, route).accepted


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

    if any(listener.client_optional for listener in state.listeners):
        message = "Clients without a valid certificate are let in"
        type_ = "InsecureFrontendValidationMode"
        yield condition(gateway, type_, True, "ConfigurationChanged", message)


def _obstacles(
    gateway: Gateway, state: GatewayState, addresses: tuple[Address, ...]
) -> Iterator[Problem]:
    if not (state.accepted and any(listener.serving for listener in state.listeners)):
        yield field_problem("", "No listener can be served", PROGRAMMED, "Invalid")
    for index, wanted in enumerate(gateway.spec.addresses):
        field = f"spec.addresses[{index}]"
        if not addresses:
            message = f"no Service labelled {GATEWAY_NAME_LABEL} gives this Gateway an address"
            yield field_problem(field, message, PROGRAMMED, "AddressNotAssigned")
        elif wanted.value and Address(wanted.type, wanted.value) not in addresses:
            message = f"the Gateway's Service does not have the address {wanted.value}"
            yield field_problem(field, message, PROGRAMMED, "AddressNotUsable")


def _listener_conditions(
    gateway: Gateway, state: GatewayState, listener: Listener
) -> Iterator[Condition]:
    conflicts = [fault for fault in listener.faults if fault.condition == CONFLICTED]
    if conflicts:
        yield condition(gateway, ACCEPTED, False, conflicts[0].reason, listed(conflicts))
        yield condition(gateway, CONFLICTED, True, conflicts[0].reason, listed(conflicts))
    else:
        yield judged(gateway, ACCEPTED, listener.faults, "The listener is valid")
        yield condition(
            gateway, CONFLICTED, False, "NoConflicts", "No other listener is in the way"
        )
    yield judged(gateway, RESOLVED_REFS, listener.faults, _RESOLVED)
    if listener.serving and state.accepted:
        yield condition(gateway, PROGRAMMED, True, PROGRAMMED, "Offered to proxies")
    else:
        causes = listed(listener.faults if state.accepted else state.faults)
        yield condition(gateway, PROGRAMMED, False, "Invalid", causes)
    overlapping = [
        other.spec.name
        for other in state.listeners
        if other is not listener
        and other.spec.port == listener.spec.port
        and other.spec.protocol == listener.spec.protocol == "HTTPS"
        and intersection(other.hostname, listener.hostname)
    ]
    if overlapping:
        message = f"Shares hostnames with {', '.join(overlapping)}"
        yield condition(gateway, "OverlappingTLSConfig", True, "OverlappingHostnames", message)
