"""What is closed, because something should guard it and nothing does.

A closed route or HTTP listener answers 403. Any other closed listener or route takes no connection.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.annotations import (
    IGNORE_POLICIES,
    REQUIRES_AUTHORIZATION,
    ignores,
    requires_authorization,
)
from xds.kube.callout import CalloutPolicy
from xds.kube.foreign import ForeignPolicy
from xds.kube.gateway import Gateway, ObjectRef
from xds.kube.meta import Object
from xds.kube.route import is_l4
from xds.model.callout import FORBIDDEN, MAX_AUTHORIZERS
from xds.model.listener import FilterChain, L4Chain
from xds.model.networks import Networks
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.route import Rule, Share
from xds.translate.conditions import ACCEPTED, RESOLVED_REFS, InvalidField, field_problem
from xds.translate.gateway.attachment import attachments, get_route, hosts_on
from xds.translate.gateway.gateways import gateway_state
from xds.translate.gateway.hosts import narrowest
from xds.translate.gateway.listeners import HTTP_PROTOCOLS
from xds.translate.guards.foreign import (
    any_foreign,
    attached_through,
    attached_to,
    extension_policy,
    guarded_object,
    other_parents,
    restricts,
    sections_of,
)
from xds.translate.guards.replacing import admitted_by, policies_beside
from xds.translate.policies.callout_precedence import authorizers_of
from xds.translate.policies.route import (
    admitted_by_listener,
    admitted_by_rule,
    policies_within,
    route_targets,
)

# Given for one target. Selectors could otherwise make them as many as policies times routes.
MAX_REASONS = 8

_NOT_ENFORCED, _REQUIRED, _DAMAGED = "PolicyNotEnforced", "AuthorizationRequired", "InvalidPolicy"


class Denial(Struct, frozen=True):
    """One reason why a Gateway, a ListenerSet or a route, or a section of one, is closed."""

    target: Ref
    problem: Problem
    section: str = ""  # the name of a listener or of a rule; empty for the whole target
    guard: Ref | None = None  # the other project's policy that is not enforced
    # The clients that it admits, if it checks only their address. Ranges no wider lift the denial.
    admits: Networks | None = None

    def covers(self, section: str) -> bool:
        return self.section in ("", section)


def authorized(view: View, target: Ref) -> bool:
    """Whether valid CalloutPolicies of the target's own have each of its requests checked."""
    return any(map(_is_valid, authorizers_of(view, target)))


def route_denials(view: View, route: Ref, gateway: Ref) -> tuple[Denial, ...]:
    """Why a route is closed on a Gateway. The Gateway's authorizer counts as the route's too."""
    found = view.derive(_unguarded, route)
    if view.derive(other_parents, route):
        found += view.derive(_guarded_elsewhere, route, gateway)
    found = tuple(each for each in found if not _replaced_on_route(view, each, gateway))
    checked = found and not is_l4(route) and (authorized(view, route) or authorized(view, gateway))
    return _damaged(found) if checked else found


def closed_listeners(view: View, gateway: Ref) -> dict[str, tuple[Denial, ...]]:
    """Why each closed listener is closed, by its key. No route or ListenerSet can open one."""
    state = view.derive(gateway_state, gateway)
    found = {}
    for listener in state.all_listeners if state else ():
        denials = tuple(x for x in view.derive(_unguarded, gateway) if x.covers(listener.key))
        if owner := listener.listener_set:
            own = view.derive(_unguarded, owner)
            denials += tuple(each for each in own if each.covers(listener.spec.name))
        denials = tuple(
            each
            for each in denials
            if each.admits is None
            or admitted_by_listener(view, gateway, listener.key) - each.admits
        )
        if authorized(view, gateway):
            if listener.spec.protocol in HTTP_PROTOCOLS:
                denials = _damaged(denials)
            elif listener.accepted:
                denials += tuple(_unchecked(view, gateway, listener.key))
        if denials:
            found[listener.key] = denials
    return found


def closed_hostnames(
    view: View, gateway: Ref, chain: FilterChain, hostnames: Iterable[str]
) -> list[str]:
    """Those of the chain's hostnames whose listener is closed."""
    closed = view.derive(_closed_keys, gateway)
    keys = {hostname: key for key, hostname in chain.listeners} if closed else {}
    return [each for each in hostnames if keys[narrowest(each, keys)] in closed] if keys else []


def refuses_connections(view: View, gateway: Ref, chain: L4Chain) -> bool:
    if chain.route is None or chain.listener in view.derive(_closed_keys, gateway):
        return True
    route = get_route(view, chain.route)
    names = [rule.name for rule in route.spec.rules] if route else []
    denials = route_denials(view, chain.route, gateway)
    return any(each.covers(name) for each in denials for name in names)


