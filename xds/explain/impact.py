"""Whether the other zones can carry what a drain would move, by the server's own rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from xds.explain.impact_model import Impact, Proposal
from xds.explain.proxies import proxies_for
from xds.explain.subjects import Unknown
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
from xds.status.drains import known_zones, served_upstreams
from xds.translate.backends.demand import demand_on, zones_with_nodes
from xds.translate.backends.drained_proxies import proxies_of, proxy_drains, why_proxies_stay
from xds.translate.backends.drains import enforced_on
from xds.translate.backends.services import tiers_of
from xds.translate.clusters.served import served_backends
from xds.translate.gateway.gateways import our_gateways

# Where no capacity is stated: what the loss of one of two equal zones does to the other.
MOST_GROWTH = 2.0

Rates = Mapping[Location, float]  # requests a second, by the zone that they start in


def concerned(view: View, proposal: Proposal) -> list[list[Backend]]:
    """Each served backend with ready endpoints in the zone, once for each of its policies.

    Raises Unknown.
    """
    _check_names(view, proposal)
    drain = _drain(proposal)
    found: defaultdict[BackendName, set[Backend]] = defaultdict(set)
    for upstream, gateway in view.derive(served_upstreams):
        for backend in served_backends(view, upstream, gateway):
            meant = not drain.namespaces or backend.name.ref.namespace in drain.namespaces
            if meant and any(e.ready and drain.covers(e.location) for e in backend.endpoints):
                found[backend.name].add(backend)
    return [list(found[name]) for name in sorted(found)]


def impact(view: View, uses: list[Backend], proposal: Proposal, rates: Rates | None) -> Impact:
    """What the drain does to a backend under its worst policy. `rates` is None if unmeasured."""
    impacts = (_impact(view, backend, _drain(proposal), rates) for backend in uses)
    return max(
        impacts, key=lambda each: (each.objection != "", each.growth, each.objection, each.stays)
    )


def proxy_impacts(view: View, proposal: Proposal, rates: Mapping[Ref, Rates]) -> Iterator[Impact]:
    """What the drain does to each Gateway's proxies. `rates` are by Gateway, where measured."""
    drain = _drain(proposal)
    others = [each for each in view.derive(proxy_drains) if not each.covers(drain.zone)]
    for gateway in view.derive(our_gateways) if not proposal.namespaces else ():
        proxies = view.derive(proxies_of, gateway)
        ready = Counter(pod.location.zone for pod in proxies.pods if pod.ready)
        inside = sum(pod.ready and drain.covers(pod.location) for pod in proxies.pods)
        if not inside:
            continue
        measured = {zone.zone: rate for zone, rate in rates.get(gateway, {}).items() if rate}
        found = Impact(gateway.path, inside, ready.total() - inside, bool(measured), 1.0, None, "")
        if why := why_proxies_stay(proxies, drain, others):
            yield replace(found, stays=why)
            continue
        left = Counter(pod.location.zone for pod in proxies.ready_outside([drain, *others]))
        load = measured or ready
        before, after = _busiest_proxy(load, ready), _busiest_proxy(load, left)
        growth = round(after / before, 2)
        yield replace(
            found,
            growth=growth,
            requests_per_second=round(after, 1) if measured else None,
            objection=f"a proxy would get {growth:.1f} times the load" * (growth > MOST_GROWTH),
        )


def _busiest_proxy(load: Mapping[str, float], proxies: Counter[str]) -> float:
    """Each zone's proxies share its load, and all share that of the zones with none."""
    spread = sum(x for zone, x in load.items() if zone not in proxies) / proxies.total()
    return max(load.get(zone, 0) / count for zone, count in proxies.items()) + spread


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
    tiers = (tier for each, _ in view.derive(served_upstreams) for tier in tiers_of(view, each))
    namespaces = {name.ref.namespace for tier in tiers for name in tier}
    for namespace in proposal.namespaces:
        if namespace not in namespaces:
            raise Unknown("backend in the namespace", namespace, sorted(namespaces))


def _drain(proposal: Proposal) -> Drain:
    zone = Location(proposal.region, proposal.zone)
    return Drain(zone, proposal.percent, namespaces=proposal.namespaces, proxies=proposal.proxies)


def _impact(view: View, backend: Backend, drain: Drain, rates: Rates | None) -> Impact:
    ready = [e for e in backend.endpoints if e.ready]
    inside = sum(drain.covers(e.location) for e in ready)
    demand = Demand.of(Basis.MEASURED, rates) if rates else demand_on(view, backend)
    found = Impact(str(backend.name), inside, len(ready) - inside, bool(rates), 1.0, None, "")

    if backend.policy.mode is Mode.NODE_LOCAL:
        return replace(found, stays="its traffic never leaves the Node")
    if not found.elsewhere:
        return replace(found, stays="none is ready elsewhere")

    # Other zones' drains add to the load, so they count. This zone's own are replaced.
    others = tuple(each for each in enforced_on(view, backend) if not each.covers(drain.zone))
    cuts = cuts_of(backend, (*others, drain))
    if not any(map(drain.covers, cuts)):
        return replace(found, objection="its other zones are drained, and would serve again")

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
