"""What `check`, the log and the page say of guards, and of policies that we do not enforce."""

import re
from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.annotations import (
    IGNORE_POLICIES,
    REQUIRES_AUTHORIZATION,
    ignored_policies,
    ignores,
    resembles_requirement,
)
from xds.kube.decode.damage import GUARDED_KINDS
from xds.kube.foreign import ForeignPolicy
from xds.kube.meta import Object
from xds.kube.route import AnyRoute
from xds.kube.spelling import quoted
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.translate.gateway.attachment import get_route
from xds.translate.gateway.gateways import gateway_state, our_gateways
from xds.translate.gateway.route_groups import for_routes
from xds.translate.guards.closing import MAX_REASONS, closed_listeners
from xds.translate.guards.foreign import (
    any_foreign,
    attached_through,
    attached_to,
    extension_policy,
    guarded_object,
    other_parents,
    restricts,
)
from xds.translate.guards.replacing import unreplaced_settings

_MAX_SETTINGS = 20

_EQUIVALENTS = {
    "a RoutePolicy, or a CalloutPolicy for a limit that proxies share": "rateLimit",
    "a RoutePolicy": "requestBuffer buffer compression compressor",
    "a CalloutPolicy's processing": "extProc wasm lua url transformation dynamicModule",
    "a CalloutPolicy's accessLog and tracing": "accessLog accessLogging tracing telemetry",
    "a rule's timeouts": "timeout timeouts",
    "a rule's retry": "retry",
    "a rule's filters": "cors headerModifiers urlRewrite autoHostRewrite requestMirror",
    "a LocalityPolicy": "loadBalancer healthCheck circuitBreaker",
    "a BackendTLSPolicy or a Service's appProtocol": "useClientProtocol",
}
_FOR_LISTENERS = ("ClientTrafficPolicy", "ListenerPolicy", "HTTPListenerPolicy")
_LISTENER_SETTINGS = (
    "clientIPDetection connection enableProxyProtocol headers http1 path proxyProtocol timeout tls "
    "default perPort accessLog useRemoteAddress xffNumTrustedHops idleTimeout streamIdleTimeout"
)


def guard_problems(view: View) -> tuple[Problem, ...]:
    found: list[Problem] = []
    for gateway in view.derive(our_gateways):
        closed = view.derive(closed_listeners, gateway).values()
        found += (each.problem.about(each.target) for denials in closed for each in denials)
        if view.derive(any_foreign):
            state = view.derive(gateway_state, gateway)
            sets = (each.ref for each in state.sets if each.listeners) if state else ()
            for target in (gateway, *sets):
                found += view.derive(_unenforced, target, gateway)
            of_routes = for_routes(view, gateway, _unenforced)
            found += (problem for route in sorted(of_routes) for problem in of_routes[route])
    return tuple(dict.fromkeys(found))


def annotation_problems(value: Object) -> Iterator[Problem]:
    """Mistakes in an object's `requires-authorization` and `ignore-policies`."""
    for place in ("annotations", "labels"):
        for key, said in getattr(value.metadata, place).items():
            if resembles_requirement(key) and (cause := _flaw(value, place, key, said)):
                yield Problem(cause, value.ref, f"metadata.{place}.{key}")
    for entry in ignored_policies(value.metadata):
        if not re.fullmatch(r"\w+/[^/]+", entry):
            cause = f"{quoted(entry)} is not of the form KIND/NAME, such as SecurityPolicy/admin"
            yield Problem(cause, value.ref, f"metadata.annotations.{IGNORE_POLICIES}")


def _flaw(value: Object, place: str, key: str, said: str) -> str:
    if value.KIND.name not in GUARDED_KINDS:
        return "works on Gateways and routes only"
    if (place, key) != ("annotations", REQUIRES_AUTHORIZATION):
        return f"is taken for the annotation {REQUIRES_AUTHORIZATION}; write it so"
    if said.strip().lower() not in ("true", "false"):
        return f'{quoted(said)} is taken for "true"; write "true" or "false"'
    return ""


def unenforced_on_route(view: View, route: Ref, parent: Ref, gateway: Ref) -> list[Problem]:
    """The foreign policies that restrict nothing, and that a route's requests go without."""
    targets = dict.fromkeys((route, parent, gateway)) if view.derive(any_foreign) else ()
    return [problem for each in targets for problem in view.derive(_unenforced, each, gateway)]


def _unenforced(view: View, target: Ref, gateway: Ref) -> tuple[Problem, ...]:
    heeded = (
        f"{policy.ref} {effect}{_instead(policy, unreplaced_settings(view, policy, target))}"
        for policy, effect in unenforced_policies(view, target)
    )
    causes = list(dict.fromkeys(heeded))[:MAX_REASONS]
    return tuple(Problem(cause, target, severity=Severity.WARNING) for cause in causes)


def unenforced_policies(view: View, target: Ref) -> list[tuple[ForeignPolicy, str]]:
    """The policies on a target that close nothing and that nothing replaces, and what they lack."""
    value = guarded_object(view, target)
    if value is None:
        return []
    policies = [each.policy for each in attached_to(view, target)]
    route = get_route(view, target)
    policies += _in_filters(view, route) if route else ()
    found = [(each, "is not enforced") for each in policies]
    for other in view.derive(other_parents, target) if route else ():
        elsewhere = f"applies to it through {other.ref}, and not through ours"
        found += ((each, elsewhere) for each in attached_through(view, other))
    return [
        (policy, effect)
        for policy, effect in found
        if not (restricts(policy) or ignores(value.metadata, policy.KIND.name, policy.key[1]))
        and (not policy.spec.settings or unreplaced_settings(view, policy, target))
    ]


def _in_filters(view: View, route: AnyRoute) -> Iterator[ForeignPolicy]:
    for rule in route.spec.rules:
        for each in (*rule.filters, *(f for ref in rule.backend_refs for f in ref.filters)):
            ref = each.extension_ref
            if ref and (policy := extension_policy(view, route.ref, ref)):
                yield policy


def _instead(policy: ForeignPolicy, settings: list[str]) -> str:
    advice = (f"for {each}, {_equivalent(policy, each)}" for each in settings)
    return "".join(f"; {each}" for each in list(advice)[:_MAX_SETTINGS])


def _equivalent(policy: ForeignPolicy, setting: str) -> str:
    if policy.KIND.name in _FOR_LISTENERS and setting in _LISTENER_SETTINGS.split():
        return "use a ClientPolicy"
    ours = next((ours for ours, theirs in _EQUIVALENTS.items() if setting in theirs.split()), None)
    return f"use {ours}" if ours else "zonewise has nothing"
