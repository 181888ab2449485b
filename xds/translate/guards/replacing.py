"""The RoutePolicy that would take the place of another project's policy."""

from collections.abc import Iterable

from xds.graph.view import View
from xds.kube.foreign import ForeignPolicy
from xds.kube.replacements import source_ranges
from xds.kube.route_policy import RouteFeatures
from xds.model.networks import Networks
from xds.model.ref import Ref
from xds.translate.guards.foreign import attached_to, restricts
from xds.translate.policies.route import policies_within, stated_sources

# The fields of a BackendTrafficPolicy, with those of a RoutePolicy that do the same.
_COUNTERPARTS = {
    "rateLimit": "rate_limit",
    "requestBuffer": "max_request_body",
    "compression": "compression",
    "compressor": "compression",
}


def replacement(policy: ForeignPolicy, beside: Iterable[ForeignPolicy]) -> RouteFeatures | None:
    """What carries over. Istio admits a client that any ALLOW policy `beside` this one admits."""
    if not policy.spec.adds_up:
        return policy.spec.replacement
    admitted = named = Networks()
    for each in (policy, *beside):
        said = each.spec.replacement
        if each.spec.adds_up and restricts(each) and said and said.sources:
            sources = stated_sources(said.sources)
            admitted, named = admitted | sources.admitted, named | sources.allow
    return RouteFeatures(sources=source_ranges(admitted, named))


def admitted_by(policy: ForeignPolicy, beside: Iterable[ForeignPolicy]) -> Networks | None:
    """The clients that a policy lets in. None unless their address is all that it checks."""
    said = replacement(policy, beside) if len(policy.spec.restrictions) == 1 else None
    return stated_sources(said.sources).admitted if said and said.sources else None


def policies_beside(view: View, target: Ref, section: str) -> list[ForeignPolicy]:
    """The foreign policies that every request to this section of a target passes."""
    return [each.policy for each in attached_to(view, target) if each.section in ("", section)]


def unreplaced_settings(view: View, policy: ForeignPolicy, target: Ref) -> list[str]:
    """The settings of a policy that restricts nothing, but for those that the target's own have."""
    said, ours = policy.spec.replacement, policies_within(view, target)
    return [
        setting
        for setting in policy.spec.settings
        if not (
            (name := _COUNTERPARTS.get(setting))
            and getattr(said, name, None) is not None
            and any(getattr(each.spec, name) is not None for each in ours)
        )
    ]
