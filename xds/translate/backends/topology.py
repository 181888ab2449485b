"""Topology labels that are missing or disagree, which no policy can make up for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xds.graph.view import View
from xds.kube.core import REGION_LABEL, ZONE_LABEL, EndpointSlice, Node, SliceEndpoint
from xds.kube.multicluster import IMPORT_NAME_LABEL
from xds.kube.policy import LocalityPolicy
from xds.kube.spelling import quoted
from xds.model.problem import Problem, Severity

_OLD_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
_MOST_LISTED = 5


def endpoint_zones(view: View) -> frozenset[str]:
    """The zones that endpoints state for themselves."""
    return frozenset(entry.zone for entry in _own_endpoints(view) if entry.zone)


def _own_endpoints(view: View) -> Iterator[SliceEndpoint]:
    """The endpoints of this cluster. A ServiceImport's name another cluster's zones and Nodes."""
    for slice_ in view.all(EndpointSlice):
        if IMPORT_NAME_LABEL not in slice_.metadata.labels:
            yield from slice_.endpoints or ()


def demand_for_unknown_zones(view: View) -> tuple[Problem, ...]:
    """Warns of demand from a zone with no Node. With no Nodes at all, no misspelling shows."""
    known = {node.metadata.labels.get(ZONE_LABEL, "") for node in view.all(Node)} - {""}
    return tuple(
        Problem(
            f"no Node is in the zone {quoted(zone)}; they are in {_some(known)}",
            policy.ref,
            "spec.balanced.demand",
            severity=Severity.WARNING,
        )
        for policy in view.all(LocalityPolicy)
        for zone in policy.spec.balanced.demand or ()
        if known and zone not in known
    )


def topology_warnings(view: View) -> list[str]:
    labels = {node.metadata.name: node.metadata.labels for node in view.all(Node)}
    if not labels:
        return ["the input has no Nodes, so a zone with proxies and no pods cannot be seen"]
    zones = {name: held.get(ZONE_LABEL, "") for name, held in labels.items()}
    regions = {name: held.get(REGION_LABEL, "") for name, held in labels.items()}
    regions_known = any(regions.values())
    findings = {
        f"Nodes with no {ZONE_LABEL} label, whose pods are near no proxy": [
            name for name in labels if not zones[name]
        ],
        f"Nodes with no {REGION_LABEL} label, while others have one": [
            name for name in labels if regions_known and not regions[name]
        ],
        f"Nodes whose {_OLD_ZONE_LABEL} label, which is not read, says another zone": [
            name for name in labels if labels[name].get(_OLD_ZONE_LABEL, zones[name]) != zones[name]
        ],
        "Nodes whose endpoints state another zone than the Node's label": _moved(view, zones),
    }
    return [
        *(f"{finding}: {_some(names)}" for finding, names in findings.items() if names),
        *_confusable(zones, regions),
    ]


def _moved(view: View, zones: dict[str, str]) -> list[str]:
    known = (entry for entry in _own_endpoints(view) if entry.zone and zones.get(entry.node_name))
    return sorted({entry.node_name for entry in known if entry.zone != zones[entry.node_name]})


def _confusable(zones: dict[str, str], regions: dict[str, str]) -> Iterator[str]:
    regions_of: dict[str, set[str]] = defaultdict(set)
    spellings: dict[str, set[str]] = defaultdict(set)
    for node, zone in zones.items():
        if zone:
            regions_of[zone].update(filter(None, [regions[node]]))
            spellings["".join(filter(str.isalnum, zone.lower()))].add(zone)
    for zone, named in sorted(regions_of.items()):
        if len(named) > 1:
            yield f"{zone} counts as a zone of its own in each of these regions: {_some(named)}"
    for _, alike in sorted(spellings.items()):
        if len(alike) > 1:
            yield f"these differ only in spelling, and count as different zones: {_some(alike)}"


def _some(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
