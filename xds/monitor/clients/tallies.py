"""Sums log entries by upstream and zone. A proxy is believed only about its own Gateway."""

from collections import Counter
from collections.abc import Hashable, Iterable

from msgspec import Struct

from xds.graph.cell import Cells, Held
from xds.graph.view import View
from xds.model.backend import BackendName
from xds.model.evidence import PodSample, Sample
from xds.model.location import Location
from xds.model.pod_limits import Pod
from xds.model.ref import Ref
from xds.model.results import Batch, Key, Logged, Tally, Unreported
from xds.monitor.zones import ZoneNames
from xds.protocol.access_logs import Cause, Entry
from xds.resources.clusters import whole_upstream
from xds.translate.backends.demand import zone_of
from xds.translate.backends.pools import pool_of
from xds.translate.gateway.gateways import our_gateways

_MOST_UNKNOWN = 8  # names that are looked up in vain, in one message
_LONGEST_NAME = 1024
MOST_PODS = 8  # that are named for one upstream and zone


class _Pod(Struct, frozen=True, gc=False):
    backend: BackendName
    label: str  # of the backend
    zone: Location
    name: str


class _Target(Struct, frozen=True):
    key: Key
    primary: str
    pods: dict[Pod, _Pod]


class Tallies:
    def __init__(self, cells: Cells, names: ZoneNames) -> None:
        self._cells, self._names = cells, names
        self._targets: dict[Key, Held[_Target | None]] = {}
        self._used: set[Key] = set()
        self._logged: dict[tuple[Key, str], Logged] = {}
        self._unreported: Counter[tuple[str, BackendName, Location, Pod, bool]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._logged)

    def add(self, proxy: str, gateway: Ref, source: str, entries: Iterable[Entry]) -> None:
        if gateway not in self._cells.derive(our_gateways):
            return
        nowhere, unknown = _Target(("", gateway), "", {}), set[str]()
        for entry in entries:
            target = None
            if entry.cluster and entry.cluster not in unknown:
                target = self._target((entry.cluster, gateway), len(unknown) < _MOST_UNKNOWN)
                if target is None:
                    unknown.add(entry.cluster)
            if target or entry.cause:
                self._count(proxy, target or nowhere, source, entry)

    def take(self) -> Batch:
        """What has been added since the last call."""
        unreported = [
            # A load report has counted a response that is cut, but no connection that fails.
            Unreported(proxy, backend, PodSample(zone, pod, Sample(count * tcp, count), 0))
            for (proxy, backend, zone, pod, tcp), count in self._unreported.items()
        ]
        batch = Batch(list(self._logged.values()), unreported)
        self._logged, self._unreported = {}, Counter()
        return batch

    def release_unused(self) -> None:
        """Lets go of the clusters that no entry has named since the last call."""
        for key in self._targets.keys() - self._used:
            self._cells.release(self, self._targets.pop(key))
        self._used.clear()

    def changed(self, tag: Hashable) -> None:
        """A held target is read when it is needed."""

    def _target(self, key: Key, look_up: bool) -> _Target | None:
        held = self._targets.get(key)
        if held is None:
            if not look_up or len(key[0]) > _LONGEST_NAME:
                return None
            held = self._cells.hold(self, key, _find_target, *key)
            if held.value is None:
                self._cells.release(self, held)
                return None
            self._targets[key] = held
        self._used.add(key)
        return held.value

    def _count(self, proxy: str, target: _Target, source: str, entry: Entry) -> None:
        logged = self._logged.get((target.key, source))
        if logged is None:
            logged = Logged(target.key, target.primary, source, Tally())
            self._logged[target.key, source] = logged
        tally, count = logged.tally, entry.requests
        pod = target.pods.get(entry.pod) if entry.pod else None
        zone = self._names.name(pod.zone) if pod else ""
        tally.requests += count
        tally.sampled |= entry.sampled
        tally.attempts += count * entry.attempts
        if entry.milliseconds is not None:
            tally.timed += entry.weight
            tally.milliseconds += entry.weight * entry.milliseconds
        if zone and source:
            logged.local += count * (zone == source)
            logged.crossing += count * (zone != source)
        if entry.bytes and target.primary:
            by_zone = logged.bytes.setdefault(pod.label if pod else target.primary, {})
            by_zone[zone] = by_zone.get(zone, 0) + entry.bytes
        if not entry.cause:
            return
        if count:
            tally.failures += count
            tally.causes[entry.cause] = tally.causes.get(entry.cause, 0) + count
        if pod and entry.pod:
            if len(logged.pods) < MOST_PODS:
                logged.pods[pod.name] = entry.cause
            # Envoy reports a gRPC stream that is cut as an error.
            cut = entry.cause == Cause.CUT and not target.key[0].startswith("grpc/")
            if cut or (entry.tcp and entry.cause == Cause.NO_CONNECTION):
                self._unreported[proxy, pod.backend, pod.zone, entry.pod, entry.tcp] += round(count)


def _find_target(view: View, cluster: str, gateway: Ref | None) -> _Target | None:
    upstream = whole_upstream(view, gateway, cluster) if gateway else None
    if upstream is None:
        return None
    pods = {
        (e.address, e.port): _Pod(backend.name, label, zone_of(e.location), e.name or str(e))
        for backend in reversed(view.derive(pool_of, upstream, gateway).backends)
        for label in [str(backend.name)]
        for e in backend.endpoints
    }
    return _Target((upstream.name, gateway), str(upstream.primary), pods)
