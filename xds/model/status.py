"""What we say about objects. Each value encodes to the API's JSON, less the timestamps."""

from typing import Literal

from msgspec import Struct


class _Json(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Condition(_Json, frozen=True):
    type: str
    status: Literal["True", "False"]
    reason: str
    message: str
    observed_generation: int


class Feature(_Json, frozen=True):
    name: str


class GatewayClassStatus(_Json, frozen=True):
    conditions: tuple[Condition, ...]
    supported_features: tuple[Feature, ...]


class GroupKind(_Json, frozen=True):
    group: str
    kind: str


class ListenerStatus(_Json, frozen=True):
    name: str
    supported_kinds: tuple[GroupKind, ...]
    attached_routes: int
    conditions: tuple[Condition, ...]


class Address(_Json, frozen=True):
    type: str
    value: str


class GatewayStatus(_Json, frozen=True):
    addresses: tuple[Address, ...]
    conditions: tuple[Condition, ...]
    listeners: tuple[ListenerStatus, ...]
    attached_listener_sets: int | None = None


class ListenerSetStatus(_Json, frozen=True):
    conditions: tuple[Condition, ...]
    listeners: tuple[ListenerStatus, ...]


class Reference(_Json, frozen=True):
    group: str
    kind: str
    name: str
    namespace: str = ""
    section_name: str = ""
    port: int | None = None


class ParentStatus(_Json, frozen=True):
    parent_ref: Reference
    controller_name: str
    conditions: tuple[Condition, ...]


class RouteStatus(_Json, frozen=True):
    parents: tuple[ParentStatus, ...]  # ours only: other controllers have entries of their own


class AncestorStatus(_Json, frozen=True):
    ancestor_ref: Reference
    controller_name: str
    conditions: tuple[Condition, ...]


class PolicyStatus(_Json, frozen=True):
    ancestors: tuple[AncestorStatus, ...]  # ours only


class ZoneDrainStatus(_Json, frozen=True):
    conditions: tuple[Condition, ...]
    # The backends whose traffic left, and those that no other zone can serve. The lists are cut
    # short. All are None once the drain is over, which leaves its record as it was.
    moved_count: int | None = None
    moved: tuple[str, ...] | None = None
    stranded_count: int | None = None
    stranded: tuple[str, ...] | None = None
    # What became of each Gateway's proxies in the zone.
    proxies: tuple[str, ...] | None = None


Status = (
    GatewayClassStatus
    | GatewayStatus
    | ListenerSetStatus
    | RouteStatus
    | PolicyStatus
    | ZoneDrainStatus
)
