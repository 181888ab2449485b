"""Where a backend's requests come from."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from xds.model.location import Location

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


class Census(Struct, frozen=True):
    """An input: how many proxies are connected from each zone.

    With the key `(Ref of a Service,)`, those that take its endpoints. With an empty key, those of
    which that is not known, and `reporting`.
    """

    proxies: ByZone
    reporting: bool = False  # so a backend with no measured demand is idle, not unmeasured


class DemandFault:
    """An input that is never set. An assignment reads the key `(BackendName, error)` to make
    known that it had to be computed without demand.
    """
