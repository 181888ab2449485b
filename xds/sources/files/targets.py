"""Finds guards whose targets are in none of the files, as after a lost `namespace` line."""

from collections.abc import Iterator, Mapping

from xds.kube.backend import Backend, EnvoyGatewayBackend, target_ref
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.kube.decode.damage import GUARDED_KINDS
from xds.kube.decode.parse import DEFAULT_NAMESPACE
from xds.kube.foreign import ForeignPolicy
from xds.kube.gateway import Gateway, ListenerSet
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.route import AnyRoute
from xds.kube.route_policy import RoutePolicy
from xds.kube.spelling import quoted
from xds.model.problem import Problem
from xds.model.ref import Ref

_GROUPS_READ = {"core", *(kind.KIND.group for kind in KINDS if not issubclass(kind, ForeignPolicy))}


def missing_targets(guard: Object, objects: Mapping[Ref, Object]) -> Iterator[Problem]:
    for field, target, section in _targets(guard):
        if value := objects.get(target):
            if section and section not in _sections(value):
                cause = f"{target} has no listener, rule or port named {quoted(section)}"
                yield Problem(cause, guard.ref, f"{field}.sectionName")
        elif not _has_slices(target, objects):
            yield Problem(f"{target} does not exist, so it is not guarded", guard.ref, field)
    by_labels = isinstance(guard, ForeignPolicy) and not guard.spec.targets
    if by_labels and guard.metadata.namespace == DEFAULT_NAMESPACE:
        neighbours = {ref.kind for ref in objects if ref.namespace == DEFAULT_NAMESPACE}
        if neighbours.isdisjoint(("Service", *GUARDED_KINDS)) and not _looks_abroad(guard):
            cause = f"{DEFAULT_NAMESPACE} has nothing for it to guard; is its namespace missing?"
            yield Problem(cause, guard.ref, "metadata.namespace")


def _targets(guard: Object) -> Iterator[tuple[str, Ref, str]]:
    """The field, object and section of each target, except those of kinds that we do not serve."""
    namespace = guard.metadata.namespace
    if isinstance(guard, CalloutPolicy):
        for index, ours in enumerate(guard.spec.target_refs):
            yield f"spec.targetRefs[{index}]", Ref(ours.kind, namespace, ours.name), ""
    elif isinstance(guard, RoutePolicy):
        for index, aim in enumerate(guard.spec.target_refs):
            yield f"spec.targetRefs[{index}]", Ref(aim.kind, namespace, aim.name), aim.section_name
    elif isinstance(guard, BackendTLSPolicy):
        for index, each in enumerate(guard.spec.target_refs):
            if each.group in _GROUPS_READ or "." not in each.group:
                ref = target_ref(each.group, each.kind, namespace, each.name)
                yield f"spec.targetRefs[{index}]", ref, each.section_name
    elif isinstance(guard, ForeignPolicy):
        for index, theirs in enumerate(guard.spec.targets):
            served = theirs.group == GATEWAY_GROUP and theirs.kind != "GatewayClass"
            if served or (theirs.kind in GUARDED_KINDS and theirs.group != "networking.istio.io"):
                listed = index < len(guard.spec.target_refs)
                field = f"spec.targetRefs[{index}]" if listed else "spec.targetRef"
                ref = Ref(theirs.kind, theirs.namespace or namespace, theirs.name)
                yield field, ref, theirs.section_name


def _sections(target: Object) -> list[str]:
    if isinstance(target, Gateway | ListenerSet):
        return [listener.name for listener in target.spec.listeners]
    if isinstance(target, AnyRoute):
        return [rule.name for rule in target.spec.rules]
    if isinstance(target, Backend | EnvoyGatewayBackend):  # its ports go by their numbers
        return [str(at.port) for entry in target.spec.endpoints if (at := entry.ip or entry.fqdn)]
    return [port.name for port in target.spec.ports] if isinstance(target, Service) else []


def _has_slices(target: Ref, objects: Mapping[Ref, Object]) -> bool:
    """Whether a Service has EndpointSlices, which a dump may hold without the Service."""
    return target.kind == "Service" and any(
        isinstance(each, EndpointSlice)
        and each.metadata.namespace == target.namespace
        and each.metadata.labels.get(SERVICE_NAME_LABEL) == target.name
        for each in objects.values()
    )


def _looks_abroad(guard: Object) -> bool:
    selectors = guard.spec.target_selectors if isinstance(guard, ForeignPolicy) else ()
    return any(selector.namespaces.from_ != "Same" for selector in selectors)
