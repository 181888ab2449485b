"""The patch policies that a Gateway of Envoy Gateway should have, and what is left alone."""

from collections.abc import Iterator
from hashlib import blake2b

from msgspec import Struct

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.foreign import (
    BackendTrafficPolicy,
    ClientTrafficPolicy,
    EnvoyPatchPolicy,
    PatchCondition,
)
from xds.kube.policy import LocalityPolicy
from xds.kube.route import RuleSpec
from xds.model.envoy_gateway import OPT_IN_LABEL, ClusterPatch, PatchPolicy
from xds.model.ref import Ref
from xds.translate.envoy_gateway.clusters import (
    Use,
    backend_obstacle,
    backup_obstacle,
    carries_connections,
    clusters_of,
)
from xds.translate.envoy_gateway.gateways import (
    gateway_obstacle,
    gateway_policies,
    is_set_up,
    their_gateways,
    their_listeners,
)
from xds.translate.gateway.attachment import get_route
from xds.translate.gateway.listeners import HTTP_PROTOCOLS, Listener
from xds.translate.guards.foreign import attached_to
from xds.translate.policies.targets import locality_targets

LABELLED = Index(Service, lambda s: [OPT_IN_LABEL] if OPT_IN_LABEL in s.metadata.labels else [])
# With any of these in a policy below the Gateway, Envoy Gateway gives a route its own clusters.
_CLUSTER_SETTINGS = frozenset(
    {"loadBalancer", "proxyProtocol", "healthCheck", "circuitBreaker", "timeout", "tcpKeepalive"}
    | {"connection", "http2", "dns", "admissionControl", "useClientProtocol", "routingType"}
)


class Takeover(Struct, frozen=True):
    """What becomes of one Service on one Gateway."""

    clusters: tuple[str, ...] = ()  # those to patch
    route_configurations: frozenset[str] = frozenset()  # those that lead to them
    obstacles: tuple[str, ...] = ()  # what is left alone, and why


def opted_in(view: View) -> tuple[Ref, ...]:
    """The Services that have our label, or a LocalityPolicy of their own."""
    labelled = view.find(LABELLED, OPT_IN_LABEL)
    found = {each.ref for each in labelled if each.metadata.labels[OPT_IN_LABEL] == "enabled"}
    targets = (ref for policy in view.all(LocalityPolicy) for ref in locality_targets(policy))
    return tuple(sorted(found.union(ref for ref in targets if ref.kind == "Service")))


def policy_ref(gateway: Ref, service: Ref | None = None) -> Ref:
    """The name of the patch policy for a Service, or for the Gateway as a whole."""
    digest = blake2b(f"{gateway.name} {service or ''}".encode(), digest_size=5).hexdigest()
    name = f"zonewise-{(service or gateway).name[:63].rstrip('.-')}-{digest}"
    return Ref(EnvoyPatchPolicy.KIND.name, gateway.namespace, name)


def patch_policies(view: View) -> dict[Ref, PatchPolicy]:
    """Every patch policy that should exist, in the order in which to write them."""
    gateways = view.derive(their_gateways)
    return {ref: each for g in gateways for ref, each in view.derive(_policies_of, g).items()}


def takeover(view: View, gateway: Ref, service: Ref) -> Takeover:
    clusters: list[str] = []
    listeners: list[Listener] = []
    obstacles: list[str] = []
    for name, uses in view.derive(clusters_of, gateway, service).items():
        backend = uses[0].backend
        if cause := view.derive(gateway_obstacle, gateway) or backend_obstacle(view, backend):
            obstacles.append(f"{gateway} keeps its own endpoints: {cause}")
            continue
        causes = [(use, next(_unmerged(view, gateway, use), "")) for use in uses]
        obstacles += (
            f"rule {use.rule} of {use.route} keeps Envoy Gateway's endpoints: {cause}"
            for use, cause in causes
            if cause
        )
        if not all(cause for _, cause in causes):
            clusters.append(name)
            listeners += (listener for use in uses for listener in use.listeners)
            if cause := backup_obstacle(view, backend):
                obstacles.append(f"{gateway} uses no backup: {cause}")
    http = (each for each in listeners if each.spec.protocol in HTTP_PROTOCOLS)
    names = frozenset(_route_configuration(view, gateway, each) for each in http)
    return Takeover(tuple(clusters), names, tuple(dict.fromkeys(obstacles)))


