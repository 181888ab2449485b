"""Where a backend's requests come from."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from xds.model.location import Location
from xds.model.ref import Ref

# By region and zone, in order. The empty location stands for an unknown zone.
ByZone = tuple[tuple[Location, float], ...]


class Basis(StrEnum):
    """What demand is known from, the strongest first."""

    POLICY = "policy"
    MEASURED = "measured"
    PROXIES = "proxies"
    EQUAL = "equal"


class Demand(Struct, frozen=True):
    """As an input it is what proxies measured, and its key is `(Ref of the Service,)`."""

    basis: Basis
    # Shares of all requests, which together add up to 1. Balanced routes count where they start,
    # and the others where they land, since we do not move them.
    offered: ByZone
    background: ByZone = ()
    rate: float = 0  # of all requests, a second; 0 unless measured
    # Where open streams are counted in the shares, the same of requests alone.
    without_streams: "Demand | None" = None

    @classmethod
    def of(
        cls,
        basis: Basis,
        offered: Mapping[Location, float],
        background: Mapping[Location, float] | None = None,
    ) -> "Demand":
        """From amounts in any one unit, which is requests a second if they are measured."""
        background = background or {}
        total = sum(sorted([*offered.values(), *background.values()]))

        def shares(amounts: Mapping[Location, float]) -> ByZone:
            return tuple((zone, x / total) for zone, x in sorted(amounts.items()) if x > 0)

        rate = total if basis is Basis.MEASURED else 0
        return cls(basis, shares(offered), shares(background), rate)


class ProxyCounts(Struct, frozen=True):
    """An input, with the key `(Ref of a Service,)`: the proxies that take its endpoints."""

    proxies: ByZone


class ServicesInUse(Struct, frozen=True):
    """An input with an empty key: the Services whose endpoints a proxy of some replica takes."""

    services: frozenset[Ref]


class ProxyGroup(Struct, frozen=True):
    """Proxies that take the assignments of the same Services, counted by zone."""

    services: tuple[Ref, ...]
    proxies: tuple[tuple[Location, Annotated[float, Meta(ge=1, le=1e9)]], ...]


class LoadIsReported(Struct, frozen=True):
    """An input with an empty key. While it is there, a backend with no measured demand is idle."""


class DemandFault:
    """An input that is never set. An assignment reads the key `(BackendName, error)` to make
    known that it had to be computed without demand.
    """
