"""How much traffic Services have, as a person's records or a Prometheus tell it."""

from msgspec import Struct

SECONDS_A_MONTH = 730 * 3600  # a twelfth of a year, as clouds bill it
GB = 1e9  # bytes, as clouds bill them


class Usage(Struct, frozen=True):
    """Both directions together, between a Service and its clients in one place."""

    service: str  # as its source spells it. `NAMESPACE/*` is all the Services there together
    gb_per_month: float
    zone: str = ""  # of the clients; if unknown, their Node may tell
    node: str = ""
    origin: str = ""  # the line of a file
    crosses_zones: bool | None = None  # where the source tells


class Records(Struct, frozen=True, cache_hash=True):
    """What one source says. Sources may count the same bytes, so they are never added up."""

    source: str
    usage: tuple[Usage, ...]
    rough: bool = False  # used only for Services that no other source knows
    caveat: str = ""
    gaps: tuple[Usage, ...] = ()  # rows that have no figure


class UsageError(Exception):
    """Records that cannot be read. The message names the place and the cause."""
