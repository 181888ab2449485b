"""`/routes`: endpoints as JSON, for clients that have no xDS."""

import asyncio
from dataclasses import dataclass, field

from cachetools import LRUCache
from msgspec import Struct, json

from xds.graph.view import View
from xds.model.backend import Backend, Pool
from xds.model.location import Location
from xds.model.resource import version_of
from xds.monitor.monitor import BackendMonitor
from xds.monitor.pacing import paced
from xds.monitor.serving import Serving, UpstreamReport, priorities_shown, roles, serving_status
from xds.monitor.watchlist import FOLLOW_SECONDS, Key
from xds.translate.backends.pools import pool_of
from xds.translate.locations import locate

_KEPT_LISTINGS = 16  # a URL can name any zone


class _Endpoint(Struct, omit_defaults=True):
    address: str
    port: int
    zone: str
    share: float | None = None  # of the backend's traffic from the zone that was asked for


class _Backend(Struct, omit_defaults=True):
    name: str
    endpoints: list[_Endpoint]
    gateway: str = ""
    routes: tuple[str, ...] = ()
    backups: tuple["_Backend", ...] = ()
    tier: Serving | None = None
    reason: str = ""


@dataclass
class Listing:
    body: bytes = b""
    version: str = ""
    revision: int = -1  # of the monitor
    entries: dict[Key, tuple[UpstreamReport, bytes]] = field(default_factory=dict)


class Routes:
    """Caches the listings, and encodes only the backends that changed since the last request."""

    def __init__(self, view: View, monitor: BackendMonitor) -> None:
        self._view, self._monitor = view, monitor
        self._listings: LRUCache[Location | None, Listing] = LRUCache(_KEPT_LISTINGS)
        self._forget: asyncio.TimerHandle | None = None
        self._lock = asyncio.Lock()

    async def listing(self, stated: Location | None) -> Listing:
        """Lists the endpoints that a proxy at a location uses now, or for None all ready ones."""
        async with self._lock:
            await self._monitor.catch_up(everything=True)
            proxy = stated and self._view.derive(locate, stated)
            listing = self._listings.get(proxy, Listing())
            if listing.revision != self._monitor.revision:
                listing = await self._revised(listing, proxy)
            self._keep(proxy, listing)
            return listing

    async def _revised(self, old: Listing, proxy: Location | None) -> Listing:
        new = Listing(revision=self._monitor.revision)
        reports = dict(self._monitor.reports)
        async for key in paced(sorted(reports, key=lambda key: (key[0], str(key[1])))):
            entry, report = old.entries.get(key), reports[key]
            if entry is None or entry[0] is not report:
                entry = report, json.encode(self._entry(report, proxy))
            new.entries[key] = entry
        # A Service port is listed once, without the variants that Gateways' policies make of it.
        listed = (data for r, data in new.entries.values() if r.upstream.owner or not r.gateway)
        new.body = b'{"backends":[%b]}\n' % b",".join(listed)
        new.version = version_of(new.body)
        return new

    def _keep(self, proxy: Location | None, listing: Listing) -> None:
        self._listings[proxy] = listing
        if self._forget:
            self._forget.cancel()
        self._forget = asyncio.get_running_loop().call_later(FOLLOW_SECONDS, self._listings.clear)

    def _entry(self, report: UpstreamReport, proxy: Location | None) -> _Backend:
        pool = self._view.derive(pool_of, report.upstream, report.gateway)
        entry = _whole(pool) if proxy is None else _in_use(self._view, report, pool, proxy)
        entry.name = report.upstream.name
        entry.gateway = report.gateway.path if report.gateway else ""
        entry.routes = tuple(f"{route.kind}/{route.path}" for route in report.routes)
        return entry


def _whole(pool: Pool) -> _Backend:
    primaries, backups = roles(pool)
    endpoints = [endpoint for primary in primaries for endpoint in _ready(primary).endpoints]
    return _Backend(str(pool.primary.name), endpoints, backups=tuple(map(_ready, backups)))


def _ready(backend: Backend) -> _Backend:
    endpoints = [
        _Endpoint(e.address, e.port, e.location.zone) for e in backend.endpoints if e.ready
    ]
    return _Backend(str(backend.name), endpoints)


def _in_use(view: View, report: UpstreamReport, pool: Pool, proxy: Location) -> _Backend:
    priorities = priorities_shown(view, report.upstream, report.gateway, proxy)
    parts = [part for priority in priorities[:1] for part in priority.parts if part.share]
    total = sum(part.share for part in parts)
    endpoints = [
        _Endpoint(
            e.address, e.port, e.location.zone, round(part.share / total / len(part.endpoints), 6)
        )
        for part in parts
        for e in part.endpoints
    ]
    found = serving_status(pool, priorities, proxy)
    return _Backend(str(pool.primary.name), endpoints, tier=found.serving, reason=found.reason)
