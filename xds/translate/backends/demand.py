"""The demand on a Balanced backend: the best that is known of it."""

from functools import lru_cache

from xds.graph.view import View
from xds.kube.core import Node
from xds.model.backend import Backend
from xds.model.demand import Basis, ByZone, Demand, LoadIsReported, ProxyCounts
from xds.model.location import Location
from xds.translate.locations import locate

_IDLE = Demand(Basis.MEASURED, ())  # and so below any capacity


def demand_on(view: View, backend: Backend) -> Demand:
    """A backend's demand by zone, from the strongest source. Weaker ones are not even read."""
    if fixed := fixed_demand(view, backend):
        return fixed
    capacity = backend.policy.max_requests_per_endpoint
    measured = view.get(Demand, backend.name.ref)
    if measured and capacity:  # which is stated in requests, and so says nothing of streams
        measured = measured.without_streams or measured
        return measured if measured.rate else _IDLE
    if measured and measured.offered:
        return measured
    if capacity and view.get(LoadIsReported) is not None:
        return _IDLE
    if counts := view.get(ProxyCounts, backend.name.ref):
        return _by_proxies(counts.proxies)
    return equal_demand(view, backend)


def fixed_demand(view: View, backend: Backend) -> Demand | None:
    shares = {zone_called(view, name): share for name, share in backend.policy.demand if share}
    return Demand.of(Basis.POLICY, shares) if shares else None


def equal_demand(view: View, backend: Backend) -> Demand:
    """Equal demand from each zone that has Nodes, or else from each of the backend's own zones."""
    zones = view.derive(zones_with_nodes) or {zone_of(e.location) for e in backend.endpoints}
    return _equal(frozenset(zones))


@lru_cache(maxsize=256)
def _by_proxies(proxies: ByZone) -> Demand:
    return Demand.of(Basis.PROXIES, dict(proxies))


@lru_cache(maxsize=256)
def _equal(zones: frozenset[Location]) -> Demand:
    return Demand.of(Basis.EQUAL, {zone: 1 for zone in zones if zone.zone})


def zones_with_nodes(view: View) -> frozenset[Location]:
    places = (locate(view, Location(node=node.metadata.name)) for node in view.all(Node))
    return frozenset(zone_of(place) for place in places if place.zone)


def zone_called(view: View, name: str) -> Location:
    return view.derive(locate, Location(zone=name))


def zone_of(place: Location) -> Location:
    return Location(place.region, place.zone)
