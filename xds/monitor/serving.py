"""Which endpoints of a backend serve each zone, and why. Small enough to keep for all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.callout import CalloutPolicy
from xds.kube.multicluster import ServiceImport
from xds.kube.route import is_l4
from xds.model.backend import Backend, BackendName, Pool
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.priority import Part, Priority
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.monitor.zones import ZoneNames
from xds.priority.scope import levels_read
from xds.resources.assignments import served_priorities
from xds.translate.backends.demand import zone_of
from xds.translate.backends.pools import pool_of
from xds.translate.locations import locate
from xds.translate.routes.upstreams import routes_using


class Serving(StrEnum):
    """What priority 0 holds, the worst first."""

    EMPTY = "empty"
    TERMINATING = "terminating"
    BACKUP = "backup"
    WIDENED = "widened"
    PREFERRED = "preferred"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {serving: rank for rank, serving in enumerate(Serving)}


class ServingStatus(Struct, frozen=True, cache_hash=True):
    """What the proxies at one location use, and why."""

    serving: Serving
    reason: str
    decided_by: str = ""
    backups: tuple[str, ...] = ()  # those that serve
    leaves_region: bool = False
    origins: tuple[str, ...] = ()  # `decided_by`, one by one


class BackendStatus(Struct, frozen=True, gc=False):
    name: BackendName
    backup: bool
    ready: tuple[tuple[str, int], ...]  # by zone, with a 0 where it has proxies or unready pods
    capacity: float  # requests a second for each endpoint; 0 if not stated


class UpstreamReport(Struct, frozen=True, gc=False):
    upstream: Upstream
    gateway: Ref | None
    mode: Mode
    subscribed: bool
    zones: tuple[tuple[str, ServingStatus], ...]
    backends: tuple[BackendStatus, ...]  # the primaries' first
    routes: tuple[Ref, ...] = ()  # that share the upstream; for a callout, its policy

    @property
    def key(self) -> tuple[str, Ref | None]:
        return self.upstream.name, self.gateway

    @property
    def has_requests(self) -> bool:
        """Whether load reports count requests. If not they count connections, with no outcome."""
        return not (self.upstream.owner and is_l4(self.upstream.owner))

    @property
    def in_use(self) -> bool:
        return self.subscribed or self.upstream.owner is not None


def report_on(
    view: View, upstream: Upstream, gateway: Ref | None, proxies: list[Location], names: ZoneNames
) -> UpstreamReport:
    pool = view.derive(pool_of, upstream, gateway)
    listed = by_zone(view, upstream, gateway, proxies, names)
    zones = tuple((zone, found) for zone, _, found in listed)
    primaries, backups = roles(pool)
    backends = tuple(
        _backend_status(backend, number >= len(primaries), dict(zones), names)
        for number, backend in enumerate((*primaries, *backups))
    )
    mode = primaries[0].policy.mode
    routes = routes_using(view, upstream, gateway)
    return UpstreamReport(upstream, gateway, mode, bool(proxies), _shared(zones), backends, routes)


def standbys(reports: Sequence[UpstreamReport]) -> set[BackendName]:
    """The backups that are nobody's primary, so that any request to one is a failover."""
    backups = {s.name for report in reports for s in report.backends if s.backup}
    return backups - {s.name for r in reports if r.in_use for s in r.backends if not s.backup}


def roles(pool: Pool) -> tuple[tuple[Backend, ...], tuple[Backend, ...]]:
    """The primaries and the backups. A callout's several primaries are its pool's first backups."""
    if pool.backups and pool.primary.name.ref.kind == CalloutPolicy.KIND.name:
        return pool.backups[0], pool.backends[1 + len(pool.backups[0]) :]
    return (pool.primary,), pool.backends[1:]


def priorities_shown(
    view: View, upstream: Upstream, gateway: Ref | None, proxy: Location
) -> tuple[Priority, ...]:
    """What a proxy is sent, with no primary of a callout called a backup."""
    pool = view.derive(pool_of, upstream, gateway)
    priorities = served_priorities(view, upstream, gateway, proxy)
    primaries = {backend.name for backend in roles(pool)[0]}
    if pool.primary.name in primaries:
        return priorities

    def shown(part: Part) -> Part:
        if part.backend not in primaries:
            return part
        return replace(part, backup=False, reason=part.own_reason)

    return tuple(Priority(tuple(map(shown, priority.parts))) for priority in priorities)


