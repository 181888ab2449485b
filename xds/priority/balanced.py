"""Balanced: a zone keeps what its pods have room for, and the overflow goes where there is room."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from xds.model.backend import Backend, Endpoint
from xds.model.demand import Basis, Demand
from xds.model.location import Level, Location
from xds.model.policy import Policy
from xds.model.priority import Part, Row
from xds.priority.allocator import Amounts, Pods, allocate
from xds.priority.groups import groups

_NOWHERE = Location()


def balanced_rows(backend: Backend, proxy: Location, demand: Demand) -> list[Row]:
    """A zone that keeps everything gets its groups as they are."""
    policy = backend.policy
    places = {e.location for e in backend.endpoints if e.ready}
    zone_of = zoning(policy, [*places, *dict(demand.offered), proxy])
    home = zone_of(proxy)
    if not places or not demand.offered or home == _NOWHERE:
        return [[part] for part in groups(backend, proxy)]

    zones = {place: zone_of(place) for place in places}
    members: dict[Location, list[Endpoint]] = {zone: [] for zone in sorted(set(zones.values()))}
    for endpoint in backend.endpoints:
        if endpoint.ready:
            members[zones[endpoint.location]].append(endpoint)
    pods = {zone: len(endpoints) for zone, endpoints in members.items()}
    ceiling, limit = pod_ceiling(policy, demand, sum(pods.values()))
    offered, background = _amounts(demand, pods, zone_of)
    fits = offered.get(home, 0) + background.get(home, 0) <= ceiling * pods.get(home, 0)
    sent: Amounts = {}
    if not fits:
        alike = [Pods(zone, n, background.get(zone, 0) / n, ceiling) for zone, n in pods.items()]
        sent = {each.zone: x for each, x in allocate(offered, alike).get(home, {}).items()}
    if sent.keys() <= {home}:
        return [[part] for part in groups(backend, proxy)]

    def part(zone: Location) -> Part:
        if zone == home:
            reason = f"same zone, as much as keeps its pods within {limit}"
        else:
            why = "which is full" if home in pods else "which has none ready"
            reason = f"overflow from this zone, {why}"
        share, origin = sent[zone] / sum(sent.values()), policy.origin("mode")
        return Part(backend.name, tuple(members[zone]), share, reason, origin, widened=zone != home)

    others = tuple(e for zone in members if zone not in sent for e in members[zone])
    behind = groups(replace(backend, endpoints=others), proxy)
    return [
        [part(zone) for zone in sent],
        *([replace(part, reason="takes none of the overflow", widened=False)] for part in behind),
    ]


def pod_ceiling(policy: Policy, demand: Demand, pods: int) -> tuple[float, str]:
    """The largest share of all requests that one pod may get, and the words for it."""
    capacity = policy.max_requests_per_endpoint
    if not capacity or demand.basis is not Basis.MEASURED or not demand.rate:
        tolerance = policy.tolerance_percent
        return (1 + tolerance / 100) / pods, f"tolerancePercent {tolerance} of the mean"
    if capacity * pods < demand.rate:
        return 1 / pods, f"the mean, since all are past maxRequestsPerEndpoint {capacity:g}"
    return capacity / demand.rate, f"maxRequestsPerEndpoint {capacity:g}"


def _amounts(
    demand: Demand, pods: dict[Location, int], zone_of: Callable[[Location], Location]
) -> tuple[Amounts, Amounts]:
    """What we may direct, by the zone it starts in, and what lands on each zone regardless."""
    offered: Amounts = defaultdict(float)
    background: Amounts = defaultdict(float)
    for place, share in demand.offered:
        offered[zone_of(place)] += share
    for place, share in demand.background:
        background[zone_of(place)] += share
    # Proxies with no location use all pods alike. So will those whose zone has lost its pods.
    spread = offered.pop(_NOWHERE, 0) + sum(x for z, x in background.items() if z not in pods)
    for zone, count in pods.items() if spread else ():
        background[zone] += spread * count / sum(pods.values())
    return offered, background


def zoning(policy: Policy, places: Iterable[Location]) -> Callable[[Location], Location]:
    """What traffic is kept inside: a zone, or a region if the policy's levels have no Zone."""
    if Level.ZONE not in policy.levels:
        return lambda place: Location(place.region if Level.REGION in policy.levels else "")
    known = frozenset([(place.region, place.zone) for place in places if place.region])
    return _zoning(known, Level.REGION in policy.levels)


@lru_cache(maxsize=32)
def _zoning(zones: frozenset[tuple[str, str]], by_region: bool) -> Callable[[Location], Location]:
    """Most backends are in the same few zones, and on the same Nodes."""
    regions = defaultdict(set)
    for region, zone in zones:
        regions[zone].add(region)
    every_region = set().union(*regions.values())

    @lru_cache(maxsize=1 << 10)
    def zone_of(place: Location) -> Location:
        """An unknown region is taken to be the only one that it can be."""
        if not place.zone:
            return _NOWHERE
        known = regions.get(place.zone, every_region)
        region = place.region or (min(known) if len(known) == 1 else "")
        if by_region:
            return Location(region, place.zone)
        return Location("", f"{region}/{place.zone}")  # the region only tells namesakes apart

    return zone_of
