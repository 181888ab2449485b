"""The listeners of a Gateway or a ListenerSet: what each takes, and what is wrong with it."""

from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.kube.gateway import AllowedNamespaces, Gateway, ListenerSet, ListenerSpec
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.namespace import NAME_LABEL, Namespace
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate import syntax
from xds.translate.conditions import (
    ACCEPTED,
    CONFLICTED,
    RESOLVED_REFS,
    InvalidField,
    field_problem,
)
from xds.translate.defects import refuse_defects
from xds.translate.gateway.certificates import ca_fault, key_pair_fault
from xds.translate.gateway.hostnames import ANY
from xds.translate.optional_kinds import how_to_enable, is_enabled

HTTP_PROTOCOLS = ("HTTP", "HTTPS")
_KINDS_BY_PROTOCOL = {
    "HTTP": ("HTTPRoute", "GRPCRoute"),
    "HTTPS": ("HTTPRoute", "GRPCRoute"),
    "TLS": ("TLSRoute",),
    "TCP": ("TCPRoute",),
    "UDP": ("UDPRoute",),
}
_BY_SNI = {"HTTPS", "TLS"}


class Listener(Struct, frozen=True):
    spec: ListenerSpec
    kinds: tuple[str, ...]  # of the routes that it takes
    faults: tuple[Problem, ...]
    certificates: tuple[Ref, ...] = ()
    client_cas: tuple[Ref, ...] = ()
    client_optional: bool = False
    listener_set: Ref | None = None  # None for one of the Gateway's own
    # It is not accepted, since it asks for something that may be a guard. It still holds its
    # hostname, or a wider listener would serve the same routes without that guard.
    closed: bool = False

    @property
    def key(self) -> str:
        """A name that is unique among the listeners of a Gateway and of all its ListenerSets."""
        name = self.spec.name
        return f"{self.listener_set.path}/{name}" if self.listener_set else name

    @property
    def hostname(self) -> str:
        return self.spec.hostname or ANY

    @property
    def socket(self) -> tuple[int, str]:
        """The listener's port and that port's protocol, as a Service would list them."""
        return _socket(self.spec)

    @property
    def passthrough(self) -> bool:
        return self.spec.tls is not None and self.spec.tls.mode == "Passthrough"

    @property
    def accepted(self) -> bool:
        return not any(fault.condition in (ACCEPTED, CONFLICTED) for fault in self.faults)

    @property
    def holds_hostname(self) -> bool:
        return self.accepted or self.closed

    @property
    def serving(self) -> bool:
        terminates = self.spec.tls is not None and not self.passthrough
        return self.accepted and (bool(self.certificates) or not terminates)


def read_listeners(view: View, owner: Gateway | ListenerSet, gateway: Gateway) -> list[Listener]:
    """Validates the listeners of `owner`, which is that Gateway or one of its ListenerSets."""
    return [_listener(view, owner, gateway, index) for index in range(len(owner.spec.listeners))]


def admits(view: View, allowed: AllowedNamespaces, owner: Ref, namespace: str) -> bool:
    if allowed.from_ == "Selector" and allowed.selector:
        found = view.get(Namespace, "", namespace)
        labels = found.metadata.labels if found else {}
        return allowed.selector.selects({**labels, NAME_LABEL: namespace})
    return allowed.from_ == "All" or (allowed.from_ == "Same" and namespace == owner.namespace)


def conflict(field: str, spec: ListenerSpec, other: ListenerSpec, called: str) -> Problem | None:
    """Why no proxy could tell two listeners' traffic apart. `called` names the other one."""
    if _socket(spec) != _socket(other):
        return None
    if spec.protocol != other.protocol and {spec.protocol, other.protocol} != _BY_SNI:
        message = f"{called} speaks {other.protocol} on port {spec.port}"
        return field_problem(f"{field}.protocol", message, CONFLICTED, "ProtocolConflict")
    if spec.hostname == other.hostname:
        message = f"{called} has the same port and hostname"
        return field_problem(f"{field}.hostname", message, CONFLICTED, "HostnameConflict")
    return None


def _socket(spec: ListenerSpec) -> tuple[int, str]:
    return spec.port, "UDP" if spec.protocol == "UDP" else "TCP"


