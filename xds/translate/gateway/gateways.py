"""Which Gateways are ours, and the state of each of their listeners."""

from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.kube.gateway import CONTROLLER_NAME, Gateway, GatewayClass, ListenerSpec
from xds.kube.grant import GATEWAY_GROUP
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.gateway import syntax
from xds.translate.gateway.certificates import ca_fault, key_pair_fault
from xds.translate.gateway.conditions import (
    ACCEPTED,
    CONFLICTED,
    RESOLVED_REFS,
    InvalidField,
    field_problem,
)
from xds.translate.gateway.hostnames import ANY

ROUTE_KINDS = ("HTTPRoute", "GRPCRoute")
_PROTOCOLS = ("HTTP", "HTTPS")
_NO_PARAMETERS = "zonewise takes no parameters; remove it"


class Listener(Struct, frozen=True):
    spec: ListenerSpec
    kinds: tuple[str, ...]  # of the routes that it takes
    faults: tuple[Problem, ...]
    certificates: tuple[Ref, ...] = ()
    client_cas: tuple[Ref, ...] = ()
    client_optional: bool = False

    @property
    def hostname(self) -> str:
        return self.spec.hostname or ANY

    @property
    def accepted(self) -> bool:
        return not any(fault.condition in (ACCEPTED, CONFLICTED) for fault in self.faults)

    @property
    def serving(self) -> bool:
        return self.accepted and (self.spec.protocol == "HTTP" or bool(self.certificates))


class GatewayState(Struct, frozen=True):
    listeners: tuple[Listener, ...]
    faults: tuple[Problem, ...]
    client_certificate: Ref | None  # what its proxies present to backends

    @property
    def accepted(self) -> bool:
        return not any(fault.condition == ACCEPTED for fault in self.faults)


def our_gateways(view: View) -> tuple[Ref, ...]:
    return tuple(g.ref for g in view.all(Gateway) if view.derive(gateway_state, g.ref))


def class_faults(gateway_class: GatewayClass) -> tuple[Problem, ...]:
    if gateway_class.spec.parameters_ref is None:
        return ()
    return (field_problem("spec.parametersRef", _NO_PARAMETERS, ACCEPTED, "InvalidParameters"),)


def our_class(view: View, name: str) -> GatewayClass | None:
    found = view.get(GatewayClass, "", name)
    return found if found and found.spec.controller_name == CONTROLLER_NAME else None


def gateway_state(view: View, ref: Ref) -> GatewayState | None:
    """None unless the Gateway exists and is ours."""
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
    listeners = (_listener(view, gateway, index) for index in range(len(gateway.spec.listeners)))
    return GatewayState(tuple(listeners), tuple(faults), client_certificate)


def _unsupported(gateway: Gateway) -> Iterator[Problem]:
    spec = gateway.spec
    if spec.infrastructure.parameters_ref:
        field = "spec.infrastructure.parametersRef"
        yield field_problem(field, _NO_PARAMETERS, ACCEPTED, "InvalidParameters")
    for index, address in enumerate(spec.addresses):
        if address.type not in ("IPAddress", "Hostname"):
            message = f"{address.type!r} is not supported; use IPAddress, Hostname"
            yield field_problem(
                f"spec.addresses[{index}].type", message, ACCEPTED, "UnsupportedAddress"
            )
    if spec.allowed_listeners.namespaces.from_ != "None":
        yield field_problem(
            "spec.allowedListeners", "ListenerSets are not supported, so none attaches"
        )
    if spec.default_scope != "None":
        yield field_problem("spec.defaultScope", "only routes that name this Gateway attach to it")


def _listener(view: View, gateway: Gateway, index: int) -> Listener:
    spec, field = gateway.spec.listeners[index], f"spec.listeners[{index}]"
    if spec.protocol not in _PROTOCOLS:
        message = f"{spec.protocol!r} is not supported; use HTTP, HTTPS"
        fault = field_problem(f"{field}.protocol", message, ACCEPTED, "UnsupportedProtocol")
        return Listener(spec, (), (fault,))

    faults = list(_conflicts(field, gateway, index))
    kinds: dict[str, None] = {} if spec.allowed_routes.kinds else dict.fromkeys(ROUTE_KINDS)
    for position, kind in enumerate(spec.allowed_routes.kinds):
        if kind.group == GATEWAY_GROUP and kind.kind in ROUTE_KINDS:
            kinds[kind.kind] = None
        else:
            at = f"{field}.allowedRoutes.kinds[{position}]"
            message = f"{kind.kind!r} of group {kind.group!r} is not supported"
            faults.append(field_problem(at, message, RESOLVED_REFS, "InvalidRouteKinds"))
    try:
        _check(field, spec)
    except InvalidField as refused:
        return Listener(spec, tuple(kinds), (*faults, refused.fault))
    if spec.tls is None:
        return Listener(spec, tuple(kinds), tuple(faults))

    certificates: dict[Ref, None] = {}
    for position, ref in enumerate(spec.tls.certificate_refs):
        at = f"{field}.tls.certificateRefs[{position}]"
        if unusable := key_pair_fault(view, at, gateway.ref, ref, "InvalidCertificateRef"):
            faults.append(unusable)
        else:
            certificates[ref.target(gateway.ref)] = None
    validation = gateway.spec.tls.frontend.validation(spec.port)
    cas = []
    for ref in validation.ca_certificate_refs if validation else ():
        if unusable := ca_fault(view, "spec.tls.frontend", gateway.ref, ref):
            faults.append(unusable)
        else:
            cas.append(ref.target(gateway.ref))
    if validation and not cas:
        message = f"no CA certificate to check the clients of port {spec.port} against"
        faults.append(field_problem("spec.tls.frontend", message, ACCEPTED, "NoValidCACertificate"))
    optional = validation is not None and validation.mode == "AllowInsecureFallback"
    return Listener(spec, tuple(kinds), tuple(faults), tuple(certificates), tuple(cas), optional)


def _check(field: str, spec: ListenerSpec) -> None:
    syntax.token(f"{field}.name", spec.name)
    if spec.hostname:
        syntax.hostname(f"{field}.hostname", spec.hostname, wildcard=True)
    if spec.protocol == "HTTP":
        if spec.tls:
            raise InvalidField(f"{field}.tls", "an HTTP listener has none; use protocol HTTPS")
        return
    if spec.tls:
        syntax.choice(f"{field}.tls.mode", spec.tls.mode, ("Terminate",))
        if spec.tls.options:
            raise InvalidField(f"{field}.tls.options", "no option is supported")
    if not (spec.tls and spec.tls.certificate_refs):
        raise InvalidField(f"{field}.tls.certificateRefs", "an HTTPS listener needs a certificate")


def _conflicts(field: str, gateway: Gateway, index: int) -> Iterator[Problem]:
    """No side of a conflict wins, as Gateway API requires."""
    spec = gateway.spec.listeners[index]
    for position, other in enumerate(gateway.spec.listeners):
        if position == index or other.protocol not in _PROTOCOLS:
            continue
        if other.name == spec.name:
            yield field_problem(
                f"{field}.name", "another listener has it", ACCEPTED, "UnsupportedValue"
            )
        elif other.port == spec.port and other.protocol != spec.protocol:
            message = f"listener {other.name!r} speaks {other.protocol} on port {spec.port}"
            yield field_problem(f"{field}.protocol", message, CONFLICTED, "ProtocolConflict")
        elif (other.port, other.hostname) == (spec.port, spec.hostname):
            message = f"listener {other.name!r} has the same port and hostname"
            yield field_problem(f"{field}.hostname", message, CONFLICTED, "HostnameConflict")
