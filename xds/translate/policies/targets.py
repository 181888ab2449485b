"""What policies attach to."""

from xds.kube.backend import target_ref
from xds.kube.kinds import KINDS
from xds.kube.policy import LocalityPolicy, TargetRef
from xds.model.ref import Ref


def locality_targets(policy: LocalityPolicy) -> list[Ref]:
    namespace = policy.metadata.namespace
    return [target_ref(t.group, _kind(t), namespace, t.name) for t in policy.spec.target_refs]


def _kind(target: TargetRef) -> str:
    """A target's kind, with its group if it is a namesake such as Knative's Service."""
    known = any((k.KIND.group, k.KIND.name) == (target.group, target.kind) for k in KINDS)
    return target.kind if known or not target.group else f"{target.kind}.{target.group}"
