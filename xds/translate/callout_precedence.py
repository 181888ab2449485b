"""Which CalloutPolicy serves each purpose of a Gateway or a route. The oldest wins."""

from xds.graph.view import Index, View
from xds.kube import callout as kube
from xds.kube.callout import CalloutPolicy
from xds.model.callout import Purpose
from xds.model.ref import Ref

_PER_REQUEST = (Purpose.AUTHORIZATION, Purpose.PROCESSING)

Section = kube.Authorization | kube.Processing | kube.AccessLog | kube.Tracing


def callout_targets(policy: CalloutPolicy) -> list[Ref]:
    return [Ref(t.kind, policy.metadata.namespace, t.name) for t in policy.spec.target_refs]


_POLICIES_BY_TARGET = Index(CalloutPolicy, callout_targets)


def authorizer_of(view: View, target: Ref) -> CalloutPolicy | None:
    """One with no backendRefs stands in for a damaged one."""
    return view.derive(winners, target).get(Purpose.AUTHORIZATION)


def winners(view: View, target: Ref) -> dict[Purpose, CalloutPolicy]:
    found: dict[Purpose, CalloutPolicy] = {}
    for policy in sorted(view.find(_POLICIES_BY_TARGET, target), key=lambda p: p.seniority):
        for purpose in sections(policy):
            if target.kind == "Gateway" or purpose in _PER_REQUEST:
                found.setdefault(purpose, policy)
    return found


def sections(policy: CalloutPolicy) -> dict[Purpose, Section]:
    spec = policy.spec
    if spec.is_empty:  # what it lost may have been its authorization
        return {Purpose.AUTHORIZATION: kube.Authorization(backend_refs=())}
    said = (spec.authorization, spec.processing, spec.access_log, spec.tracing)
    return {purpose: x for purpose, x in zip(Purpose, said, strict=True) if x is not None}
