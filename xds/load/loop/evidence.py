"""Turns the reports on one backend into verdicts on its pods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from xds.load.loop.baseline import Baseline, ByProxy, Unit, control_from
from xds.load.loop.clients import Clients
from xds.load.loop.in_flight import InFlight
from xds.load.loop.verdict import BAD, Standard, compare
from xds.load.loop.window import LONGEST_WINDOW, Burden, Controls, Finding, Subject, Window
from xds.model.evidence import WHOLE_ZONE, Observation, PodSample, Sample
from xds.model.location import Location
from xds.model.pod_limits import Pod

Reports = Sequence[tuple[Observation, Sequence[PodSample]]]
_Fresh = dict[Unit, tuple[ByProxy, float]]  # with the time when the newest report began

# In milliseconds: all quicker answers are alike. An estimate from requests in flight is rougher.
_QUICK, _QUICK_UNTIMED = 20, 125
_TRIED = 120  # seconds for which it is known how a zone fares
_FEW = 5  # requests


class Evidence:
    def __init__(self) -> None:
        self.timed = False  # otherwise latency is estimated from the requests in flight
        self.baseline = Baseline()
        self._clients, self._in_flight = Clients(), InFlight()
        self._windows: dict[Pod | tuple[Location, bool], Window] = {}
        self._not_before: dict[Pod, float] = {}
        self._tried: dict[Location, float] = {}
        self._last_control = Sample()

    def skip(self, pod: Pod, until: float) -> None:
        """Leaves out the reports that begin before a cut has taken effect."""
        self._not_before[pod] = until

    def weigh(
        self, reports: Reports, pods: Mapping[Pod, Subject], standard: Standard, now: float
    ) -> dict[Pod, Finding]:
        """Takes a second's reports, and returns the verdicts that they complete."""
        self.timed |= any(each.sample.timed for _, samples in reports for each in samples)
        # Untimed, a pod that turns every request away looks the best, so most pods set the bar.
        quick, best = (_QUICK, 0.25) if self.timed else (_QUICK_UNTIMED, 0.6)
        standard = replace(standard, quick=quick, best=best, variance=self.baseline.variance)
        self._not_before = {p: t for p, t in self._not_before.items() if t > now - LONGEST_WINDOW}
        fresh = self._sorted(reports, pods, standard, now)
        plain = self._controls(fresh, pods, standard)
        with_usual = replace(plain, usual=self.baseline.usual)
        # With all its clients in one zone, a backend has only its own past to be compared with.
        zones = {subject.zone for subject in pods.values()}
        self._tried = {zone: self._tried.get(zone, -inf) for zone in zones} | {
            z: now for z, _ in fresh
        }
        alone = len(zones) > 1 and sum(at > now - _TRIED for at in self._tried.values()) == 1
        awaited = {seen.proxy: now + 3 * seen.seconds + 2 for seen, _ in reports}

        groups: dict[tuple[Location, bool], list[Pod]] = defaultdict(list)
        for pod, subject in pods.items():
            groups[subject.zone, subject.burden is Burden.LIMITED].append(pod)
        found: dict[Pod, Finding] = {}
        keys: list[Pod | tuple[Location, bool]] = [*pods, *groups]
        self._windows = {key: self._windows.get(key) or Window(now) for key in keys}
        for group, members in groups.items():
            zone, together = group[0], []
            for pod in members:
                own = [(pod, *fresh[zone, pod])] if (zone, pod) in fresh else []
                controls = plain if pods[pod].burden is Burden.WELL and not alone else with_usual
                self._windows[pod].add(own, awaited, controls)
                if finding := self._windows[pod].judge(pods[pod], controls, now):
                    found[pod] = finding
                together += own
            # Where each pod gets few requests, their zone shows sooner what they have in common.
            whole = fresh.get((zone, WHOLE_ZONE))
            if whole and all(whole[1] >= self._not_before.get(pod, -inf) for pod in members):
                together.append((WHOLE_ZONE, *whole))
            window = self._windows[group]
            window.add(together, awaited, controls)
            by_pod = window.by_pod
            if shared := window.judge(pods[members[-1]], controls, now):
                for pod in _covered(shared, by_pod, members, standard):
                    if pod not in found or (
                        shared.verdict in BAD and found[pod].verdict not in BAD
                    ):
                        found[pod] = shared
        return found

    def _sorted(
        self, reports: Reports, pods: Mapping[Pod, Subject], standard: Standard, now: float
    ) -> _Fresh:
        """The samples by unit and proxy, as they would be if all clients were alike."""
        lines = []
        traffic: dict[tuple[Location, Location], Sample] = defaultdict(Sample)
        for seen, samples in reports:
            for each in samples:
                known = each.pod in pods or each.pod == WHOLE_ZONE
                if known and seen.began >= self._not_before.get(each.pod, -inf):
                    unit = (pods[each.pod].zone if each.pod in pods else each.zone, each.pod)
                    sample = each.sample if self.timed else self._in_flight.timed(seen, each)
                    lines.append((seen, unit, sample))
                    traffic[seen.source, unit[0]] += sample
        self._clients.learn(traffic, standard, now)
        fresh: _Fresh = {}
        for seen, unit, sample in lines:
            by_proxy, began = fresh.get(unit) or ({}, -inf)
            sample = self._clients.allowing_for(seen.source, sample)
            by_proxy[seen.proxy] = (
                by_proxy[seen.proxy] + sample if seen.proxy in by_proxy else sample
            )
            fresh[unit] = by_proxy, max(began, seen.began)
        return fresh

    def _controls(self, fresh: _Fresh, pods: Mapping[Pod, Subject], standard: Standard) -> Controls:
        best = self.baseline.best(standard)
        control = control_from({unit: by_proxy for unit, (by_proxy, _) in fresh.items()}, best)
        if control.requests:
            self._last_control = control
        units = {(s.zone, unit) for pod, s in pods.items() for unit in (pod, WHOLE_ZONE)}
        totals = {u: sum(fresh[u][0].values(), Sample()) for u in fresh if u in units}
        loaded = any(subject.burden is not Burden.WELL for subject in pods.values())
        self.baseline.learn(totals, best, standard, loaded)
        self.baseline.keep(units)
        return Controls(standard, control, self._last_control, None)


def _covered(
    shared: Finding, by_pod: Mapping[Pod, Sample], members: Sequence[Pod], standard: Standard
) -> Iterator[Pod]:
    """The pods that their zone's verdict holds for: those whose own few requests agree with it."""
    if WHOLE_ZONE in by_pod:
        yield from members
        return
    verdicts = {
        p: compare(x, shared.control, standard, 1).verdict(standard) for p, x in by_pod.items()
    }
    bad = {pod for pod, verdict in verdicts.items() if verdict in BAD}
    if shared.verdict not in BAD:
        yield from (p for p in members if verdicts.get(p) is shared.verdict and by_pod[p].timed)
    elif len(bad) > len(members) / 2:
        yield from (p for p in members if p in bad or by_pod.get(p, Sample()).requests < _FEW)
