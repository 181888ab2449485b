"""Which of other projects' policies attach to a Gateway, a ListenerSet or a route."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.decode.damage import GUARDED_KINDS
from xds.kube.foreign import (
    FOREIGN_KINDS,
    AuthorizationPolicy,
    EnvoyPatchPolicy,
    ForeignPolicy,
    ForeignTarget,
    TargetSelector,
)
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway, ListenerSet, ListenerSpec, ObjectRef
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.namespace import NAME_LABEL, Namespace
from xds.kube.route import AnyRoute, ParentRef, TCPRoute, UDPRoute
from xds.kube.spelling import nearest
from xds.model.ref import Ref
from xds.translate.gateway.attachment import get_route, parents
from xds.translate.gateway.gateways import gateway_state
from xds.translate.gateway.hostnames import ANY, intersection
from xds.translate.grants import permitted

_TARGET_KINDS = (*GUARDED_KINDS, "GatewayClass")
_TYPES = {kind.KIND.name: kind for kind in KINDS if kind.KIND.name in GUARDED_KINDS}
_ISTIO_DRY_RUN = "istio.io/dry-run"
_CANONICAL_NAME = "service.istio.io/canonical-name"
# The names that Istio's installers give to an ingress gateway, which any Gateway may have used.
_ISTIO_INGRESSES = ("istio-ingressgateway", "istio-ingress")


class Attached(Struct, frozen=True):
    policy: ForeignPolicy
    section: str = ""  # the name of a listener or of a rule; empty for the whole target


class OtherParent(Struct, frozen=True):
    """Another controller's Gateway or ListenerSet, as one of our routes attaches to it."""

    ref: Ref
    listeners: tuple[str, ...] | None  # those that may take the route; None if we cannot see them
    https_ports: tuple[int, ...] = ()


class _Policies(Struct, frozen=True):
    by_name: dict[Ref, list[Attached]]
    by_labels: list[ForeignPolicy]


def restricts(policy: ForeignPolicy) -> bool:
    dry_run = policy.metadata.annotations.get(_ISTIO_DRY_RUN) == "true"
    return bool(policy.spec.restrictions) and not (dry_run and type(policy) is AuthorizationPolicy)


def guarded_object(view: View, ref: Ref) -> Object | None:
    """The Gateway, ListenerSet or route of any kind that a reference names."""
    kind = _TYPES.get(ref.kind)
    return view.get(kind, ref.namespace, ref.name) if kind else None


def attached_to(view: View, target: Ref) -> list[Attached]:
    """The foreign policies on a target. One that we cannot see is matched by its name alone."""
    policies = view.derive(_policies)
    found = list(policies.by_name.get(target, ()))
    value = guarded_object(view, target)
    if isinstance(value, Gateway):
        found += policies.by_name.get(Ref("GatewayClass", "", value.spec.gateway_class_name), ())
    if value:
        for policy in policies.by_labels:
            found += (Attached(policy, section) for section in _selected(view, policy, value))
        sections = sections_of(value)
        return [each for each in found if each.section in sections]
    return found


def other_parents(view: View, ref: Ref) -> tuple[OtherParent, ...]:
    """A route's Gateways and ListenerSets that are not ours, and the Gateways over those."""
    route = get_route(view, ref)
    found = []
    for index, parent in parents(route) if route else ():
        if view.derive(_is_ours, parent) or route is None:
            continue
        named, value = route.spec.parent_refs[index], guarded_object(view, parent)
        if not isinstance(value, Gateway | ListenerSet):
            found.append(OtherParent(parent, (named.section_name,) if named.section_name else None))
        elif taking := [x for x in value.spec.listeners if _may_take(x, route, named)]:
            ports = tuple(x.port for x in taking if x.protocol == "HTTPS")
            if isinstance(value, Gateway):
                found.append(OtherParent(parent, tuple(x.name for x in taking), ports))
            elif value.gateway:
                found.append(OtherParent(parent, tuple(x.name for x in taking)))
                found.append(OtherParent(value.gateway, (), ports))
    return tuple(found)


def attached_through(view: View, parent: OtherParent) -> list[ForeignPolicy]:
    """The policies that a route's requests pass on another controller's Gateway."""
    return [
        each.policy
        for each in attached_to(view, parent.ref)
        if parent.listeners is None or each.section in ("", *parent.listeners)
    ]


def any_foreign(view: View) -> bool:
    return any(view.all(kind) for kind in FOREIGN_KINDS)


def extension_policy(view: View, route: Ref, ref: ObjectRef) -> ForeignPolicy | None:
    """The policy that an ExtensionRef filter names."""
    for kind in FOREIGN_KINDS:
        if (kind.KIND.group, kind.KIND.name) == (ref.group, ref.kind):
            return view.get(kind, route.namespace, ref.name)
    return None


def _is_ours(view: View, parent: Ref) -> bool:
    value = guarded_object(view, parent)
    gateway = value.gateway if isinstance(value, ListenerSet) else parent
    return bool(gateway and gateway.kind == "Gateway" and view.derive(gateway_state, gateway))


def _may_take(listener: ListenerSpec, route: AnyRoute, parent: ParentRef) -> bool:
    hostnames = () if isinstance(route, TCPRoute | UDPRoute) else route.spec.hostnames
    own = listener.hostname.lower() or ANY
    return (
        parent.section_name in ("", listener.name)
        and parent.port in (None, listener.port)
        and any(intersection(own, hostname.lower()) for hostname in hostnames or [ANY])
    )


def sections_of(target: Object) -> set[str]:
    """The names of a target's listeners or rules, and the empty name for the whole of it."""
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
    """The kind that a target means, even if it is misspelt or the older XListenerSet."""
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
    if policy.SELECTS_PODS and isinstance(target, Gateway):
        wanted = set(policy.spec.pod_labels.items())
        if any(
            (from_root or namespace == home) and wanted <= labels
            for home, labels in _istio_pods(target)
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


def _istio_pods(gateway: Gateway) -> Iterator[tuple[str, set[tuple[str, str]]]]:
    """The namespace and possible labels of each set of pods that may serve a Gateway in Istio."""
    name, namespace = gateway.metadata.name, gateway.metadata.namespace
    classes = {"istio", gateway.spec.gateway_class_name}  # it may have been changed to ours
    deployments = {name, *(f"{name}-{each}" for each in classes)}
    deployments.add(gateway.metadata.annotations.get("gateway.istio.io/name-override", name))
    own = {
        *gateway.metadata.labels.items(),
        *gateway.spec.infrastructure.labels.items(),
        (GATEWAY_NAME_LABEL, name),
        ("istio.io/gateway-name", name),
        *((_CANONICAL_NAME, each) for each in deployments),
        ("service.istio.io/canonical-revision", "latest"),
        ("gateway.istio.io/managed", "istio.io-gateway-controller"),
        *(("gateway.networking.k8s.io/gateway-class-name", each) for each in classes),
    }
    yield namespace, own
    for ingress in _ISTIO_INGRESSES:
        yield namespace, own | _ingress_labels(ingress)
    # A Gateway that names a Service as its address is served by pods that were deployed by hand.
    for address in gateway.spec.addresses:
        if address.type == "Hostname":
            service, home, *_ = (*address.value.split("."), namespace)
            yield home, own | _ingress_labels(service)


def _ingress_labels(name: str) -> set[tuple[str, str]]:
    """The labels that Istio's charts give to the pods of an ingress gateway of this name."""
    keys = ("app", "app.kubernetes.io/name", _CANONICAL_NAME)
    return {("istio", name.removeprefix("istio-")), *((key, name) for key in keys)}
