"""Requests as proxies report them."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from xds.model.backend import BackendName
from xds.model.location import Location

_Amount = Annotated[float, Meta(ge=1e-6, le=1e12)]


class Metric(StrEnum):
    """What Envoy measures of each answered request, by its name in a load report."""

    MILLISECONDS = "named_metrics.ms"  # until the response begins
    SENT = "named_metrics.tx"  # bytes
    RECEIVED = "named_metrics.rx"
    TRIES = "named_metrics.tries"


class Reading(Struct, frozen=True):
    """One line of a load report, as the proxy put it."""

    assignment: str
    locality: Location  # its sub_zone names the backend
    requests: int
    errors: int
    seconds: float


class Flow(Struct, frozen=True, cache_hash=True):
    """Requests from the proxies of one zone to a backend's endpoints in one zone."""

    backend: BackendName
    source: Location  # a region and a zone, empty where unknown
    destination: Location
    balanced: bool  # it comes by Balanced routes


class Summary(Struct, frozen=True):
    """What one replica's own proxies tell it, for the other replicas."""

    replica: str
    proxies: tuple[tuple[Location, _Amount], ...]
    reporting: bool
    rates: tuple[tuple[Flow, _Amount], ...]  # requests a second
