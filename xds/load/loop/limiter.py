"""One backend under the control loop: from its evidence, by the law, to what is published."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from statistics import median_low

from msgspec import Struct
from msgspec.structs import replace

from xds.load.loop import law
from xds.load.loop.auto_drains import auto_drains, evidence_in
from xds.load.loop.evidence import Evidence, Reports
from xds.load.loop.offered import Offered
from xds.load.loop.verdict import BAD, Standard, Verdict
from xds.load.loop.window import ENOUGH, Burden, Finding, Subject
from xds.model.backend import Backend
from xds.model.demand import Demand
from xds.model.evidence import Sample
from xds.model.location import Location
from xds.model.pod_limits import Decision, Limit, Pod, PodLimits, Symptom
from xds.model.policy import AutoDrainMode
from xds.translate.backends.demand import zone_of

PodLoads = Mapping[Pod, tuple[float, float]]  # requests a second with no learnt limit, and with

# In seconds.
_PUSH = 0.2  # until proxies have a new assignment
_LONGEST_BACKLOG = 3
_STEADY, _SLOWEST_STEADY = 6, 15  # at one load, after which a pod has shown that it can bear it
_BRIEF = 15  # a limit that ends sooner was for a stall
_LAPSE = 60  # with nothing against a limited pod, after which it counts as well
_REALLOCATE = 5  # ZoneDrains and Balanced's demand change the loads too
_RENEW_EVIDENCE = 30

# In requests at one load.
_TRIED, _BORNE = 40, 150
_MOSTLY_IDLE = 0.45  # requests in flight; any pod can work on one, so a step more still fits

_FADE = 0.5  # of a count of requests, each second


class Terms(Struct, frozen=True):
    """A backend as the routes to it have it."""

    backend: Backend

    @property
    def enforced(self) -> bool:
        return self.backend.policy.auto_drain is AutoDrainMode.ENABLED


@dataclass(slots=True)
class _Pod:
    zone: Location
    limit: Limit | None = None
    room: law.Room | None = None  # None while no pod has a limit, unless it has had to rest
    load: law.Load = law.Load()  # noqa: RUF009
    changed_at: float = -inf  # its limit or its load
    level: float = 0  # its highest load since its last rest, in even shares
    level_at: float = -inf  # when that last rose
    asked: float = 0  # its requests as reported, the older ones fading

    def verdict(self, finding: Finding | None, now: float) -> Verdict | None:
        """The verdict to act on. Only requests that met its present load show that it is well."""
        verdict = finding.verdict if finding else None
        if self.limit and verdict not in BAD and now > self.changed_at + _LAPSE:
            return Verdict.WELL
        margin = _PUSH if self.limit is None or self.limit.knee else 0
        early = finding and finding.began < self.changed_at + margin
        return None if early and verdict is Verdict.WELL else verdict

    def newly_loaded(self, now: float) -> bool:
        since = now - self.level_at
        return since <= _STEADY or (since <= _SLOWEST_STEADY and since * self.load.given <= _BORNE)

    def tried(self, usual_seconds: float, now: float) -> bool:
        rate = self.load.given
        return rate * usual_seconds <= _MOSTLY_IDLE or rate * (now - self.changed_at) >= _TRIED

    def completes(self, finding: Finding | None) -> float:
        """The rate of its good answers. It is above what it is given while a backlog clears."""
        sample = finding.sample if finding else Sample()
        good = sample.requests - sample.failures + sample.excused - sample.unanswered
        return self.load.given * min(1.1, max(0, good) / max(1, sample.requests))

    @property
    def subject(self) -> Subject:
        if self.limit is None:
            return Subject(self.zone, Burden.RECEIVING if self.load.receives else Burden.WELL)
        near_knee = self.limit.knee and self.load.given > ENOUGH / 2
        return Subject(self.zone, Burden.LIMITED, ENOUGH if near_knee else self.limit.proof)


class Limiter:
    def __init__(self, loads: Callable[[Backend, PodLimits], PodLoads], epoch: float) -> None:
        """`loads` runs the allocator. `epoch` is what the wall clock is ahead of `now`."""
        self.decision: Decision | None = None
        self._allocate, self._epoch = loads, epoch
        self._evidence, self._offered = Evidence(), Offered()
        self._pods: dict[Pod, _Pod] = {}
        self._backend: Backend | None = None
        self._allocated: object = None
        self._stalls = 0.0  # lately
        self._described_at = -inf

    def copy(self, decision: Decision | None) -> None:
        """Takes another replica's decision, to go on from there if that replica leaves."""
        self.decision, self._backend = decision, None
        for pod in self._pods.values():
            pod.limit, pod.room, pod.load = None, None, law.Load()

    def step(
        self,
        terms: Terms,
        reports: Reports,
        offered: Mapping[Location, float],
        now: float,
        lead: bool,
    ) -> None:
        """Each second. A replica that does not `lead` only gathers evidence."""
        backend, policy = terms.backend, terms.backend.policy
        self._offered.observe(offered)
        if backend is not self._backend:
            self._track(backend)
        if self.decision:
            self._reallocate(backend, self.decision.published, now)
        self._stalls *= 1 - 1 / law.FORGIVE
        standard = Standard(
            policy.drain_error_percent / 100,
            policy.drain_latency_factor,
            caution=min(6, int(self._stalls)),
        )
        subjects = {address: pod.subject for address, pod in self._pods.items()}
        found = self._evidence.weigh(reports, subjects, standard, now)
        self._count_requests(reports)
        demand = self._offered.demand
        if not lead or not (self.decision or any(each.verdict in BAD for each in found.values())):
            return
        if not self.decision:
            self._reallocate(backend, PodLimits(demand, ()), now)
        self._apply_law(found, now)
        if demand.rate and any(pod.limit for pod in self._pods.values()):
            self._publish(terms, now)
        else:
            self._end(now)

    def _track(self, backend: Backend) -> None:
        self._backend, self._allocated = backend, None
        ready = {(e.address, e.port): zone_of(e.location) for e in backend.endpoints if e.ready}
        self._pods = {each: self._pods.get(each) or _Pod(zone) for each, zone in ready.items()}
        if decision := self.decision:
            limits, rooms = dict(decision.limits), dict(decision.published.room)
            for address, pod in self._pods.items():
                pod.limit = limits.get(address)
                pod.room = pod.room or (law.Room(rooms[address]) if address in rooms else None)
        for address, pod in self._pods.items():
            pod.zone = ready[address]

    def _apply_law(self, found: Mapping[Pod, Finding], now: float) -> None:
        crowding = self._crowding(found, now)
        well = (
            p
            for a, p in self._pods.items()
            if not (p.limit or (a in found and found[a].verdict in BAD))
        )
        borne = max((pod.asked for pod in well), default=0)
        for address, pod in self._pods.items():
            finding, before, room = found.get(address), pod.limit, pod.room
            if room is None or (not self.decision and now > room.rests_until):
                room = law.first_room(pod.load, room)
            verdict, completes = pod.verdict(finding, now), pod.completes(finding)
            slowed, steady = self._slowed(address, finding), self._offered.steady
            if finding and verdict in BAD:
                if before or not pod.load.receives:  # otherwise it only gives back what it took on
                    pod.limit = self._noted(before, finding, now)
                backlog = finding.sample.latency / 1000 * (2 if pod.limit else 5)
                self._evidence.skip(address, now + _PUSH + min(backlog, _LONGEST_BACKLOG))
            asked = pod.asked / borne if borne else inf
            newly, tried = pod.newly_loaded(now), pod.tried(self._evidence.baseline.seconds, now)
            signs = law.Signs(verdict, completes, slowed, crowding, newly, tried, steady, asked)
            pod.limit, pod.room = law.decide(pod.limit, room, pod.load, signs, now)
            if verdict in BAD or pod.limit != before:
                pod.changed_at = now
            if before and not pod.limit and now + self._epoch < before.since + _BRIEF:
                self._stalls += 1.5

    def _crowding(self, found: Mapping[Pod, Finding], now: float) -> law.Crowding:
        receivers = {address: pod for address, pod in self._pods.items() if pod.load.receives}
        if not any(pod.newly_loaded(now) for pod in receivers.values()):
            return law.Crowding.NONE
        slowed = median_low(self._slowed(each, found.get(each)) for each in receivers)
        verdicts = {found[each].verdict for each in receivers if each in found}
        if slowed <= law.QUEUEING:
            return law.Crowding.NONE
        if slowed <= law.NEAR_KNEE or verdicts <= {Verdict.WELL}:
            return law.Crowding.QUEUEING
        return law.Crowding.OVERLOADED if verdicts & BAD else law.Crowding.STRAINED

    def _count_requests(self, reports: Reports) -> None:
        for pod in self._pods.values():
            pod.asked *= _FADE
        for _, samples in reports:
            for each in samples:
                if each.pod in self._pods:
                    self._pods[each.pod].asked += each.sample.requests

    def _slowed(self, address: Pod, finding: Finding | None) -> float:
        unit = (self._pods[address].zone, address)
        return self._evidence.baseline.slowed(unit, finding.sample if finding else Sample())

    def _noted(self, limit: Limit | None, finding: Finding, now: float) -> Limit:
        """The limit with this finding as its evidence, unless a probe's few requests say less."""
        if limit and finding.sample.requests < ENOUGH:
            return limit
        symptom, proof = Symptom.LATENCY if self._evidence.timed else Symptom.IN_FLIGHT, 3.0
        if finding.verdict is Verdict.FAILING:
            more = finding.comparison.failing - finding.comparison.expected
            symptom, proof = Symptom.ERRORS, min(ENOUGH, max(proof, 2 / more))
        limit = limit or Limit(inf, symptom, "", round(now + self._epoch))
        return replace(limit, symptom=symptom, evidence=evidence_in(finding, symptom), proof=proof)

    def _reallocate(self, backend: Backend, published: PodLimits, now: float) -> None:
        if (key := (published, now // _REALLOCATE)) == self._allocated:
            return
        self._allocated, loads = key, self._allocate(backend, published)
        fair = published.demand.rate / max(1, len(loads))
        for address, pod in self._pods.items():
            before, pod.load = pod.load, law.Load(*loads.get(address, (0, 0)), fair)
            copied = pod.limit and pod.changed_at == -inf  # from another replica
            if copied or (before.fair and pod.load.given > 1.1 * before.given):
                pod.changed_at = now
            # What a pod is given when it is already slow is not what made it slow.
            more = fair and pod.load.given > 1.1 * pod.level * fair
            if more and self._slowed(address, None) <= law.NEAR_KNEE:
                pod.level, pod.level_at = pod.load.given / fair, now
            elif fair and pod.room and now < pod.room.rests_until:
                pod.level = min(pod.level, pod.load.given / fair)

    def _follow_demand(self, old: Demand, new: Demand) -> None:
        """Rooms were tried as shares of the requests, so they shrink with an estimate of those."""
        was, has = dict(old.offered), dict(new.offered)
        for pod in self._pods.values():
            own = has.get(pod.zone, 0) / was[pod.zone] if was.get(pod.zone) else 1
            less = min(1, new.rate / old.rate * min(1, own))
            pod.room = pod.room and replace(pod.room, rate=less * pod.room.rate)

    def _publish(self, terms: Terms, now: float) -> None:
        pods, before = sorted(self._pods.items()), self.decision
        if before:
            self._follow_demand(before.published.demand, self._offered.demand)
        limits = tuple((address, pod.limit) for address, pod in pods if pod.limit)
        rooms = tuple((a, pod.room.offered(now)) for a, pod in pods if pod.room and not pod.limit)
        rates = tuple((address, limit.rate) for address, limit in limits)
        sick = tuple(address for address, limit in limits if limit.sick)
        published = PodLimits(self._offered.demand, rates, rooms, sick)
        same = before and (before.published, before.enforced) == (published, terms.enforced)
        if before and same and now < self._described_at + _RENEW_EVIDENCE:
            self.decision = replace(before, limits=limits)
            return
        self._described_at = now
        self._reallocate(terms.backend, published, now)
        loads = {address: (pod.load.usual, pod.load.given) for address, pod in pods}
        drains = auto_drains(terms.backend, dict(limits), loads, terms.enforced)
        self.decision = Decision(terms.backend.name, terms.enforced, published, limits, drains)

    def _end(self, now: float) -> None:
        """No pod has a limit any more. Only the rests are remembered."""
        self.decision = self._allocated = None
        for pod in self._pods.values():
            pod.level = 0
            remembered = pod.room and now < pod.room.rests_until + law.FORGIVE
            pod.limit, pod.room, pod.load = None, pod.room if remembered else None, law.Load()
