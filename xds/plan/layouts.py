"""Where pods must be for each zone to carry its own clients. Only arithmetic."""

from collections.abc import Mapping
from math import ceil

Layout = dict[str, int]  # ready pods, by zone


def safe_layout(
    pods: Mapping[str, int], demand: Mapping[str, float], total: int, ceiling: float
) -> Layout | None:
    """`total` pods, as few of them moved as can be, none with over `ceiling` of all requests.

    No zone loses its last pod. As many other zones get pods as there are pods for, the busiest
    first, and the clients of the rest use all pods alike.
    """
    empty = sorted((zone for zone in demand if not pods.get(zone)), key=lambda z: (-demand[z], z))
    for count in range(len(empty), -1, -1):
        zones = sorted({*(zone for zone in pods if pods[zone]), *empty[:count]})
        room = ceiling - (1 - sum(demand.get(zone, 0) for zone in zones)) / total
        if room <= 0:
            continue
        needed = {zone: max(1, ceil(demand.get(zone, 0) / room - 1e-9)) for zone in zones}
        if sum(needed.values()) <= total:
            return _fitted(pods, needed, demand, total)
    return None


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
