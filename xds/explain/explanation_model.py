"""What a proxy gets and why, in plain values. Their JSON is the output of `explain -o json`."""

from msgspec import Struct

from xds.model.demand import Basis
from xds.model.location import Location
from xds.model.policy import Mode


class Question(Struct, frozen=True, kw_only=True):
    backend: str = ""  # empty for all
    gateway: str = ""
    region: str = ""
    zone: str = ""
    sub_zone: str = ""
    node: str = ""


class Member(Struct, frozen=True):
    address: str
    port: int
    zone: str


class Group(Struct, frozen=True):
    backend: str
    backup: bool
    share: float  # of its priority's traffic, split evenly among its endpoints
    reason: str
    decided_by: str
    endpoints: tuple[Member, ...]


class ExplainedPriority(Struct, frozen=True):
    priority: int
    groups: tuple[Group, ...]


class ZoneShare(Struct, frozen=True):
    region: str
    zone: str
    share: float


class DemandUsed(Struct, frozen=True):
    backend: str
    source: Basis
    described: str
    requests_per_second: float | None
    zones: tuple[ZoneShare, ...]
    other_routes: tuple[ZoneShare, ...]  # those that are not Balanced, by where they land


class DrainShown(Struct, frozen=True):
    backend: str
    region: str
    zone: str
    percent: float
    automatic: bool
    enforced: bool  # false if it is only observed
    moves: bool  # false too if no other zone can serve
    decided_by: str
    evidence: str
    until: str | None  # None for an automatic drain that lasts until it recovers
    described: str
    node: str = ""  # if an automatic drain is of one Node of the zone,
    pod: str = ""  # or of one pod


class ClientResults(Struct, frozen=True):
    """What a running server has lately measured, at the proxies of every zone."""

    requests_per_second: float
    failing: float  # a share
    milliseconds: float | None
    causes: tuple[str, ...]  # the likely ones


class Explained(Struct, frozen=True):
    name: str  # of the cluster and its assignment
    owner: str  # the route, or empty for a Service port
    gateway: str
    mode: Mode
    mode_decided_by: str
    priorities: tuple[ExplainedPriority, ...]
    demand: tuple[DemandUsed, ...]
    notes: tuple[str, ...]
    drains: tuple[DrainShown, ...] = ()
    clients: ClientResults | None = None


class Explanation(Struct, frozen=True, omit_defaults=True):
    location: Location
    backends: tuple[Explained, ...]
    warnings: tuple[str, ...]
    assignments: tuple[bytes, ...] = ()  # as sent, and only on request
