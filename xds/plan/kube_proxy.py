"""What kube-proxy does with a Service, put as a backend that the rules of priorities can judge."""

from collections.abc import Iterable

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.core import Service
from xds.model.backend import Backend, Endpoint
from xds.model.policy import Mode, Policy
from xds.model.ref import Ref
from xds.translate.backends.endpoints import slices_of

_MANAGER = "endpointslice.kubernetes.io/managed-by"
_CONTROLLER = "endpointslice-controller.k8s.io"


def as_it_stands(view: View, backend: Backend) -> Backend:
    """kube-proxy reads hints alone. A dump without them gets those that its Service asks for."""
    service = _service(view, backend.name.ref)
    asked = service.spec.traffic_distribution if service else ""
    if service and service.spec.internal_traffic_policy == "Local":
        return Backend(backend.name, backend.endpoints, Policy(Mode.NODE_LOCAL))
    hinted = any(e.hints or e.node_hints for e in backend.endpoints)
    if not hinted and takes_traffic_distribution(view, backend.name.ref):
        if asked in ("PreferSameZone", "PreferClose"):
            return preferring_zone(backend, backend.endpoints)
        if asked == "PreferSameNode":
            by_node = (replace(e, node_hints=_own(e.location.node)) for e in backend.endpoints)
            return Backend(backend.name, tuple(map(_for_its_zone, by_node)), Policy(Mode.HINTS))
    return Backend(backend.name, backend.endpoints, Policy(Mode.HINTS))


def preferring_zone(backend: Backend, endpoints: Iterable[Endpoint]) -> Backend:
    """Under `trafficDistribution: PreferSameZone`, which never widens a thin zone."""
    hinted = (_for_its_zone(replace(e, node_hints=())) for e in endpoints)
    return Backend(backend.name, tuple(hinted), Policy(Mode.HINTS))


def takes_traffic_distribution(view: View, service: Ref) -> bool:
    """The field only tells Kubernetes' own controller to write hints."""
    managers = {
        each.metadata.labels.get(_MANAGER, _CONTROLLER) for each in slices_of(view, service)
    }
    return managers <= {_CONTROLLER}


def bypassed(view: View, ref: Ref) -> str:
    """Why its traffic does not pass kube-proxy; empty if it does."""
    if is_external(view, ref):
        return "ExternalName, so outside the cluster"
    service = _service(view, ref)
    if service and service.spec.cluster_ip == "None":
        return "headless, so clients pick their own pods"
    return ""


def is_external(view: View, ref: Ref) -> bool:
    service = _service(view, ref)
    return service is not None and service.spec.type == "ExternalName"


def _service(view: View, ref: Ref) -> Service | None:
    return view.get(Service, ref.namespace, ref.name) if ref.kind == "Service" else None


def _for_its_zone(endpoint: Endpoint) -> Endpoint:
    return replace(endpoint, hints=_own(endpoint.location.zone))


def _own(name: str) -> tuple[str, ...]:
    return (name,) if name else ()
