"""Which CalloutPolicies apply to a Gateway or a route."""

from xds.graph.view import Index, View
from xds.kube import callout as kube
from xds.kube.callout import CalloutPolicy
from xds.model.callout import Purpose
from xds.model.ref import Ref

_PER_REQUEST = (Purpose.AUTHORIZATION, Purpose.PROCESSING)

Section = kube.Authorization | kube.Processing | kube.AccessLog | kube.Tracing


def callout_targets(policy: CalloutPolicy) -> list[Ref]:
    namespace = policy.metadata.namespace
    return list(dict.fromkeys(Ref(t.kind, namespace, t.name) for t in policy.spec.target_refs))


_POLICIES_BY_TARGET = Index(CalloutPolicy, callout_targets)


def authorizers_of(view: View, target: Ref) -> list[CalloutPolicy]:
    """The policies that authorize the target's requests. A damaged one has no backendRefs."""
    found = view.derive(applied_callouts, target)
    return [policy for purpose, policy in found if purpose is Purpose.AUTHORIZATION]


def applied_callouts(view: View, target: Ref) -> tuple[tuple[Purpose, CalloutPolicy], ...]:
    """The target's authorization policies, oldest first, and the oldest of each other purpose."""
    found: list[tuple[Purpose, CalloutPolicy]] = []
    for policy in sorted(view.find(_POLICIES_BY_TARGET, target), key=lambda p: p.seniority):
        for purpose in sections(policy):
            free = purpose is Purpose.AUTHORIZATION or all(purpose is not x for x, _ in found)
            if free and (target.kind == "Gateway" or purpose in _PER_REQUEST):
                found.append((purpose, policy))
    return tuple(found)


def sections(policy: CalloutPolicy) -> dict[Purpose, Section]:
    spec = policy.spec
    if spec.is_empty:  # what it lost may have been its authorization
        return {Purpose.AUTHORIZATION: kube.Authorization(backend_refs=())}
    said = (spec.authorization, spec.processing, spec.access_log, spec.tracing)
    return {purpose: x for purpose, x in zip(Purpose, said, strict=True) if x is not None}
