"""What kube-proxy does with a Service, put as a backend that the rules of priorities can judge."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.core import Node, Service
from xds.model.backend import Backend, Endpoint
from xds.model.policy import Mode, Policy
from xds.model.ref import Ref
from xds.translate.backends.endpoints import slices_of
from xds.translate.policies.locality import TOPOLOGY_ANNOTATIONS

_MANAGER = "endpointslice.kubernetes.io/managed-by"
_CONTROLLER = "endpointslice-controller.k8s.io"
_AUTO = ("Auto", "auto")
_VERSION = re.compile(r"v?1\.([0-9]{1,4})")
_FIELD_SINCE, _NEW_NAME_SINCE = 31, 34  # minor versions of Kubernetes


def as_it_stands(view: View, backend: Backend) -> Backend:
    """kube-proxy reads hints alone. A dump without them gets those that its Service asks for."""
    service = _service(view, backend.name.ref)
    asked = service.spec.traffic_distribution if service else ""
    if service and service.spec.internal_traffic_policy == "Local":
        return Backend(backend.name, backend.endpoints, Policy(Mode.NODE_LOCAL))
    hinted = any(e.hints or e.node_hints for e in backend.endpoints)
    # Auto wins over the field, also while the controller withholds its hints.
    automatic = service is not None and _has_automatic_hints(service)
    if not (hinted or automatic) and takes_traffic_distribution(view, backend.name.ref):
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
    return managers <= {_CONTROLLER} and view.derive(same_zone_value) is not None


def same_zone_value(view: View) -> str | None:
    """The value of trafficDistribution that the cluster takes, or None if it lacks the field.

    No kubelet is newer than its API server. Where none states its version, the older name is
    used, which later releases take too.
    """
    stated = (_VERSION.match(node.status.node_info.kubelet_version) for node in view.all(Node))
    minor = max((int(found[1]) for found in stated if found), default=_FIELD_SINCE)
    if minor < _FIELD_SINCE:
        return None
    return "PreferSameZone" if minor >= _NEW_NAME_SINCE else "PreferClose"


def belongs_to_kubernetes(service: Ref) -> bool:
    """The cluster or its provider keeps these, and would undo a patch."""
    own = service.namespace == "kube-system" or service.path == "default/kubernetes"
    return own and service.kind == "Service"


def bypassed(view: View, ref: Ref) -> str:
    """Why no setting of the Service is ours to advise; empty if one is."""
    if is_external(view, ref):
        return "ExternalName, so outside the cluster"
    service = _service(view, ref)
    if service and service.spec.cluster_ip == "None":
        return "headless, so clients pick their own pods"
    if service and service.spec.external_traffic_policy == "Local":
        return "externalTrafficPolicy: Local, so traffic from outside stays on its Node"
    return "Kubernetes' own, which the cluster manages" if belongs_to_kubernetes(ref) else ""


def is_external(view: View, ref: Ref) -> bool:
    service = _service(view, ref)
    return service is not None and service.spec.type == "ExternalName"


def _has_automatic_hints(service: Service) -> bool:
    annotations = service.metadata.annotations
    return next((annotations[a] for a in TOPOLOGY_ANNOTATIONS if a in annotations), "") in _AUTO


def _service(view: View, ref: Ref) -> Service | None:
    return view.get(Service, ref.namespace, ref.name) if ref.kind == "Service" else None


def _for_its_zone(endpoint: Endpoint) -> Endpoint:
    return replace(endpoint, hints=_own(endpoint.location.zone))


def _own(name: str) -> tuple[str, ...]:
    return (name,) if name else ()
