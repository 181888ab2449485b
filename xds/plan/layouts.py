"""How many pods each zone needs to carry its own clients, also at a peak and after a loss."""

from collections.abc import Mapping
from math import ceil

from msgspec import Struct

from xds.plan.stress import peaks, without

Layout = dict[str, int]  # ready pods, by zone


class Needs(Struct, frozen=True):
    """What a layout must carry. Ceilings are for one pod, as shares of all of today's requests."""

    demand: Mapping[str, float]  # shares, by zone
    ceiling: float
    peak: float  # by which any one zone's demand may be multiplied
    ceiling_under_stress: float  # at that peak, and after the loss of any zone


def safe_layout(
    pods: Mapping[str, int], needs: Needs, total: int, possible: set[str]
) -> Layout | None:
    """A layout of `total` pods that meets the needs, with as few of today's pods moved as can be.

    No zone loses its last pod. As many other `possible` zones get pods as there are pods for, the
    busiest first, and the clients of the rest use all pods alike.
    """
    demand = needs.demand
    empty = sorted((z for z in possible if not pods.get(z)), key=lambda z: (-demand.get(z, 0), z))
    for count in range(len(empty), -1, -1):
        zones = {*(zone for zone in pods if pods[zone]), *empty[:count]}
        needed = _fewest(zones, needs, total)
        if needed and sum(needed.values()) <= total:
            layout = _fitted(pods, needed, demand, total)
            if meets(layout, needs):
                return layout
    return None


def meets(layout: Mapping[str, int], needs: Needs) -> bool:
    """Whether no pod passes its ceiling while each zone keeps its own requests."""
    if len(layout) < 2 or not all(layout.values()):
        return False
    for shares, ceiling, lost in _trials(set(layout), needs):
        left = {zone: count for zone, count in layout.items() if zone != lost}
        spread = sum(x for zone, x in shares.items() if zone not in left) / sum(left.values())
        if any(shares.get(zone, 0) / n + spread > ceiling + 1e-9 for zone, n in left.items()):
            return False
    return True


def _trials(zones: set[str], needs: Needs) -> list[tuple[Mapping[str, float], float, str | None]]:
    """Each demand that must be carried, with its ceiling and the zone that is lost meanwhile."""
    stressed = needs.ceiling_under_stress
    return [
        (needs.demand, needs.ceiling, None),
        *((shares, stressed, None) for shares in peaks(needs.demand, needs.peak)),
        *((without(needs.demand, lost, zones), stressed, lost) for lost in sorted(zones)),
    ]


def _fewest(zones: set[str], needs: Needs, total: int) -> Layout | None:
    """A lower bound on the pods of each zone."""
    needed = dict.fromkeys(sorted(zones), 1)
    for shares, ceiling, _ in _trials(zones, needs):
        room = ceiling - sum(x for zone, x in shares.items() if zone not in zones) / total
        if room <= 0:
            return None
        for zone in zones:
            needed[zone] = max(needed[zone], ceil(shares.get(zone, 0) / room - 1e-9))
    return needed


def _fitted(
    pods: Mapping[str, int], needed: Layout, demand: Mapping[str, float], total: int
) -> Layout:
    layout = {zone: max(least, pods.get(zone, 0)) for zone, least in needed.items()}

    def load(zone: str) -> float:
        return demand.get(zone, 0) / layout[zone]

    while sum(layout.values()) > total:
        layout[min((zone for zone in layout if layout[zone] > needed[zone]), key=load)] -= 1
    while sum(layout.values()) < total:
        layout[max(layout, key=load)] += 1
    return layout
