"""Which load balancer an upstream has, and what a hash means for its locality."""

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.policy import LoadBalancer
from xds.model.backend import BackendName
from xds.model.policy import Mode, Policy
from xds.model.ref import Ref
from xds.translate.backends.describe import describe
from xds.translate.policies.locality import policies_on

_BY_ADDRESS = LoadBalancer(type="ConsistentHash")


def load_balancer(
    view: View, name: BackendName, route: Ref | None, gateway: Ref | None
) -> tuple[LoadBalancer, str]:
    """The load balancer in effect, and the policy that chose it unless a mode is stated with it.

    A mode counts if it is in that policy or in a stronger one.
    """
    stated_mode = False
    for targets in ((route, name.ref), (gateway,)):
        for policy in (each for target in targets for each in policies_on(view, target)):
            stated_mode |= policy.spec.mode is not None
            if policy.spec.load_balancer:
                return policy.spec.load_balancer, "" if stated_mode else str(policy.ref)
        if view.derive(describe, name).client_affinity:
            return _BY_ADDRESS, ""
    return LoadBalancer(type="RoundRobin"), ""


def under_hash(
    view: View, policy: Policy, name: BackendName, route: Ref, gateway: Ref | None
) -> Policy:
    """A backend's policy, given its load balancer.

    A header or a cookie leads to one pod from every zone only if all proxies hash over all pods.
    """
    balancer, origin = load_balancer(view, name, route, gateway)
    if balancer.type != "ConsistentHash":
        return policy
    keyed = (balancer.header or balancer.cookie) and route.kind in ("HTTPRoute", "GRPCRoute")
    if not (keyed and origin) or policy.mode is Mode.NODE_LOCAL:
        return replace(policy, hashed=True)
    origins = (("mode", f"{origin} (a hash of a header or cookie)"), *policy.origins)
    return replace(policy, hashed=True, mode=Mode.DISABLED, origins=origins)
