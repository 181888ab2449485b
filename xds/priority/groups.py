"""Sorts one backend's endpoints into groups, nearest to the proxy first."""

from collections.abc import Sequence
from functools import lru_cache

from xds.model.backend import Backend, Endpoint
from xds.model.location import Level, Location
from xds.model.policy import Mode, Policy
from xds.model.priority import Part

_WORDS = {
    Level.NODE: "same node",
    Level.SUB_ZONE: "same sub-zone",
    Level.ZONE: "same zone",
    Level.REGION: "same region",
    None: "elsewhere",
}


def groups(backend: Backend, proxy: Location) -> list[Part]:
    """Only ready endpoints are in them, and none is empty."""
    match backend.policy.mode:
        case Mode.NODE_LOCAL:
            on_node = reachable(backend, proxy)
            found = [_part(backend, on_node, "same node, and no other may be used")]
        case Mode.HINTS:
            found = _by_hints(backend, proxy)
        case Mode.DISABLED:
            found = [_part(backend, backend.endpoints, "locality is disabled")]
        case Mode.PREFER_ZONE | Mode.BALANCED:
            found = _by_distance(backend, proxy)
    return [part for part in found if part.endpoints]


def reachable(backend: Backend, proxy: Location) -> Sequence[Endpoint]:
    """The endpoints, ready or not, that the proxy may use at all."""
    if backend.policy.mode is Mode.NODE_LOCAL:
        return [e for e in backend.endpoints if shares(Level.NODE, proxy, e.location)]
    return backend.endpoints


def shares(level: Level, a: Location, b: Location) -> bool:
    """An unknown value matches nothing, not even another unknown."""
    match level:
        case Level.ZONE:
            # Equal zone names in two known, different regions are different zones.
            return a.zone == b.zone != "" and (a.region == b.region or "" in (a.region, b.region))
        case Level.REGION:
            return a.region == b.region != ""
        case Level.SUB_ZONE:
            return a.sub_zone == b.sub_zone != "" and shares(Level.ZONE, a, b)
        case Level.NODE:
            return a.node == b.node != ""


def readiness(endpoints: Sequence[Endpoint]) -> tuple[int, int]:
    """How many are ready, and of how many. One that is leaving was not meant to be ready."""
    meant = [e.ready for e in endpoints if e.ready or not e.terminating]
    return sum(meant), len(meant)


def _by_hints(backend: Backend, proxy: Location) -> list[Part]:
    """As in kube-proxy, a kind of hint counts only if every ready endpoint has one."""
    ready = [e for e in backend.endpoints if e.ready]
    by_node, by_zone = all(e.node_hints for e in ready), all(e.hints for e in ready)
    for_node = [e for e in ready if by_node and proxy.node in e.node_hints]
    rest = [e for e in ready if not (by_node and proxy.node in e.node_hints)]
    first = _part(backend, for_node, "hinted for this node")
    if not (by_zone and any(proxy.zone in e.hints for e in ready)):
        why = "no hint names this zone" if by_zone else "a ready endpoint has no hint"
        return [first, _part(backend, rest, "the rest" if for_node else f"{why}, so all are equal")]
    return [
        first,
        _part(backend, [e for e in rest if proxy.zone in e.hints], "hinted for this zone"),
        _part(backend, [e for e in rest if proxy.zone not in e.hints], "hinted for other zones"),
    ]


def _by_distance(backend: Backend, proxy: Location) -> list[Part]:
    policy = backend.policy
    if not policy.levels:
        return [_part(backend, backend.endpoints, "the policy prefers no level", "levels")]
    if proxy == Location():
        return [_part(backend, backend.endpoints, "the proxy's location is unknown")]

    by_level = _by_level(backend, proxy)
    levels = [level for level, members in by_level.items() if any(e.ready for e in members)]
    if not levels:
        return []

    # Widening: a thin first group absorbs the next until it is not thin.
    taken = [levels.pop(0)]
    first = by_level[taken[0]]
    may_widen = policy.mode is Mode.PREFER_ZONE and taken[0] is not Level.NODE
    thin = still_thin = _thinness(first, policy) if may_widen and levels else None
    while still_thin and levels:
        taken.append(levels.pop(0))
        first = first + by_level[taken[-1]]
        still_thin = _thinness(first, policy)

    reason = " and ".join(_WORDS[level] for level in taken)
    if thin:
        field, why = thin
        head = _part(backend, first, f"{reason}: {_WORDS[taken[0]]} {why}", field, widened=True)
    elif proxy.zone and Level.ZONE in policy.levels and taken[0] in (Level.REGION, None):
        head = _part(backend, first, f"{reason}: none is ready in this zone", widened=True)
    else:
        head = _part(backend, first, reason)
    return [head, *(_part(backend, by_level[level], _WORDS[level]) for level in levels)]


def _by_level(backend: Backend, proxy: Location) -> dict[Level | None, list[Endpoint]]:
    """Each endpoint under the nearest level that it shares with the proxy, or under None."""
    levels = backend.policy.levels
    by_level: dict[Level | None, list[Endpoint]] = {level: [] for level in (*levels, None)}
    known: dict[Location, list[Endpoint]] = {}  # many endpoints share a location
    for endpoint in backend.endpoints:
        where = endpoint.location
        members = known.get(where)
        if members is None:
            members = known[where] = by_level[_nearest(levels, proxy, where)]
        members.append(endpoint)
    return by_level


@lru_cache(maxsize=1 << 14)
def _nearest(levels: tuple[Level, ...], proxy: Location, where: Location) -> Level | None:
    return next((level for level in levels if shares(level, proxy, where)), None)


def _thinness(endpoints: Sequence[Endpoint], policy: Policy) -> tuple[str, str] | None:
    """The field of the policy that a group falls short of, and by how much."""
    ready, total = readiness(endpoints)
    if ready < policy.min_endpoints:
        return "min_endpoints", f"has {ready} ready, under minEndpoints {policy.min_endpoints}"
    if ready * 100 < total * policy.min_ready_percent:
        limit = policy.min_ready_percent
        return "min_ready_percent", f"has {ready} of {total} ready, under minReadyPercent {limit}"
    return None


def _part(
    backend: Backend,
    endpoints: Sequence[Endpoint],
    reason: str,
    field: str = "mode",
    widened: bool = False,
) -> Part:
    ready = tuple([e for e in endpoints if e.ready])
    return Part(backend.name, ready, 1.0, reason, backend.policy.origin(field), widened=widened)
