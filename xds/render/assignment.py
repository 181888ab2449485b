"""Priorities as a ClusterLoadAssignment. This is the hot path, so it joins bytes."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import lru_cache
from math import gcd

from xds.model.backend import locality_sub_zone
from xds.model.pod_limits import Pod
from xds.model.priority import Priority
from xds.model.resource import Resource, version_of
from xds.render.access_log import Labeller
from xds.render.wire import integer, nested, text

# What the endpoint weights of an uneven priority add up to: fine-grained, and far inside 32 bits.
_WEIGHT_SCALE = 1_000_000
_HEALTHY = integer(2, 1)  # the health_status of an LbEndpoint


def assignment(
    name: str,
    priorities: Sequence[Priority],
    overprovisioning_factor: int,
    labels: Labeller | None = None,
    released: Container[Pod] = (),
) -> Resource:
    """`released` are the endpoints that sessions must leave."""
    fields = [text(1, name)]
    for number, priority in enumerate(priorities):
        fields += _localities(priority, number, labels, released)
    fields.append(_policy(overprovisioning_factor))
    body = b"".join(fields)
    return Resource(name, version_of(body), body)


def placeholder(name: str) -> Resource:
    """Envoy ignores the removal of an assignment, so what does not exist is sent empty."""
    body = text(1, name)
    return Resource(name, version_of(body), body, placeholder=True)


def endpoint_weights(priority: Priority) -> list[int]:
    """The weight of each endpoint of each part."""
    if len(priority.parts) == 1:
        return [1]
    scale = _WEIGHT_SCALE / sum(part.share for part in priority.parts)
    weights = [max(1, round(part.share * scale / len(part.endpoints))) for part in priority.parts]
    divisor = gcd(*weights)
    return [weight // divisor for weight in weights]


def _localities(
    priority: Priority, number: int, labels: Labeller | None, released: Container[Pod]
) -> list[bytes]:
    """Locality and endpoint weights agree: gRPC reads only the first, plain clusters the second."""
    members: dict[tuple[str, str, str], list[bytes]] = {}
    totals: dict[tuple[str, str, str], int] = {}
    for part, weight in zip(priority.parts, endpoint_weights(priority), strict=True):
        backend = str(part.backend)
        label = _socket_match(backend) if part.backup else b""
        placed: defaultdict[tuple[str, str, str], list[bytes]] = defaultdict(list)
        for e in part.endpoints:
            where = e.location
            metadata = labels(part.backend, where.zone, number) if labels else b""
            if released and (e.address, e.port) in released:
                metadata += _HEALTHY
            placed[where.region, where.zone, where.sub_zone].append(
                _endpoint(e.address, e.port, weight, metadata)
            )
        for (region, zone, sub_zone), encoded in placed.items():
            # The same in every mode, because a change of locality closes connections.
            key = (region, zone, locality_sub_zone(backend, sub_zone))
            members.setdefault(key, [label]).extend(encoded)
            totals[key] = totals.get(key, 0) + weight * len(encoded)
    return [
        nested(2, b"".join([_locality(*key), *members[key], _rank(totals[key], number)]))
        for key in sorted(members)
    ]


@lru_cache(maxsize=64)
def _policy(overprovisioning_factor: int) -> bytes:
    return nested(4, nested(3, integer(1, overprovisioning_factor)))


@lru_cache(maxsize=1 << 14)
def _locality(region: str, zone: str, sub_zone: str) -> bytes:
    return nested(1, text(1, region) + text(2, zone) + text(3, sub_zone))


@lru_cache(maxsize=1 << 12)
def _socket_match(backend: str) -> bytes:
    """A locality's metadata, which lets a cluster give a backup other TLS than its primary."""
    fields = nested(1, text(1, "backend") + nested(2, text(3, backend)))
    return nested(9, nested(1, text(1, "envoy.transport_socket_match") + nested(2, fields)))


@lru_cache(maxsize=1 << 10)
def _rank(weight: int, priority: int) -> bytes:
    return nested(3, integer(1, weight)) + integer(5, priority)


@lru_cache(maxsize=1 << 15)
def _endpoint(address: str, port: int, weight: int, metadata: bytes) -> bytes:
    """An LbEndpoint. Port 0 marks the path of a Unix socket."""
    where = nested(1, text(2, address) + integer(3, port)) if port else nested(2, text(1, address))
    return nested(2, nested(1, nested(1, where)) + metadata + nested(4, integer(1, weight)))
