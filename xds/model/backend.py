"""Backends, their endpoints, and the order in which they stand in for each other."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from xds.model.location import Location
from xds.model.policy import Policy
from xds.model.ref import Ref

T = TypeVar("T")


class BackendName(Struct, frozen=True, cache_hash=True):
    """One port of a Service, by number or by name, or a Backend, whose port is 0."""

    ref: Ref
    port: int | str
    protocol: str = "TCP"

    def __lt__(self, other: "BackendName") -> bool:
        """Orders backends by name, although a port may be a number or a text."""
        return (self.ref, str(self)) < (other.ref, str(other))

    def __str__(self) -> str:
        port = f":{self.port}" if self.protocol == "TCP" else f":{self.port}/{self.protocol}"
        if self.ref.kind == "Service":
            return f"{self.ref.path}{port}"
        return f"{self.ref.kind.lower()}/{self.ref.path}{port if self.port else ''}"


class Endpoint(Struct, frozen=True, gc=False):
    address: str
    port: int  # 0 if the address is the path of a Unix socket
    location: Location = Location()
    ready: bool = True
    serving: bool = True
    terminating: bool = False
    hints: tuple[str, ...] = ()  # the zones that Kubernetes would have it serve
    named: bool = False  # the address is a host name
    node_hints: tuple[str, ...] = ()  # the Nodes that Kubernetes would have it serve
    name: str = ""  # of its pod

    def __str__(self) -> str:
        if not self.port:
            return f"unix:{self.address}"
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{host}:{self.port}"


class Backend(Struct, frozen=True):
    name: BackendName
    endpoints: tuple[Endpoint, ...]
    policy: Policy = Policy()
    weight: int = 1  # against the other backups of its tier


class Pool(Struct, frozen=True):
    """An upstream's backends: all that decides its assignment, but for the proxy's location."""

    primary: Backend
    backups: tuple[tuple[Backend, ...], ...] = ()  # tier by tier
    backups_origin: str = ""  # the object that named the backups
    by_dns: bool = False  # it is sent inside a cluster, and each change closes idle connections

    @property
    def backends(self) -> tuple[Backend, ...]:
        if not self.backups:
            return (self.primary,)
        return (self.primary, *(backup for tier in self.backups for backup in tier))


def variant(pool: Pool, change: Callable[[BackendName, Endpoint], Endpoint]) -> Pool:
    """The pool as it would be if its endpoints were otherwise."""

    def changed(backend: Backend) -> Backend:
        endpoints = tuple([change(backend.name, endpoint) for endpoint in backend.endpoints])
        return replace(backend, endpoints=endpoints)

    backups = tuple(tuple(map(changed, tier)) for tier in pool.backups)
    return replace(pool, primary=changed(pool.primary), backups=backups)


def locality_sub_zone(backend: str, sub_zone: str) -> str:
    """What an assignment puts in a locality's `sub_zone`, so that load reports name the backend."""
    return f"{backend}/{sub_zone}" if sub_zone else backend


def backend_in(label: str, backends: Mapping[str, T]) -> T | None:
    """Reads `locality_sub_zone` back. A sub-zone is a label's value, and so has no slash."""
    return backends.get(label) or backends.get(label.rpartition("/")[0])
