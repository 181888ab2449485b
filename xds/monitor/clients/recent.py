"""What one zone's clients have lately got from one upstream."""

from math import exp

from msgspec import Struct

from xds.model.results import FLUSH, Logged, Tally
from xds.monitor.clients.tallies import MOST_PODS

# In seconds. Figures are of two spans, each at least this long and with so many requests.
_SHORTEST_SPAN, _REQUESTS_IN_A_SPAN, _LONGEST_SPAN = 4, 10, 150
KEEP = 300  # the last result stands for this long when no request follows
_BLAME = 40  # a pod stays named while a proxy has ejected it, and so learns nothing of it
_BYTES_MEAN, _USUAL_MEAN = 120, 450
# Clients are kept waiting when the mean is over so many milliseconds, and so many times the usual.
_SLOW, _SLOWER = 1000, 5


class Got(Struct):
    """What some clients get. Amounts are a second."""

    tally: Tally
    failures_seen: float  # how many, in all
    slow: bool
    pods: dict[str, str]  # those that have failed a request or an attempt, with the cause
    bytes: dict[tuple[str, str], float]  # by backend and its zone

    @property
    def causes(self) -> list[str]:
        """The commonest first."""
        return sorted(self.tally.causes, key=lambda cause: -self.tally.causes[cause])


class _Span(Struct):
    began: float
    last: float
    tally: Tally


class Recent:
    __slots__ = ("_before", "_bytes", "_faded_at", "_first", "_latest", "_pods", "_usual")

    def __init__(self, now: float) -> None:
        self._first = self._faded_at = now - FLUSH
        self._latest = _Span(self._first, self._first, Tally())
        self._before: _Span | None = None
        self._pods: dict[str, tuple[str, float]] = {}
        self._bytes: dict[tuple[str, str], float] = {}
        self._usual = 0.0  # milliseconds

    def heard_at(self) -> float:
        return max(self._latest.last, self._faded_at)

    def doubtful(self) -> bool:
        """Whether `got` may show trouble. This is much the quicker."""
        for span in (self._latest, self._before):
            if span and (span.tally.failures or span.tally.milliseconds > _SLOW * span.tally.timed):
                return True
        return bool(self._pods)

    def add(self, logged: Logged, now: float) -> None:
        if logged.tally.requests or logged.tally.timed:
            span, lasted = self._latest, now - self._latest.began
            full = span.tally.requests + span.tally.timed >= 2 * _REQUESTS_IN_A_SPAN
            if lasted > (_SHORTEST_SPAN + 1 if full else _LONGEST_SPAN):
                began = max(span.last, now - 4 * _SHORTEST_SPAN)
                self._before, self._latest = span, _Span(began, now, Tally())
            self._learn_usual(logged.tally, now - span.last)
            self._latest.last = now
            self._latest.tally.add(logged.tally)
        for pod, cause in logged.pods.items():
            if pod in self._pods or len(self._pods) < MOST_PODS:
                self._pods[pod] = cause, now
        if logged.bytes:
            kept, self._faded_at = exp((self._faded_at - now) / _BYTES_MEAN), now
            self._bytes = {to: size * kept for to, size in self._bytes.items() if size > 1}
            for backend, by_zone in logged.bytes.items():
                for zone, size in by_zone.items():
                    self._bytes[backend, zone] = self._bytes.get((backend, zone), 0) + size

    def got(self, now: float) -> Got:
        latest, before, total = self._latest, self._before, Tally()
        # The span before helps only while it is about as fresh as it was long.
        if before and now - before.last > max(before.last - before.began, _SHORTEST_SPAN) + FLUSH:
            before = self._before = None
        for span in (before, latest):
            if span and now - span.last < KEEP:
                total.add(span.tally)
        seconds = max(latest.last, now - FLUSH - 1) - (before or latest).began
        slow = total.milliseconds > total.timed * max(_SLOW, _SLOWER * self._usual)
        since = (before or latest).began
        self._pods = {
            pod: (cause, at)
            for pod, (cause, at) in self._pods.items()
            if at > now - _BLAME or (at > since and cause in total.causes)
        }
        until = max(self._faded_at, now - 2 * FLUSH - 1)
        per_second = exp((self._faded_at - until) / _BYTES_MEAN) / max(
            _BYTES_MEAN * (1 - exp((self._first - until) / _BYTES_MEAN)), 1
        )
        return Got(
            _scaled(total, 1 / max(seconds, 1)),
            total.failures,
            slow,
            {pod: cause for pod, (cause, _) in self._pods.items()},
            {to: size * per_second for to, size in self._bytes.items()},
        )

    def _learn_usual(self, tally: Tally, seconds: float) -> None:
        """The first answers set the usual latency, which can then double in five minutes."""
        if tally.timed and tally.requests:
            mean, usual = tally.milliseconds / tally.timed, self._usual
            weight = min(seconds / _USUAL_MEAN, 1)
            self._usual = usual + (min(mean, 2 * usual) - usual) * weight if usual else mean


def _scaled(tally: Tally, by: float) -> Tally:
    return Tally(
        tally.requests * by,
        tally.failures * by,
        tally.attempts * by,
        tally.timed * by,
        tally.milliseconds * by,
        {cause: count * by for cause, count in tally.causes.items()},
        tally.sampled,
    )