def _listener(view: View, owner: Gateway | ListenerSet, gateway: Gateway, index: int) -> Listener:
    spec, field = owner.spec.listeners[index], f"spec.listeners[{index}]"
    in_set = None if owner is gateway else owner.ref
    if message := _why_unsupported(view, spec.protocol):
        fault = field_problem(f"{field}.protocol", message, ACCEPTED, "UnsupportedProtocol")
        return Listener(spec, (), (fault,), listener_set=in_set)

    faults = list(_conflicts(view, field, owner.spec.listeners, index))
    kinds = _route_kinds(field, spec, faults)
    may_hold = False
    try:
        _check_hostname(field, spec)
        may_hold = not any(fault.condition in (ACCEPTED, CONFLICTED) for fault in faults)
        for subject, part in ((owner, field), (gateway, "")):
            refuse_defects(view, subject.ref, part, tls=spec.protocol in _BY_SNI)
        _check_features(field, spec)
    except InvalidField as refused:
        return Listener(spec, kinds, (*faults, refused.fault), listener_set=in_set, closed=may_hold)
    try:
        _check(field, spec)
    except InvalidField as refused:
        return Listener(spec, kinds, (*faults, refused.fault), listener_set=in_set)
    if spec.tls is None or spec.tls.mode == "Passthrough":
        return Listener(spec, kinds, tuple(faults), listener_set=in_set)

    certificates: dict[Ref, None] = {}
    for position, ref in enumerate(spec.tls.certificate_refs):
        at = f"{field}.tls.certificateRefs[{position}]"
        if unusable := key_pair_fault(view, at, owner.ref, ref, "InvalidCertificateRef"):
            faults.append(unusable)
        else:
            certificates[ref.target(owner.ref)] = None
    validation = gateway.spec.tls.frontend.validation(spec.port)
    cas: dict[Ref, None] = {}
    for ref in validation.ca_certificate_refs if validation else ():
        if unusable := ca_fault(view, "spec.tls.frontend", gateway.ref, ref):
            faults.append(unusable)
        else:
            cas[ref.target(gateway.ref)] = None
    if validation and not cas:
        message = f"no CA certificate to check the clients of port {spec.port} against"
        faults.append(field_problem("spec.tls.frontend", message, ACCEPTED, "NoValidCACertificate"))
    optional = validation is not None and validation.mode == "AllowInsecureFallback"
    return Listener(spec, kinds, tuple(faults), tuple(certificates), tuple(cas), optional, in_set)


def _why_unsupported(view: View, protocol: str) -> str:
    if protocol not in _KINDS_BY_PROTOCOL:
        return f"{protocol!r} is not supported; use {', '.join(_KINDS_BY_PROTOCOL)}"
    kind = _KINDS_BY_PROTOCOL[protocol][0]
    return "" if is_enabled(view.settings, kind) else how_to_enable(kind)


def _route_kinds(field: str, spec: ListenerSpec, faults: list[Problem]) -> tuple[str, ...]:
    """The route kinds that a listener takes. Adds a fault for each that its protocol cannot."""
    possible = _KINDS_BY_PROTOCOL[spec.protocol]
    kinds: dict[str, None] = {} if spec.allowed_routes.kinds else dict.fromkeys(possible)
    for position, kind in enumerate(spec.allowed_routes.kinds):
        if kind.group == GATEWAY_GROUP and kind.kind in possible:
            kinds[kind.kind] = None
        else:
            at = f"{field}.allowedRoutes.kinds[{position}]"
            message = f"{kind.kind!r} of group {kind.group!r} is not supported on {spec.protocol}"
            faults.append(field_problem(at, message, RESOLVED_REFS, "InvalidRouteKinds"))
    return tuple(kinds)


def _check_hostname(field: str, spec: ListenerSpec) -> None:
    if spec.hostname:
        if spec.protocol in ("TCP", "UDP"):
            raise InvalidField(f"{field}.hostname", f"a {spec.protocol} listener cannot see one")
        syntax.hostname(f"{field}.hostname", spec.hostname, wildcard=True)


def _check_features(field: str, spec: ListenerSpec) -> None:
    """Refuses a listener's unsupported features, since each may be meant to keep clients out."""
    if spec.filters.requests:
        message = "not supported, so the listener serves nothing; a CalloutPolicy can authorize"
        raise InvalidField(f"{field}.filters", message)
    if spec.tls and spec.protocol in _BY_SNI:
        modes = ("Terminate", "Passthrough") if spec.protocol == "TLS" else ("Terminate",)
        syntax.choice(f"{field}.tls.mode", spec.tls.mode, modes)
        if spec.tls.options:
            raise InvalidField(f"{field}.tls.options", "no option is supported")


def _check(field: str, spec: ListenerSpec) -> None:
    syntax.token(f"{field}.name", spec.name)
    if spec.protocol not in _BY_SNI:
        if spec.tls:
            raise InvalidField(f"{field}.tls", "only protocols HTTPS and TLS have it")
    elif not (spec.tls and (spec.tls.certificate_refs or spec.tls.mode == "Passthrough")):
        message = "an HTTPS listener needs a certificate"
        if spec.protocol == "TLS":
            message = "a TLS listener needs a certificate, or tls.mode: Passthrough"
        raise InvalidField(f"{field}.tls.certificateRefs", message)


def _conflicts(
    view: View, field: str, specs: tuple[ListenerSpec, ...], index: int
) -> Iterator[Problem]:
    """Finds the listeners that conflict. Neither side wins, as Gateway API requires.

    But HTTP and HTTPS win over the other protocols, so that enabling those takes no site down.
    """
    spec = specs[index]
    for position, other in enumerate(specs):
        yields = spec.protocol in HTTP_PROTOCOLS and other.protocol not in HTTP_PROTOCOLS
        if position == index or yields or _why_unsupported(view, other.protocol):
            continue
        if other.name == spec.name:
            message = "another listener has it"
            yield field_problem(f"{field}.name", message, ACCEPTED, "UnsupportedValue")
        elif fault := conflict(field, spec, other, f"listener {other.name!r}"):
            yield fault
