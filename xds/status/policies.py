"""The status of policies: one entry for each ancestor."""

from collections.abc import Iterable

from xds.graph.view import Index, View
from xds.kube.backend import ENVOY_GATEWAY_BACKEND, ENVOY_GATEWAY_GROUP
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.gateway import CONTROLLER_NAME
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Object
from xds.kube.multicluster import MULTICLUSTER_GROUP
from xds.kube.policy import GROUP, LocalityPolicy
from xds.kube.route import ROUTE_TYPES, AnyRoute, BackendObjectRef
from xds.model.ref import Ref
from xds.model.status import AncestorStatus, Condition, PolicyStatus, Reference
from xds.status.envoy_gateway import programmed_on
from xds.status.targets import exists
from xds.translate.backends.tls import Verdict, tls_targets, tls_verdict
from xds.translate.clusters.callouts import callout_verdict
from xds.translate.conditions import ACCEPTED, RESOLVED_REFS, condition
from xds.translate.gateway.attachment import attachments
from xds.translate.gateway.gateways import ROUTE_KINDS, gateway_state
from xds.translate.policies.callout_precedence import callout_targets
from xds.translate.policies.locality import policies_on
from xds.translate.policies.targets import locality_targets

_MAX_ANCESTORS = 16
_OTHER_KINDS = {
    "Service": ("", "Service"),
    "ServiceImport": (MULTICLUSTER_GROUP, "ServiceImport"),
    "Backend": (GROUP, "Backend"),
    ENVOY_GATEWAY_BACKEND: (ENVOY_GATEWAY_GROUP, "Backend"),
}


def _backends(route: AnyRoute) -> set[tuple[str, str]]:
    """A route's backends by namespace and name alone, whatever their kind."""
    named: list[BackendObjectRef] = []
    for rule in route.spec.rules:
        filters = [*rule.filters, *(f for ref in rule.backend_refs for f in ref.filters)]
        named += [
            *rule.backend_refs,
            *(f.request_mirror.backend_ref for f in filters if f.request_mirror),
        ]
    return {(ref.namespace or route.metadata.namespace, ref.name) for ref in named}


_ROUTES_BY_BACKEND = [Index(kind, _backends) for kind in ROUTE_TYPES.values()]


def locality_status(view: View, policy: LocalityPolicy) -> PolicyStatus:
    """A LocalityPolicy's status, with one entry for each Gateway that it bears on.

    A target that no Gateway reaches is its own ancestor, since a Service needs no route.
    """
    found: dict[Ref, Condition] = {}
    programmed: dict[Ref, Condition] = {}  # on Envoy Gateway's Gateways; a false one wins
    for target in locality_targets(policy):
        if not view.derive(exists, target):
            found[target] = _not_found(policy, target)
            continue
        strongest = policies_on(view, target)[0].ref
        message = "In effect"
        if strongest != policy.ref:
            message += f", but for the fields that the older {strongest} sets on {target}"
        theirs = programmed_on(view, policy, target)
        programmed = theirs | programmed | {g: c for g, c in theirs.items() if c.status != "True"}
        for ancestor in (*view.derive(_gateways_over, target), *theirs) or (target,):
            found.setdefault(ancestor, condition(policy, ACCEPTED, True, ACCEPTED, message))
    return _status(
        (ancestor, (accepted, programmed[ancestor]) if ancestor in programmed else (accepted,))
        for ancestor, accepted in found.items()
    )


def backend_tls_status(view: View, policy: BackendTLSPolicy) -> PolicyStatus | None:
    return _under_gateways(view, policy, tls_targets(policy), tls_verdict(view, policy))


def callout_status(view: View, policy: CalloutPolicy) -> PolicyStatus | None:
    targets, verdict = callout_targets(policy), callout_verdict(view, policy)
    missing = [target for target in targets if not view.derive(exists, target)]
    return _under_gateways(view, policy, targets, verdict, missing)


def _under_gateways(
    view: View,
    policy: Object,
    targets: Iterable[Ref],
    verdict: Verdict,
    missing: Iterable[Ref] = (),
) -> PolicyStatus | None:
    conditions = tuple(
        condition(policy, type_, reason == type_, reason, message)
        for type_, reason, message in (
            (ACCEPTED, verdict.accepted, verdict.accepted_message),
            (RESOLVED_REFS, verdict.resolved, verdict.resolved_message),
        )
    )
    gateways = {g for target in targets for g in view.derive(_gateways_over, target)}
    entries = [(gateway, conditions) for gateway in sorted(gateways)]
    entries += ((target, (_not_found(policy, target),)) for target in missing)
    return _status(entries) if entries else None


def _not_found(policy: Object, target: Ref) -> Condition:
    return condition(policy, ACCEPTED, False, "TargetNotFound", f"{target} does not exist")


def _gateways_over(view: View, target: Ref) -> tuple[Ref, ...]:
    """Our Gateways whose traffic passes through a route or reaches a backend."""
    if target.kind == "Gateway":
        return (target,) if view.derive(gateway_state, target) else ()
    routes = [target]
    if target.kind not in ROUTE_KINDS:
        key = (target.namespace, target.name)
        routes = [route.ref for index in _ROUTES_BY_BACKEND for route in view.find(index, key)]
    found = (each for route in routes for each in view.derive(attachments, route))
    return tuple(sorted({each.gateway for each in found if each.hosts}))


def _status(entries: Iterable[tuple[Ref, tuple[Condition, ...]]]) -> PolicyStatus:
    ancestors = []
    for ref, conditions in entries:
        kind, _, group = ref.kind.partition(".")  # another project's kind carries its group
        group, kind = _OTHER_KINDS.get(ref.kind, (group or GATEWAY_GROUP, kind))
        reference = Reference(group, kind, ref.name, ref.namespace)
        ancestors.append(AncestorStatus(reference, CONTROLLER_NAME, conditions))
    return PolicyStatus(tuple(ancestors[:_MAX_ANCESTORS]))
