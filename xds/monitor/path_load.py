"""The load on each path of a route, and the one formula for the share of requests that fail."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.traffic import Load
from xds.monitor.clients.recent import Got

FAILING_SHARE = 0.05  # the alert ZonewiseErrorsRising has the same threshold
# A proxy retries a refused connection on other endpoints, so refusals alone fail no request. With
# this many for each request that got through, the retries are finding no endpoint either.
_REFUSALS_WHEN_CUT_OFF = 20
# One or two failures among a quiet backend's few requests say little, unless they are most of them.
_FEW_FAILURES, _CLEARLY_FAILING = 3, 0.25
_ATTEMPTS = 8  # of a request that finds no endpoint, unless a policy says otherwise


class Path(Struct, frozen=True, cache_hash=True):
    """From the proxies of one zone to a backend's endpoints in one zone."""

    source: str
    backend: BackendName
    zone: str
    priority: int


class Outcome(Struct, kw_only=True):
    """How requests end for their clients. Amounts are a second, but for `in_progress`."""

    rate: float = 0
    failures: float = 0
    unconnected: float = 0  # those of the failures that found no endpoint to connect to
    timed: float = 0  # the requests whose latency is known
    milliseconds: float = 0  # the sum of those latencies
    in_progress: float = 0
    failing: bool = False  # in some zone
    retries: float = 0  # attempts beyond the first, where access logs tell of them
    # Computed from the above, and None where that says nothing.
    failed: float | None = None  # the share
    latency: float | None = None  # the mean, in milliseconds

    def __post_init__(self) -> None:
        self.failed = min(self.failures / self.rate, 1) if self.rate else None
        self.latency = self.milliseconds / self.timed if self.timed else None

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            rate=self.rate + other.rate,
            failures=self.failures + other.failures,
            unconnected=self.unconnected + other.unconnected,
            timed=self.timed + other.timed,
            milliseconds=self.milliseconds + other.milliseconds,
            in_progress=self.in_progress + other.in_progress,
            failing=self.failing or other.failing,
            retries=self.retries + other.retries,
        )

    @property
    def cut_off(self) -> bool:
        """Whether no request at all finds an endpoint to connect to."""
        return 0 < self.rate == self.unconnected

    @property
    def pods_fail(self) -> bool:
        """Whether it is failing mostly through errors, resets and missing answers."""
        return self.failing and self.unconnected < self.failures / 2


def logged_outcome(got: Got, successes: float = 0, in_progress: float = 0) -> Outcome:
    """What one zone's clients get, by the access logs.

    A busy proxy logs every failure but few successes, so those of its load reports are a floor.
    """
    tally = got.tally
    outcome = Outcome(
        rate=max(tally.requests, successes * tally.sampled),
        failures=tally.failures,
        timed=tally.timed,
        milliseconds=tally.milliseconds,
        in_progress=in_progress,
        retries=max(tally.attempts - tally.requests, 0),
    )
    least = FAILING_SHARE if got.failures_seen >= _FEW_FAILURES else _CLEARLY_FAILING
    outcome.failing = (outcome.failed or 0) >= least
    return outcome


def outcome_of(loads: Collection[Load], was_failing: bool = False) -> Outcome:
    """Estimates what clients get from load reports, which count attempts."""
    total, refused = sum(loads, Load()), sum(map(_refused, loads))
    if refused > _REFUSALS_WHEN_CUT_OFF * total.requests:
        lost = refused / _ATTEMPTS
        return Outcome(rate=lost, failures=lost, unconnected=lost, failing=True)
    # Retries make up for refusals first, and then for resets. Only timed requests tell of them.
    failed = max(total.errors + total.abandoned - max(total.retries, refused), 0)
    lost = (refused - total.retries) / _ATTEMPTS if total.timed else 0
    # A refusal and its retry can be in two reports, so a small remainder means nothing.
    lost = lost if lost >= FAILING_SHARE * total.requests else 0
    outcome = Outcome(
        rate=total.requests + lost,
        failures=failed + lost,
        unconnected=lost,
        timed=total.timed,
        milliseconds=total.milliseconds,
        in_progress=total.in_progress,
    )
    # Failing ends lower than it begins, or a share near the threshold would flicker.
    outcome.failing = (outcome.failed or 0) >= FAILING_SHARE / (2 if was_failing else 1)
    return outcome


def _refused(load: Load) -> float:
    """The connections that were refused. Envoy counts each as an error that was never issued."""
    ended = load.successes + load.errors + load.abandoned
    return min(max(ended - load.requests, 0), load.errors)


class RouteLoad(Struct, frozen=True):
    """The recent load of one route's cluster."""

    paths: dict[Path, Load] = {}
    failing_zones: frozenset[str] = frozenset()
    clients: dict[str, Got] = {}  # by their zone, where their proxies send access logs

    def __bool__(self) -> bool:
        return bool(self.paths)

    def by_source(self) -> dict[str, list[Path]]:
        found: defaultdict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            found[path.source].append(path)
        return dict(sorted(found.items()))

    def outcome(self, *paths: Path) -> Outcome:
        """The outcome on these paths, which all start in one zone."""
        return outcome_of([self.paths[p] for p in paths], paths[0].source in self.failing_zones)

    def outcomes(self) -> dict[str, Outcome]:
        """What each zone's clients get."""
        by_source, found = self.by_source(), {}
        for zone in sorted(by_source.keys() | self.clients.keys()):
            paths, got = by_source.get(zone, []), self.clients.get(zone)
            if got and (got.tally.requests or got.tally.timed):
                total = self.total(paths)
                found[zone] = logged_outcome(got, total.successes, total.in_progress)
            elif paths:
                found[zone] = self.outcome(*paths)
        return found

    def total(self, paths: Iterable[Path]) -> Load:
        return sum((self.paths[path] for path in paths), Load())
