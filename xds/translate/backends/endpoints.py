"""The endpoints of a port of a Service or a ServiceImport, from its EndpointSlices."""

from collections.abc import Iterable, Sequence
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import TypeVar

from msgspec.structs import replace

from xds.graph.view import Index, View
from xds.kube.core import (
    SERVICE_NAME_LABEL,
    EndpointSlice,
    Hints,
    Service,
    ServicePort,
    SliceEndpoint,
    SlicePort,
)
from xds.kube.multicluster import IMPORT_NAME_LABEL, SOURCE_CLUSTER_LABEL, ServiceImport
from xds.model.backend import BackendName, Endpoint
from xds.model.location import Location
from xds.model.ref import Ref
from xds.translate.locations import locate, locate_imported

_SLICES_BY_SERVICE = Index(
    EndpointSlice, lambda s: [(s.metadata.namespace, s.metadata.labels.get(SERVICE_NAME_LABEL))]
)
_SLICES_BY_IMPORT = Index(
    EndpointSlice,
    lambda s: (
        [(s.metadata.namespace, n)] if (n := s.metadata.labels.get(IMPORT_NAME_LABEL)) else []
    ),
)

# The kinds of backend that have ports, and whose endpoints are in slices.
SERVICE_KINDS = ("Service", "ServiceImport")

AnyPort = TypeVar("AnyPort", ServicePort, SlicePort)


def find_port(ports: Iterable[AnyPort], wanted: int | str, protocol: str = "TCP") -> AnyPort | None:
    """The port with this number or name."""
    return next((p for p in ports if p.protocol == protocol and wanted in (p.port, p.name)), None)


def get_service(view: View, ref: Ref) -> Service | ServiceImport | None:
    if ref.kind == "ServiceImport":
        return view.get(ServiceImport, ref.namespace, ref.name)
    return view.get(Service, ref.namespace, ref.name) if ref.kind == "Service" else None


def slices_of(view: View, service: Ref) -> tuple[EndpointSlice, ...]:
    index = _SLICES_BY_IMPORT if service.kind == "ServiceImport" else _SLICES_BY_SERVICE
    return view.find(index, (service.namespace, service.name))


def port_called(view: View, ref: Ref, wanted: int | str, protocol: str = "TCP") -> int | str | None:
    """The port's number. A dump with no Service lends the name or number of a slice's port."""
    if service := get_service(view, ref):
        port = find_port(service.spec.ports, wanted, protocol)
        return port.port if port else None
    slices = () if view.settings.live_cluster else slices_of(view, ref)
    return wanted if any(find_port(s.ports or (), wanted, protocol) for s in slices) else None


def canonical_address(address: str, address_type: str) -> str | None:
    """The standard spelling of an IP address, or None if it is not of that type."""
    family = AF_INET if address_type == "IPv4" else AF_INET6
    try:
        return inet_ntop(family, inet_pton(family, address))
    except (OSError, ValueError):
        return None


def service_endpoints(view: View, name: BackendName) -> tuple[Endpoint, ...]:
    """A Service port's endpoints, ready or not, each once and sorted by address."""
    service = get_service(view, name.ref)
    wanted = name.port
    if service:
        service_port = find_port(service.spec.ports, wanted, name.protocol)
        if service_port is None:
            return ()
        wanted = service_port.name
    elif view.settings.live_cluster:
        return ()  # slices outlive a deleted Service until they are collected

    slices = slices_of(view, name.ref)
    family = address_family(service, slices)
    imported = name.ref.kind == "ServiceImport"
    found: dict[tuple[str, int], Endpoint] = {}
    for slice_ in slices:
        port = find_port(slice_.ports or (), wanted, name.protocol)
        if slice_.address_type != family or port is None or port.port is None:
            continue
        place = _locate_by_node if _zones_are_copies(view, slice_) else locate
        source = slice_.metadata.labels.get(SOURCE_CLUSTER_LABEL, "")
        for entry in slice_.endpoints or ():
            address = canonical_address(entry.addresses[0], family) if entry.addresses else None
            if address is None:
                continue
            if imported:
                where = view.derive(locate_imported, source, entry.zone)
                entry = replace(entry, hints=Hints())  # they name the other cluster's zones
            else:
                # A Node of another cluster may well have the name of one of ours.
                node = "" if source else entry.node_name
                where = view.derive(place, Location(zone=entry.zone, node=node))
            endpoint = _endpoint(entry, address, port.port, where)
            rival = found.get((address, port.port))
            if rival is None or _usefulness(endpoint) > _usefulness(rival):
                found[address, port.port] = endpoint
    return tuple(found[key] for key in sorted(found))


def address_family(service: Service | ServiceImport | None, slices: Sequence[EndpointSlice]) -> str:
    """The one IP family whose slices are served, or each dual-stack pod would count twice.

    Without a selector nothing writes a slice for each family, so the first with endpoints is used.
    """
    families = (service.spec.ip_families if service else ()) or ("IPv4", "IPv6")
    if isinstance(service, Service) and service.spec.selector and service.spec.ip_families:
        return families[0]
    filled = {each.address_type for each in slices if each.endpoints}
    return next((family for family in families if family in filled), families[0])


def _usefulness(endpoint: Endpoint) -> tuple[bool, bool]:
    return (endpoint.ready, endpoint.serving)


def _zones_are_copies(view: View, slice_: EndpointSlice) -> bool:
    """Whether a slice's zones were copied from Nodes, and so miss a later relabelling."""
    manager = slice_.metadata.labels.get("endpointslice.kubernetes.io/managed-by")
    return view.settings.live_cluster and manager == "endpointslice-controller.k8s.io"


def _locate_by_node(view: View, stated: Location) -> Location:
    by_node = locate(view, Location(node=stated.node))
    return by_node if by_node.zone else locate(view, stated)


def _endpoint(entry: SliceEndpoint, address: str, port: int, where: Location) -> Endpoint:
    return Endpoint(
        address,
        port,
        where,
        ready=entry.conditions.ready is not False,
        serving=entry.conditions.serving is not False,
        terminating=entry.conditions.terminating is True,
        hints=tuple([hint.name for hint in entry.hints.for_zones]),
        node_hints=tuple([hint.name for hint in entry.hints.for_nodes]),
        name=entry.target_ref.name if entry.target_ref else "",
    )
