"""Automatic drains: gathers evidence, asks `verdict` about it and takes the `steps`. No I/O."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from math import inf, log2
from typing import Protocol

from msgspec.structs import replace

from xds.graph.view import Change
from xds.load import steps
from xds.load.steps import Terms
from xds.load.verdict import BAD, ENOUGH, Finding, Symptom, Verdict, judge, worse
from xds.model.backend import BackendName
from xds.model.drain import AutoDrains, Drain
from xds.model.location import Location
from xds.model.sickness import Cut, Observation, Sample

log = logging.getLogger(__name__)

_IN_A_ROW = 3  # bad verdicts before any traffic moves
_JUDGED_PER_TICK = 320  # backends; when more are in doubt, they take turns

# In seconds.
_PUSH = 0.1  # until proxies have a new share
_LEAST_DWELL = 1.5  # at each share, so that the receivers have time to show strain
_LONGEST_SETTLING = 20
_SHARED = 30  # for which a second proxy counts as sending to a zone
_FORGET = 600
_RENEW_EVIDENCE = 30


class Facts(Protocol):
    """What the controller asks about a backend."""

    def terms(self, backend: BackendName) -> Terms | None:
        """None if it is not known, or its automatic drains are disabled."""

    def knows(self, backend: BackendName) -> bool:
        """Whether a proxy of this replica has reported on it."""

    def drained_by_hand(self, backend: BackendName) -> Collection[Location]: ...

    def served(self, backend: BackendName) -> Mapping[Location, float]:
        """Requests a second, by the zone that serves them."""


class _Window:
    """The evidence on one zone since its last verdict."""

    def __init__(self, opened: float, earliest: float) -> None:
        self.opened = opened
        self.earliest = earliest  # a report that began before this tells of other seconds
        self.receivers = Sample()  # as of the last look at them
        self.reports: dict[str, dict[tuple[Location, Location], Sample]] = defaultdict(dict)

    def add(self, seen: Observation, zone: Location, sample: Sample) -> None:
        if seen.began >= self.earliest:
            traffic, pair = self.reports[seen.proxy], (seen.source, zone)
            traffic[pair] = traffic[pair] + sample if pair in traffic else sample


class _Zone:
    def __init__(self) -> None:
        self.cut = Cut()
        self.window: _Window | None = None  # only while it is drained or looks worse
        self.latest = Sample()
        self.bad = self.well = self.strained = 0  # verdicts in a row
        self.received = Sample()  # how the receivers fared, until it is enough to judge
        self.wary = False  # the receivers may be getting worse, so it is cut no deeper
        self.false_alarms = 0.0
        self.proxy = ""  # the last to report on it
        self.shared_until = -inf


class _Backend:
    def __init__(self) -> None:
        self.zones: dict[Location, _Zone] = defaultdict(_Zone)
        self.heard_at = 0.0
        self.enforcing = False  # this replica has judged it under Enabled
        self.published: tuple[Drain, ...] = ()
        self.published_at = -inf


class AutoDrainer:
    def __init__(self, facts: Facts, epoch: float = 0) -> None:
        """`epoch` is what the wall clock is ahead of the one that `tick` is given."""
        self._facts = facts
        self._epoch = epoch
        self._backends: dict[BackendName, _Backend] = defaultdict(_Backend)
        self._fresh: dict[BackendName, list[tuple[Observation, Location, Sample]]] = {}
        self._open: dict[BackendName, None] = {}  # those with a window, the longest unjudged first
        self._sweep_at = 0.0
        self.pressed_at = -inf  # when a zone last began to look bad, or took a step

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def wants(self, backend: BackendName) -> bool:
        """Whether a report that is not prompt could still be of use."""
        return backend in self._open

    def observe(self, seen: Observation) -> None:
        for backend, zone, sample in seen.samples:
            self._fresh.setdefault(backend, []).append((seen, zone, sample))

    def cuts(self) -> Iterator[tuple[BackendName, Location, Cut]]:
        for name, backend in self._backends.items():
            yield from (
                (name, at, zone.cut)
                for at, zone in backend.zones.items()
                if zone.cut.serial or zone.cut.keeps < 1
            )

    def adopt(self, cuts: Iterable[tuple[BackendName, Location, Cut]], now: float) -> None:
        """Takes over other replicas' decisions. The later one wins, and then the deeper cut."""
        for name, at, theirs in cuts:
            if _forgotten(theirs, now + 10):  # or two replicas would remind each other for ever
                continue
            backend = self._backends[name]
            zone = backend.zones[at]
            terms = None if theirs.enforced else self._facts.terms(name)
            if terms and terms.enforced:  # they only observe, so our next decision must prevail
                zone.cut = replace(zone.cut, serial=max(zone.cut.serial, theirs.serial))
            elif (theirs.serial, -theirs.keeps) > (zone.cut.serial, -zone.cut.keeps):
                self._decide(zone, theirs, now)
                self._open[name] = None
            elif theirs.serial == zone.cut.serial and theirs.heard_at > zone.cut.heard_at + 1:
                zone.cut = replace(zone.cut, heard_at=theirs.heard_at, evidence=theirs.evidence)

    def recall(self, name: BackendName, at: Location, percent: float, now: float) -> None:
        """Takes up a drain from before a restart, or at 0 percent gives it up again.

        Any decision on evidence, this replica's or another's, stands above it.
        """
        zone = self._backends[name].zones[at]
        if not zone.cut.serial and zone.cut.keeps != (keeps := round(1 - percent / 100, 2)):
            self._decide(
                zone, replace(steps.recalled(keeps, now), since=round(now + self._epoch)), now
            )
            self._open[name] = None

    def publish(self, now: float) -> list[Change]:
        """What has been adopted, without waiting for a tick."""
        return [c for name in self._open for c in self._publish(name, self._backends[name], now)]

    def tick(self, now: float, prompt: float = 1, longest: float = 1) -> list[Change]:
        """`prompt` and `longest` are the seconds between the reports of the quickest proxies,
        and of the slowest.
        """
        fresh, self._fresh = self._fresh, {}
        for name, lines in fresh.items():
            if terms := self._facts.terms(name):
                self._gather(name, terms, lines, now, prompt)
        due = list(islice(self._open, _JUDGED_PER_TICK))
        for name in due:
            self._open[name] = self._open.pop(name)  # to the back of the queue
            for at, zone in self._backends[name].zones.items():
                if zone.window:
                    self._review(name, at, zone, now, prompt, 60 + 2 * longest)
        changes = []
        for name in due:
            backend = self._backends[name]
            changes += self._publish(name, backend, now)
            if not any(zone.window for zone in backend.zones.values()):
                del self._open[name]
        if now >= self._sweep_at:
            self._sweep(now)
        return changes

    def _gather(
        self,
        name: BackendName,
        terms: Terms,
        lines: list[tuple[Observation, Location, Sample]],
        now: float,
        prompt: float,
    ) -> None:
        """Opens a window on each zone that looks worse at a glance, and fills those that are."""
        if len(terms.pods) < 3:
            return
        backend = self._backends[name]
        backend.heard_at = now
        backend.enforcing |= terms.enforced
        zones = backend.zones
        glance: dict[Location, Sample] = {}
        for seen, at, sample in lines:
            zone = zones[at]
            if zone.proxy != seen.proxy:
                zone.shared_until = now + _SHARED if zone.proxy else -inf
                zone.proxy = seen.proxy
            if seen.prompt:
                glance[at] = glance[at] + sample if at in glance else sample
        for at, sample in glance.items():
            zones[at].latest = sample
        total = sum((zone.latest for zone in zones.values()), Sample())
        for at, sample in glance.items():
            zone, cut = zones[at], zones[at].cut
            if zone.window:
                continue
            if _catches_the_eye(sample, total - sample, terms):
                zone.window = _next_window(cut, now, prompt + 1)
                self._open[name] = None
            elif cut.excuse and worse(cut.excuse, sample, terms.limits):  # its clients are better
                zone.cut = replace(cut, excuse=None)
        for zone in zones.values():
            if zone.window:
                for line in lines:
                    zone.window.add(*line)

    def _review(
        self, name: BackendName, at: Location, zone: _Zone, now: float, prompt: float, lapse: float
    ) -> None:
        cut, terms, backend = zone.cut, self._facts.terms(name), self._backends[name]
        if terms and (cut.keeps == 1 or cut.enforced == terms.enforced):
            if cut.keeps < 1:
                cut = steps.at_least(cut, self._least(name, at, terms, cut.part), now)
            if cut is zone.cut:
                cut = self._on_evidence(name, at, zone, terms, now, prompt, lapse)
        elif cut.keeps == 1:
            zone.window = None
        else:
            # Its policy has changed, or else it is the drain of a replica whose proxies use other
            # routes. That one is followed for as long as it has evidence.
            own = self._facts.knows(name) and (backend.enforcing or not cut.enforced)
            if own or now > cut.heard_at + 2 * lapse:
                cut, backend.enforcing = steps.end(cut, now), False
        if cut.serial != zone.cut.serial:
            self._decide(zone, cut, now)
            if cut.enforced:
                self.pressed_at = now
        zone.cut = cut

    def _on_evidence(
        self,
        name: BackendName,
        at: Location,
        zone: _Zone,
        terms: Terms,
        now: float,
        prompt: float,
        lapse: float,
    ) -> Cut:
        cut, window = zone.cut, zone.window
        assert window
        needed = steps.requests_needed(cut, terms.limits)
        found = judge(window.reports, at, terms.limits, needed, now < zone.shared_until)
        needs_witnesses = found.verdict is Verdict.DOUBTFUL and found.symptom
        if needs_witnesses and terms.enforced and cut.keeps > steps.PROBE:
            self.pressed_at = now
        if self._strains_receivers(name, zone, window, found, terms):
            log.warning("%s: %s gets its traffic back, as the other zones got worse", name, at.zone)
            return steps.relent(cut, now)
        settled = now >= cut.changed_at + _LEAST_DWELL
        if (settled and _conclusive(cut, found, terms)) or now > window.opened + lapse:
            step = self._while_drained if cut.keeps < 1 else self._while_home
            cut = step(name, at, zone, terms, found, now)
            zone.window = _next_window(cut, now, prompt) if cut.keeps < 1 or zone.bad else None
        return steps.lapse(cut, now) if cut.keeps < 1 and now > cut.heard_at + lapse else cut

    def _while_home(
        self, name: BackendName, at: Location, zone: _Zone, terms: Terms, found: Finding, now: float
    ) -> Cut:
        cut = zone.cut
        if found.verdict not in BAD or steps.is_excused(cut, found, terms.limits, now):
            zone.false_alarms += zone.bad
            zone.bad = 0
            return cut
        # One very slow request can make a long window slow, but errors are counted one by one.
        lasting = found.symptom is Symptom.ERRORS and zone.window and now >= zone.window.opened + 2
        zone.bad += 2 if lasting and not zone.bad else 1
        if terms.enforced and zone.bad <= _IN_A_ROW:
            self.pressed_at = now
        if cut.returning and now > cut.changed_at + 60:  # no relapse, but a new incident
            cut = replace(cut, returning=False, setbacks=0)
        if zone.bad < _IN_A_ROW - cut.returning + self._caution(name):
            return cut
        others = (other for where, other in self._backends[name].zones.items() if where != at)
        if any(now < other.cut.floor_until for other in others):
            return cut  # another zone's drain has just shown that there is no room
        served = self._facts.served(name)
        part = served.get(at, 0) / (sum(served.values()) or 1)
        cut = replace(cut, since=round(now + self._epoch), part=part)
        return steps.begin(cut, found, terms, self._least(name, at, terms, part), now)

    def _while_drained(
        self, name: BackendName, at: Location, zone: _Zone, terms: Terms, found: Finding, now: float
    ) -> Cut:
        cut, verdict = zone.cut, found.verdict
        if not cut.receivers.requests:  # it was recalled
            cut = replace(cut, receivers=found.receivers)
        zone.bad = zone.bad + 1 if verdict in BAD else zone.bad * (verdict is Verdict.DOUBTFUL)
        zone.well = zone.well + 1 if verdict in (Verdict.WELL, Verdict.CLIENTS) else 0
        if zone.well:
            # While the other zones have a bad moment, a sick one does no worse than they do.
            enough = (cut.enforced and not zone.wary) or zone.well >= _IN_A_ROW
            return steps.lift(cut, found, terms.limits, now) if enough else cut
        if verdict not in BAD:
            still_bad = worse(found.here, found.control, terms.limits, sigmas=0)
            return replace(cut, heard_at=now) if still_bad else cut
        if steps.holds_streams(cut, found, now):
            return steps.excused(cut, now)
        if zone.wary or (cut.returning and zone.bad <= self._caution(name)):
            return replace(cut, heard_at=now)
        cut = steps.lower(cut, found, self._least(name, at, terms, cut.part), now)
        return steps.broken(cut) if cut.serial == zone.cut.serial and zone.bad > 1 else cut

    def _strains_receivers(
        self, name: BackendName, zone: _Zone, window: _Window, found: Finding, terms: Terms
    ) -> bool:
        """Whether they do worse than before they got this zone's traffic. It is asked at each
        tick, since a verdict on a drained zone can take many.
        """
        cut, new, window.receivers = zone.cut, found.receivers - window.receivers, found.receivers
        if cut.keeps == 1 or not cut.enforced:
            return False
        if min(new.requests, new.errors, new.timed, new.milliseconds, new.in_flight) < 0:
            return False  # the zone's main clients are others than at the last look
        zone.received = lately = zone.received + new
        if lately.requests < ENOUGH / 2:
            return False
        # More load makes pods a little slower. That ends the cutting, and much more undoes it.
        much = replace(terms.limits, slower=terms.limits.slower**2)
        zone.wary = bool(worse(lately, cut.receivers, terms.limits, sigmas=2))
        symptom = worse(lately, cut.receivers, much)
        if not symptom and lately.requests < 10 * ENOUGH and worse(lately, cut.receivers, much, 0):
            zone.wary = True
            return False  # more requests will tell
        zone.received = Sample()
        before = cut.part * cut.onset.latency + (1 - cut.part) * cut.receivers.latency
        if symptom is Symptom.LATENCY and lately.latency < before:
            symptom = None  # requests are still quicker, on the whole, than with no drain
        zone.strained = zone.strained + 1 if symptom else 0
        return zone.strained > 1 + min(1, self._caution(name))

    def _caution(self, name: BackendName) -> int:
        """Further verdicts in a row, for a backend whose zones often look bad for a moment."""
        alarms = sum(zone.false_alarms for zone in self._backends[name].zones.values())
        return int(log2(1 + alarms) / 1.6)

    def _least(self, name: BackendName, at: Location, terms: Terms, part: float) -> float:
        zones = self._backends[name].zones
        drained = {other for other, zone in zones.items() if other != at and zone.cut.keeps < 1}
        drained.update(self._facts.drained_by_hand(name))
        rate = sum(self._facts.served(name).values()) if terms.capacity else 0
        return steps.least_share(at, terms, drained, part, rate)

    def _decide(self, zone: _Zone, cut: Cut, now: float) -> None:
        """The share has changed, so the evidence so far tells of another state of things."""
        zone.cut, zone.window = cut, _next_window(cut, now, inf)
        zone.bad = zone.well = zone.strained = 0
        zone.wary, zone.received = False, Sample()

    def _publish(self, name: BackendName, backend: _Backend, now: float) -> list[Change]:
        drains = tuple(
            _drain(at, zone.cut) for at, zone in sorted(backend.zones.items()) if zone.cut.keeps < 1
        )
        same_cuts = list(map(_effect, drains)) == list(map(_effect, backend.published))
        if drains == backend.published or (
            same_cuts and now < backend.published_at + _RENEW_EVIDENCE
        ):
            return []
        backend.published, backend.published_at = drains, now
        return [Change(AutoDrains, (name,), AutoDrains(drains, name) if drains else None)]

    def _sweep(self, now: float) -> None:
        self._sweep_at = now + 60
        for name, backend in list(self._backends.items()):
            terms = self._facts.terms(name)
            for at, zone in list(backend.zones.items()):
                zone.false_alarms *= 0.9
                if _forgotten(zone.cut, now):
                    zone.cut = Cut()
                    if not zone.window and not (terms and at in terms.pods):
                        del backend.zones[at]
            remembered = any(zone.window or zone.cut.serial for zone in backend.zones.values())
            if not remembered and name not in self._open and now > backend.heard_at + _FORGET:
                del self._backends[name]


