"""Whether the target of a policy exists."""

from xds.graph.view import View
from xds.kube.gateway import Gateway
from xds.kube.route import ROUTE_TYPES
from xds.model.ref import Ref
from xds.translate.backends.endpoints import get_service, slices_of
from xds.translate.backends.listed import backend_object
from xds.translate.gateway.attachment import get_route


def exists(view: View, target: Ref) -> bool:
    match target.kind:
        case "Service" | "ServiceImport":
            service = get_service(view, target)
            return service is not None or view.derive(_has_only_slices, target)
        case "Gateway":
            return view.get(Gateway, target.namespace, target.name) is not None
        case kind if kind in ROUTE_TYPES:
            return get_route(view, target) is not None
    return backend_object(view, target) is not None


def _has_only_slices(view: View, service: Ref) -> bool:
    """In a dump that has no Services, a Service exists if it has EndpointSlices."""
    return not view.settings.live_cluster and bool(slices_of(view, service))
