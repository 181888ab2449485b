"""What a backend's pods are measured against: its best pods now, and how those usually fare."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from xds.load.loop.verdict import Standard
from xds.model.evidence import WHOLE_ZONE, Sample
from xds.model.location import Location
from xds.model.pod_limits import Pod

Unit = tuple[Location, Pod]  # what a report counts by: a pod and its zone, or a whole zone
ByProxy = dict[str, Sample]

_FADE = 0.75  # of a unit's record, for each second in which it is reported on
_USUAL_SLACK = 1.5  # a pod that is given more may be this much slower before it counts at all
_LATEST = 150  # requests
_USUAL_REQUESTS = 200  # that the usual is as sure as


class Baseline:
    def __init__(self) -> None:
        self.variance = 1.0  # of one request's latency, over the square of the mean
        self._recent: dict[Unit, Sample] = {}
        self._best = Sample()  # the latest requests to the best pods
        self._latency = self._failing = 0.0  # as usual

    @property
    def usual(self) -> Sample:
        timed = _USUAL_REQUESTS * bool(self._latency)
        milliseconds = timed * self._latency * _USUAL_SLACK
        return Sample(_USUAL_REQUESTS, _USUAL_REQUESTS * self._failing, 0, timed, milliseconds)

    @property
    def seconds(self) -> float:
        """The usual latency."""
        return self._latency / 1000

    def slowed(self, unit: Unit, sample: Sample) -> float:
        """A pod's latency over the usual, which rises as it nears its knee."""
        lately = self._recent.get(unit) or self._recent.get((unit[0], WHOLE_ZONE), sample)
        return max(sample.latency, lately.latency) / self._latency if self._latency else 1

    def best(self, standard: Standard) -> set[Unit]:
        """The units that have lately done about as well as the best part of the backend.

        They are chosen on earlier seconds than they are measured on, so luck sets no bar.
        """
        part = standard.best
        failing = {unit: _failing(each) for unit, each in self._recent.items() if each.requests}
        sound = self._within(failing, part, 1, standard.failing / 2)
        times = {u: max(standard.quick, x.latency) for u in sound if (x := self._recent[u]).timed}
        return self._within(times, part, (1 + standard.slower) / 2, 0) | (sound - times.keys())

    def learn(
        self, fresh: Mapping[Unit, Sample], best: set[Unit], standard: Standard, loaded: bool
    ) -> None:
        """`loaded` says that traffic has been moved, so what is usual follows only slowly."""
        for unit, sample in fresh.items():
            before = self._recent.get(unit, Sample())
            if unit in best and sample.timed and before.timed >= 1:
                off = (sample.latency - before.latency) / max(before.latency, standard.quick)
                seen = min(off**2 * sample.timed, (2 if loaded else 30) * self.variance)
                self.variance = max(0.25, self.variance + (seen - self.variance) / 50)
            self._recent[unit] = before * _FADE + sample
        now = sum((fresh[unit] for unit in best & fresh.keys()), Sample())
        self._best = self._best * min(0.95, _LATEST / (self._best.timed + now.timed + 1)) + now
        if now.timed:  # it falls faster than it rises, so it stays near that of an idle pod
            latency = max(self._best.latency, standard.quick)
            most = (self._latency or latency) * (1.005 if loaded else 1.03)
            self._latency = min(most, max(latency, self._latency / 1.15))
        if now.requests:
            step = (_failing(now) - self._failing) / 4
            self._failing += min(step, 0.002 if loaded else 0.02)

    def keep(self, units: Iterable[Unit]) -> None:
        self._recent = {unit: self._recent[unit] for unit in units if unit in self._recent}

    def _within(
        self, scores: Mapping[Unit, float], part: float, times: float, plus: float
    ) -> set[Unit]:
        """The part is of the pods or of their traffic, whichever is reached first."""
        total = sum(self._recent[unit].requests for unit in scores)
        traffic = 0.0
        for count, unit in enumerate(sorted(scores, key=scores.__getitem__), 1):
            traffic += self._recent[unit].requests
            if count >= part * len(scores) or traffic >= part * total:
                return {u for u, score in scores.items() if score <= scores[unit] * times + plus}
        return set()


def control_from(reports: Mapping[Unit, ByProxy], best: set[Unit]) -> Sample:
    """Sums the best units' reports, less the most flattering proxy that has another beside it."""
    totals: ByProxy = {}
    by_zone: dict[Location, set[str]] = defaultdict(set)
    for unit, by_proxy in reports.items():
        by_zone[unit[0]].update(by_proxy)
        for proxy, sample in by_proxy.items() if unit in best else ():
            totals[proxy] = totals[proxy] + sample if proxy in totals else sample
    beside = {proxy for proxies in by_zone.values() if len(proxies) > 1 for proxy in proxies}
    if suspects := sorted(beside & totals.keys()):
        del totals[min(suspects, key=lambda p: (_failing(totals[p]), totals[p].latency))]
    return sum(totals.values(), Sample())


def _failing(sample: Sample) -> float:
    failed = sample.failures + max(0, sample.unanswered) - sample.excused
    return min(1, max(0, failed) / sample.requests) if sample.requests else 0
