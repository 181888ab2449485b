"""Zones, pods and proxies as arithmetic, around the server's own load reports and priorities."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import exp

import msgspec
import numpy as np

from tests.support import objects
from xds.graph.graph import Graph
from xds.load.demand import LiveDemand
from xds.model.drain import AutoDrains
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.traffic import Reading
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.resources.assignments import priorities_at
from xds.translate.backends.services import service_upstream

STEP = 0.5  # seconds
_WEB = "shop/web:80"
_SLOW = 4  # times the usual latency


@dataclass(frozen=True)
class Fault:
    """What ails the pods of some zones, or with `of_clients` the requests that start in them."""

    zones: tuple[int, ...] = ()
    failing: float = 0
    slower: float = 1
    hangs: bool = False
    strength: float = 1
    of_clients: bool = False
    start: float = 30
    end: float = 150


_NO_FAULT = Fault()


@dataclass(frozen=True)
class World:
    pods: tuple[int, ...] = (2, 2, 2)
    rates: tuple[float, ...] = (50, 50, 50)  # requests a second from each zone
    mode: str = "PreferZone"
    utilization: float = 0.5  # of the busiest pod, while all is well
    latency: float = 0.05
    failing: float = 0  # everywhere, always
    outliers: float = 0  # the share of requests that take 30 times as long
    swell: float = 0  # how far each zone's rate wanders, as a logarithm
    timeout: float = 2  # seconds until a client gives up
    timed: bool = True
    proxies: int = 1  # in each zone
    replicas: int = 1
    delay: float = 0  # until proxies have a new assignment
    fault: Fault = _NO_FAULT
    seconds: float = 200


@dataclass
class Trace:
    """An entry for each step."""

    requests: list[float] = field(default_factory=list)
    bad: list[float] = field(default_factory=list)  # failed or slow
    crossing: list[float] = field(default_factory=list)
    drained: list[list[dict[str, float]]] = field(default_factory=list)  # percents, by replica

    def share(self, amounts: list[float], start: float = 0, end: float = 1e9) -> float:
        span = slice(int(start / STEP), int(end / STEP))
        return sum(amounts[span]) / max(1, sum(self.requests[span]))

    def percents(self, zone: int) -> list[float]:
        return [replicas[0].get(f"zone-{zone}", 0) for replicas in self.drained]


class _Replica:
    def __init__(self, world: World, auto_drain: str) -> None:
        zones = [f"zone-{n}" for n in range(len(world.pods))]
        pods = [zone for zone, count in zip(zones, world.pods, strict=True) for _ in range(count)]
        endpoints = [objects.endpoint(f"192.0.2.{n}", zone) for n, zone in enumerate(pods)]
        self.graph = Graph(
            changes=objects.changes(
                *(objects.node(zone, zone) for zone in zones),
                objects.service("web"),
                objects.endpoint_slice("web", endpoints),
                objects.policy("Service", "web", mode=world.mode, autoDrain={"mode": auto_drain}),
            )
        )
        self.demand = LiveDemand(self.graph, lambda: None)
        self.exchange = Exchange(self.demand)
        upstream = service_upstream(self.graph, _WEB)
        self._tiers = [
            self.graph.hold(self, None, priorities_at, upstream, None, Location(zone=zone))
            for zone in zones
        ]
        self.drained: dict[str, float] = {}
        self.changed(None)

    def changed(self, _: object) -> None:
        """Works out which part of each zone's requests goes to each zone."""
        self.split = []
        for tiers in self._tiers:
            parts, shares = tiers.value[0].parts, defaultdict[int, float](float)
            total = sum(part.share for part in parts)
            for part in parts:
                for endpoint in part.endpoints:
                    zone = int(endpoint.location.zone.removeprefix("zone-"))
                    shares[zone] += part.share / total / len(part.endpoints)
            self.split.append(dict(shares))

    def tick(self, now: float) -> None:
        if changes := self.demand.tick(now):
            self.graph.apply(changes)
            self.graph.settle()
            found = self.graph.all(AutoDrains)
            self.drained = {d.zone.zone: d.percent for each in found for d in each.drains}

    def ask(self, peer: "_Replica", now: float) -> None:
        state = peer.exchange.answer(self.exchange.query(peer.exchange.replica, now), now)
        self.exchange.hear(msgspec.json.decode(msgspec.json.encode(state), type=State), now)


@dataclass
class _Counters:
    """Of one proxy for one zone, as Envoy keeps them."""

    issued: int = 0
    successes: int = 0
    errors: int = 0
    milliseconds: float = 0
    active: int = 0


class _Proxy:
    def __init__(self, zone: int, replica: _Replica, phase: int) -> None:
        self.zone, self.replica, self.phase = zone, replica, phase
        self.audience = Audience(location=Location(zone=f"zone-{zone}"))
        self.counters: dict[int, _Counters] = defaultdict(_Counters)
        self.splits = [replica.split[zone]]  # the last few, the newest last

    def readings(self, timed: bool) -> Iterator[Reading]:
        for zone, c in self.counters.items():
            answers = c.successes + c.errors
            if c.issued or answers or c.active:
                where = Location("", f"zone-{zone}", _WEB)
                timing = (answers, c.milliseconds) if timed else (0, 0)
                yield Reading(_WEB, where, c.issued, c.errors, 1, c.successes, c.active, 0, *timing)
            c.issued = c.successes = c.errors = c.milliseconds = 0