def with_denials(view: View, route: Ref, gateway: Ref, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    """Makes closed rules answer 403. They keep their matches, so no request falls to another."""
    denials = route_denials(view, route, gateway)
    if not denials:
        return rules
    return tuple(
        replace(rule, shares=(Share(None),), failure_status=FORBIDDEN)
        if any(each.covers(section_of(rule, route)) for each in denials)
        else rule
        for rule in rules
    )


def section_of(rule: Rule, route: Ref) -> str:
    """The name that a policy knows a rule by. Empty if it has none."""
    return rule.name.removeprefix(f"{route.kind.lower()}/{route.path}")[1:]


def check_extension(view: View, route: Ref, field: str, ref: ObjectRef | None) -> None:
    """Raises InvalidField unless a rule may be served without this ExtensionRef filter."""
    value = guarded_object(view, route)
    if value and ref and ignores(value.metadata, ref.kind, ref.name):
        return
    policy = extension_policy(view, route, ref) if ref else None
    if policy is None:
        message = "no kind of ExtensionRef is supported"
        raise InvalidField(field, message, RESOLVED_REFS, "InvalidKind")
    if restricts(policy) and not authorized(view, route):
        gateways = [each.gateway for each in view.derive(attachments, route) if each.hosts]
        if not all(authorized(view, gateway) for gateway in gateways):
            raise InvalidField(
                field, _not_enforced(policy, route, "the rule"), reason=_NOT_ENFORCED
            )


def _closed_keys(view: View, gateway: Ref) -> frozenset[str]:
    return frozenset(view.derive(closed_listeners, gateway))


def _replaced_on_route(view: View, denial: Denial, gateway: Ref) -> bool:
    """Whether RoutePolicies keep out all the clients that the denial's guard would."""
    if denial.admits is None or (route := get_route(view, denial.target)) is None:
        return False
    rules = {rule.name for rule in route.spec.rules if denial.covers(rule.name)} or {""}
    return all(admitted_by_rule(view, route.ref, each, gateway) <= denial.admits for each in rules)


def _damaged(denials: tuple[Denial, ...]) -> tuple[Denial, ...]:
    """The reasons that no authorizer lifts: a policy that is not enforced may be the stricter."""
    return tuple(each for each in denials if each.problem.reason == _DAMAGED)


def _unguarded(view: View, target: Ref) -> tuple[Denial, ...]:
    """What closes the target, unless its requests are authorized."""
    value = guarded_object(view, target)
    return _first_few(_reasons(view, value)) if value else ()


def _first_few(denials: Iterable[Denial]) -> tuple[Denial, ...]:
    """At most MAX_REASONS for each section. The last one also stands for those left out."""
    found: defaultdict[str, list[Denial]] = defaultdict(list)
    for denial in denials:
        kept = found[denial.section]
        if len(kept) == MAX_REASONS:
            last = kept[-1].admits
            both = None if last is None or denial.admits is None else last & denial.admits
            kept[-1] = replace(kept[-1], admits=both)
        elif denial not in kept:
            kept.append(denial)
    return tuple(each for kept in found.values() for each in kept)


def _reasons(view: View, value: Object) -> Iterator[Denial]:
    target = value.ref
    authorizers = authorizers_of(view, target)
    for position, policy in enumerate(authorizers):
        if not _is_valid(policy):
            cause = f"closed until {policy.ref} is valid"
            yield Denial(target, field_problem("", cause, ACCEPTED, _DAMAGED))
        elif position >= MAX_AUTHORIZERS:
            cause = (
                f"closed, since {policy.ref} cannot be enforced: at most {MAX_AUTHORIZERS} "
                "CalloutPolicies may authorize one target"
            )
            yield Denial(target, field_problem("", cause, ACCEPTED, _DAMAGED))
    yield from _unclear_sources(view, value)
    if requires_authorization(value.metadata):
        cause = "closed, since no valid CalloutPolicy authorizes its requests"
        field = f"metadata.annotations.{REQUIRES_AUTHORIZATION}"
        yield Denial(target, field_problem(field, cause, ACCEPTED, _REQUIRED))
    for each in attached_to(view, target) if view.derive(any_foreign) else ():
        foreign = each.policy
        if restricts(foreign) and not ignores(value.metadata, *_listed_as(foreign)):
            part = "rule" if target.kind.endswith("Route") else "listener"
            what = f"{part} {each.section!r}" if each.section else "it"
            beside = policies_beside(view, target, each.section) if foreign.spec.adds_up else ()
            admits = admitted_by(foreign, beside)
            cause = _not_enforced(foreign, target, what, admits)
            problem = field_problem("", cause, ACCEPTED, _NOT_ENFORCED)
            yield Denial(target, problem, each.section, foreign.ref, admits)


def _unclear_sources(view: View, value: Object) -> Iterator[Denial]:
    """Closes what an unreadable RoutePolicy targets, and a route that has lost a guarded rule."""
    for policy in policies_within(view, value.ref):
        for section in (each for target, each in route_targets(policy) if target == value.ref):
            guarding = policy.spec.is_empty or policy.spec.sources
            if guarding and value.KIND.name.endswith("Route") and section not in sections_of(value):
                cause = f"closed, since {policy.ref} guards a rule {section!r} that it lacks"
                yield Denial(value.ref, field_problem("", cause, ACCEPTED, _DAMAGED))
            elif policy.spec.is_empty:
                cause = f"closed until {policy.ref} is valid"
                yield Denial(value.ref, field_problem("", cause, ACCEPTED, _DAMAGED), section)


def _guarded_elsewhere(view: View, route: Ref, gateway: Ref) -> tuple[Denial, ...]:
    """Closes a route on our Gateway for what protects it on another controller's."""
    owners = [value for ref in (route, gateway) if (value := guarded_object(view, ref))]

    def denial(guard: Object, how: str, admits: Networks | None) -> Denial:
        cause = f"it is closed on {gateway}, since {how}. {_to_open(guard, route, admits)}"
        return Denial(
            route, field_problem("", cause, ACCEPTED, _NOT_ENFORCED), "", guard.ref, admits
        )

    return _first_few(
        denial(guard, how, admits)
        for guard, how, admits in _other_guards(view, route, gateway)
        if not any(ignores(each.metadata, *_listed_as(guard)) for each in owners)
    )


def _other_guards(
    view: View, route: Ref, gateway: Ref
) -> Iterator[tuple[Object, str, Networks | None]]:
    """Each guard of the route on another controller's Gateway, how it guards, whom it admits."""
    for parent in view.derive(other_parents, route):
        for policy in filter(restricts, attached_through(view, parent)):
            fields = ", ".join(policy.spec.restrictions)
            cause = f"{policy.ref} restricts access to it through {parent.ref} ({fields})"
            beside = policies_beside(view, parent.ref, "") if policy.spec.adds_up else ()
            yield policy, f"{cause} and zonewise does not enforce it", admitted_by(policy, beside)
        other = guarded_object(view, parent.ref)
        if (
            isinstance(other, Gateway)
            and any(_requires_certificate(other, port) for port in parent.https_ports)
            and not _validates_clients(view, route, gateway)
        ):
            yield other, f"{other.ref} requires a client certificate for it and ours does not", None


def _requires_certificate(gateway: Gateway, port: int) -> bool:
    validation = gateway.spec.tls.frontend.validation(port)
    return validation is not None and validation.mode == "AllowValidOnly"


def _validates_clients(view: View, route: Ref, gateway: Ref) -> bool:
    """Whether every listener of ours that serves the route requires a client certificate."""
    ours = view.get(Gateway, gateway.namespace, gateway.name)
    state = view.derive(gateway_state, gateway)
    keys = {key for key, _ in view.derive(hosts_on, route, gateway)}
    if ours is None or state is None:
        return False
    return all(
        each.spec.protocol == "HTTPS" and _requires_certificate(ours, each.spec.port)
        for each in state.all_listeners
        if each.key in keys
    )


def _unchecked(view: View, gateway: Ref, listener: str) -> Iterator[Denial]:
    """Closes a TCP, TLS or UDP listener of a Gateway whose authorizer can check only HTTP."""
    value = guarded_object(view, gateway)
    for policy in authorizers_of(view, gateway):
        if value and not ignores(value.metadata, *_listed_as(policy)):
            cause = (
                f"listener {listener!r} is closed, since {policy.ref} can authorize only HTTP. "
                f"To serve it unchecked, {_advice(policy)}"
            )
            yield Denial(gateway, field_problem("", cause, ACCEPTED, _NOT_ENFORCED), listener)


def _is_valid(policy: CalloutPolicy) -> bool:
    return bool(policy.spec.authorization and policy.spec.authorization.backend_refs)


def _not_enforced(
    policy: ForeignPolicy, target: Ref, what: str, admits: Networks | None = None
) -> str:
    return (
        f"{what} is closed, since {policy.ref} restricts access "
        f"({', '.join(policy.spec.restrictions)}) and zonewise does not enforce it. "
        f"{_to_open(policy, target, admits)}"
    )


def _to_open(guard: Object, target: Ref, admits: Networks | None) -> str:
    if admits is not None:
        return (
            f"To open it, apply the RoutePolicy that `zonewise check` prints, or {_advice(guard)}"
        )
    authorize = "" if is_l4(target) else "authorize its requests with a CalloutPolicy, or "
    return f"To open it, {authorize}{_advice(guard)}"


def _advice(policy: Object) -> str:
    return f"list {'/'.join(_listed_as(policy))} in its annotation {IGNORE_POLICIES}"


def _listed_as(policy: Object) -> tuple[str, str]:
    return policy.KIND.name, policy.metadata.name
