"""The tiers of an upstream at a location, and the assignment that carries them."""

from xds.graph.view import View
from xds.model.backend import BackendName, Pool
from xds.model.demand import Demand
from xds.model.location import Level, Location
from xds.model.policy import Mode
from xds.model.ramp import Ramp
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.model.tier import Tier
from xds.model.upstream import Upstream
from xds.priority.drain import Draining
from xds.priority.scope import levels_read, narrow, nodes_read
from xds.priority.tiers import prioritize
from xds.render.assignment import assignment
from xds.render.drain_mark import marked
from xds.resources.handover import overprovisioning_factor, with_leaving_pods
from xds.resources.labels import labels_for
from xds.resources.without_demand import despite_demand
from xds.translate.demand import demand_on
from xds.translate.drains import enforced_on
from xds.translate.pools import pool_of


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
    tiers = tiers_at(view, upstream, gateway, proxy)
    factor = overprovisioning_factor(upstream, pool, tiers)
    encoded = assignment(upstream.name, tiers, factor, labels_for(view, upstream, gateway))
    return marked(encoded, pool, {each.name: enforced_on(view, each) for each in pool.backends})


def tiers_at(
    view: View, upstream: Upstream, gateway: Ref | None, proxy: Location
) -> tuple[Tier, ...]:
    """What is sent to a proxy at this location, which `locate` has completed, and why."""
    tiers = tiers_of(view, view.derive(pool_of, upstream, gateway), proxy)
    return with_leaving_pods(view, upstream, gateway, proxy, tiers)


def tiers_of(view: View, pool: Pool, proxy: Location) -> tuple[Tier, ...]:
    ramps = {
        backend.name: ramp
        for backend in pool.backends
        if backend.policy.ramp_up and (ramp := view.get(Ramp, backend.name, backend.policy.ramp_up))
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
        if drains := enforced_on(view, backend):
            partial = any(drain.percent < 100 for drain in drains)
            found[backend.name] = Draining(drains, demand_on(view, backend) if partial else None)
    return found


def demands_on(view: View, pool: Pool) -> dict[BackendName, Demand]:
    return {
        backend.name: demand_on(view, backend)
        for backend in pool.backends
        if backend.policy.mode is Mode.BALANCED
    }
