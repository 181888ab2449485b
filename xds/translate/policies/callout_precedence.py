"""Which CalloutPolicies apply to a Gateway or a route."""

from xds.graph.view import View
from xds.kube import callout as kube
from xds.kube.callout import CalloutPolicy
from xds.model.callout import Purpose
from xds.model.ref import Ref
from xds.translate.precedence import AttachedPolicies, winners

_TELEMETRY = (Purpose.ACCESS_LOG, Purpose.TRACING)  # Envoy has these on listeners only

Section = kube.Authorization | kube.Processing | kube.AccessLog | kube.Tracing


def callout_targets(policy: CalloutPolicy) -> list[Ref]:
    namespace = policy.metadata.namespace
    return list(dict.fromkeys(Ref(t.kind, namespace, t.name) for t in policy.spec.target_refs))


_POLICIES = AttachedPolicies(CalloutPolicy, lambda p: ((ref, "") for ref in callout_targets(p)))


def authorizers_of(view: View, target: Ref) -> list[CalloutPolicy]:
    """The policies that authorize the target's requests. A damaged one has no backendRefs."""
    found = view.derive(applied_callouts, target)
    return [policy for purpose, policy in found if purpose is Purpose.AUTHORIZATION]


def applied_callouts(view: View, target: Ref) -> tuple[tuple[Purpose, CalloutPolicy], ...]:
    """The target's authorization policies, oldest first, and the oldest of each other purpose."""
    layers = [(policy, sections(policy)) for policy in _POLICIES.on(view, target)]
    # Authorization adds up, since a policy that lost would leave its clients unchecked.
    found = [(Purpose.AUTHORIZATION, p) for p, own in layers if Purpose.AUTHORIZATION in own]
    found += (
        (purpose, policy)
        for purpose, (policy, _) in winners(layers).items()
        if purpose is Purpose.PROCESSING or (target.kind == "Gateway" and purpose in _TELEMETRY)
    )
    return tuple(found)


def sections(policy: CalloutPolicy) -> dict[Purpose, Section]:
    spec = policy.spec
    if spec.is_empty:  # what it lost may have been its authorization
        return {Purpose.AUTHORIZATION: kube.Authorization(backend_refs=())}
    said = (spec.authorization, spec.processing, spec.access_log, spec.tracing)
    return {purpose: x for purpose, x in zip(Purpose, said, strict=True) if x is not None}
