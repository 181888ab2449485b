"""Which flow a line of a load report belongs to. Nothing that a reporter invents is kept."""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

from msgspec import Struct

from xds.graph.cell import Cells, Held
from xds.graph.view import Change, View
from xds.kube.route import is_l4
from xds.load.loop.limiter import Terms
from xds.model.backend import BackendName, backend_in
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.proxy import Audience
from xds.model.ramp import Measured
from xds.model.traffic import Flow, Reading
from xds.resources.catalog import upstream_for
from xds.resources.clusters import dns_upstream_named
from xds.translate.backends.demand import zone_of
from xds.translate.backends.drains import under_control
from xds.translate.backends.pools import pool_of
from xds.translate.envoy_gateway.clusters import carries_connections
from xds.translate.locations import locate, vouched_for

MAX_STRANGE_ZONES = 32  # zones of proxies that no Node is in; further ones count as unknown
_MAX_LABEL = 63
_MAX_UNKNOWN_NAMES = 100  # in one report, whose remainder is then ignored
_MAX_CACHED_FLOWS = 1024  # of one cluster

_Key = tuple[Audience, str]  # a reader and the name of an assignment


class _Target(Struct, frozen=True):
    name: BackendName
    balanced: bool
    zones: frozenset[Location]
    terms: Terms | None  # None if the control loop leaves it alone
    ramps: bool  # it is served by EDS, where a step costs no connection
    answers: bool


class _Cluster(Struct):
    targets: Held[dict[str, _Target]]
    flows: dict[tuple[Location, Location], Flow]  # by source zone and reported locality
    backends: list[BackendName]  # those under which it is indexed
    used: bool = True


class Attribution:
    """Follows each cluster that is reported on, so that a report looks nothing up in the graph."""

    def __init__(self, view: View) -> None:
        self._cells = cast("Cells", view)
        self._strange_zones: dict[Location, bool] = {}  # whether used since the last refresh
        self._vouched: set[Location] = set()
        self._clusters: dict[_Key, _Cluster] = {}
        self._by_backend: dict[BackendName, dict[_Key, _Target]] = {}
        self._measured: set[BackendName] = set()
        self._moved: set[BackendName] = set()

    def refresh(self) -> None:
        """Lets go of the clusters and zones that no report has named since the last call."""
        self._strange_zones = {zone: False for zone, used in self._strange_zones.items() if used}
        self._vouched.clear()
        for key, cluster in list(self._clusters.items()):
            if not cluster.used:
                self._unindex(key, self._clusters.pop(key))
                self._cells.release(self, cluster.targets)
            cluster.used = False

    def source(self, stated: Location) -> Location:
        """The zone of a proxy, from a bounded set."""
        zone = zone_of(self._cells.derive(locate, stated))
        if zone in self._strange_zones:
            self._strange_zones[zone] = True
            return zone
        if zone in self._vouched or self._cells.derive(vouched_for, zone):
            self._vouched.add(zone)
            return zone
        too_long = max(len(zone.zone), len(zone.region)) > _MAX_LABEL
        if too_long or len(self._strange_zones) >= MAX_STRANGE_ZONES:
            return Location()
        self._strange_zones[zone] = True
        return zone

    def flows(
        self, audience: Audience, readings: Iterable[Reading]
    ) -> Iterator[tuple[Flow, Reading]]:
        """Only for assignments that the audience may read, and backends that are in them."""
        source = self.source(audience.location)
        reader = Audience(audience.gateway, namespaces=audience.namespaces)
        unknown: set[str] = set()
        for reading in readings:
            if not reading.locality.sub_zone:  # another control plane's, since ours name a backend
                continue
            name = reading.assignment
            cluster = self._clusters.get((reader, name))
            if cluster is None and name not in unknown:
                cluster = self._follow((reader, name))
            if cluster is None:
                unknown.add(name)
                if len(unknown) > _MAX_UNKNOWN_NAMES:
                    return
                continue
            cluster.used = True
            where = (source, reading.locality)
            if flow := cluster.flows.get(where) or _flow(cluster, *where):
                yield flow, reading

    def terms(self, backend: BackendName) -> Terms | None:
        """Where routes differ, those of one that allows traffic to be moved."""
        found = [each.terms for each in self._by_backend.get(backend, {}).values() if each.terms]
        return max(found, key=lambda terms: terms.enforced, default=None)

    def measured(self, wall_clock: float) -> Iterator[Change]:
        """The backends that reports have begun or ceased to name, since the last call."""
        moved, self._moved = self._moved, set()
        for name in moved:
            present = any(each.ramps for each in self._by_backend.get(name, {}).values())
            if present != (name in self._measured):
                (self._measured.add if present else self._measured.remove)(name)
                yield Change(Measured, (name,), Measured(wall_clock) if present else None)

    def changed(self, tag: Hashable) -> None:
        key = cast("_Key", tag)
        cluster = self._clusters[key]
        cluster.flows.clear()
        self._unindex(key, cluster)
        self._index(key, cluster)

    def _follow(self, key: _Key) -> _Cluster | None:
        held = self._cells.hold(self, key, _targets, *key)
        if not held.value:
            self._cells.release(self, held)
            return None
        cluster = self._clusters[key] = _Cluster(held, {}, [])
        self._index(key, cluster)
        return cluster

    def _index(self, key: _Key, cluster: _Cluster) -> None:
        targets = cluster.targets.value.values()
        cluster.backends = [target.name for target in targets]
        self._moved.update(cluster.backends)
        for target in targets:
            self._by_backend.setdefault(target.name, {})[key] = target

    def _unindex(self, key: _Key, cluster: _Cluster) -> None:
        self._moved.update(cluster.backends)
        for name in cluster.backends:
            del self._by_backend[name][key]
            if not self._by_backend[name]:
                del self._by_backend[name]


def _flow(cluster: _Cluster, source: Location, locality: Location) -> Flow | None:
    target = backend_in(locality.sub_zone, cluster.targets.value)
    if target is None:
        return None
    zone = zone_of(locality)
    destination = zone if zone in target.zones else Location()
    judged = target.terms is not None
    flow = Flow(target.name, source, destination, target.balanced, judged, target.answers)
    if len(cluster.flows) < _MAX_CACHED_FLOWS:
        cluster.flows[source, locality] = flow
    return flow


def _targets(view: View, reader: Audience, assignment: str) -> dict[str, _Target]:
    """By the name that they have in a locality."""
    by_eds = upstream_for(view, reader, assignment)
    upstream = by_eds or dns_upstream_named(view, reader, assignment)
    if upstream is None:
        return {}
    of_requests = not (is_l4(upstream.owner) or carries_connections(upstream.name))
    return {
        str(backend.name): _Target(
            backend.name,
            by_eds is not None and backend.policy.mode is Mode.BALANCED,
            frozenset(map(zone_of, {endpoint.location for endpoint in backend.endpoints})),
            Terms(backend) if by_eds and under_control(backend) else None,
            by_eds is not None and not any(e.named for e in backend.endpoints),
            of_requests,
        )
        for backend in view.derive(pool_of, upstream, reader.gateway).backends
    }
