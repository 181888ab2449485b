"""What is wrong with RoutePolicies, and their status."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.kube.gateway import CONTROLLER_NAME, ListenerSet
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.route import is_l4
from xds.kube.route_policy import RoutePolicy
from xds.kube.spelling import quoted, suggestion
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import AncestorStatus, PolicyStatus, Reference
from xds.translate.conditions import ACCEPTED, field_problem, judged
from xds.translate.gateway.attachment import attachments
from xds.translate.gateway.gateways import gateway_state
from xds.translate.guards.foreign import guarded_object, sections_of
from xds.translate.policies.route import (
    SHORTEST_PERIOD,
    route_policies_on,
    route_targets,
    sources_of,
    stated_limits,
    with_whole,
)


def route_policy_problems(view: View) -> list[Problem]:
    return [
        fault.about(policy.ref)
        for policy in view.all(RoutePolicy)
        for target in dict.fromkeys(route_targets(policy))
        for fault in view.derive(_faults, policy.key, *target)
    ]


def route_policy_status(view: View, policy: RoutePolicy) -> PolicyStatus | None:
    """A RoutePolicy's status: an entry for each target but those of other controllers."""
    ancestors = []
    for target, section in dict.fromkeys(route_targets(policy)):
        if _is_ours(view, target):
            faults = view.derive(_faults, policy.key, target, section)
            message = "; ".join(["In effect", *map(str, faults)])
            reference = Reference(
                GATEWAY_GROUP, target.kind, target.name, target.namespace, section
            )
            accepted = judged(policy, ACCEPTED, faults, message)
            ancestors.append(AncestorStatus(reference, CONTROLLER_NAME, (accepted,)))
    return PolicyStatus(tuple(ancestors)) if ancestors else None


def _is_ours(view: View, target: Ref) -> bool:
    """Whether we serve a target. One that does not exist is nobody else's."""
    value = guarded_object(view, target)
    if value is None:
        return True
    if target.kind.endswith("Route"):
        return bool(view.derive(attachments, target))
    gateway = value.gateway if isinstance(value, ListenerSet) else target
    return bool(gateway and view.derive(gateway_state, gateway))


def _faults(view: View, key: tuple[str, str], target: Ref, section: str) -> tuple[Problem, ...]:
    policy = view.get(RoutePolicy, *key)
    if policy is None or (target, section) not in route_targets(policy):
        return ()
    return tuple(_faults_on(view, policy, target, section))


def _faults_on(view: View, policy: RoutePolicy, target: Ref, section: str) -> Iterator[Problem]:
    spec, value = policy.spec, guarded_object(view, target)
    field = f"spec.targetRefs[{route_targets(policy).index((target, section))}]"
    if spec.rate_limit and seconds(spec.rate_limit.per) < SHORTEST_PERIOD:
        cause = "must be at least 50ms, so there is no rate limit"
        yield field_problem("spec.rateLimit.per", cause, ACCEPTED, "Invalid")
    if value is None:
        yield field_problem(field, f"{target} does not exist", ACCEPTED, "TargetNotFound")
        return
    if section not in (sections := sections_of(value)):
        part = "rule" if target.kind.endswith("Route") else "listener"
        hint = f"; {suggestion(section, names)}" if (names := sorted(sections - {""})) else ""
        cause = f"{target} has no {part} named {quoted(section)}{hint}"
        yield field_problem(f"{field}.sectionName", cause, ACCEPTED, "TargetNotFound")
        return
    own = stated_limits(policy, (target, section))
    if is_l4(target) and own:
        yield field_problem(field, f"only sources apply to a {target.kind}")
    elif target.kind == "GRPCRoute" and (own.get("max_body_bytes") or own.get("encodings")):
        yield field_problem(field, "maxRequestBody and compression do not apply to a GRPCRoute")
    if spec.sources and not sources_of(view, with_whole(target, section)).admitted:
        yield field_problem(field, f"the source ranges on {target} admit no client")
    for rival in route_policies_on(view, target, section):
        if rival.key == policy.key:
            break
        theirs = stated_limits(rival, (target, section))
        if any(own.get(name, setting) != setting for name, setting in theirs.items()):
            cause = f"{rival.ref} is older or first by name, and wins where both set a field"
            yield field_problem(field, cause)
