"""Keeps requests on a primary that can still take them, and UDP sessions on their pods."""

from collections.abc import Sequence

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.route import is_l4
from xds.model.backend import Backend, Pool
from xds.model.location import Location
from xds.model.priority import Part, Priority
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.priority.groups import reachable
from xds.translate.backends.pools import endpoints_of, pool_of
from xds.translate.clusters.layout import members_of

# Envoy has one factor for all priorities. This one lets other zones help a zone that has under a
# third of its pods, and calls on a backup only when the zones together have as little.
_FACTOR_ACROSS_ZONES = 300
_NEXT_TO_NOTHING = 1e-9  # of a priority: it comes to the least weight that Envoy takes


def overprovisioning_factor(upstream: Upstream, pool: Pool, priorities: Sequence[Priority]) -> int:
    """At the usual 140, one ejected pod of three would send 7% of the requests to a backup."""
    policy = pool.primary.policy
    stated = "overprovisioning_factor" in dict(policy.origins)
    if stated or not (pool.backups and priorities and upstream.owner) or is_l4(upstream.owner):
        return policy.overprovisioning_factor
    best = priorities[0].parts[0].backend
    own = [
        priority
        for priority in priorities
        if any(_serves(part) and part.backend == best for part in priority.parts)
    ]
    # With no other zone to widen to, one healthy endpoint counts for the whole priority.
    return max(_FACTOR_ACROSS_ZONES, 100 * len(own[0].endpoints) if len(own) == 1 else 0)


def with_leaving_pods(
    view: View,
    upstream: Upstream,
    gateway: Ref | None,
    proxy: Location,
    priorities: tuple[Priority, ...],
) -> tuple[Priority, ...]:
    """Puts the primary's terminating pods ahead of its backups, where Envoy checks new pods.

    A new pod gets nothing until its first check passes, and by then a rollout has ended the old.
    """
    primary = upstream.primary
    if not (upstream.owner and gateway and view.derive(_checked_with_backups, upstream, gateway)):
        return priorities
    own = [
        n
        for n, priority in enumerate(priorities)
        if any(p.backend == primary for p in priority.parts)
    ]
    policy = view.derive(pool_of, upstream, gateway).primary.policy
    pods = reachable(Backend(primary, view.derive(endpoints_of, primary), policy), proxy)
    leaving = [pod for pod in pods if pod.terminating and pod.serving and not pod.ready]
    if leaving:
        sent = {(each.address, each.port) for priority in priorities for each in priority.endpoints}
        leaving = [pod for pod in leaving if (pod.address, pod.port) not in sent]
    if not (own and leaving):
        return priorities
    why = "terminating, for while the ready pods await their first health check"
    part = Part(primary, tuple(leaving), 1.0, why, "the active health check")
    return (*priorities[: own[-1] + 1], Priority((part,)), *priorities[own[-1] + 1 :])


def with_udp_sessions(
    view: View, upstream: Upstream, pool: Pool, proxy: Location, priorities: tuple[Priority, ...]
) -> tuple[Priority, ...]:
    """Keeps terminating pods that still serve in priority 0, with next to no weight.

    Envoy ends the sessions of an endpoint that is removed, is draining or changes its priority.
    """
    if upstream.primary.protocol != "UDP" or not priorities:
        return priorities
    sent = {(each.address, each.port) for priority in priorities for each in priority.endpoints}
    parts = priorities[0].parts
    in_use = {upstream.primary, *(part.backend for part in parts)}
    for backend in pool.backends:
        if backend.name not in in_use or (
            upstream.member and backend.name not in upstream.member.backends
        ):
            continue
        pods = reachable(replace(backend, endpoints=view.derive(endpoints_of, backend.name)), proxy)
        leaving = (e for e in pods if e.terminating and e.serving and not e.ready)
        if kept := tuple(e for e in leaving if (e.address, e.port) not in sent):
            why = "terminating, so it only keeps its sessions"
            backup = backend.name != upstream.primary
            parts += (Part(backend.name, kept, _NEXT_TO_NOTHING, why, "UDP", backup),)
            sent |= {(e.address, e.port) for e in kept}
    return (Priority(parts), *priorities[1:])


def _checked_with_backups(view: View, upstream: Upstream, gateway: Ref) -> bool:
    members = view.derive(members_of, upstream, gateway)
    return members[0].settings.probe is not None and sum(len(m.backends) for m in members) > 1


def _serves(part: Part) -> bool:
    return any(endpoint.ready for endpoint in part.endpoints)
