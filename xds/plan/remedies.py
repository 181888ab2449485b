"""For one Service, the cheapest thing that cuts cross-zone traffic and overloads no pod."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.model.backend import Backend, Endpoint, Pool
from xds.model.demand import Demand
from xds.model.policy import Mode
from xds.plan.forecasts import expected, in_mode
from xds.plan.kube_proxy import as_it_stands, preferring_zone, takes_traffic_distribution
from xds.plan.layouts import Layout, safe_layout
from xds.plan.model import Action
from xds.priority.outcome import Outcome
from xds.translate.backends.demand import zone_called, zones_with_nodes

_MOST_ADDED = 0.25  # of its pods, and at least one; past that a proxy is taken to be cheaper
_NEGLIGIBLE = 0.005
_WORTH_A_PROXY = 0.05  # of the Service's traffic


class Remedy(Struct, frozen=True):
    action: Action
    cross_zone_share: float
    hottest_pod: float  # against the mean of today's pods
    layout: Layout | None = None  # where pods have to move or be added


class Recommendation(Struct, frozen=True):
    """What a backend should do. Every part of a plan reads this one answer."""

    today: Remedy
    chosen: Remedy
    unsafe_today: bool
    mode: Mode  # for the traffic that passes a zonewise proxy
    reason: str  # for the mode


def recommend(view: View, backend: Backend, demand: Demand) -> Recommendation:
    now = _remedy(Action.NOTHING, expected(view, Pool(as_it_stands(view, backend)), demand))
    mode = backend.policy.mode
    if mode is Mode.NODE_LOCAL:
        reason = "no policy overrides internalTrafficPolicy: Local"
        return Recommendation(now, now, False, mode, reason)
    if not any(e.ready and e.location.zone for e in backend.endpoints):
        reason = "it has no ready pod in a known zone, so the mode makes no difference"
        return Recommendation(now, now, False, mode, reason)

    limit = safe_load(backend, demand)
    local = expected(view, Pool(preferring_zone(backend, backend.endpoints)), demand)
    unsafe = now.hottest_pod > limit + _NEGLIGIBLE
    chosen = _cheapest(now, list(_safe_remedies(view, backend, demand, limit, local)), unsafe)
    if local.hottest_pod > limit + _NEGLIGIBLE:
        mode = Mode.BALANCED
        reason = f"staying in each zone runs a pod at {local.hottest_pod:.2f} times the mean"
    elif chosen.action is Action.BALANCED:
        mode, reason = Mode.BALANCED, "no free setting gains as much"
    elif mode is Mode.BALANCED:
        reason = "it is in effect, and adapts when demand moves"
    else:
        mode, reason = Mode.PREFER_ZONE, "staying in each zone overloads no pod"
    return Recommendation(now, chosen, unsafe, mode, reason)


def _cheapest(now: Remedy, found: list[Remedy], unsafe: bool) -> Remedy:
    """The cheapest remedy that gains at least half of what the best one does."""
    if unsafe:
        # Cooling the hot pod is worth even a higher bill.
        return next((r for r in found if r.hottest_pod < now.hottest_pod - _NEGLIGIBLE), now)

    def gain(remedy: Remedy) -> float:
        gained = now.cross_zone_share - remedy.cross_zone_share
        least = _WORTH_A_PROXY if remedy.action is Action.BALANCED else _NEGLIGIBLE
        return gained if gained >= least else 0

    best = max(map(gain, found), default=0)
    return next((remedy for remedy in found if gain(remedy) > max(0, best / 2 - _NEGLIGIBLE)), now)


def safe_load(backend: Backend, demand: Demand) -> float:
    """The most that a pod may get, against the mean."""
    policy = backend.policy
    if policy.max_requests_per_endpoint and demand.rate:
        ready = sum(e.ready for e in backend.endpoints)
        return max(1, policy.max_requests_per_endpoint * ready / demand.rate)
    return 1 + policy.tolerance_percent / 100


def _safe_remedies(
    view: View, backend: Backend, demand: Demand, limit: float, free: Outcome
) -> Iterator[Remedy]:
    """The cheapest first."""
    if takes_traffic_distribution(view, backend.name.ref):
        if free.hottest_pod <= limit + _NEGLIGIBLE:
            yield _remedy(Action.TRAFFIC_DISTRIBUTION, free)
        yield from _with_other_pods(view, backend, demand, limit)
    yield _remedy(Action.BALANCED, expected(view, in_mode(Pool(backend), Mode.BALANCED), demand))


def _with_other_pods(
    view: View, backend: Backend, demand: Demand, limit: float
) -> Iterator[Remedy]:
    pods = Counter(e.location.zone for e in backend.endpoints if e.ready)
    if "" in pods:
        return  # one pod without a zone has no hint, and then kube-proxy follows none
    possible = {place.zone for place in view.derive(zones_with_nodes)} | pods.keys()
    shares: defaultdict[str, float] = defaultdict(float)
    for place, share in demand.offered:
        if place.zone in possible:
            shares[place.zone] += share
    count, zones_served = pods.total(), 0
    for total in range(count, count + max(1, int(count * _MOST_ADDED)) + 1):
        layout = safe_layout(pods, shares, total, limit / count)
        if layout is None or len(layout) <= zones_served:
            continue
        zones_served = len(layout)
        if layout != pods:
            places = (zone_called(view, zone) for zone in Counter(layout).elements())
            endpoints = (Endpoint(str(n), 1, place) for n, place in enumerate(places))
            result = expected(view, Pool(preferring_zone(backend, endpoints)), demand)
            action = Action.MOVE_PODS if total == count else Action.ADD_PODS
            yield Remedy(
                action, result.cross_zone_share, result.hottest_pod * count / total, layout
            )


def _remedy(action: Action, result: Outcome) -> Remedy:
    return Remedy(action, result.cross_zone_share, result.hottest_pod)
