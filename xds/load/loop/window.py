"""The evidence on a pod, or on a zone's pods together, that has gathered since the last verdict."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from math import inf

from msgspec import Struct

from xds.load.loop.baseline import ByProxy
from xds.load.loop.verdict import BAD, Comparison, Standard, Verdict, compare
from xds.model.evidence import Sample
from xds.model.location import Location
from xds.model.pod_limits import Pod

ENOUGH = 20  # requests, to tell a little worse from no worse
LONGEST_WINDOW = 60  # seconds


class Burden(Enum):
    """The proof that a pod is bad: its surprise, and the seconds that it must fail or be slow."""

    WELL = (7, 2, 3)
    RECEIVING = (3, 2, 2)  # it carries what another pod cannot
    LIMITED = (2, 1, 1)


class Subject(Struct, frozen=True):
    """A pod to be judged."""

    zone: Location
    burden: Burden = Burden.WELL
    proof: float = 4  # the good answers that show it to be well


class Controls(Struct, frozen=True):
    """What a pod is compared with in one second."""

    standard: Standard
    now: Sample  # the best pods, in that second
    last: Sample  # the same in the last second in which they had requests
    usual: Sample | None  # the backend's past, where that counts too


class Finding(Struct, frozen=True):
    verdict: Verdict
    sample: Sample
    control: Sample
    comparison: Comparison
    began: float  # the newest report in it
    against_usual: bool = False
    latest: Sample = Sample()  # the control in its last second, when no newly sick pod is in it


class Window:
    def __init__(self, now: float) -> None:
        self._awaited: dict[str, float] = {}  # proxies that report on it, and until when
        self._restart(now - 1)

    def _restart(self, now: float) -> None:
        self.by_pod: dict[Pod, Sample] = {}
        self._by_proxy: ByProxy = {}
        self._control = Sample()
        self._opened, self._began = now, -inf
        self._seconds = self._bad_seconds = 0  # of those with a report
        self._awaited = {proxy: until for proxy, until in self._awaited.items() if until > now}

    def add(
        self,
        reports: Sequence[tuple[Pod, ByProxy, float]],
        awaited: Mapping[str, float],
        controls: Controls,
    ) -> None:
        """One second's reports, each with the time when it began."""
        self._control += controls.now
        total = Sample()
        for pod, by_proxy, began in reports:
            self._began = max(self._began, began)
            for proxy, sample in by_proxy.items():
                self._by_proxy[proxy] = self._by_proxy.get(proxy, _NONE) + sample
                self.by_pod[pod] = self.by_pod.get(pod, _NONE) + sample
                self._awaited[proxy] = awaited[proxy]
                total += sample
        if total.requests or total.timed:
            found = (
                compare(total, x, controls.standard, 1)
                for x in (controls.last, controls.usual)
                if x
            )
            self._seconds += 1
            silent = total.unanswered >= total.requests > 0
            self._bad_seconds += silent or any(
                each.verdict(controls.standard) in BAD for each in found
            )

    def judge(self, subject: Subject, controls: Controls, now: float) -> Finding | None:
        """A verdict, if the evidence is enough for one. The window then starts anew."""
        if not self._seconds:
            self._restart(now)
            return None
        sample = sum(self._by_proxy.values(), _NONE)
        findings = list(self._findings(sample, subject, controls, now))
        worst = max(filter(None, findings), key=_gravity, default=None)
        if worst and worst.verdict in BAD:
            self._restart(now)
            clearing = sample.unanswered < -0.15 * sample.requests - 1  # its backlog, as it should
            return None if clearing else worst
        if worst and all(findings) and self._control.requests:
            needed = subject.proof if worst.verdict is Verdict.WELL else ENOUGH
            if sample.requests - max(0, sample.unanswered) >= needed:
                self._restart(now)
                return worst
        # One very slow answer, or requests that hung before it healed, must not weigh for long.
        passed = self._seconds - self._bad_seconds >= max(3, self._bad_seconds + 1)
        if (
            passed and not all(findings) and not sample.failures
        ) or now > self._opened + LONGEST_WINDOW:
            self._restart(now)
        return None

    def _findings(
        self, sample: Sample, subject: Subject, controls: Controls, now: float
    ) -> Iterator[Finding | None]:
        """One for each control, and None where it is in doubt."""
        surprise, to_fail, to_be_slow = subject.burden.value
        if subject.burden is not Burden.LIMITED:
            to_be_slow += controls.standard.caution
            to_fail += controls.standard.caution * (sample.unanswered > sample.failures)
        standard, seconds = controls.standard, now - self._opened
        for control in filter(None, (self._control, controls.usual)):
            comparison = compare(sample, control, standard, seconds)
            verdict = comparison.verdict(standard, surprise)
            if verdict in BAD:
                needed = (
                    to_fail if verdict is Verdict.FAILING else max(to_be_slow, self._seconds / 2)
                )
                witnessed = subject.burden is Burden.LIMITED or self._borne_out(
                    control, standard, now
                )
                verdict = verdict if self._bad_seconds >= needed and witnessed else None
            usual = control is controls.usual
            yield verdict and Finding(
                verdict,
                sample,
                control,
                comparison,
                self._began,
                usual,
                control if usual else controls.last,
            )

    def _borne_out(self, control: Sample, standard: Standard, now: float) -> bool:
        """Where several proxies report on a pod, it must look bad without any one of them."""
        witnesses = [proxy for proxy, until in self._awaited.items() if until > now]
        for left_out in witnesses if len(witnesses) > 1 else ():
            rest = sum((x for proxy, x in self._by_proxy.items() if proxy != left_out), _NONE)
            if compare(rest, control, standard, now - self._opened).verdict(standard, 2) not in BAD:
                return False
        return True


_NONE = Sample()


def _gravity(finding: Finding) -> tuple[int, float]:
    return finding.verdict.value, finding.comparison.slower
