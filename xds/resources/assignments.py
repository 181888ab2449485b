"""The priorities of an upstream at a location, and the assignment that carries them."""

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend, BackendName, Pool
from xds.model.demand import Demand
from xds.model.location import Level, Location
from xds.model.pod_limits import Pod, PodLimits
from xds.model.policy import Mode
from xds.model.priority import Priority
from xds.model.ramp import Ramp
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.model.upstream import Upstream
from xds.priority.drain import Draining
from xds.priority.scope import levels_read, narrow, nodes_read
from xds.priority.tiers import pod_loads, prioritize
from xds.render.assignment import assignment
from xds.resources.handover import overprovisioning_factor, with_leaving_pods, with_udp_sessions
from xds.resources.labels import labels_for
from xds.resources.sessions import released_pods
from xds.resources.without_demand import despite_demand
from xds.translate.backends.demand import demand_on
from xds.translate.backends.drains import enforced_on, limits_on, ramp_up_of
from xds.translate.backends.pools import pool_of
from xds.translate.clusters.served import split_by_cluster


def assignment_at(view: View, upstream: Upstream, gateway: Ref | None, proxy: Location) -> Resource:
    read = view.derive(scope_of, upstream, gateway)
    return view.derive(encode_assignment, upstream, gateway, narrow(proxy, read))


def scope_of(view: View, upstream: Upstream, gateway: Ref | None) -> frozenset[Level]:
    return levels_read(view.derive(pool_of, upstream, gateway))


def nodes_of(view: View, upstream: Upstream, gateway: Ref | None) -> frozenset[str]:
    return nodes_read(view.derive(pool_of, upstream, gateway))


def encode_assignment(
    view: View, upstream: Upstream, gateway: Ref | None, proxy: Location
) -> Resource:
    pool = view.derive(pool_of, upstream, gateway)
    priorities = priorities_at(view, upstream, gateway, proxy)
    factor = overprovisioning_factor(upstream, pool, priorities)
    released = released_pods(view, pool, priorities) if upstream.sessions else ()
    labels = labels_for(view, upstream, gateway)
    return assignment(upstream.name, priorities, factor, labels, released)


def served_priorities(
    view: View, upstream: Upstream, gateway: Ref | None, proxy: Location
) -> tuple[Priority, ...]:
    """The priorities that a proxy is sent for an upstream, across all of its clusters."""
    priorities: tuple[Priority, ...] = ()
    for member in split_by_cluster(view, upstream, gateway):
        own = priorities_at(view, member, gateway, proxy)
        priorities += tuple(map(_behind_another_cluster, own)) if priorities else own
    return priorities


def _behind_another_cluster(priority: Priority) -> Priority:
    """A later cluster does not hold the primary, so its reasons would call the primary empty."""
    parts = (
        replace(p, reason=f"backup; {p.own_reason}") if p.backup else p for p in priority.parts
    )
    return Priority(tuple(parts))


def priorities_at(
    view: View, upstream: Upstream, gateway: Ref | None, proxy: Location
) -> tuple[Priority, ...]:
    """The priorities of one cluster, for a proxy at a location that `locate` has completed."""
    pool = view.derive(pool_of, upstream, gateway)
    priorities = with_udp_sessions(view, upstream, pool, proxy, _prioritized(view, pool, proxy))
    return with_leaving_pods(view, upstream, gateway, proxy, priorities)


def _prioritized(view: View, pool: Pool, proxy: Location) -> tuple[Priority, ...]:
    ramps = {
        backend.name: ramp
        for backend in pool.backends
        if (seconds := ramp_up_of(view, backend))
        and (ramp := view.get(Ramp, backend.name, seconds))
    }
    return despite_demand(
        view,
        pool,
        lambda: prioritize(pool, proxy, demands_on(view, pool), ramps, draining_in(view, pool)),
        lambda drains: prioritize(pool, proxy, {}, ramps, drains),
    )


def draining_in(view: View, pool: Pool) -> dict[BackendName, Draining]:
    found = {}
    for backend in pool.backends:
        drains = enforced_on(view, backend)
        learnt = None if pool.by_dns else limits_on(view, backend)
        if drains or learnt:
            partial = not pool.by_dns and any(drain.percent < 100 for drain in drains)
            demand = demand_on(view, backend) if partial else None
            found[backend.name] = Draining(drains, demand, learnt)
    return found


def loads_under(view: View, backend: Backend, learnt: PodLimits) -> dict[Pod, tuple[float, float]]:
    """The requests a second that each pod is assigned: with no learnt limit, and with these."""
    draining = Draining(enforced_on(view, backend), None, learnt)
    return pod_loads(backend, demands_on(view, Pool(backend)), draining)


def demands_on(view: View, pool: Pool) -> dict[BackendName, Demand]:
    return {
        backend.name: demand_on(view, backend)
        for backend in pool.backends
        if backend.policy.mode is Mode.BALANCED
    }
