"""Pods and proxies as arithmetic, around the server's own control loop and priorities."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from math import exp, inf
from random import Random

import msgspec

from bench.traffic.ailments import SLOW, Fault, Queue, Scene
from tests.support import objects
from xds.graph.graph import Graph
from xds.load.demand import LiveDemand
from xds.model.drain import AutoDrains, Drain
from xds.model.location import Location
from xds.model.pod_limits import PodLimits
from xds.model.proxy import Audience
from xds.model.traffic import Counts, Reading
from xds.peers.exchange import Exchange
from xds.peers.messages import State
from xds.resources.assignments import priorities_at
from xds.translate.backends.services import service_upstream

STEP = 0.25  # seconds
_PER_SECOND = round(1 / STEP)
_WEB, _PORT = "shop/web:80", 8080
_COLD = 5  # seconds for which a new pod is slow
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class World(Scene):
    """A scene, with all that a run of it leaves to chance or to the user."""

    mode: str = "PreferZone"
    failing: float = 0  # everywhere, always
    spread: float = 0  # of the work in a request, as a logarithm
    outliers: float = 0  # the share of requests that take 30 times as long
    swell: float = 0  # how far each zone's rate wanders, as a logarithm
    timed: bool = True
    by_pod: bool = True  # gRPC clients report by locality alone
    proxies: int = 1  # in each zone
    replicas: int = 1
    delay: float = 0  # until proxies have a new assignment
    report_delay: float = 0
    rollout: float = 0  # from second 20, a pod is replaced this often
    cold: float = 4  # times slower than a warm pod
    seconds: float = 0  # by default, to the end of what is counted


@dataclass
class Trace:
    """An entry for each step."""

    requests: list[int] = field(default_factory=list)
    bad: list[int] = field(default_factory=list)  # failed or slow
    crossing: list[int] = field(default_factory=list)
    limits: list[list[PodLimits | None]] = field(default_factory=list)  # by replica
    drains: list[tuple[Drain, ...]] = field(default_factory=list)

    def share(self, amounts: list[int], start: float = 0, end: float = 1e9) -> float:
        span = slice(int(start / STEP), int(end / STEP))
        return sum(amounts[span]) / max(1, sum(self.requests[span]))


class _Pod:
    def __init__(self, zone: int, place: int, serial: int, slots: int, warm_at: float) -> None:
        self.zone, self.place, self.warm_at = zone, place, warm_at
        self.address = f"192.0.2.{serial}"
        self.queue = Queue(slots, serial)


class _Replica:
    def __init__(self, world: World, pods: list[_Pod], auto_drain: str) -> None:
        zones = [f"zone-{n}" for n in range(len(world.pods))]
        self.graph = Graph(
            changes=objects.changes(
                *(objects.node(zone, zone) for zone in zones),
                objects.service("web"),
                _slice(pods),
                objects.policy("Service", "web", mode=world.mode, autoDrain={"mode": auto_drain}),
            )
        )
        self.demand = LiveDemand(self.graph, lambda: None)
        self._exchange = Exchange(self.demand, self.apply)
        upstream = service_upstream(self.graph, _WEB)
        self._tiers = [
            self.graph.hold(self, None, priorities_at, upstream, None, Location(zone=zone))
            for zone in zones
        ]
        self.changed(None)

    def changed(self, _: object) -> None:
        """Works out, for each zone's proxies, the addresses of priority 0 and their weights."""
        self.weights = [
            {
                e.address: p.share / len(p.endpoints)
                for p in each.value[0].parts
                for e in p.endpoints
            }
            for each in self._tiers
        ]

    def apply(self, changes: list) -> None:
        if changes:
            self.graph.apply(changes)
            self.graph.settle()

    def ask(self, peer: "_Replica", now: float) -> None:
        state = peer._exchange.answer(self._exchange.query(peer._exchange.replica, now), now)
        self._exchange.hear(msgspec.json.decode(msgspec.json.encode(state), type=State), now)


