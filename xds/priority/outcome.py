"""What priorities do to traffic: how much crosses zones, and how hot the hottest pod runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from xds.model.backend import Endpoint, Pool
from xds.model.location import Level, Location
from xds.model.priority import Priority
from xds.priority.groups import shares


class Outcome(Struct, frozen=True):
    cross_zone_share: float  # of all requests
    hottest_pod: float  # against the mean of the ready pods of the backends that serve
    unserved_share: float


# Each proxy's location, its share of the demand, and its priorities. All goes to priority 0.
Sent = Iterable[tuple[Location, float, tuple[Priority, ...]]]


def outcome(pool: Pool, proxies: Sent) -> Outcome:
    proxies = list(proxies)
    unserved = sum(demand for _, demand, priorities in proxies if not priorities) or 0.0
    load = loads(proxies)
    if not load:
        return Outcome(0, 0, unserved)
    crossing = sum(
        (x for at, e, x in _flows(proxies) if not shares(Level.ZONE, at, e.location)), 0.0
    )
    serving = {
        part.backend for _, _, priorities in proxies if priorities for part in priorities[0].parts
    }
    endpoints = (e for b in pool.backends if b.name in serving for e in b.endpoints if e.ready)
    pods = {*load, *((e.address, e.port) for e in endpoints)}
    return Outcome(crossing, max(load.values()) * len(pods) / sum(load.values()), unserved)


def loads(proxies: Sent) -> dict[tuple[str, int], float]:
    """The share of all requests that each address gets."""
    load: dict[tuple[str, int], float] = defaultdict(float)
    for _, endpoint, share in _flows(proxies):
        load[endpoint.address, endpoint.port] += share
    return load


def _flows(proxies: Sent) -> Iterator[tuple[Location, Endpoint, float]]:
    for proxy, demand, priorities in proxies:
        parts = priorities[0].parts if priorities else ()
        total = sum(part.share for part in parts)
        for part in parts:
            each = demand * part.share / total / len(part.endpoints)
            yield from ((proxy, endpoint, each) for endpoint in part.endpoints)
