"""What a backendRef names, whichever kind it is."""

from msgspec import Struct

from xds.graph.view import View
from xds.kube.backend import ENVOY_GATEWAY_GROUP, Backend, EnvoyGatewayBackend, target_ref
from xds.kube.core import Service
from xds.kube.multicluster import MULTICLUSTER_GROUP
from xds.kube.policy import GROUP
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.translate.backends.endpoints import SERVICE_KINDS, find_port, get_service, port_called
from xds.translate.backends.listed import backend_object, listing
from xds.translate.optional_kinds import how_to_enable, is_enabled

_KINDS = {
    ("", "Service"),
    (MULTICLUSTER_GROUP, "ServiceImport"),
    (GROUP, "Backend"),
    (ENVOY_GATEWAY_GROUP, "Backend"),
}
_USUAL_GROUPS = {"Backend": GROUP, "ServiceImport": MULTICLUSTER_GROUP}
_HTTP2 = {"kubernetes.io/h2c", "gateway.envoyproxy.io/h2c", "h2c", "http2", "grpc", "grpcs", "h2"}
_OVER_TLS = {"wss", "https", "tls", "grpcs", "h2"}  # with any domain before them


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
    tls_protocol: str = ""  # its appProtocol, if that says that it expects TLS
    alpn: str = ""  # the name in TLS of its appProtocol, if its servers insist on one


def resolve_backend(
    view: View, group: str, target: Ref, port: int | str | None, protocol: str
) -> BackendName | Unresolved:
    """The backend that a reference names, or why none. The caller checks ReferenceGrants."""
    if (group, target.kind) not in _KINDS:
        kind = f"{target.kind}.{group}" if group else target.kind
        usual = _USUAL_GROUPS.get(target.kind)
        hint = f"; did you mean group {usual}?" if usual else ""
        return Unresolved("InvalidKind", f"{kind} is not a supported kind of backend{hint}")
    if not is_enabled(view.settings, target.kind):
        return Unresolved("InvalidKind", how_to_enable(target.kind))
    if target.kind in SERVICE_KINDS:
        name = view.derive(_service_port, target, port, protocol)
    else:
        ref = target_ref(group, target.kind, target.namespace, target.name)
        name = BackendName(ref, 0, protocol)
    if isinstance(name, Unresolved):
        return name
    listed = view.derive(listing, name)
    if listed is None and target.kind not in SERVICE_KINDS:
        return Unresolved("BackendNotFound", f"{target} does not exist")
    if listed and listed.refusals:
        first = listed.refusals[0]
        parts = (str(target), first.field, first.cause)
        return Unresolved(first.reason, ": ".join(part for part in parts if part))
    if protocol == "UDP" and view.derive(describe, name).has_socket:
        return Unresolved("UnsupportedProtocol", f"{target} has a Unix socket, which takes no UDP")
    return name


def _service_port(
    view: View, ref: Ref, port: int | str | None, protocol: str
) -> BackendName | Unresolved:
    if port is None:
        return Unresolved("BackendNotFound", f"a reference to {ref} needs a port")
    number = view.derive(port_called, ref, port, protocol)
    if number is not None:
        return BackendName(ref, number, protocol)
    service = get_service(view, ref)
    if service is None:
        return Unresolved("BackendNotFound", f"{ref} does not exist")
    external = isinstance(service, Service) and service.spec.type == "ExternalName"
    if external and isinstance(port, int):
        return BackendName(ref, port, protocol)  # such a Service need not list its ports
    if any(port in (other.port, other.name) for other in service.spec.ports):
        return Unresolved("UnsupportedProtocol", f"port {port} of {ref} is not {protocol}")
    return Unresolved("BackendNotFound", f"{ref} has no port {port!r}")


def describe(view: View, name: BackendName) -> Target:
    backend = backend_object(view, name.ref)
    service = get_service(view, name.ref)
    spec = service.spec if service else None
    port = find_port(spec.ports, name.port, name.protocol) if spec else None
    match backend:
        case Backend():
            protocols: tuple[str, ...] = (backend.spec.app_protocol or "",)
        case EnvoyGatewayBackend():
            protocols = backend.spec.app_protocols
        case _:
            protocols = (port.app_protocol,) if port else ()
    listed = view.derive(listing, name)
    endpoints = listed.endpoints if listed else ()
    http2 = any(protocol.lower() in _HTTP2 for protocol in protocols)
    return Target(
        http2=http2,
        alpn="h2" if http2 else "postgresql" if "postgresql" in protocols else "",
        fallback=isinstance(backend, EnvoyGatewayBackend) and backend.spec.fallback,
        node_local=isinstance(service, Service) and service.spec.internal_traffic_policy == "Local",
        client_affinity=spec is not None and spec.session_affinity == "ClientIP",
        port_name=port.name if port else "",
        listed=listed is not None,
        host_name=next((e.address.rstrip(".") for e in endpoints if e.named), ""),
        has_socket=any(not e.port for e in endpoints),
        tls_protocol=next((p for p in protocols if p.lower().rpartition("/")[2] in _OVER_TLS), ""),
    )
