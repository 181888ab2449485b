"""What is wrong with ClientPolicies, and their status."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.client_policy import ClientPolicy
from xds.kube.gateway import CONTROLLER_NAME, Gateway
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.spelling import quoted, suggestion
from xds.model.networks import canonical_range
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import AncestorStatus, PolicyStatus, Reference
from xds.translate.conditions import ACCEPTED, field_problem, judged
from xds.translate.gateway.gateways import gateway_state
from xds.translate.policies.client import (
    PER_PORT,
    client_policies_on,
    client_targets,
    listener_ports,
    settings_of,
    stated,
)


def client_problems(view: View) -> list[Problem]:
    return [
        fault.about(policy.ref)
        for policy in view.all(ClientPolicy)
        for target in dict.fromkeys(client_targets(policy))
        for fault in _faults(view, policy, *target)
    ]


def client_status(view: View, policy: ClientPolicy) -> PolicyStatus | None:
    """A ClientPolicy's status: an entry for each target but another controller's Gateway."""
    ancestors = []
    for gateway, listener in dict.fromkeys(client_targets(policy)):
        if view.derive(gateway_state, gateway) or not view.derive(_exists, gateway):
            faults = list(_faults(view, policy, gateway, listener))
            message = "; ".join(["In effect", *map(str, faults)])
            reference = Reference(
                GATEWAY_GROUP, "Gateway", gateway.name, gateway.namespace, listener
            )
            accepted = judged(policy, ACCEPTED, faults, message)
            ancestors.append(AncestorStatus(reference, CONTROLLER_NAME, (accepted,)))
    return PolicyStatus(tuple(ancestors)) if ancestors else None


def _exists(view: View, gateway: Ref) -> bool:
    return view.get(Gateway, gateway.namespace, gateway.name) is not None


def _faults(view: View, policy: ClientPolicy, gateway: Ref, listener: str) -> Iterator[Problem]:
    field = f"spec.targetRefs[{client_targets(policy).index((gateway, listener))}]"
    ports = view.derive(listener_ports, gateway)
    forwarded = policy.spec.forwarded_for
    for index, text in enumerate(forwarded.trusted_ranges or () if forwarded else ()):
        if canonical_range(text) is None:
            cause = f"{quoted(text)} is not a CIDR with its host bits at 0, and is not trusted"
            at = f"spec.forwardedFor.trustedRanges[{index}]"
            yield field_problem(at, cause, ACCEPTED, "Invalid")
    if not view.derive(_exists, gateway):
        yield field_problem(field, f"{gateway} does not exist", ACCEPTED, "TargetNotFound")
        return
    if listener and listener not in ports:
        cause = (
            f"{gateway} has no TCP listener {quoted(listener)}; {suggestion(listener, list(ports))}"
        )
        yield field_problem(f"{field}.sectionName", cause, ACCEPTED, "TargetNotFound")
        return
    own = stated(policy.spec)
    for rival in client_policies_on(view, gateway, listener):
        if rival.key == policy.key:
            break
        if any(own.get(name, value) != value for name, value in stated(rival.spec).items()):
            yield field_problem(
                field, f"{rival.ref} is older or first by name, and wins where both set a field"
            )
    if listener:
        yield from _shared(view, policy, gateway, listener, field)
    if wanted := policy.spec.tls.max_version:
        for name in [listener] if listener else ports:
            settings = settings_of(view, gateway, ports[name], (name,))
            if not settings.max_tls:
                cause = f"{wanted} is below the minimum version, so it is not used"
                yield field_problem("spec.tls.maxVersion", cause, ACCEPTED, "Invalid")
                break


def _shared(
    view: View, policy: ClientPolicy, gateway: Ref, listener: str, field: str
) -> Iterator[Problem]:
    """Warns of settings for one listener that Envoy cannot keep from the others of its port."""
    state = view.derive(gateway_state, gateway)
    port = view.derive(listener_ports, gateway)[listener]
    on_port = [x for x in state.listeners if x.socket == (port, "TCP")] if state else []
    plain = any(x.spec.protocol == "HTTP" for x in on_port)
    named = {name for target, name in client_targets(policy) if target == gateway}
    others = [x.key for x in on_port if x.key not in named]
    if others and "" not in named and (plain or stated(policy.spec).keys() & set(PER_PORT)):
        what = (
            "HTTP listeners share all settings"
            if plain
            else "proxyProtocol and bufferKiB are shared"
        )
        cause = f"also applies to {', '.join(others[:8])}: on one port, {what}"
        yield field_problem(f"{field}.sectionName", cause)
