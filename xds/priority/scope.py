"""The part of a proxy's location that a pool's policies read."""

from xds.model.backend import Pool
from xds.model.location import Level, Location
from xds.model.policy import Mode


def levels_read(pool: Pool) -> frozenset[Level]:
    read: set[Level] = set()
    for backend in pool.backends:
        match backend.policy.mode:
            case Mode.DISABLED:
                pass
            case Mode.NODE_LOCAL:
                read |= {Level.NODE, Level.ZONE}  # the zone says where a proxy with no pod is
            case Mode.HINTS:
                read.add(Level.ZONE)
                if any(e.node_hints for e in backend.endpoints):
                    read.add(Level.NODE)
            case _:
                read.update(backend.policy.levels)
    return frozenset(read)


def nodes_read(pool: Pool) -> frozenset[str]:
    """A proxy on any other Node gets the same priorities as one on no known Node."""
    endpoints = [e for backend in pool.backends for e in backend.endpoints]
    return frozenset(node for e in endpoints for node in (e.location.node, *e.node_hints) if node)


def narrow(proxy: Location, read: frozenset[Level]) -> Location:
    """Proxies that are equal after this get equal priorities, and so share one computation."""
    zoned = Level.ZONE in read or Level.SUB_ZONE in read
    return Location(
        proxy.region if zoned or Level.REGION in read else "",
        proxy.zone if zoned else "",
        proxy.sub_zone if Level.SUB_ZONE in read else "",
        proxy.node if Level.NODE in read else "",
    )
