"""Whether a Gateway serves a route, and why not.

The configuration, the route's status, the problems and the page all read `route_verdict`.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.route import ParentRef, is_l4
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.model.route import Rule
from xds.translate.conditions import ACCEPTED, field_problem
from xds.translate.gateway.attachment import Attachment, attachments, get_route
from xds.translate.gateway.gateways import gateway_state
from xds.translate.gateway.l4_chains import routes_with_traffic
from xds.translate.guards.closing import closed_listeners, route_denials, with_denials
from xds.translate.guards.withholding import withholding
from xds.translate.routes.rules import RouteState, route_state
from xds.translate.routes.sizes import covering_rule, size_fault

_PROBLEMS_SHOWN = 3


class Cause(StrEnum):
    """Why a route's requests fail. The values are labels of `zonewise_route_failing`."""

    DETACHED = "detached"  # its Gateway does not take it
    WITHHELD = "withheld"  # as all routes are, while something unreadable may guard any of them
    CLOSED = "closed"  # by a guard that we cannot enforce or read
    LISTENER = "listener"  # none of its listeners is served
    RULE = "rule"  # a rule has no backend that exists, or is invalid


class Fault(Struct, frozen=True):
    """One reason why proxies refuse some or all of a route's requests."""

    cause: Cause
    effect: str
    problems: tuple[Problem, ...]  # with a subject if they lie in another object than the route
    rejects: bool = False  # whether the route's status says `Accepted: False`

    def __str__(self) -> str:
        texts = [str(each) for each in self.problems[:_PROBLEMS_SHOWN]]
        texts += ["..."] * (len(self.problems) > _PROBLEMS_SHOWN)
        return f"{self.effect}: {'; '.join(texts)}" if texts else self.effect


class ParentVerdict(Struct, frozen=True):
    """The faults of a route under one of its parentRefs, the gravest first."""

    parent: ParentRef
    faults: tuple[Fault, ...]


class Verdict(Struct, frozen=True):
    rules: tuple[Rule, ...] = ()  # as the Gateway's proxies are sent them
    parents: tuple[ParentVerdict, ...] = ()

    def faults_under(self, parent: ParentRef) -> tuple[Fault, ...]:
        return next((each.faults for each in self.parents if each.parent == parent), ())

    @property
    def fault(self) -> Fault | None:
        """The gravest fault, but for those of one parentRef that another makes up for."""
        serving = [
            each.faults
            for each in self.parents
            if not any(fault.cause in (Cause.DETACHED, Cause.LISTENER) for fault in each.faults)
        ]
        groups = serving or [each.faults for each in self.parents]
        return next((faults[0] for faults in groups if faults), None)


def route_verdict(view: View, route: Ref, gateway: Ref) -> Verdict:
    ours = [each for each in view.derive(attachments, route) if each.gateway == gateway]
    state = view.derive(route_state, route)
    parents = (ParentVerdict(x.parent, tuple(_faults(view, route, state, x))) for x in ours)
    return Verdict(_served_rules(view, route, gateway, state.rules), tuple(parents))


def _served_rules(
    view: View, route: Ref, gateway: Ref, rules: tuple[Rule, ...]
) -> tuple[Rule, ...]:
    too_large = view.derive(size_fault, route, gateway)
    if is_l4(route) or not route_denials(view, route, gateway):
        return () if too_large else rules
    # The requests of a closed route must not fall to an open one.
    return with_denials(view, route, gateway, (covering_rule(rules),) if too_large else rules)


def _faults(view: View, route: Ref, state: RouteState, attachment: Attachment) -> Iterator[Fault]:
    if attachment.fault:
        yield Fault(Cause.DETACHED, "it is not served", (attachment.fault,), rejects=True)
        return
    gateway, listeners = attachment.gateway, sorted({key for key, _ in attachment.hosts})
    if unread := view.derive(withholding):
        yield Fault(Cause.WITHHELD, f"withheld, so a new proxy serves nothing: {unread[0]}", ())
    yield from _closed(view, route, gateway, listeners)
    if too_large := view.derive(size_fault, route, gateway):
        yield Fault(Cause.RULE, "it is too large", (too_large,), rejects=True)
    unserved = view.derive(_unserved_listeners, gateway)
    if all(key in unserved for key in listeners):
        yield min((unserved[key] for key in listeners), key=lambda fault: fault.rejects)
    elif is_l4(route) and route not in view.derive(routes_with_traffic, gateway):
        cause = f"{gateway} sends it nothing: other routes have its ports and hostnames"
        yield Fault(Cause.DETACHED, "it is not served", (field_problem("spec.parentRefs", cause),))
    yield from _broken_rules(state)


def _closed(view: View, route: Ref, gateway: Ref, listeners: list[str]) -> Iterator[Fault]:
    own, closed = route_denials(view, route, gateway), view.derive(closed_listeners, gateway)
    denials = (*own, *(each for key in listeners for each in closed.get(key, ())))
    if denials and (value := get_route(view, route)):
        whole = all(key in closed for key in listeners) or all(
            any(each.covers(rule.name) for each in own) for rule in value.spec.rules
        )
        problems = dict.fromkeys(replace(each.problem, subject=each.target) for each in denials)
        effect = "every request is denied" if whole else "some requests are denied"
        yield Fault(Cause.CLOSED, effect, tuple(problems), rejects=whole)


def _broken_rules(state: RouteState) -> Iterator[Fault]:
    errors = tuple(each for each in state.faults if each.severity is Severity.ERROR)
    shares = [share for rule in state.rules for share in rule.shares]
    broken = [share for share in shares if not (share.upstream or share.filters.redirect)]
    if len(broken) == len(shares) or not state.accepted:
        effect = (
            "every request fails" if errors else "every request fails: no backendRef has weight"
        )
        yield Fault(Cause.RULE, effect, errors, rejects=not state.accepted)
    # With nothing wrong in it, a rule with no backend is how a route shuts off one path.
    elif (broken and errors) or any(each.condition == ACCEPTED for each in errors):
        yield Fault(Cause.RULE, "some requests fail", errors)


def _unserved_listeners(view: View, gateway: Ref) -> dict[str, Fault]:
    """The fault that each unserved listener gives its routes, by the listener's key.

    A listener that only lacks its certificate still accepts routes. Issuing the certificate may
    need a route's DNS name, which external-dns publishes only once the route is accepted.
    """
    state = view.derive(gateway_state, gateway)
    found = {}
    for listener in state.all_listeners if state else ():
        if state and not (state.accepted and listener.serving):
            rejects = not (state.accepted and listener.accepted)
            owner = (listener.listener_set if state.accepted else None) or gateway
            problems = _as_refusals(listener.faults if state.accepted else state.faults, owner)
            problems = problems if rejects else tuple(each.about(owner) for each in problems)
            found[listener.key] = Fault(Cause.LISTENER, "it is not served", problems, rejects)
    return found


def _as_refusals(problems: Iterable[Problem], owner: Ref) -> tuple[Problem, ...]:
    reason = "NotAllowedByListeners"
    return tuple(replace(x, subject=owner, condition=ACCEPTED, reason=reason) for x in problems)
