"""What each mode would do to one backend's traffic, by the rules that the server applies."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from xds.explain.proxies import proxies_for
from xds.explain.subjects import Subject
from xds.graph.view import View
from xds.model.backend import Backend, Pool, variant
from xds.model.demand import Basis, Demand
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.priority import Priority
from xds.plan.kube_proxy import is_external
from xds.plan.model import BackendPlan, Forecast, Scenario
from xds.plan.volumes import Volume
from xds.priority.outcome import Outcome, outcome
from xds.priority.tiers import prioritize
from xds.translate.backends.demand import equal_demand, fixed_demand, zone_called
from xds.translate.backends.pools import pool_of

_CHOICES = (Mode.DISABLED, Mode.PREFER_ZONE, Mode.BALANCED)


def backend_plan(
    view: View,
    subject: Subject,
    scenario: Scenario,
    volume: Volume | None,
    mode: Mode | None,
    reason: str,
) -> BackendPlan:
    """The forecast of each mode for one backend, beside the recommended `mode` and its reason."""
    whole = view.derive(pool_of, subject.upstream, subject.gateway)
    pool = after_loss(whole, scenario.fail_zone)
    demand = demand_in(view, whole.primary, scenario, volume)
    gb = volume.gb if volume else scenario.gb_per_month
    cost = None if gb is None else gb * scenario.price_per_gb
    outside = not whole.primary.endpoints and is_external(view, whole.primary.name.ref)
    now = pool.primary.policy.mode
    modes = {
        each: _forecast(
            Outcome(0, 0, 0) if outside else _expected(view, in_mode(pool, each), demand), cost
        )
        for each in dict.fromkeys((*_CHOICES, now))
    }
    pods = Counter(e.location.zone for e in pool.primary.endpoints if e.ready)
    shares: dict[str, float] = defaultdict(float)
    for place, share in demand.offered:
        shares[place.zone] += share
    return BackendPlan(
        name=subject.upstream.name,
        pods=dict(sorted(pods.items())),
        demand={zone: round(share, 3) for zone, share in sorted(shares.items())},
        mode=now,
        modes=modes,
        recommended=mode,
        reason=reason,
        notes=("it is an ExternalName, outside the cluster",)
        if outside
        else tuple(_notes(whole, pool, demand, scenario)),
    )


def after_loss(pool: Pool, zone: str) -> Pool:
    """The pods of a lost zone go unready, and neither serve nor terminate."""
    if not zone:
        return pool
    return variant(
        pool, lambda _, e: replace(e, ready=False, serving=False) if e.location.zone == zone else e
    )


def demand_in(view: View, primary: Backend, scenario: Scenario, volume: Volume | None) -> Demand:
    """The clients of a lost zone go to the proxies of the others, in proportion."""
    if scenario.demand:
        rates = {zone_called(view, zone): rate for zone, rate in scenario.demand}
        demand = Demand.of(Basis.MEASURED, rates)
    elif volume and any(gb and zone not in ("", scenario.fail_zone) for zone, gb in volume.by_zone):
        # Bytes give shares and no rate of requests, as a count of proxies does.
        shares = {zone_called(view, zone): gb for zone, gb in volume.by_zone if zone}
        demand = Demand.of(Basis.PROXIES, shares)
    else:
        fixed = fixed_demand(view, primary)
        survives = fixed and any(place.zone != scenario.fail_zone for place, _ in fixed.offered)
        demand = fixed if fixed and survives else equal_demand(view, primary)
    left = {place: x for place, x in demand.offered if place.zone != scenario.fail_zone}
    return replace(Demand.of(demand.basis, left), rate=demand.rate)


def in_mode(pool: Pool, mode: Mode) -> Pool:
    """No policy overrides internalTrafficPolicy: Local."""
    policy = pool.primary.policy
    if policy.mode is Mode.NODE_LOCAL:
        return pool
    return replace(pool, primary=replace(pool.primary, policy=replace(policy, mode=mode)))


def sent_under(
    view: View, pool: Pool, demand: Demand
) -> list[tuple[Location, float, tuple[Priority, ...]]]:
    """Each proxy's location, its share of the demand, and the priorities that it would get."""
    # The server would measure this demand, unless a policy fixes another.
    believed = {
        backend.name: fixed_demand(view, backend) or demand
        for backend in pool.backends
        if backend.policy.mode is Mode.BALANCED
    }
    proxies = proxies_for(view, pool, demand).items()
    return [(at, share, prioritize(pool, at, believed, {})) for at, share in proxies]


def _expected(view: View, pool: Pool, demand: Demand) -> Outcome:
    return outcome(pool, sent_under(view, pool, demand))


def _forecast(result: Outcome, cost_if_all_crossed: float | None) -> Forecast:
    cost = cost_if_all_crossed
    return Forecast(
        round(result.cross_zone_share, 3),
        round(result.hottest_pod, 2),
        round(result.unserved_share, 3) or None,
        None if cost is None else round(result.cross_zone_share * cost, 2),
    )


def _notes(whole: Pool, pool: Pool, demand: Demand, scenario: Scenario) -> Iterator[str]:
    before, after = (sum(e.ready for e in p.primary.endpoints) for p in (whole, pool))
    policy = pool.primary.policy
    if after and after < before:
        yield (
            f"losing {scenario.fail_zone} leaves {after} of {before} pods,"
            f" so the mean load is {before / after:.2f} times today's"
        )
    if not after:
        spare = any(e.ready for backend in pool.backends for e in backend.endpoints)
        yield f"no pod is ready, so {'its backups serve' if spare else 'requests fail'}"
    if zoneless := sum(e.ready and not e.location.zone for e in pool.primary.endpoints):
        yield f"{zoneless} of its pods have no zone, and their traffic counts as cross-zone"
    if policy.demand and scenario.demand:
        yield f"balanced splits by the demand that {policy.origin('demand')} fixes, not by --demand"
    if capacity := policy.max_requests_per_endpoint:
        if demand.basis is not Basis.MEASURED:
            yield "maxRequestsPerEndpoint is left out: it needs request rates, from --demand"
        elif demand.rate > capacity * after:
            yield f"{demand.rate:g} requests a second are more than its pods' {capacity * after:g}"
