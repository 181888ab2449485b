"""What a backendRef names, whichever kind it is."""

from msgspec import Struct

from xds.graph.view import View
from xds.kube.backend import ENVOY_GATEWAY_GROUP, Backend, EnvoyGatewayBackend, target_ref
from xds.kube.core import Service
from xds.kube.policy import GROUP
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.translate.endpoints import find_port, port_called
from xds.translate.listed import backend_object, listing

_KINDS = {("", "Service"), (GROUP, "Backend"), (ENVOY_GATEWAY_GROUP, "Backend")}
_HTTP2 = {"kubernetes.io/h2c", "gateway.envoyproxy.io/h2c", "h2c", "http2", "grpc"}


class Unresolved(Struct, frozen=True):
    reason: str  # as Gateway API has them for ResolvedRefs
    message: str


class Target(Struct, frozen=True):
    """What routes and clusters need to know of a backend. Nothing in it changes with pods."""

    http2: bool = False
    fallback: bool = False  # a backup wherever it is used
    node_local: bool = False  # internalTrafficPolicy: Local
    client_affinity: bool = False
    port_name: str = ""
    listed: bool = False  # its endpoints have no readiness
    host_name: str = ""  # the first among its endpoints
    has_socket: bool = False


def resolve_backend(
    view: View, group: str, target: Ref, port: int | str | None
) -> BackendName | Unresolved:
    """The caller checks ReferenceGrants. A Backend's endpoints have their own ports."""
    if (group, target.kind) not in _KINDS:
        kind = f"{target.kind}.{group}" if group else target.kind
        hint = f"; ours has group {GROUP}" if target.kind == "Backend" else ""
        return Unresolved("InvalidKind", f"{kind} is not a supported kind of backend{hint}")
    if target.kind == "Service":
        name = view.derive(_service_port, target, port)
    else:
        name = BackendName(target_ref(group, target.kind, target.namespace, target.name), 0)
    if isinstance(name, Unresolved):
        return name
    listed = view.derive(listing, name)
    if listed is None and target.kind != "Service":
        return Unresolved("BackendNotFound", f"{target} does not exist")
    if listed and listed.refusals:
        first = listed.refusals[0]
        parts = (str(target), first.field, first.cause)
        return Unresolved(first.reason, ": ".join(part for part in parts if part))
    return name


def _service_port(view: View, ref: Ref, port: int | str | None) -> BackendName | Unresolved:
    if port is None:
        return Unresolved("BackendNotFound", f"a reference to {ref} needs a port")
    number = view.derive(port_called, ref, port)
    if number is not None:
        return BackendName(ref, number)
    service = view.get(Service, ref.namespace, ref.name)
    if service is None:
        return Unresolved("BackendNotFound", f"{ref} does not exist")
    if service.spec.type == "ExternalName" and isinstance(port, int):
        return BackendName(ref, port)  # such a Service need not list its ports
    if any(port in (other.port, other.name) for other in service.spec.ports):
        return Unresolved("UnsupportedProtocol", f"port {port} of {ref} is not TCP")
    return Unresolved("BackendNotFound", f"{ref} has no port {port!r}")


def describe(view: View, name: BackendName) -> Target:
    backend = backend_object(view, name.ref)
    service = view.get(Service, name.ref.namespace, name.ref.name)
    spec = service.spec if service and name.ref.kind == "Service" else None
    port = find_port(spec.ports, name.port) if spec else None
    match backend:
        case Backend():
            protocols: tuple[str, ...] = (backend.spec.app_protocol or "",)
        case EnvoyGatewayBackend():
            protocols = backend.spec.app_protocols
        case _:
            protocols = (port.app_protocol,) if port else ()
    listed = view.derive(listing, name)
    endpoints = listed.endpoints if listed else ()
    return Target(
        http2=any(protocol.lower() in _HTTP2 for protocol in protocols),
        fallback=isinstance(backend, EnvoyGatewayBackend) and backend.spec.fallback,
        node_local=spec is not None and spec.internal_traffic_policy == "Local",
        client_affinity=spec is not None and spec.session_affinity == "ClientIP",
        port_name=port.name if port else "",
        listed=listed is not None,
        host_name=next((e.address.rstrip(".") for e in endpoints if e.named), ""),
        has_socket=any(not e.port for e in endpoints),
    )
