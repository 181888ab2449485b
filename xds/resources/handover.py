"""Keeps Envoy from using a backup while the primary can still take the request."""

from collections.abc import Sequence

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


def _checked_with_backups(view: View, upstream: Upstream, gateway: Ref) -> bool:
    members = view.derive(members_of, upstream, gateway)
    return members[0].settings.probe is not None and sum(len(m.backends) for m in members) > 1


def _serves(part: Part) -> bool:
    return any(endpoint.ready for endpoint in part.endpoints)
