"""What RoutePolicies ask of a listener and of a rule.

Source ranges add up, so that no policy can widen another's. Each other setting comes from the
strongest policy that has it: a rule's, a route's, a listener's, a ListenerSet's, a Gateway's.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from operator import and_
from typing import get_args

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.kube.route_policy import Encoding, RoutePolicy, SourceRanges, size_in_bytes
from xds.model.listener import L4Chain
from xds.model.networks import EVERYWHERE, Networks
from xds.model.ref import Ref
from xds.model.route_policy import ANY_SOURCE, RateLimit, RuleLimits, Sources
from xds.translate.gateway.attachment import hosts_on
from xds.translate.precedence import AttachedPolicies, Target, inherit

SHORTEST_PERIOD = 0.05  # of a rate limit, in seconds. Envoy rejects less.


def route_targets(policy: RoutePolicy) -> list[Target]:
    namespace = policy.metadata.namespace
    return [(Ref(t.kind, namespace, t.name), t.section_name) for t in policy.spec.target_refs]


_POLICIES = AttachedPolicies(RoutePolicy, route_targets)
_ON_ANY_SECTION = AttachedPolicies(RoutePolicy, lambda p: ((t, "") for t, _ in route_targets(p)))


def any_route_policy(view: View) -> bool:
    return bool(view.all(RoutePolicy))


def any_body_limit(view: View) -> bool:
    return any(policy.spec.max_request_body for policy in view.all(RoutePolicy))


def route_policies_on(view: View, target: Ref, section: str = "") -> list[RoutePolicy]:
    """The policies that name exactly this section, or the whole target, the strongest first."""
    return _POLICIES.rivals(view, target, section)


def policies_within(view: View, target: Ref) -> list[RoutePolicy]:
    """The policies on a target or on any section of it."""
    return _ON_ANY_SECTION.on(view, target)


def with_whole(target: Ref, section: str) -> list[Target]:
    """A section, if one is named, and then the whole of its object."""
    return [(target, each) for each in dict.fromkeys((section, ""))]


def listener_targets(gateway: Ref, key: str) -> list[Target]:
    """What a listener takes policies from, apart from its whole Gateway, the strongest first."""
    if key.count("/") < 2:
        return [(gateway, key)] if key else []
    namespace, name, listener = key.split("/", 2)
    return with_whole(Ref("ListenerSet", namespace, name), listener)


def has_own_policies(view: View, gateway: Ref, listener: str) -> bool:
    return any(route_policies_on(view, *each) for each in listener_targets(gateway, listener))


def sources_of(view: View, targets: Iterable[Target]) -> Sources:
    """The clients that pass every policy on these targets."""
    policies = (policy for each in targets for policy in route_policies_on(view, *each))
    said = [stated_sources(p.spec.sources) for p in policies if p.spec.sources]
    return reduce(and_, said) if said else ANY_SOURCE


def admitted_by_listener(view: View, gateway: Ref, listener: str) -> Networks:
    return sources_of(view, [*listener_targets(gateway, listener), (gateway, "")]).admitted


def admitted_by_chain(view: View, gateway: Ref, chain: L4Chain) -> Networks:
    """The clients of a TCP, TLS or UDP route on one listener."""
    policies = policies_within(view, chain.route) if chain.route else ()  # it has only one rule
    own = (stated_sources(p.spec.sources).admitted for p in policies if p.spec.sources)
    return reduce(and_, own, admitted_by_listener(view, gateway, chain.listener))


def admitted_by_rule(view: View, route: Ref, rule: str, gateway: Ref) -> Networks:
    """The clients that can reach a rule through any listener of a Gateway."""
    entering = Networks()
    for listener in {key for key, _ in view.derive(hosts_on, route, gateway)}:
        entering |= view.derive(admitted_by_listener, gateway, listener)
    return entering & sources_of(view, with_whole(route, rule)).admitted


@lru_cache(maxsize=256)
def stated_sources(said: SourceRanges) -> Sources:
    allow = EVERYWHERE if said.allow is None else Networks.of(said.allow)
    return Sources(allow, Networks.of(said.deny or ()))


def rule_limits(view: View, route: Ref, rule: str, gateway: Ref, listener: str) -> RuleLimits:
    targets = [*with_whole(route, rule), *listener_targets(gateway, listener), (gateway, "")]
    # A gRPC stream's length has no bound, and gRPC compresses its own messages.
    fixed = [{"max_body_bytes": 0, "encodings": ()}] if route.kind == "GRPCRoute" else []
    return inherit(RuleLimits(), [*fixed, *_layers(view, targets)])


def rate_limits_of(view: View, route: Ref, gateway: Ref) -> tuple[RateLimit, ...]:
    """The rate limits on a route and on its rules. It takes a Gateway to suit `for_routes`."""
    return rate_limits_within(view, route)


def rate_limits_within(view: View, target: Ref) -> tuple[RateLimit, ...]:
    """The rate limit in force on a target and on each of its sections."""
    named = {x for p in policies_within(view, target) for x in route_targets(p) if x[0] == target}
    found = (inherit(RuleLimits(), _layers(view, [each])).rate_limit for each in sorted(named))
    return tuple(filter(None, found))


def stated_limits(policy: RoutePolicy, target: Target) -> dict[str, object]:
    """The fields of RuleLimits that a policy sets on one of its targets."""
    spec, (ref, section) = policy.spec, target
    found: dict[str, object] = {}
    if (limit := spec.rate_limit) and seconds(limit.per) >= SHORTEST_PERIOD:
        found["rate_limit"] = RateLimit(
            f"{ref.kind.lower()}/{ref.path}/{section}".removesuffix("/"),
            limit.requests,
            seconds(limit.per),
            limit.burst or limit.requests,
            limit.by_client,
            (limit.by_header or "").lower(),
        )
    if spec.max_request_body is not None:
        found["max_body_bytes"] = size_in_bytes(spec.max_request_body)
    if spec.compression:
        named = spec.compression.encodings
        found["encodings"] = tuple(x for x in get_args(Encoding) if named is None or x in named)
    return found


def _layers(view: View, targets: Iterable[Target]) -> Iterator[dict[str, object]]:
    for target in targets:
        for policy in route_policies_on(view, *target):
            yield stated_limits(policy, target)
