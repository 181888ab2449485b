"""Picks the cheapest remedy that cuts a backend's cross-zone traffic and overloads no pod."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend, Endpoint, Pool
from xds.model.demand import Demand
from xds.model.policy import AutoDrainMode, Mode
from xds.plan.forecasts import in_mode
from xds.plan.kube_proxy import as_it_stands, preferring_zone, takes_traffic_distribution
from xds.plan.layouts import Layout, Needs, meets, safe_layout
from xds.plan.model import Action, Remedy, SickZone
from xds.plan.stress import Loads, limits_for, try_out
from xds.translate.backends.demand import zone_called, zones_with_nodes

_MOST_ADDED = 0.25  # of its pods, and at least one; past that a proxy is taken to be cheaper
_NEGLIGIBLE = 0.005
_WORTH_A_PROXY = 0.05  # of the Service's traffic


class Terms(Struct, frozen=True):
    """What a recommendation goes by, beside the backend and its demand."""

    peak: float
    pod_cost: float = 0  # of one more pod, as the share of the traffic whose crossing costs as much
    measured_share: float | None = None  # that crosses zones today, where a source counts it


class Recommendation(Struct, frozen=True):
    """What a backend should do. Every part of a plan reads this one answer."""

    remedies: tuple[Remedy, ...]  # doing nothing first, then from the cheapest
    chosen: Remedy
    mode: Mode  # for the traffic that passes a zonewise proxy
    reason: str  # for the mode

    @property
    def today(self) -> Remedy:
        return self.remedies[0]


def recommend(view: View, backend: Backend, demand: Demand, terms: Terms) -> Recommendation:
    judge, mode = _Judge(view, backend, demand, terms.peak), backend.policy.mode
    now = judge(Action.NOTHING, as_it_stands(view, backend))
    if mode is Mode.NODE_LOCAL:
        return Recommendation((now,), now, mode, "no policy overrides internalTrafficPolicy: Local")
    if not any(e.ready and e.location.zone for e in backend.endpoints):
        reason = "it has no ready pod in a known zone, so the mode makes no difference"
        return Recommendation((now,), now, mode, reason)

    local = judge(Action.TRAFFIC_DISTRIBUTION, preferring_zone(backend, backend.endpoints))
    found = [now]
    if takes_traffic_distribution(view, backend.name.ref):
        found += [local, *judge.other_layouts()]
    found.append(judge(Action.BALANCED, in_mode(Pool(backend), Mode.BALANCED).primary))
    if terms.measured_share is not None:
        found = [_as_measured(each, now, terms.measured_share) for each in found]
    chosen = _cheapest(found[0], [each for each in found[1:] if each.holds], terms.pod_cost)

    if not local.holds:
        mode, reason = Mode.BALANCED, f"staying in each zone {local.overload}"
    elif chosen.action is Action.BALANCED:
        mode, reason = Mode.BALANCED, "no free setting gains as much"
    elif mode is Mode.BALANCED:
        reason = "it is in effect, and adapts when demand moves"
    else:
        mode, reason = Mode.PREFER_ZONE, "staying in each zone overloads no pod"
    return Recommendation(tuple(found), chosen, mode, reason)


def _cheapest(now: Remedy, holding: list[Remedy], pod_cost: float) -> Remedy:
    """The cheapest remedy that gains at least half of what the best one does."""

    def gain(remedy: Remedy) -> float:
        gained = now.cross_zone_share - remedy.cross_zone_share - remedy.pods_added * pod_cost
        least = _WORTH_A_PROXY if remedy.action is Action.BALANCED else _NEGLIGIBLE
        return gained if gained >= least else 0

    if not now.holds:
        return next(iter(holding), now)  # cooling the hot pod is worth even a higher bill
    best = max(map(gain, holding), default=0)
    return next((each for each in holding if gain(each) > max(0, best / 2 - _NEGLIGIBLE)), now)


def _as_measured(remedy: Remedy, now: Remedy, measured: float) -> Remedy:
    """Scales a forecast so that today's matches the count. No remedy saves more than crosses."""
    left = remedy.cross_zone_share / now.cross_zone_share if now.cross_zone_share else 1
    return replace(remedy, cross_zone_share=min(1, measured * left))