def _slice(pods: list[_Pod]) -> dict:
    endpoints = [objects.endpoint(pod.address, f"zone-{pod.zone}") for pod in pods]
    return objects.endpoint_slice("web", endpoints, _PORT)


@dataclass(slots=True)
class _Counters:
    """Of one proxy for one pod, as Envoy keeps them."""

    issued: int = 0
    errors: int = 0
    successes: int = 0
    active: int = 0
    milliseconds: float = 0  # of the answers with 200
    refusals: int = 0

    def latched(self, timed: bool) -> Counts:
        counts = (self.issued, self.errors, self.successes, self.active)
        answers, served = self.errors + self.successes, self.successes - self.refusals
        times = (answers, self.milliseconds, served, self.milliseconds, self.refusals)
        self.issued = self.errors = self.successes = self.milliseconds = self.refusals = 0
        return Counts(*counts, *times * timed)


class _Proxy:
    def __init__(self, zone: int, replica: _Replica, random: Random) -> None:
        self.zone, self.replica, self.phase = zone, replica, random.randrange(_PER_SECOND)
        self.audience = Audience(location=Location(zone=f"zone-{zone}"))
        self.counters: dict[_Pod, _Counters] = defaultdict(_Counters)
        self.assignments = [replica.weights[zone]]  # the last few, the newest last
        self._turn = random.random()

    def choose(self, count: int) -> Iterator[str]:
        """Addresses in turn, as a weighted round robin takes them."""
        weights = self.assignments[0]
        addresses, marks = list(weights), list(accumulate(weights.values()))
        stride = _GOLDEN if len(set(weights.values())) > 1 else 1 / len(weights)
        for _ in range(count):
            self._turn = (self._turn + stride) % 1
            yield addresses[bisect(marks, self._turn * marks[-1], hi=len(marks) - 1)]

    def readings(self, world: World) -> list[Reading]:
        zones = defaultdict(list)
        for pod, counters in self.counters.items():
            if any(msgspec.structs.astuple(counts := counters.latched(world.timed))):
                zones[pod.zone].append(((pod.address, _PORT), counts))
        return [
            Reading(
                *map(sum, zip(*(msgspec.structs.astuple(c) for _, c in pods), strict=True)),
                assignment=_WEB,
                locality=Location("", f"zone-{zone}", _WEB),
                pods=pods * world.by_pod,
            )
            for zone, pods in zones.items()
        ]


