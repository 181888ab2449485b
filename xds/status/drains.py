"""What a ZoneDrain moves, for its status, and what is wrong with one."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.core import ZONE_LABEL, Node, Service
from xds.kube.drain import LONGEST_DRAIN, ZoneDrain
from xds.kube.gateway import GATEWAY_NAME_LABEL
from xds.kube.spelling import quoted, suggestion
from xds.model.backend import BackendName
from xds.model.demand import ServicesInUse
from xds.model.drain import Drain, DrainState, Phase, timestamp
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.model.status import Condition, ZoneDrainStatus
from xds.model.upstream import Upstream
from xds.priority.drain import cuts_of
from xds.translate.backends.drained_proxies import proxies_of, proxy_drains, why_proxies_stay
from xds.translate.backends.drains import enforced_on
from xds.translate.backends.services import service_port_names, service_upstream, tiers_of
from xds.translate.backends.topology import endpoint_zones
from xds.translate.clusters.callouts import callout_upstreams, find_callout_upstream
from xds.translate.clusters.served import served_backends
from xds.translate.conditions import ACCEPTED, condition
from xds.translate.gateway.gateways import our_gateways
from xds.translate.routes.upstreams import find_upstream, gateway_upstreams

_ACTIVE = "Active"
_MOST_LISTED = 50


def drain_status(view: View, written: ZoneDrain) -> ZoneDrainStatus | None:
    state = view.get(DrainState, written.metadata.name)
    if state is None or state.generation != written.metadata.generation:
        return None  # the state follows in the next round
    accepted = _accepted(written, state)
    if state.drain is None:
        refused = state.phase is Phase.REFUSED
        message = "It is not in force" if refused else f"It ended at {written.spec.expires_at}"
        return ZoneDrainStatus((accepted, condition(written, _ACTIVE, False, state.phase, message)))

    drain = state.drain
    outcomes = {
        outcome
        for upstream, gateway in view.derive(served_upstreams)
        for outcome in view.derive(_moves, upstream, gateway, drain)
    }
    stranded = [str(name) for name, moves in sorted(outcomes) if not moves]
    moved = [str(name) for name, _ in sorted(outcomes) if (name, False) not in outcomes]
    proxies = tuple(_proxies(view, drain))
    concerned = moved or stranded or proxies
    message = str(drain) if concerned else "Nothing that is served is ready in this zone"
    return ZoneDrainStatus(
        (accepted, condition(written, _ACTIVE, True, _ACTIVE, message)),
        len(moved),
        tuple(moved[:_MOST_LISTED]),
        len(stranded),
        tuple(stranded[:_MOST_LISTED]),
        proxies[:_MOST_LISTED],
    )


def drain_problems(view: View) -> tuple[Problem, ...]:
    return tuple(
        Problem(_refusal(state), state.source, "spec.expiresAt")
        for state in view.all(DrainState)
        if state.phase is Phase.REFUSED
    )


def idle_drains(view: View) -> Iterator[Problem]:
    """Warns of ZoneDrains that move nothing. Only `check` asks, as this reads every slice."""
    for written in view.all(ZoneDrain):
        state, spec = view.get(DrainState, written.metadata.name), written.spec
        if state and state.phase is Phase.EXPIRED:
            cause = f"{spec.expires_at} has passed, so it can be deleted"
            yield Problem(cause, written.ref, "spec.expiresAt", severity=Severity.WARNING)
        elif (known := view.derive(known_zones)) and spec.zone not in known:
            hint = suggestion(spec.zone, known)
            cause = f"no Node or endpoint is in the zone {quoted(spec.zone)}; {hint}"
            yield Problem(cause, written.ref, "spec.zone", severity=Severity.WARNING)


def known_zones(view: View) -> tuple[str, ...]:
    of_nodes = {node.metadata.labels.get(ZONE_LABEL, "") for node in view.all(Node)}
    return tuple(sorted((of_nodes | view.derive(endpoint_zones)) - {""}))


def served_upstreams(view: View) -> tuple[tuple[Upstream, Ref | None], ...]:
    """The routes and callouts of each Gateway, and the Service ports that proxies take by name."""
    found: list[tuple[Upstream | None, Ref | None]] = []
    for gateway in view.derive(our_gateways):
        for name in sorted(view.derive(gateway_upstreams, gateway)):
            found.append((view.derive(find_upstream, gateway, name), gateway))
        for name in sorted(view.derive(callout_upstreams, gateway)):
            found.append((find_callout_upstream(view, gateway, name), gateway))
    routed = {
        name.ref for each, _ in found if each for tier in tiers_of(view, each) for name in tier
    }
    for name in service_port_names(view):
        upstream = view.derive(service_upstream, name)
        if upstream and upstream.primary.ref not in routed and _taken(view, upstream.primary.ref):
            found.append((upstream, None))
    return tuple((upstream, gateway) for upstream, gateway in found if upstream)


def _taken(view: View, service: Ref) -> bool:
    """Whether proxies ask for a Service. With no proxy and no Gateway, any application's may be."""
    if in_use := view.get(ServicesInUse):
        return service in in_use.services
    found = view.get(Service, service.namespace, service.name)
    is_fleet = found and GATEWAY_NAME_LABEL in found.metadata.labels
    is_system = service.namespace == "kube-system" or service.path == "default/kubernetes"
    return not (view.derive(our_gateways) or is_fleet or is_system)


def _proxies(view: View, drain: Drain) -> Iterator[str]:
    for gateway in view.derive(our_gateways):
        proxies = view.derive(proxies_of, gateway)
        inside = [pod for pod in proxies.pods if drain.covers(pod.location)]
        if why := why_proxies_stay(proxies, drain, view.derive(proxy_drains)):
            yield f"{gateway.path}: in service, as {why}"
        elif ready := sum(pod.ready for pod in inside):
            yield f"{gateway.path}: {ready} still in service"
        elif proxies.pods and drain.takes_proxies:
            yield f"{gateway.path}: none in service"


def _moves(
    view: View, upstream: Upstream, gateway: Ref | None, drain: Drain
) -> tuple[tuple[BackendName, bool], ...]:
    """Each backend that is served with a ready endpoint in the zone, and whether traffic leaves."""
    return tuple(
        (backend.name, any(map(drain.covers, cuts_of(backend, enforced_on(view, backend)))))
        for backend in served_backends(view, upstream, gateway)
        if not drain.namespaces or backend.name.ref.namespace in drain.namespaces
        if any(e.ready and drain.covers(e.location) for e in backend.endpoints)
    )


def _accepted(written: ZoneDrain, state: DrainState) -> Condition:
    if state.phase is Phase.REFUSED:
        return condition(written, ACCEPTED, False, state.phase, f"expiresAt {_refusal(state)}")
    return condition(written, ACCEPTED, True, ACCEPTED, "It is valid")


def _refusal(state: DrainState) -> str:
    effect = "nothing is drained"
    if state.drain and state.drain.until:
        effect = f"the version before it holds until {timestamp(state.drain.until)}"
    return f"is more than {LONGEST_DRAIN // 3600} hours ahead, so {effect}"
