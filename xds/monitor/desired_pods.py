"""How many pods a Service should have in each zone, given where its requests start."""

from collections.abc import Mapping
from math import ceil

from msgspec import Struct

from xds.explain.impact import MOST_GROWTH

Pods = dict[str, int]  # by zone
Rates = Mapping[str, float]  # requests a second, by the zone that they start in

_HEADROOM = 1.1  # pods are added for this much more than the demand,
_WASTE = 1.2  # and removed once they are more than this much would need
_WORTH_A_MOVE = 0.02  # of all requests, kept from crossing
_MOST_PODS = 10_000


class Placed(Struct, frozen=True):
    pods: Pods
    cross_zone: float  # the share of requests that would still cross, under Balanced
    by_capacity: bool  # the total follows the demand. Otherwise it is today's.
    surplus_for: int = 0  # how many decisions in a row found too many pods
    most_wanted: Pods = {}  # by any of those decisions


def for_capacity(
    last: Placed | None, rates: Rates, zones: set[str], capacity: float, patience: int
) -> Placed:
    """Enough pods for each zone's own requests, and for all requests without any one zone.

    Pods are added at once, and removed when `patience` decisions in a row have found too many.
    Each zone then keeps the most that any of them wanted, so a lull removes none that is needed.
    """
    capacity = max(capacity, sum(rates.values()) / _MOST_PODS)
    least = dict.fromkeys(sorted(zones), 1)
    pods = wanted = _grown(least, rates, capacity / _HEADROOM)
    surplus_for, most_wanted = 0, {}
    if last and last.by_capacity and last.pods.keys() == zones:
        pods = last.pods
        if _grown(pods, rates, capacity) != pods:
            pods = _grown(pods, rates, capacity / _HEADROOM)
        elif sum(pods.values()) > sum(_grown(least, rates, capacity / _WASTE).values()):
            surplus_for = last.surplus_for + 1
            most_wanted = {z: max(n, last.most_wanted.get(z, 0)) for z, n in wanted.items()}
            if surplus_for >= patience:
                pods, surplus_for, most_wanted = most_wanted, 0, {}
    return Placed(pods, _crossing(pods, rates, capacity), True, surplus_for, most_wanted)


def for_total(last: Placed | None, rates: Rates, zones: set[str], total: int) -> Placed:
    """Today's pods by the demand, so that losing a zone at most doubles the load on the rest."""
    pods = dict.fromkeys(sorted(zones), 1)
    most = max(total - ceil(total / MOST_GROWTH), ceil(total / len(zones)))
    for _ in range(min(total, _MOST_PODS) - len(zones)):
        pods[_busiest({zone: n for zone, n in pods.items() if n < most}, rates)] += 1
    even = sum(rates.values()) / sum(pods.values())
    if last and last.pods.keys() == zones and sum(last.pods.values()) == sum(pods.values()):
        gain = _crossing(last.pods, rates, even) - _crossing(pods, rates, even)
        if gain <= _WORTH_A_MOVE and max(last.pods.values()) <= most:
            pods = last.pods
    return Placed(pods, _crossing(pods, rates, even), False)


def _grown(start: Pods, rates: Rates, capacity: float) -> Pods:
    pods = {zone: max(n, ceil(rates.get(zone, 0) / capacity)) for zone, n in start.items()}
    needed = ceil(sum(rates.values()) / capacity)
    while True:
        lost = max(pods, key=pods.__getitem__) if len(pods) > 1 else None
        left = {zone: count for zone, count in pods.items() if zone != lost}
        if sum(left.values()) >= needed:
            return pods
        # A zone that grew past the largest would only become the worse one to lose.
        smaller = {zone: count for zone, count in left.items() if count < max(pods.values())}
        pods[_busiest(smaller or left, rates)] += 1


def _busiest(pods: Pods, rates: Rates) -> str:
    return max(pods, key=lambda zone: (rates.get(zone, 0) / pods[zone], -pods[zone]))


def _crossing(pods: Pods, rates: Rates, capacity: float) -> float:
    spilled = sum(max(0, rate - pods.get(zone, 0) * capacity) for zone, rate in rates.items())
    return round(spilled / (sum(rates.values()) or 1), 4)
