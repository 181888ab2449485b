"""The RoutePolicies that `check` offers in place of other projects' policies."""

from collections.abc import Iterator
from itertools import count

from msgspec import Struct
from msgspec.structs import asdict

from xds.graph.view import View
from xds.kube.foreign import ForeignPolicy
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Metadata
from xds.kube.route_policy import RouteFeatures, RoutePolicy, RoutePolicySpec, RouteTarget
from xds.model.ref import Ref
from xds.status.guard_problems import unenforced_policies
from xds.translate.gateway.attachment import hosts_on, listener_set_refs
from xds.translate.gateway.gateways import our_gateways
from xds.translate.gateway.route_groups import for_routes
from xds.translate.guards.closing import closed_listeners, route_denials
from xds.translate.guards.foreign import any_foreign, attached_through, attached_to, other_parents
from xds.translate.guards.replacing import policies_beside, replacement, unreplaced_settings


class Replacement(Struct, frozen=True):
    replaces: tuple[Ref, ...]
    policy: RoutePolicy


def replacements(view: View) -> list[Replacement]:
    """One for each target and each foreign policy that still closes it or goes unenforced."""
    wanted: dict[tuple[Ref, str, RouteFeatures], dict[Ref, None]] = {}
    for gateway in view.derive(our_gateways) if view.derive(any_foreign) else ():
        routes = sorted(for_routes(view, gateway, hosts_on))
        for target in (gateway, *view.derive(listener_set_refs, gateway), *routes):
            for foreign, section, features in _wanted(view, target, gateway):
                wanted.setdefault((target, section, features), {})[foreign] = None
    taken = {policy.key for policy in view.all(RoutePolicy)}
    found = []
    for (target, section, features), (first, *others) in wanted.items():
        names = (first.name if n == 1 else f"{first.name}-{n}" for n in count(1))
        name = next(each for each in names if (target.namespace, each) not in taken)
        taken.add((target.namespace, name))
        aim = RouteTarget(
            group=GATEWAY_GROUP,  # type: ignore[arg-type]
            kind=target.kind,  # type: ignore[arg-type]
            name=target.name,
            section_name=section,
        )
        spec = RoutePolicySpec(target_refs=(aim,), **asdict(features))
        policy = RoutePolicy(metadata=Metadata(name=name, namespace=target.namespace), spec=spec)
        found.append(Replacement((first, *others), policy))
    return found


def _wanted(view: View, target: Ref, gateway: Ref) -> Iterator[tuple[Ref, str, RouteFeatures]]:
    if target.kind.endswith("Route"):
        denials = route_denials(view, target, gateway)
    else:
        closed = view.derive(closed_listeners, gateway).values()
        denials = tuple(each for own in closed for each in own if each.target == target)
    lacking = {each.guard for each in denials}
    lacking |= {policy.ref for policy, _ in unenforced_policies(view, target)}
    for policy, section, beside in _applying(view, target):
        features = replacement(policy, beside) if policy.ref in lacking else None
        if features and (features.sources or _adds_something(view, policy, target)):
            yield policy.ref, section, features


def _adds_something(view: View, policy: ForeignPolicy, target: Ref) -> bool:
    return len(unreplaced_settings(view, policy, target)) == len(policy.spec.settings)


def _applying(view: View, target: Ref) -> Iterator[tuple[ForeignPolicy, str, list[ForeignPolicy]]]:
    """Each foreign policy on a target's requests, with its section and the policies beside it."""
    for each in attached_to(view, target):
        yield each.policy, each.section, policies_beside(view, target, each.section)
    for parent in view.derive(other_parents, target) if target.kind.endswith("Route") else ():
        beside = policies_beside(view, parent.ref, "")
        yield from ((policy, "", beside) for policy in attached_through(view, parent))
