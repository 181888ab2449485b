"""Which Gateways are ours, and the state of each of their listeners."""

from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.kube.gateway import CONTROLLER_NAME, Gateway, GatewayClass, ListenerSet
from xds.kube.route import ROUTE_TYPES
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import ACCEPTED, field_problem
from xds.translate.gateway.certificates import key_pair_fault
from xds.translate.gateway.listener_sets import ListenerSetState, listener_sets
from xds.translate.gateway.listeners import Listener, read_listeners
from xds.translate.gateway.parameters import reference_faults

ROUTE_KINDS = tuple(ROUTE_TYPES)


class GatewayState(Struct, frozen=True):
    listeners: tuple[Listener, ...]  # its own
    faults: tuple[Problem, ...]
    client_certificate: Ref | None  # what its proxies present to backends
    sets: tuple[ListenerSetState, ...] = ()  # all that name it, the oldest first

    @property
    def accepted(self) -> bool:
        return not any(fault.condition == ACCEPTED for fault in self.faults)

    @property
    def all_listeners(self) -> tuple[Listener, ...]:
        """The Gateway's own listeners, and those of its ListenerSets."""
        return (*self.listeners, *(x for each in self.sets for x in each.listeners))


def our_gateways(view: View) -> tuple[Ref, ...]:
    return tuple(g.ref for g in view.all(Gateway) if view.derive(gateway_state, g.ref))


def class_faults(gateway_class: GatewayClass) -> tuple[Problem, ...]:
    return reference_faults("spec.parametersRef", gateway_class.spec.parameters_ref)


def our_class(view: View, name: str) -> GatewayClass | None:
    found = view.get(GatewayClass, "", name)
    return found if found and found.spec.controller_name == CONTROLLER_NAME else None


def gateway_state(view: View, ref: Ref) -> GatewayState | None:
    """A Gateway's listeners and faults, or None unless it exists and is ours."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if gateway is None:
        return None
    gateway_class = our_class(view, gateway.spec.gateway_class_name)
    if not gateway_class and gateway.spec.gateway_class_name not in view.settings.gateway_classes:
        return None
    faults = list(_unsupported(gateway))
    if gateway_class and class_faults(gateway_class):
        message = f"{gateway_class.ref} is not accepted"
        faults.append(
            field_problem("spec.gatewayClassName", message, ACCEPTED, "InvalidParameters")
        )
    client_certificate = None
    if wanted := gateway.spec.tls.backend.client_certificate_ref:
        field = "spec.tls.backend.clientCertificateRef"
        if fault := key_pair_fault(view, field, ref, wanted, "InvalidClientCertificateRef"):
            faults.append(fault)
        else:
            client_certificate = wanted.target(ref)
    listeners = read_listeners(view, gateway, gateway)
    sets = listener_sets(view, gateway, listeners)
    return GatewayState(tuple(listeners), tuple(faults), client_certificate, sets)


def _unsupported(gateway: Gateway) -> Iterator[Problem]:
    spec = gateway.spec
    parameters = spec.infrastructure.parameters_ref
    yield from reference_faults("spec.infrastructure.parametersRef", parameters)
    for index, address in enumerate(spec.addresses):
        if address.type not in ("IPAddress", "Hostname"):
            message = f"{address.type!r} is not supported; use IPAddress, Hostname"
            yield field_problem(
                f"spec.addresses[{index}].type", message, ACCEPTED, "UnsupportedAddress"
            )
        if address.routability:
            field = f"spec.addresses[{index}].routability"
            message = "not supported; the type of the Gateway's Service decides who can reach it"
            yield field_problem(field, message, ACCEPTED, "UnsupportedAddress")
    if spec.default_scope != "None":
        yield field_problem("spec.defaultScope", "only routes that name this Gateway attach to it")


def listener_set_state(view: View, ref: Ref) -> tuple[Ref, ListenerSetState] | None:
    """A ListenerSet's Gateway and state, or None unless both exist and the Gateway is ours."""
    listener_set = view.get(ListenerSet, ref.namespace, ref.name)
    gateway = listener_set.gateway if listener_set else None
    state = view.derive(_sets_by_ref, gateway).get(ref) if gateway else None
    return (gateway, state) if gateway and state else None


def _sets_by_ref(view: View, gateway: Ref) -> dict[Ref, ListenerSetState]:
    state = view.derive(gateway_state, gateway)
    return {each.ref: each for each in state.sets} if state else {}