def verdict_on(view: View, policy: Ref) -> PatchCondition | None:
    """Envoy Gateway's last word on a patch policy: a condition that is false, else Programmed."""
    found = view.get(EnvoyPatchPolicy, policy.namespace, policy.name)
    conditions = [c for each in found.status.ancestors for c in each.conditions] if found else []
    decisive = [each for each in conditions if each.type in ("Accepted", "Programmed")]
    failed = (each for each in decisive if each.status != "True")
    return next(failed, next((each for each in decisive if each.type == "Programmed"), None))


def _policies_of(view: View, gateway: Ref) -> dict[Ref, PatchPolicy]:
    every = {each: view.derive(takeover, gateway, each) for each in view.derive(opted_in)}
    taken = {service: each for service, each in every.items() if each.clusters}
    # Even with no Service: a proxy that cannot send its load reports logs a warning every 5 s.
    if not view.derive(is_set_up, gateway):
        return {}
    names = sorted({name for each in taken.values() for name in each.route_configurations})
    found = {policy_ref(gateway): PatchPolicy(gateway, route_configurations=tuple(names))}
    verdict = view.derive(verdict_on, policy_ref(gateway))
    if verdict is None or verdict.type == "Accepted":  # the proxies cannot reach us yet
        return found
    # Times travel in a response header, which only a patched route keeps from the client.
    hidden = verdict.status == "True"
    policies = view.derive(gateway_policies, gateway)
    ejects = all(policy.spec.health_check.passive is None for policy in policies)
    for service, each in taken.items():
        clusters = (
            ClusterPatch(name, hidden and not carries_connections(name), ejects)
            for name in each.clusters
        )
        found[policy_ref(gateway, service)] = PatchPolicy(gateway, tuple(clusters))
    return found


def _unmerged(view: View, gateway: Ref, use: Use) -> Iterator[str]:
    """Why Envoy Gateway gives a backendRef a cluster of its own, which no patch touches."""
    route = get_route(view, use.route)
    if route is None:
        return
    rule = route.spec.rules[use.rule]
    if rule.backend_refs[use.position].filters:
        yield "its backendRef has filters"
    if len(rule.backend_refs) > 1:
        if not isinstance(rule, RuleSpec):
            yield "it splits connections between backends"
        elif rule.session_persistence is not None:
            yield "it keeps sessions across backends"
    for each in attached_to(view, use.route):
        policy = each.policy
        if isinstance(policy, BackendTrafficPolicy) and each.section in ("", rule.name):
            if not policy.spec.merge_type:
                yield f"{policy.ref} has no mergeType, and so takes it out of mergeBackends"
            elif not _CLUSTER_SETTINGS.isdisjoint(policy.spec.settings):
                yield f"{policy.ref} takes it out of mergeBackends"
    on_listeners = [_listener_policy(view, gateway, listener) for listener in use.listeners]
    if all(on_listeners):
        yield f"{on_listeners[0]} takes its listener out of mergeBackends"


def _listener_policy(view: View, gateway: Ref, listener: Listener) -> Ref | None:
    """A policy that gives one listener's clusters other settings than the Gateway's."""
    sections = (listener.spec.name, "") if listener.listener_set else (listener.spec.name,)
    for each in attached_to(view, listener.listener_set or gateway):
        policy, settings = each.policy, each.policy.spec.settings
        if each.section in sections and (
            (isinstance(policy, BackendTrafficPolicy) and _CLUSTER_SETTINGS.intersection(settings))
            or (isinstance(policy, ClientTrafficPolicy) and "http1" in settings)
        ):
            return policy.ref
    return None


def _route_configuration(view: View, gateway: Ref, listener: Listener) -> str:
    """The plain listeners of a port share the one that is named for the first."""
    if listener.spec.protocol == "HTTP":
        listeners = view.derive(their_listeners, gateway)
        listener = next(each for each in listeners if each.socket == listener.socket)
    return f"{gateway.path}/{listener.key}"
