"""What is known of a Gateway's proxies, and how the server runs them."""

from typing import Literal

from msgspec import Struct

from xds.model.address import Address
from xds.model.status import Address as StatusAddress

ADMIN_PORT = 19000
STATUS_PORT = 19001

# What a proxy's status port shows: the Gateway's totals, a few series for each backend too, or all.
Stats = Literal["gateway", "backends", "all"]


class Provisioning(Struct, frozen=True):
    server: Address  # where the proxies that we run find us


class FleetState(Struct, frozen=True):
    """What we last wrote and saw of a Gateway's fleet: an input, by namespace and name."""

    ready: bool = False  # some pod is
    addresses: tuple[StatusAddress, ...] = ()
    failure: str = ""  # why the objects are not as they should be


class Acceptance(Struct, frozen=True):
    """Whether a Gateway's proxies accepted its configuration: an input, by namespace and name."""

    accepted: frozenset[str] = frozenset()  # the names of listeners that some proxy holds
    rejected: dict[str, str] = {}  # those that some proxy refused, with its message

    def __or__(self, other: "Acceptance") -> "Acceptance":
        return Acceptance(self.accepted | other.accepted, other.rejected | self.rejected)


class AcceptanceKnown(Struct, frozen=True):
    """An input with an empty key, which says that a Gateway with no Acceptance has no proxy."""
