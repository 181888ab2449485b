"""What policies attach to."""

from xds.graph.view import View
from xds.kube.backend import target_ref
from xds.kube.gateway import Gateway
from xds.kube.kinds import KINDS
from xds.kube.policy import LocalityPolicy, TargetRef
from xds.kube.route import ROUTE_TYPES
from xds.model.ref import Ref
from xds.translate.backends.endpoints import get_service, slices_of
from xds.translate.backends.listed import backend_object
from xds.translate.gateway.attachment import get_route


def locality_targets(policy: LocalityPolicy) -> list[Ref]:
    namespace = policy.metadata.namespace
    return [target_ref(t.group, _kind(t), namespace, t.name) for t in policy.spec.target_refs]


def _kind(target: TargetRef) -> str:
    """Another project's namesake, such as Service.serving.knative.dev, matches nothing we read."""
    known = any((k.KIND.group, k.KIND.name) == (target.group, target.kind) for k in KINDS)
    return target.kind if known or not target.group else f"{target.kind}.{target.group}"


def exists(view: View, target: Ref) -> bool:
    match target.kind:
        case "Service" | "ServiceImport":
            service = get_service(view, target)
            return service is not None or view.derive(_slices_stand_in, target)
        case "Gateway":
            return view.get(Gateway, target.namespace, target.name) is not None
        case kind if kind in ROUTE_TYPES:
            return get_route(view, target) is not None
    return backend_object(view, target) is not None


def _slices_stand_in(view: View, service: Ref) -> bool:
    """As they do in a dump that has no Services."""
    return not view.settings.live_cluster and bool(slices_of(view, service))
