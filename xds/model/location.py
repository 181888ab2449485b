"""Where a proxy or an endpoint is."""

from enum import StrEnum

from msgspec import Struct


class Location(Struct, frozen=True, order=True, cache_hash=True):
    """Where a proxy or an endpoint is. An empty part is unknown, and matches nothing."""

    region: str = ""
    zone: str = ""
    sub_zone: str = ""
    node: str = ""


class Level(StrEnum):
    """How near two locations can be, nearest first."""

    NODE = "Node"
    SUB_ZONE = "SubZone"
    ZONE = "Zone"
    REGION = "Region"
