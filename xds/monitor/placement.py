"""Keeps the desired pods of each Service up to date, and the same on every replica."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Mapping

from msgspec import Struct

from xds.graph.view import View
from xds.load.demand import LiveDemand
from xds.model.ref import Ref
from xds.monitor.desired_pods import Placed, Pods, Rates, for_capacity, for_total
from xds.monitor.monitor import BackendMonitor
from xds.monitor.pacing import paced
from xds.peers.questions import Questions
from xds.translate.backends.demand import zones_with_nodes

TICK = 5.0  # seconds
_WINDOW = 12  # ticks over which demand is averaged
_TOPIC = "placement"
_PEER_TIMEOUT = 2  # seconds


class _Decided(Struct):
    since: float  # when the replica started. The oldest decides for all.
    services: dict[str, Placed]  # by namespace/name


class _Supply(Struct):
    ready: Pods
    capacity: float  # of a pod, or 0 if no policy states it


class Placement:
    def __init__(
        self, view: View, demand: LiveDemand, monitor: BackendMonitor, peers: Questions
    ) -> None:
        self.services: dict[str, Placed] = {}
        self._view, self._demand, self._monitor, self._peers = view, demand, monitor, peers
        self._since = time.time()
        self._samples: deque[Mapping[Ref, Rates]] = deque(maxlen=_WINDOW)
        peers.answerers[_TOPIC] = self._answer

    def of(self, service: Ref) -> Placed | None:
        return self.services.get(service.path) if service.kind == "Service" else None

    async def run(self) -> None:
        while True:
            answers = await self._peers.ask(_TOPIC, {}, _Decided, _PEER_TIMEOUT)
            oldest = min(filter(None, answers), key=lambda each: each.since, default=None)
            # With no load reports nothing is known of demand, and the last decision stands.
            if reporting := self._demand.reporting:
                self._samples.append(await self._sample())
            if oldest and oldest.since < self._since:
                self.services = oldest.services
            elif reporting and len(self._samples) == _WINDOW:
                self.services = await self._decide()
            await asyncio.sleep(TICK)

    async def _answer(self, _: Mapping[str, str]) -> _Decided:
        return _Decided(self._since, self.services)

    async def _sample(self) -> Mapping[Ref, Rates]:
        rates: dict[Ref, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        async for flow, rate in paced(self._demand.rates().items()):
            zone = self._monitor.names.name(flow.source) if flow.source.zone else ""
            rates[flow.backend.ref][zone] += rate
        return rates

    async def _decide(self) -> dict[str, Placed]:
        name = self._monitor.names.name
        with_nodes = {name(zone) for zone in self._view.derive(zones_with_nodes)}
        decided = {}
        async for service, supply in paced((await self._supplies()).items()):
            last = self.of(service)
            # Before a Service's demand fills the window, its mean would ask for too few pods.
            if not (last or service in self._samples[0]):
                continue
            rates: dict[str, float] = defaultdict(float)
            for sample in self._samples:
                for zone, rate in sample.get(service, {}).items():
                    rates[zone] += rate / _WINDOW
            zones = _zones(supply.ready, rates, with_nodes, last)
            if zones and supply.capacity:
                decided[service.path] = for_capacity(last, rates, zones, supply.capacity, _WINDOW)
            elif zones and rates:
                decided[service.path] = for_total(last, rates, zones, sum(supply.ready.values()))
        return decided

    async def _supplies(self) -> dict[Ref, _Supply]:
        """The ports of a Service share its pods, and the lowest capacity among them counts."""
        found: dict[Ref, _Supply] = {}
        async for report in paced(self._monitor.monitored()):
            for backend in (each for each in report.backends if each.name.ref.kind == "Service"):
                supply = found.setdefault(backend.name.ref, _Supply({}, 0))
                for zone, count in backend.ready:
                    supply.ready[zone] = max(count, supply.ready.get(zone, 0))
                supply.capacity = min(filter(None, (supply.capacity, backend.capacity)), default=0)
        return found


def _zones(ready: Pods, rates: Rates, with_nodes: set[str], last: Placed | None) -> set[str]:
    """The zones to have pods in: those with pods or demand, and two if the cluster has them."""
    zones = {zone for zone, count in ready.items() if zone and count}
    zones |= with_nodes.intersection([*rates, *(last.pods if last else ())])
    return zones.union(sorted(with_nodes - zones)[: max(0, 2 - len(zones))])
