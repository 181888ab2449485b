"""Whether the other zones can carry what a drain would move, by the server's own rules."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from xds.explain.impact_model import Impact, Proposal
from xds.explain.proxies import proxies_for
from xds.explain.subjects import Unknown, route_clusters
from xds.graph.view import View
from xds.model.backend import Backend, BackendName, Pool
from xds.model.demand import Basis, Demand
from xds.model.drain import Drain
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.priority.drain import Draining, cuts_of
from xds.priority.outcome import loads
from xds.priority.tiers import prioritize
from xds.status.drains import all_backends, known_zones
from xds.translate.backends.demand import demand_on, zones_with_nodes
from xds.translate.backends.drains import enforced_on
from xds.translate.backends.pools import endpoints_of
from xds.translate.clusters.served import served_backends
from xds.translate.gateway.gateways import our_gateways
from xds.translate.policies.locality import backend_of

# Where no capacity is stated: what the loss of one of two equal zones does to the other.
MOST_GROWTH = 2.0

Rates = Mapping[Location, float]  # requests a second, by the zone that they start in


def concerned(view: View, proposal: Proposal) -> list[list[Backend]]:
    """Each backend with ready endpoints in the zone, once for each policy that it is used under.

    Raises Unknown.
    """
    _check_names(view, proposal)
    drain, found = _drain(proposal), []
    routed: defaultdict[BackendName, set[Backend]] = defaultdict(set)
    for subject in route_clusters(view, view.derive(our_gateways)):
        for backend in served_backends(view, subject.upstream, subject.gateway):
            if any(e.ready and drain.covers(e.location) for e in backend.endpoints):
                routed[backend.name].add(backend)
    for name in view.derive(all_backends):
        if proposal.namespaces and name.ref.namespace not in proposal.namespaces:
            continue
        endpoints = view.derive(endpoints_of, name)
        if any(e.ready and drain.covers(e.location) for e in endpoints):
            uses = routed.get(name) or {backend_of(view, name, endpoints)}
            if movable := [use for use in uses if use.policy.mode is not Mode.NODE_LOCAL]:
                found.append(movable)
    return found


def impact(view: View, uses: list[Backend], proposal: Proposal, rates: Rates | None) -> Impact:
    """What the drain does to a backend under its worst policy. `rates` is None if unmeasured."""
    impacts = (_impact(view, backend, _drain(proposal), rates) for backend in uses)
    return max(impacts, key=lambda each: (each.objection != "", each.growth, each.objection))


def by_service(flows: Mapping[tuple[BackendName, Location], float]) -> dict[Ref, Rates]:
    """Sums request rates by Service, since the ports of a Service share its pods."""
    rates: defaultdict[Ref, dict[Location, float]] = defaultdict(lambda: defaultdict(float))
    for (backend, source), rate in flows.items():
        rates[backend.ref][source] += rate
    return dict(rates)


def _check_names(view: View, proposal: Proposal) -> None:
    """Raises Unknown for a misspelt zone, region or namespace, which would drain nothing."""
    zones = view.derive(known_zones)
    if proposal.zone not in zones:
        raise Unknown("zone", proposal.zone, list(zones))
    regions = {at.region for at in view.derive(zones_with_nodes) if at.zone == proposal.zone}
    if proposal.region and regions and regions.isdisjoint({proposal.region, ""}):
        raise Unknown(f"zone {proposal.zone} in the region", proposal.region, sorted(regions))
    namespaces = {name.ref.namespace for name in view.derive(all_backends)}
    for namespace in proposal.namespaces:
        if namespace not in namespaces:
            raise Unknown("backend in the namespace", namespace, sorted(namespaces))


def _drain(proposal: Proposal) -> Drain:
    return Drain(Location(proposal.region, proposal.zone), proposal.percent)


def _impact(view: View, backend: Backend, drain: Drain, rates: Rates | None) -> Impact:
    ready = [e for e in backend.endpoints if e.ready]
    inside = sum(drain.covers(e.location) for e in ready)
    demand = Demand.of(Basis.MEASURED, rates) if rates else demand_on(view, backend)
    found = Impact(str(backend.name), inside, len(ready) - inside, bool(rates), 1.0, None, "")

    # Other zones' drains add to the load, so they count. This zone's own are replaced.
    others = tuple(each for each in enforced_on(view, backend) if not each.covers(drain.zone))
    cuts = cuts_of(backend, (*others, drain))
    if not any(map(drain.covers, cuts)):
        why = "its other zones are drained" if found.elsewhere else "none is ready elsewhere"
        return replace(found, objection=f"{why}, so its traffic stays")

    before = _hottest(view, backend, demand, ())
    after = _hottest(view, backend, demand, (*others, drain))
    growth = after / before
    if not rates:
        # Demand is a guess, and pods are likely to be where the demand is.
        left = sum(cuts[e.location].keeps if e.location in cuts else 1 for e in ready)
        growth = max(growth, len(ready) / left)
    rate = after * demand.rate
    found = replace(
        found, growth=round(growth, 2), requests_per_second=round(rate, 1) if rates else None
    )
    if rates and (capacity := backend.policy.max_requests_per_endpoint):
        if round(rate, 1) > capacity:
            why = f"{rate:.4g} requests a second on a pod, over maxRequestsPerEndpoint {capacity:g}"
            return replace(found, objection=why)
    elif found.growth > MOST_GROWTH:
        return replace(found, objection=f"a pod would get {growth:.1f} times the load")
    return found


def _hottest(view: View, backend: Backend, demand: Demand, drains: tuple[Drain, ...]) -> float:
    """The largest share of all requests that one pod gets."""
    pool, name = Pool(backend), backend.name
    demands = {name: demand} if backend.policy.mode is Mode.BALANCED else {}
    draining = {name: Draining(drains, demand)}
    proxies = proxies_for(view, pool, demand).items()
    sent = ((at, share, prioritize(pool, at, demands, {}, draining)) for at, share in proxies)
    return max(loads(sent).values())