def by_zone(
    view: View, upstream: Upstream, gateway: Ref | None, proxies: list[Location], names: ZoneNames
) -> list[tuple[str, tuple[Priority, ...], ServingStatus]]:
    """Lists each zone's priorities. Where a zone's proxies differ, the worst off stands for it."""
    pool = view.derive(pool_of, upstream, gateway)
    worst: dict[str, tuple[str, tuple[Priority, ...], ServingStatus]] = {}
    for zone, place in _proxy_locations(view, pool, proxies, names):
        priorities = priorities_shown(view, upstream, gateway, place)
        found = serving_status(pool, priorities, place)
        if zone not in worst or found.serving.rank < worst[zone][2].serving.rank:
            worst[zone] = zone, priorities, found
    return [worst[zone] for zone in sorted(worst)]


def serving_status(pool: Pool, priorities: tuple[Priority, ...], proxy: Location) -> ServingStatus:
    if not priorities:
        return _empty(pool)
    parts = [part for part in priorities[0].parts if part.share]
    backups = [part for part in parts if part.backup]
    widened = [part for part in parts if part.widened]
    if all(e.terminating for part in parts for e in part.endpoints):
        serving = Serving.TERMINATING
    elif backups:
        serving, parts = Serving.BACKUP, backups
    elif widened and _should_be_nearer(roles(pool)[0], widened, parts, proxy):
        serving, parts = Serving.WIDENED, widened
    else:
        serving, widened = Serving.PREFERRED, []
    regions = {e.location.region for part in widened for e in part.endpoints}
    origins = tuple(dict.fromkeys(origin for part in parts for origin in _origins(pool, part)))
    return ServingStatus(
        serving,
        _joined(part.reason for part in parts),
        _joined(origins),
        tuple(dict.fromkeys(str(part.backend) for part in backups)),
        leaves_region=bool(proxy.region and regions - {proxy.region, ""}),
        origins=origins,
    )


def _origins(pool: Pool, part: Part) -> tuple[str, ...]:
    return (pool.backups_origin, part.own_origin) if part.own_origin else (part.origin,)


def _should_be_nearer(
    primaries: Iterable[Backend], widened: list[Part], parts: list[Part], proxy: Location
) -> bool:
    """Whether the use of farther endpoints is worth reporting.

    Overflow is how Balanced works, and a backend outside the cluster is in no zone of ours.
    """
    far = {part.backend for part in widened}
    near = {part.backend for part in parts if not part.widened}
    return any(
        e.location.zone and (e.location.zone == proxy.zone or not _imported(primary))
        for primary in primaries
        if primary.name in far
        and not (primary.name in near and primary.policy.mode is Mode.BALANCED)
        for e in primary.endpoints
    )


def _imported(backend: Backend) -> bool:
    return backend.name.ref.kind == ServiceImport.KIND.name


def _empty(pool: Pool) -> ServingStatus:
    endpoints = [e for backend in pool.backends for e in backend.endpoints]
    if any(e.ready for e in endpoints):
        origin = pool.primary.policy.origin("mode")
        reason = "none is ready on the proxy's own node"
        return ServingStatus(Serving.EMPTY, reason, origin, origins=(origin,))
    reason = f"0 of {len(endpoints)} endpoints ready" if endpoints else "it has no endpoints"
    return ServingStatus(Serving.EMPTY, reason)


def _proxy_locations(
    view: View, pool: Pool, proxies: list[Location], names: ZoneNames
) -> Iterator[tuple[str, Location]]:
    """Yields the locations of a pool's proxies, or with none the places where one might be."""
    if proxies and levels_read(pool):
        for proxy in proxies:
            whole = view.derive(locate, proxy) if proxy.node and not proxy.zone else proxy
            yield names.claimed(whole), proxy
        return
    places = {e.location for b in pool.backends if not _imported(b) for e in b.endpoints}
    if pool.primary.policy.mode is not Mode.NODE_LOCAL:
        places = {zone_of(place) for place in places if place.zone} | names.of_nodes
    for place in sorted(places) or [Location()]:
        yield names.name(place), place


def _backend_status(
    backend: Backend, backup: bool, zones: Iterable[str], names: ZoneNames
) -> BackendStatus:
    ready = dict.fromkeys(filter(None, zones), 0)
    counted = Counter([(e.location, e.ready) for e in backend.endpoints])
    for (place, is_ready), count in counted.items():
        zone = names.name(place)
        ready[zone] = ready.get(zone, 0) + count * is_ready
    capacity = backend.policy.max_requests_per_endpoint
    return BackendStatus(backend.name, backup, _shared(tuple(sorted(ready.items()))), capacity)


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


@lru_cache(maxsize=512)
def _shared(by_zone: tuple[tuple[str, Any], ...]) -> tuple[tuple[str, Any], ...]:
    """Returns one shared copy of equal tuples, since most backends are in the same state."""
    return by_zone
