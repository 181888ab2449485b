"""Fills the gaps in a location from the labels of Nodes."""

from xds.graph.view import Index, View
from xds.kube.core import REGION_LABEL, ZONE_LABEL, Node
from xds.model.location import Location

_NODES_BY_ZONE = Index(Node, lambda node: [node.metadata.labels.get(ZONE_LABEL, "")])


def locate(view: View, stated: Location) -> Location:
    """The location of a proxy or an endpoint. What it says of itself wins."""
    node = view.get(Node, "", stated.node) if stated.node else None
    labels = node.metadata.labels if node else {}
    zone = stated.zone or labels.get(ZONE_LABEL, "")
    region = stated.region or labels.get(REGION_LABEL, "")
    if zone and not region:
        region = view.derive(_region_of_zone, zone)
    sub_zone = stated.sub_zone or labels.get(view.settings.sub_zone_label, "")
    return Location(region, zone, sub_zone, stated.node)


def locate_imported(view: View, cluster: str, zone: str) -> Location:
    """The location of an endpoint in another cluster, whose Nodes we cannot see.

    One name can mean different zones in two cloud accounts. So unless the operator says which of
    our zones it is, the name gets its cluster's in front, and matches none of them.
    """
    if not zone:
        return Location()
    same = dict(view.settings.same_zones)
    ours = same.get(f"{cluster}/{zone}") or (zone if cluster in same else "")
    if ours:
        return locate(view, Location(zone=ours))
    return Location(zone=f"{cluster or 'imported'}/{zone}")


def vouched_for(view: View, where: Location) -> bool:
    """Whether some Node is in this zone and region."""
    nodes = view.find(_NODES_BY_ZONE, where.zone) if where.zone else ()
    return any(node.metadata.labels.get(REGION_LABEL, "") == where.region for node in nodes)


def _region_of_zone(view: View, zone: str) -> str:
    """The region that a zone is in, or none if the zone's name is used in several regions."""
    regions = {node.metadata.labels.get(REGION_LABEL) for node in view.find(_NODES_BY_ZONE, zone)}
    known = [region for region in regions if region]
    return known[0] if len(known) == 1 else ""
