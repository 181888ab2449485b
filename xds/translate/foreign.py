"""Which of other projects' policies attach to a Gateway, a ListenerSet or a route."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from xds.graph.view import View
from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.damage import GUARDED_KINDS
from xds.kube.foreign import (
    FOREIGN_KINDS,
    EnvoyPatchPolicy,
    ForeignPolicy,
    ForeignTarget,
    TargetSelector,
)
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway, ListenerSet, ObjectRef
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.namespace import NAME_LABEL, Namespace
from xds.kube.route import AnyRoute
from xds.kube.spelling import nearest
from xds.model.ref import Ref
from xds.translate.grants import permitted

_TARGET_KINDS = (*GUARDED_KINDS, "GatewayClass")
_TYPES = {kind.KIND.name: kind for kind in KINDS if kind.KIND.name in GUARDED_KINDS}
_ISTIO_DRY_RUN = "istio.io/dry-run"
_ISTIO_GATEWAY_LABEL = "istio.io/gateway-name"


class Attached(Struct, frozen=True):
    policy: ForeignPolicy
    section: str = ""  # the name of a listener or of a rule; empty for the whole target


class _Policies(Struct, frozen=True):
    by_name: dict[Ref, list[Attached]]
    by_labels: list[ForeignPolicy]


def restricts(policy: ForeignPolicy) -> bool:
    rehearsal = policy.SELECTS_PODS and policy.metadata.annotations.get(_ISTIO_DRY_RUN) == "true"
    return bool(policy.spec.restrictions) and not rehearsal


def guarded_object(view: View, ref: Ref) -> Object | None:
    """A Gateway, a ListenerSet or a route of any kind."""
    kind = _TYPES.get(ref.kind)
    return view.get(kind, ref.namespace, ref.name) if kind else None


def attached_to(view: View, target: Ref) -> list[Attached]:
    """A target that we cannot see, such as another controller's Gateway, goes by name alone."""
    policies = view.derive(_policies)
    found = list(policies.by_name.get(target, ()))
    value = guarded_object(view, target)
    if isinstance(value, Gateway):
        found += policies.by_name.get(Ref("GatewayClass", "", value.spec.gateway_class_name), ())
    if value:
        for policy in policies.by_labels:
            found += (Attached(policy, section) for section in _selected(view, policy, value))
        sections = _sections(value)
        return [each for each in found if each.section in sections]
    return found


def any_foreign(view: View) -> bool:
    return any(view.all(kind) for kind in FOREIGN_KINDS)


def extension_policy(view: View, route: Ref, ref: ObjectRef) -> ForeignPolicy | None:
    """The policy that an ExtensionRef filter names."""
    for kind in FOREIGN_KINDS:
        if (kind.KIND.group, kind.KIND.name) == (ref.group, ref.kind):
            return view.get(kind, route.namespace, ref.name)
    return None


def _sections(target: Object) -> set[str]:
    """A policy for a listener or a rule that does not exist attaches to nothing."""
    if isinstance(target, Gateway | ListenerSet):
        return {"", *(listener.name for listener in target.spec.listeners)}
    return (
        {"", *(rule.name for rule in target.spec.rules)} if isinstance(target, AnyRoute) else {""}
    )


def _policies(view: View) -> _Policies:
    by_name: defaultdict[Ref, list[Attached]] = defaultdict(list)
    by_labels = []
    for policy in (each for kind in FOREIGN_KINDS for each in view.all(kind)):
        for target in policy.spec.targets:
            if ref := _named(view, policy, target):
                by_name[ref].append(Attached(policy, target.section_name))
        if policy.spec.target_selectors or (policy.SELECTS_PODS and not policy.spec.targets):
            by_labels.append(policy)
    return _Policies(dict(by_name), by_labels)


def _named(view: View, policy: ForeignPolicy, target: ForeignTarget) -> Ref | None:
    namespace, kind = policy.metadata.namespace, _kind_meant(target.kind)
    if not kind or target.group == "networking.istio.io":  # Istio has a Gateway of its own
        return None
    if kind == "GatewayClass":
        # Whoever may write an EnvoyPatchPolicy commands the proxies already.
        entitled = namespace in view.settings.root_namespaces or type(policy) is EnvoyPatchPolicy
        return Ref(kind, "", target.name) if entitled else None
    ref = Ref(kind, target.namespace or namespace, target.name)
    return ref if permitted(view, policy.KIND.group, policy.ref, GATEWAY_GROUP, ref) else None


def _kind_meant(written: str) -> str | None:
    """A misspelt kind in a file still means its target, and so does the older XListenerSet."""
    return written if written in _TARGET_KINDS else nearest(written, _TARGET_KINDS, 0.8)


def _selected(view: View, policy: ForeignPolicy, target: Object) -> Iterator[str]:
    """The sections that the policy takes by labels."""
    namespace = policy.metadata.namespace
    # Envoy Gateway has no such namespace: its selectors name the namespaces that they reach.
    from_root = namespace in view.settings.root_namespaces
    from_root = from_root and policy.KIND.group != ENVOY_GATEWAY_GROUP
    near = from_root or namespace == target.metadata.namespace
    for selector in policy.spec.target_selectors:
        if (
            _kind_meant(selector.kind) == target.KIND.name
            and selector.selects(target.metadata.labels)
            and _reaches(view, policy, selector, target.ref, near)
        ):
            yield selector.section_name
    by_pods = policy.SELECTS_PODS and near
    if (
        by_pods
        and isinstance(target, Gateway)
        and policy.spec.pod_labels.items() <= _pod_labels(target).items()
    ):
        yield ""


def _reaches(
    view: View, policy: ForeignPolicy, selector: TargetSelector, target: Ref, near: bool
) -> bool:
    wanted = selector.namespaces
    if wanted.from_ == "Same":
        return near
    if wanted.from_ == "Selector" and wanted.selector:
        found = view.get(Namespace, "", target.namespace)
        # A Namespace that we cannot see may have any labels.
        if found and not wanted.selector.selects(
            found.metadata.labels | {NAME_LABEL: target.namespace}
        ):
            return False
    return permitted(view, policy.KIND.group, policy.ref, GATEWAY_GROUP, target)


def _pod_labels(gateway: Gateway) -> Mapping[str, str]:
    """Those that Istio gives to the pods that it makes for a Gateway."""
    names = dict.fromkeys((GATEWAY_NAME_LABEL, _ISTIO_GATEWAY_LABEL), gateway.metadata.name)
    return gateway.metadata.labels | gateway.spec.infrastructure.labels | names
