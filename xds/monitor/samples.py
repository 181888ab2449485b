"""The latest load reports of all replicas, route by route."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import astuple

from xds.graph.view import View
from xds.load.demand import LiveDemand
from xds.model.location import Location
from xds.model.ref import Ref
from xds.model.traffic import Load
from xds.monitor.monitor import BackendMonitor
from xds.monitor.pacing import paced
from xds.monitor.path_load import Path
from xds.monitor.watchlist import Key
from xds.translate.backends.services import service_upstream
from xds.translate.clusters.layout import MEMBER_MARK

_NOUGHT = 1e-5


@dataclass(slots=True)
class Sample:
    loads: dict[Path, Load] = field(default_factory=dict)
    sources: set[Location] = field(default_factory=set)


async def samples(view: View, demand: LiveDemand, monitor: BackendMonitor) -> dict[Key, Sample]:
    found: defaultdict[Key, Sample] = defaultdict(Sample)
    name = monitor.names.name
    async for cluster in paced(demand.clusters()):
        for line, load in demand.loads(cluster).items():
            flow, sample = line.flow, found[_key(view, monitor, cluster, line.gateway)]
            path = Path(name(flow.source), flow.backend, name(flow.destination), line.priority)
            sample.loads[path] = sample.loads.get(path, Load()) + _rounded(load)
            sample.sources.add(flow.source)
    return found


def _rounded(load: Load) -> Load:
    """Rounds to 0 what is left over when the store adds reports and takes them out again."""
    return Load(*[value if value > _NOUGHT else 0 for value in astuple(load)])


def _key(view: View, monitor: BackendMonitor, cluster: str, gateway: Ref | None) -> Key:
    """Finds the key of the report on a cluster, or on the whole of which it is a member."""
    key = cluster.partition(MEMBER_MARK)[0], gateway
    if key in monitor.reports:
        return key
    # A Service's port can be asked for by its name, and most Gateways share one report on it.
    service = view.derive(service_upstream, cluster)
    name = str(service.primary) if service else cluster
    return name, gateway if (name, gateway) in monitor.reports else None