def _next_window(cut: Cut, now: float, reach: float) -> _Window:
    """It takes reports that began up to `reach` seconds ago, but none from before the last step
    or from while the requests of that time were still in flight.
    """
    settling = min(_LONGEST_SETTLING, _PUSH + 2 * cut.receivers.latency / 1000)
    if (
        cut.symptom == Symptom.ERRORS
        and cut.keeps == steps.TRIAL
        and not cut.setbacks
        and not cut.returning
    ):
        settling = -2  # what a trial moved is only in the later part of a report anyway
    settled = cut.changed_at + settling if cut.changed_at and cut.enforced else -inf
    return _Window(now, max(settled, now - min(reach, _LONGEST_SETTLING) - 0.5))


def _catches_the_eye(sample: Sample, others: Sample, terms: Terms) -> bool:
    """In a quiet backend the others may have had no request in that second."""
    if not others.requests:
        return sample.failing >= terms.limits.failing
    return bool(worse(sample, others, terms.limits, sigmas=1))


def _conclusive(cut: Cut, found: Finding, terms: Terms) -> bool:
    if found.verdict is Verdict.UNKNOWN and cut.sick_at == cut.keeps and cut.keeps <= steps.PROBE:
        # One slow request shows that a slow zone has not healed, without waiting for more.
        return (
            cut.symptom == Symptom.LATENCY
            and worse(found.here, found.control, terms.limits, 1) is not None
        )
    if found.verdict is Verdict.DOUBTFUL:
        # A probe starts afresh, or its bad requests would hide the good ones that follow.
        return cut.keeps <= steps.PROBE
    if found.verdict is Verdict.SUSPECT:  # a trial waits for the requests that it moved
        return cut.keeps == 1 or not cut.enforced
    return found.verdict is not Verdict.UNKNOWN


def _forgotten(cut: Cut, now: float) -> bool:
    return cut.keeps == 1 and now > max(cut.changed_at + _FORGET, cut.floor_until, cut.excuse_until)


def _drain(zone: Location, cut: Cut) -> Drain:
    evidence = f"coming back; before, {cut.evidence}" if cut.returning else cut.evidence
    percent = round(100 * (1 - cut.keeps))
    return Drain(zone, percent, evidence, None, cut.enforced, cut.since, symptom=cut.symptom)


def _effect(drain: Drain) -> tuple[Location, float, bool]:
    return drain.zone, drain.percent, drain.enforced
