"""Which flow a line of a load report belongs to. Nothing that a reporter invents is kept."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from xds.graph.view import View
from xds.model.backend import BackendName, backend_in
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.proxy import Audience
from xds.model.traffic import Flow, Reading
from xds.resources.catalog import upstream_for
from xds.resources.clusters import dns_upstream_named
from xds.translate.demand import zone_of
from xds.translate.locations import locate, vouched_for
from xds.translate.pools import pool_of

MAX_STRANGE_ZONES = 32  # zones of proxies that no Node is in; further ones count as unknown
_MAX_LABEL = 63
_MAX_UNKNOWN_NAMES = 100  # in one report, whose remainder is then ignored


class _Target(Struct, frozen=True):
    name: BackendName
    balanced: bool
    zones: frozenset[Location]


class Attribution:
    def __init__(self, view: View) -> None:
        self._view = view
        self._strange_zones: set[Location] = set()
        self._vouched: set[Location] = set()
        self._targets: dict[tuple[Audience, str], dict[str, _Target]] = {}

    def refresh(self) -> None:
        """Forgets what was looked up. Holding it instead would slow every endpoint change."""
        self._vouched.clear()
        self._targets.clear()

    def _source(self, stated: Location) -> Location:
        """The zone of a proxy, from a bounded set."""
        zone = zone_of(self._view.derive(locate, stated))
        if zone in self._strange_zones:
            return zone
        if zone in self._vouched or self._view.derive(vouched_for, zone):
            self._vouched.add(zone)
            return zone
        too_long = max(len(zone.zone), len(zone.region)) > _MAX_LABEL
        if too_long or len(self._strange_zones) >= MAX_STRANGE_ZONES:
            return Location()
        self._strange_zones.add(zone)
        return zone

    def flows(
        self, audience: Audience, readings: Iterable[Reading]
    ) -> Iterator[tuple[Flow, Reading]]:
        """Only for assignments that the audience may read, and backends that are in them."""
        source = self._source(audience.location)
        reader = Audience(audience.gateway, namespaces=audience.namespaces)
        unknown: set[str] = set()
        for reading in readings:
            targets = {} if reading.assignment in unknown else self._in(reader, reading.assignment)
            if not targets:
                unknown.add(reading.assignment)
                if len(unknown) > _MAX_UNKNOWN_NAMES:
                    return
            if target := backend_in(reading.locality.sub_zone, targets):
                zone = zone_of(reading.locality)
                destination = zone if zone in target.zones else Location()
                yield Flow(target.name, source, destination, target.balanced), reading

    def _in(self, reader: Audience, assignment: str) -> dict[str, _Target]:
        targets = self._targets.get((reader, assignment))
        if targets is None:
            targets = self._view.derive(_targets, reader, assignment)
            if targets:
                self._targets[reader, assignment] = targets
        return targets


def _targets(view: View, reader: Audience, assignment: str) -> dict[str, _Target]:
    """By the name that they have in a locality."""
    by_eds = upstream_for(view, reader, assignment)
    upstream = by_eds or dns_upstream_named(view, reader, assignment)
    backends = pool_of(view, upstream, reader.gateway).backends if upstream else ()
    return {
        str(backend.name): _Target(
            backend.name,
            by_eds is not None and backend.policy.mode is Mode.BALANCED,
            frozenset(map(zone_of, {endpoint.location for endpoint in backend.endpoints})),
        )
        for backend in backends
    }
