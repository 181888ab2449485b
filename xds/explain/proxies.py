"""Where the proxies of a forecast are taken to be."""

from collections import defaultdict

from xds.graph.view import View
from xds.kube.core import Node
from xds.model.backend import Pool
from xds.model.demand import Demand
from xds.model.location import Level, Location
from xds.priority.scope import levels_read, narrow
from xds.translate.backends.demand import zone_of
from xds.translate.locations import locate


def proxies_for(view: View, pool: Pool, demand: Demand) -> dict[Location, float]:
    """Each proxy's share of the demand: one for each zone, or each Node if a policy reads Nodes."""
    read = levels_read(pool) | {Level.ZONE}
    nodes = view.derive(_nodes_by_zone) if read & {Level.NODE, Level.SUB_ZONE} else {}
    proxies: dict[Location, float] = defaultdict(float)
    for zone, share in demand.offered or [(Location(), 1.0)]:
        places = nodes.get(zone, [zone])
        for place in places:
            proxies[narrow(place, read)] += share / len(places)
    return proxies


def _nodes_by_zone(view: View) -> dict[Location, list[Location]]:
    found = defaultdict(list)
    for node in view.all(Node):
        place = locate(view, Location(node=node.metadata.name))
        found[zone_of(place)].append(place)
    return dict(found)
