"""The LocalityPolicy that would put a mode into effect."""

from xds.graph.view import View
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.policy import LocalityPolicy
from xds.kube.route import ROUTE_TYPES
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.translate.policies.locality import MODES, policies_on

TARGET_GROUPS = {"Service": "", **dict.fromkeys(ROUTE_TYPES, GATEWAY_GROUP)}


def rival_of(view: View, target: Ref) -> LocalityPolicy | None:
    """The policy that sets the mode now, and would win over a new one."""
    return next((policy for policy in policies_on(view, target) if policy.spec.mode), None)


def policy_for(view: View, target: Ref, mode: Mode) -> dict[str, object]:
    """The manifest that sets a mode, under a name that replaces no policy."""
    name = target.name if target.kind == "Service" else f"{target.name}-{target.kind.lower()}"
    while view.get(LocalityPolicy, target.namespace, name):
        name += "-mode"
    reference = {"group": TARGET_GROUPS[target.kind], "kind": target.kind, "name": target.name}
    spelling = next(word for word, meaning in MODES.items() if meaning is mode)
    return {
        "apiVersion": LocalityPolicy.KIND.api_version,
        "kind": LocalityPolicy.KIND.name,
        "metadata": {"name": name, "namespace": target.namespace},
        "spec": {"targetRefs": [reference], "mode": spelling},
    }
