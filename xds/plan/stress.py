"""What a way of routing does at a peak, after the loss of a zone, and while a zone is sick."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from xds.explain.impact import MOST_GROWTH
from xds.graph.view import View
from xds.model.backend import Backend, Pool
from xds.model.demand import Demand
from xds.model.location import Location
from xds.plan.forecasts import after_loss, sent_under
from xds.priority.outcome import loads, outcome
from xds.translate.backends.demand import zone_of

T = TypeVar("T")


class Loads(Struct, frozen=True):
    """The load on the busiest pod, as a multiple of the mean load on today's pods."""

    now: float
    at_peak: float
    after_zone_loss: float | None  # None if one zone has all the pods


class Result(Struct, frozen=True):
    cross_zone_share: float
    loads: Loads
    sick_zone_share: float  # the most of one zone's requests that the pods of one zone take


def limits_for(backend: Backend, demand: Demand) -> tuple[float, float]:
    """The most that a pod may get on an ordinary day, and at a peak or after a zone's loss."""
    policy = backend.policy
    if policy.max_requests_per_endpoint and demand.rate:
        ready = sum(e.ready for e in backend.endpoints)
        capacity = max(1, policy.max_requests_per_endpoint * ready / demand.rate)
        return capacity, capacity
    usual = 1 + policy.tolerance_percent / 100
    return usual, usual * MOST_GROWTH


def try_out(view: View, backend: Backend, demand: Demand, peak: float, pods_today: int) -> Result:
    """Routes the demand to the backend as it is, at each zone's peak, and without each zone."""
    pool, shares = Pool(backend), dict(demand.offered)

    def hottest(pool: Pool, shares: Mapping[Location, float]) -> float:
        growth = sum(shares.values()) or 1
        changed = replace(Demand.of(demand.basis, shares), rate=demand.rate * growth)
        load = loads(sent_under(view, pool, changed))
        return max(load.values(), default=0) * growth * pods_today

    sent = sent_under(view, pool, demand)
    now = max(loads(sent).values(), default=0) * pods_today
    zones = {zone_of(e.location) for e in backend.endpoints if e.ready}
    after = [
        hottest(after_loss(pool, lost.zone), without(shares, lost, zones))
        for lost in zones
        if lost.zone and len(zones) > 1
    ]
    at_peak = max((hottest(pool, each) for each in peaks(shares, peak)), default=now * peak)

    exposure = 0.0
    for _, _, tiers in sent:
        taken: defaultdict[str, float] = defaultdict(float)
        for part in tiers[0].parts if tiers else ():
            for zone, count in Counter(e.location.zone for e in part.endpoints).items():
                taken[zone] += part.share * count / len(part.endpoints)
        exposure = max(exposure, max(taken.values(), default=0) / (sum(taken.values()) or 1))
    found = Loads(now, at_peak, max(after, default=None))
    return Result(outcome(pool, sent).cross_zone_share, found, exposure)


def peaks(shares: Mapping[T, float], factor: float) -> Iterator[dict[T, float]]:
    """The demand with one zone's multiplied, for each zone in turn."""
    for zone, share in shares.items():
        yield {**shares, zone: share * factor}


def without(shares: Mapping[T, float], lost: T, zones_with_pods: set[T]) -> dict[T, float]:
    """The demand once a zone is lost: its clients go to the other zones in proportion."""
    left = {zone: share for zone, share in shares.items() if zone != lost and share}
    left = left or dict.fromkeys(zones_with_pods - {lost}, 1.0)
    return {zone: share / sum(left.values()) for zone, share in left.items()}