class _Judge:
    """Tries ways of routing one backend's demand, and says whether each holds."""

    def __init__(self, view: View, backend: Backend, demand: Demand, peak: float) -> None:
        self._view, self._backend, self._demand, self._peak = view, backend, demand, peak
        self._pods = Counter(e.location.zone for e in backend.endpoints if e.ready)
        self._usual, self._stressed = limits_for(backend, demand)

        # No routing does better than an even spread over today's pods, so that much always holds.
        count, slack = self._pods.total(), 1 + backend.policy.tolerance_percent / 100
        busiest = max((share for _, share in demand.offered), default=1)
        left = count - max((n for zone, n in self._pods.items() if zone), default=0)
        self._limits = Loads(
            self._usual,
            max(self._stressed, (1 + busiest * (peak - 1)) * slack),
            max(self._stressed, count / (left or 1) * slack),
        )

    def __call__(self, action: Action, routed: Backend) -> Remedy:
        count = self._pods.total()
        result = try_out(self._view, routed, self._demand, self._peak, count)
        sick_zone = SickZone.STAYS
        if action is Action.BALANCED:
            automatic = routed.policy.auto_drain is AutoDrainMode.ENABLED
            sick_zone = SickZone.DRAINED_AUTOMATICALLY if automatic else SickZone.DRAINED_BY_COMMAND
        loads, overload = result.loads, self._overload(result.loads)
        return Remedy(
            action=action,
            holds=overload is None,
            overload=overload,
            cross_zone_share=result.cross_zone_share,
            hottest_pod=round(loads.now, 2),
            hottest_pod_at_peak=round(loads.at_peak, 2),
            hottest_pod_after_zone_loss=loads.after_zone_loss and round(loads.after_zone_loss, 2),
            sick_zone_share=round(result.sick_zone_share, 3),
            sick_zone=sick_zone,
        )

    def _overload(self, loads: Loads) -> str | None:
        limits = self._limits
        for load, limit, when in (
            (loads.now, limits.now, ""),
            (loads.at_peak, limits.at_peak, " at the peak"),
            (loads.after_zone_loss, limits.after_zone_loss, " once a zone is lost"),
        ):
            if load and limit and load > limit * (1 + _NEGLIGIBLE):
                return f"runs a pod at {load:.1f}x the mean{when}"
        return None

    def other_layouts(self) -> Iterator[Remedy]:
        """The fewest pods that hold, and again wherever more pods would serve one more zone."""
        view, pods, count = self._view, self._pods, self._pods.total()
        if "" in pods:
            return  # one pod without a zone has no hint, and then kube-proxy follows none
        possible = {place.zone for place in view.derive(zones_with_nodes)} | pods.keys()
        shares: defaultdict[str, float] = defaultdict(float)
        for place, share in self._demand.offered:
            shares[place.zone] += share
        needs = Needs(shares, self._usual / count, self._peak, self._stressed / count)
        zones_served = 0
        for total in range(count, count + max(1, int(count * _MOST_ADDED)) + 1):
            layout = safe_layout(pods, needs, total, possible)
            if layout is None or len(layout) <= zones_served:
                continue
            zones_served = len(layout)
            if layout == pods:
                continue
            # A spread constraint may put the odd pods in any zone, so it must hold without them.
            each, odd = divmod(total, len(possible))
            if spread := meets(dict.fromkeys(possible, each), needs):
                fullest = sorted(possible, key=lambda zone: (-pods[zone], zone))[:odd]
                layout = {zone: each + (zone in fullest) for zone in sorted(possible)}
            yield self._laid_out(layout, spread)

    def _laid_out(self, layout: Layout, spread: bool) -> Remedy:
        places = (zone_called(self._view, zone) for zone in Counter(layout).elements())
        endpoints = (Endpoint(str(n), 1, place) for n, place in enumerate(places))
        added = sum(layout.values()) - self._pods.total()
        action = Action.ADD_PODS if added else Action.MOVE_PODS
        remedy = self(action, preferring_zone(self._backend, endpoints))
        return replace(remedy, pods=layout, pods_added=added, spread_evenly=spread)
