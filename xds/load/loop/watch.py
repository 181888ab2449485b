"""Which backends have their reports read pod by pod, as evidence for the control loop.

In a small fleet all do. In a large one that would cost too much, so a backend is watched while one
of its zones looks unusual at a glance, and otherwise in turn with the others.
"""

from collections.abc import Iterable, Sequence
from zlib import crc32

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.evidence import WHOLE_ZONE, PodSample, Sample
from xds.model.location import Location
from xds.model.traffic import Counts, Flow, Reading

_HOLD, _TURN, _ROUND = 12, 10, 180  # seconds
_LATELY, _LONG_RUN = 20, 1000  # requests
_FAILING, _SLOWER, _QUICK = 0.03, 1.3, 20


class _Glance(Struct, gc=False):
    """Running means of one zone's last few requests."""

    failing: float = 0
    milliseconds: float = 0


class _Backend(Struct):
    turn: int
    zones: dict[Location, _Glance]
    milliseconds: float = 0  # in the long run, in all zones
    until: float = 0
    heard: bool = True  # since the last sweep


class Watch:
    def __init__(self, epoch: float) -> None:
        self._epoch = epoch
        self._sweep_at = 0.0
        self._backends: dict[BackendName, _Backend] = {}
        self._asked: dict[BackendName, float] = {}

    def unusual(self, now: float) -> tuple[BackendName, ...]:
        """The backends that this replica's own reports give a reason to watch."""
        return tuple(name for name, each in self._backends.items() if each.until > now)

    def ask(self, names: Iterable[BackendName], now: float) -> None:
        """Watches these too: they have a limit, or look unusual to another replica."""
        self._asked.update(dict.fromkeys(names, now + _HOLD))

    def expire(self, now: float) -> None:
        self._asked = {name: until for name, until in self._asked.items() if until > now}
        if now >= self._sweep_at:
            self._sweep_at = now + _ROUND
            self._backends = {name: each for name, each in self._backends.items() if each.heard}
            for each in self._backends.values():
                each.heard = False

    def samples(
        self, lines: Sequence[tuple[Flow, Reading]], everything: bool, fails_over: bool, now: float
    ) -> dict[BackendName, list[PodSample]]:
        """Returns a report's evidence. `fails_over` is for a proxy with a Gateway's clusters."""
        found: dict[BackendName, list[PodSample]] = {}
        for flow, reading in lines:
            if flow.judged and (everything or self._watches(flow, reading, now)):
                zone, answers = flow.destination, flow.answers
                pods = list(reading.pods) or [(WHOLE_ZONE, reading)]
                found.setdefault(flow.backend, []).extend(
                    PodSample(zone, pod, _sample(counts, answers, fails_over), counts.in_progress)
                    for pod, counts in pods
                )
        return found

    def _watches(self, flow: Flow, reading: Reading, now: float) -> bool:
        name = flow.backend
        backend = self._backends.get(name)
        if backend is None:
            backend = self._backends[name] = _Backend(crc32(str(name).encode()), {})
        backend.heard = True
        zone = backend.zones.get(flow.destination)
        if zone is None:
            zone = backend.zones[flow.destination] = _Glance()
        if count := reading.requests or reading.errors:
            lost = count - max(reading.successes + reading.errors, reading.timed)
            failed = reading.errors + reading.refusals + lost * flow.answers
            latency = (
                reading.milliseconds / reading.timed
                if reading.timed
                else 1000 * reading.in_progress * reading.seconds / count
            )
            usual = backend.milliseconds or latency
            backend.milliseconds = usual + (latency - usual) * count / (count + _LONG_RUN)
            weight = count / (count + _LATELY)
            zone.failing += (failed / count - zone.failing) * weight
            lately = zone.milliseconds or usual
            zone.milliseconds = lately + (latency - lately) * weight
            if zone.failing > _FAILING or zone.milliseconds > _SLOWER * max(usual, _QUICK):
                backend.until = now + _HOLD
        # By the wall clock, so that replicas take turns together.
        in_turn = (now + self._epoch + backend.turn) % _ROUND < _TURN
        return backend.until > now or in_turn or name in self._asked


def _sample(counts: Counts, answers: bool, fails_over: bool) -> Sample:
    if not answers:  # a connection is neither a success nor a failure
        return Sample(counts.requests)
    requests, errors = counts.requests, counts.errors
    finished = counts.successes + errors
    # A refused connection is an error that was never sent. Where the proxy then tries another pod
    # and ejects this one, no request is lost, and a limit would only blur its priorities.
    unsent = max(0, min(errors, finished - counts.timed, finished - requests))
    if fails_over:
        errors, finished, unsent = errors - unsent, finished - unsent, 0
    # A gRPC stream is timed when its answer begins, and counted a success only when it ends.
    unanswered = requests + unsent - max(finished, counts.timed)
    failures = errors + counts.refusals
    return Sample(
        requests + unsent, failures, unanswered, counts.served, counts.served_milliseconds
    )
