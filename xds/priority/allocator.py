"""The allocator: a zone's requests go to the nearest pods that have room. Only arithmetic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from xds.model.location import Location

Amounts = dict[Location, float]

_NOTHING = 1e-12  # of all traffic: what rounding leaves over


@dataclass(slots=True, eq=False)
class Pods:
    """Pods of one zone that are alike. `load` and `limit` are those of each."""

    zone: Location
    count: int
    load: float = 0
    limit: float = inf


def allocate(offered: Amounts, pods: Sequence[Pods]) -> dict[Location, dict[Pods, float]]:
    """How much each zone sends to which pods, whose `load` grows by it.

    A zone fills its own pods, then its region's, then the rest. What finds no room is left out.
    """
    flows: dict[Location, dict[Pods, float]] = {zone: {} for zone in offered}
    left = dict(offered)

    def send(sources: list[Location], receivers: Sequence[Pods]) -> None:
        """Every source has the same part in what each receiver takes."""
        waiting = {zone: left[zone] for zone in sources if left[zone] > _NOTHING}
        if not (total := sum(waiting.values())):
            return
        level = level_of(receivers, total)
        for each in receivers:
            amount = (min(level, each.limit) - each.load) * each.count
            if amount > _NOTHING:
                each.load += amount / each.count
                for source, wanted in waiting.items():
                    flows[source][each] = flows[source].get(each, 0) + amount * wanted / total
                    left[source] -= amount * wanted / total

    by_region = defaultdict(list)
    for zone in offered:
        by_region[zone.region].append(zone)
        if zone != Location():  # an unknown zone is nobody's home
            send([zone], [each for each in pods if each.zone == zone])
    for region, sources in by_region.items():
        send(sources, [each for each in pods if each.zone.region == region])
    send(list(offered), pods)
    return flows


def level_of(pods: Sequence[Pods], amount: float) -> float:
    """The load that the least loaded pods reach if the amount is poured over them like water."""
    with_room = [each for each in pods if each.load < each.limit]
    marks = [(each.load, each.count) for each in with_room]
    marks += [(each.limit, -each.count) for each in with_room]
    level, filling = 0.0, 0
    for mark, joining in sorted(marks):
        if filling:
            if amount <= (mark - level) * filling:
                return level + amount / filling
            amount -= (mark - level) * filling
        level, filling = mark, filling + joining
    return level
