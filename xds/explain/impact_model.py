"""What a drain would do to each backend. The JSON of these values is the answer of `/drain`."""

from typing import Annotated

from msgspec import Meta, Struct


class Proposal(Struct, frozen=True, kw_only=True):
    zone: str
    region: str = ""
    percent: Annotated[int, Meta(ge=1, le=100)] = 100
    namespaces: tuple[str, ...] = ()
    proxies: bool = True


class Impact(Struct, frozen=True):
    backend: str
    in_zone: int  # ready endpoints
    elsewhere: int
    measured: bool  # its demand is from load reports
    growth: float  # the load on its pods elsewhere, against today's highest
    requests_per_second: float | None  # on its hottest pod afterwards, if measured
    objection: str  # why the other zones cannot carry it; empty if they can
    stays: str = ""  # why the drain leaves its traffic where it is, which does no harm


class Assessment(Struct, frozen=True):
    backends: tuple[Impact, ...]  # those that are served, with ready endpoints in the zone
    proxies: tuple[Impact, ...] = ()  # likewise, of each Gateway