class Simulation:
    def __init__(self, world: World, auto_drain: str, seed: int) -> None:
        self._world, self._random = world, np.random.default_rng(seed)
        self._reporting = auto_drain != "Disabled" or world.mode == "Balanced"
        self._replicas = [_Replica(world, auto_drain) for _ in range(world.replicas)]
        zones = [zone for zone in range(len(world.pods)) for _ in range(world.proxies)]
        self._proxies = [
            _Proxy(zone, self._replicas[n % world.replicas], self._random.integers(2))
            for n, zone in enumerate(zones)
        ]
        each = [rate / pods for rate, pods in zip(world.rates, world.pods, strict=True)]
        busiest = (
            max(each) if world.mode == "PreferZone" else 1.1 * sum(world.rates) / sum(world.pods)
        )
        self._capacity = [pods * busiest / world.utilization for pods in world.pods]
        self._backlog = [0.0] * len(world.pods)
        self._swell = [0.0] * len(world.pods)
        # By step: whose requests end then, how many, how many of them fail, and their seconds.
        self._ending: dict[int, list[tuple[_Counters, int, int, float | None]]] = defaultdict(list)

    def run(self) -> Trace:
        world, trace = self._world, Trace()
        for step in range(int(world.seconds / STEP)):
            now = step * STEP
            self._send(step, trace)
            for counters, count, errors, seconds in self._ending.pop(step, ()):
                counters.active -= count
                if seconds is not None:
                    counters.errors += errors
                    counters.successes += count - errors
                    counters.milliseconds += 1000 * seconds
            for number, proxy in enumerate(self._proxies):
                if self._reporting and step % 2 == proxy.phase:
                    readings = proxy.readings(world.timed)
                    report = proxy.replica.demand.report
                    report(proxy, proxy.audience, readings, now + STEP, 1, f"proxy-{number}")
            for number, replica in enumerate(self._replicas):
                if step % 2 == number % 2:
                    for peer in self._replicas:
                        if peer is not replica:
                            replica.ask(peer, now + STEP)
                    replica.tick(now + STEP)
            trace.drained.append([replica.drained for replica in self._replicas])
        return trace

    def _send(self, step: int, trace: Trace) -> None:
        world, random = self._world, self._random
        now, fault = step * STEP, world.fault
        # Until Balanced has measured the demand it may overload a zone, which is not the subject.
        queues = now >= 15
        fault = fault if fault.start <= now < fault.end else _NO_FAULT
        if world.swell:
            self._swell = [0.99 * x + random.normal(0, 0.14 * world.swell) for x in self._swell]
        batches = []
        arrivals = [0] * len(world.pods)
        for proxy in self._proxies:
            proxy.splits = [*proxy.splits, proxy.replica.split[proxy.zone]][
                -1 - int(world.delay / STEP) :
            ]
            rate = world.rates[proxy.zone] * exp(self._swell[proxy.zone]) / world.proxies
            for zone, share in proxy.splits[0].items():
                if count := random.poisson(rate * share * STEP):
                    batches.append((proxy, zone, count))
                    arrivals[zone] += count
        waits = []
        for zone, capacity in enumerate(self._capacity):
            capacity *= fault.strength if zone in fault.zones else 1
            backlog = self._backlog[zone] + (arrivals[zone] - capacity * STEP) * queues
            # Pods drop the requests whose clients have left.
            self._backlog[zone] = min(max(0, backlog), 1.2 * capacity * world.timeout)
            # Arrivals bunch within a step, which the pods' several workers absorb.
            waits.append(max(0, self._backlog[zone] - 2 * (capacity * STEP) ** 0.5) / capacity)

        bad = crossing = 0.0
        for proxy, zone, count in batches:
            ails = fault if (proxy.zone if fault.of_clients else zone) in fault.zones else _NO_FAULT
            latency = world.latency * ails.slower + waits[zone]
            failing = max(world.failing, ails.failing)
            lost = ails.hangs or latency > world.timeout
            self._start(proxy.counters[zone], step, count, failing, None if lost else latency)
            bad += count * (1 if lost or latency > _SLOW * world.latency else failing)
            crossing += count * (zone != proxy.zone)
        trace.requests.append(sum(arrivals))
        trace.bad.append(bad)
        trace.crossing.append(crossing)

    def _start(
        self, counters: _Counters, step: int, count: int, failing: float, latency: float | None
    ) -> None:
        """With no latency they are never answered."""
        world, random = self._world, self._random
        counters.issued += count
        counters.active += count
        steps, part = divmod((latency or world.timeout) / STEP, 1)
        later = random.binomial(count, part)
        for number, when in ((count - later, step + steps), (later, step + steps + 1)):
            if not number:
                continue
            seconds = latency and random.gamma(number, latency)
            if seconds and world.outliers:
                seconds += 30 * world.latency * random.binomial(number, world.outliers)
            errors = random.binomial(number, failing) if failing else 0
            self._ending[int(when)].append((counters, number, errors, seconds))
