"""Backends whose endpoints are listed by their author: Backends and ExternalName Services."""

from msgspec import Struct

from xds.graph.view import View
from xds.kube.backend import ENVOY_GATEWAY_BACKEND, Backend, BackendEndpoint, EnvoyGatewayBackend
from xds.kube.core import Service
from xds.model.backend import BackendName, Endpoint
from xds.model.location import Location
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.backends.addresses import canonical_ip, is_host_name, is_local, is_socket_path
from xds.translate.locations import locate


class Listing(Struct, frozen=True):
    """The endpoints that a Backend or an ExternalName lists. One problem leaves it with none."""

    endpoints: tuple[Endpoint, ...] = ()
    refusals: tuple[Problem, ...] = ()


def address_problem(reason: str, field: str, cause: str) -> Problem:
    """A problem in a listed address. `reason` is for the ResolvedRefs of the routes that use it."""
    return Problem(cause, field=field, reason=reason)


def backend_object(view: View, ref: Ref) -> Backend | EnvoyGatewayBackend | None:
    if ref.kind == ENVOY_GATEWAY_BACKEND:
        return view.get(EnvoyGatewayBackend, ref.namespace, ref.name)
    return view.get(Backend, ref.namespace, ref.name) if ref.kind == "Backend" else None


def listing(view: View, name: BackendName) -> Listing | None:
    """A backend's listed endpoints. None for a Service of pods, and for what does not exist."""
    entries: dict[str, Endpoint | str] = {}  # by field: the endpoint, or what is wrong with it
    refusals: list[Problem] = []
    if name.ref.kind == "Service":
        service = view.get(Service, name.ref.namespace, name.ref.name)
        if service is None or service.spec.type != "ExternalName" or isinstance(name.port, str):
            return None
        entries["spec.externalName"] = _host(service.spec.external_name, name.port, Location())
    elif backend := backend_object(view, name.ref):
        for index, entry in enumerate(backend.spec.endpoints):
            entries[f"spec.endpoints[{index}]"] = _endpoint(view, entry)
        if isinstance(backend, EnvoyGatewayBackend):
            refusals += _unsupported(backend)
    else:
        return None

    settings = view.settings
    if settings.live_cluster and not settings.enable_backends:
        cause = "Backends and ExternalName Services are off in a cluster; see --enable-backends"
        return Listing(refusals=(address_problem("RefNotPermitted", "", cause),))
    endpoints: dict[tuple[str, int], Endpoint] = {}
    for field, endpoint in entries.items():
        if isinstance(endpoint, str):
            refusals.append(address_problem("BackendNotFound", field, endpoint))
        elif settings.live_cluster and not settings.allow_local_backends and is_local(endpoint):
            cause = f"{endpoint} is local to the proxy, which needs --allow-local-backends"
            refusals.append(address_problem("RefNotPermitted", field, cause))
        else:
            endpoints.setdefault((endpoint.address, endpoint.port), endpoint)
    if refusals:
        return Listing(refusals=tuple(refusals))
    return Listing(tuple(endpoints[key] for key in sorted(endpoints)))


def _endpoint(view: View, entry: BackendEndpoint) -> Endpoint | str:
    where = view.derive(locate, Location(entry.region, entry.zone))
    if entry.ip and not (entry.fqdn or entry.unix):
        address = canonical_ip(entry.ip.address)
        if address is None:
            return f"{entry.ip.address!r} is not an IP address; a host name goes under fqdn"
        return Endpoint(address, entry.ip.port, where)
    if entry.fqdn and not (entry.ip or entry.unix):
        return _host(entry.fqdn.hostname, entry.fqdn.port, where)
    if entry.unix and not (entry.ip or entry.fqdn):
        if not is_socket_path(entry.unix.path):
            return f"{entry.unix.path!r} is not an absolute path of at most 107 bytes"
        return Endpoint(entry.unix.path, 0, where)
    return "needs exactly one of ip, fqdn and unix"


def _host(host: str, port: int, where: Location) -> Endpoint | str:
    if address := canonical_ip(host):
        return Endpoint(address, port, where)
    if is_host_name(host.lower()):
        return Endpoint(host.lower(), port, where, named=True)
    return f"{host!r} is not a host name"


def _unsupported(backend: EnvoyGatewayBackend) -> list[Problem]:
    found = []
    if backend.spec.type != "Endpoints":
        found.append(("spec.type", f"{backend.spec.type!r} is not supported, only Endpoints"))
    if backend.spec.tls and backend.spec.tls.client_certificate_ref:
        found.append(("spec.tls.clientCertificateRef", "client certificates are not supported"))
    return [address_problem("UnsupportedProtocol", field, cause) for field, cause in found]