class Simulation:
    def __init__(self, world: World, auto_drain: str, seed: int) -> None:
        self._world, self._random = world, Random(seed)
        self._reporting = auto_drain != "Disabled" or world.mode == "Balanced"
        places = [(zone, n) for zone, count in enumerate(world.pods) for n in range(count)]
        self._pods = [_Pod(*at, serial, world.slots, -inf) for serial, at in enumerate(places)]
        self._by_address = {pod.address: pod for pod in self._pods}
        self._to_replace = self._random.sample(self._pods, len(self._pods)) * bool(world.rollout)
        self._replicas = [_Replica(world, self._pods, auto_drain) for _ in range(world.replicas)]
        for number, replica in enumerate(self._replicas):  # so that a seed always gives one run
            replica.demand.loop.replica = f"replica-{number}"
        zones = [zone for zone in range(len(world.rates)) for _ in range(world.proxies)]
        self._proxies = [
            _Proxy(zone, self._replicas[n % world.replicas], self._random)
            for n, zone in enumerate(zones)
        ]
        self._swell = [0.0] * len(world.rates)
        self._ending: dict[int, list[tuple[_Counters, int, float]]] = defaultdict(list)  # by step
        self._reports: dict[int, list[tuple[int, list[Reading]]]] = defaultdict(list)

    def run(self) -> Trace:
        world, trace = self._world, Trace()
        for step in range(int((world.seconds or world.counted[1]) / STEP)):
            self._roll_out(step * STEP)
            self._send(step, trace)
            for counters, status, seconds in self._ending.pop(step, ()):
                counters.active -= 1
                counters.errors += status >= 500
                counters.successes += 0 < status < 500
                counters.refusals += status == 429
                counters.milliseconds += 1000 * seconds if status == 200 else 0
            if self._reporting:
                self._control(step, (step + 1) * STEP)
            graphs = [replica.graph for replica in self._replicas]
            trace.limits.append([next(iter(graph.all(PodLimits)), None) for graph in graphs])
            trace.drains.append(tuple(d for each in graphs[0].all(AutoDrains) for d in each.drains))
        return trace

    def _control(self, step: int, now: float) -> None:
        for number, proxy in enumerate(self._proxies):
            if step % _PER_SECOND == proxy.phase and now >= 1:
                due = step + int(self._world.report_delay / STEP)
                self._reports[due].append((number, proxy.readings(self._world)))
        for number, readings in self._reports.pop(step, ()):
            proxy = self._proxies[number]
            proxy.replica.demand.report(proxy, proxy.audience, readings, now, 1, f"proxy-{number}")
        for number, replica in enumerate(self._replicas):
            if (step + 2 * number) % _PER_SECOND == 0:
                replica.apply(replica.demand.tick(now))
            if (step + number) % _PER_SECOND == 2:
                for peer in self._replicas:
                    if peer is not replica:
                        replica.ask(peer, now)

    def _roll_out(self, now: float) -> None:
        done = len(self._by_address) - len(self._pods)
        if self._to_replace and now >= 20 + done * self._world.rollout:
            old = self._to_replace.pop()
            new = _Pod(old.zone, old.place, len(self._by_address), self._world.slots, now + _COLD)
            self._pods[self._pods.index(old)] = self._by_address[new.address] = new
            for replica in self._replicas:
                replica.apply(objects.changes(_slice(self._pods)))

    def _send(self, step: int, trace: Trace) -> None:
        world, random, now = self._world, self._random, step * STEP
        if world.swell:
            self._swell = [0.995 * x + random.gauss(0, 0.1 * world.swell) for x in self._swell]
        arrivals = []
        for proxy in self._proxies:
            latest = [*proxy.assignments, proxy.replica.weights[proxy.zone]]
            proxy.assignments = latest[-1 - int(world.delay / STEP) :]
            rate = world.rates[proxy.zone] * exp(self._swell[proxy.zone]) / world.proxies
            times, at = [], now
            while rate and (at := at + random.expovariate(rate)) < now + STEP:
                times.append(at)
            client = world.ailing(now, proxy.zone)
            chosen = proxy.choose(len(times))
            arrivals += [(at, next(chosen), proxy, client) for at in times]
        faults = {pod: self._fault_of(pod, now) for pod in self._by_address.values()}
        bad = crossing = 0
        for at, address, proxy, client in sorted(arrivals, key=lambda each: each[0]):
            pod, work = self._by_address[address], world.work
            if world.spread:
                work *= random.lognormvariate(-(world.spread**2) / 2, world.spread)
            if world.outliers and random.random() < world.outliers:
                work *= 30
            status, seconds = pod.queue.answer(at, work, faults[pod], client)
            if world.failing and status == 200 and random.random() < world.failing:
                status = 500
            if seconds > world.timeout:
                status, seconds = 0, world.timeout
            counters = proxy.counters[pod]
            counters.issued += 1
            counters.active += 1
            self._ending[int((at + seconds) / STEP)].append((counters, status, seconds))
            bad += status != 200 or seconds > work * client.slower + max(SLOW, 3 * world.work)
            crossing += pod.zone != proxy.zone
        trace.requests.append(len(arrivals))
        trace.bad.append(bad)
        trace.crossing.append(crossing)

    def _fault_of(self, pod: _Pod, now: float) -> Fault:
        if now < pod.warm_at:
            return Fault(slower=self._world.cold)
        return self._world.ailing(now, pod.zone, pod.place)
