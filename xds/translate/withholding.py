"""Whether proxies must be left with the listeners and routes that they have."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.callout import CalloutPolicy
from xds.model.defects import WITHHOLDING, UnreadGuard
from xds.model.problem import Problem
from xds.translate.callout_precedence import callout_targets
from xds.translate.foreign import guarded_object


def withheld(view: View) -> bool:
    """While a guard's targets are unknown, any route that we sent might be one of them."""
    return any(reasons_to_withhold(view))


def reasons_to_withhold(view: View) -> Iterator[Problem]:
    yield from (each.problem for each in view.all(UnreadGuard))
    for policy in () if view.settings.live_cluster else view.all(CalloutPolicy):
        # It sets nothing and names what does not exist: its file ends within a target's name.
        if policy.spec.is_empty and not guarded_object(view, callout_targets(policy)[-1]):
            yield Problem(WITHHOLDING, policy.ref, "spec.targetRefs")
