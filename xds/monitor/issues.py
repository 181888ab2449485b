"""Why a backend needs attention: what its clients get, its priorities, and its drains."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct, field

from xds.model.backend import BackendName
from xds.model.results import Key
from xds.monitor.clients.recent import Got
from xds.monitor.load_average import failed_over
from xds.monitor.pacing import paced
from xds.monitor.path_load import Outcome, Path, RouteLoad, logged_outcome
from xds.monitor.serving import BackendStatus, Serving, UpstreamReport
from xds.monitor.wording import zone_name
from xds.protocol.access_logs import Cause

# With no stated capacity, a zone is overloaded when its pods get this many times the mean load,
# and at least this many requests a second each. The alert ZonewiseLocalPoolSaturated agrees.
HOT_FACTOR = 2
HOT_FLOOR = 5
# Under this share of a zone's requests, what a later priority serves is a stray retry.
_SPILL_SHARE = 0.02
_PODS_NAMED = 3

Rates = Mapping[tuple[str, str], float]  # requests a second, by source and destination zone


class Health(StrEnum):
    """What can be wrong with a backend, the worst first."""

    FAILING = "failing"
    CLOSED = "closed"
    EMPTY = "empty"
    TERMINATING = "terminating"
    SLOW = "slow"
    BACKUP = "backup"
    UNREACHABLE = "unreachable"
    POD_FAILS = "pod_fails"
    SICK = "sick"
    OVERLOADED = "overloaded"
    DRAINED = "drained"
    WIDENED = "widened"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def label(self) -> str:
        return _LABELS.get(self, self.value)


_RANKS = {kind: rank for rank, kind in enumerate(Health)}
_LABELS = {Health.BACKUP: "on backup", Health.EMPTY: "no endpoints", Health.POD_FAILS: "pod fails"}


class Issue(Struct):
    kind: Health
    zones: tuple[str, ...]  # none if it holds in all
    reason: str
    state: str = ""  # the kind as the page writes it

    def __post_init__(self) -> None:
        self.state = self.kind.label


_NO_LOAD = RouteLoad()


class Traffic(Struct, frozen=True):
    rates: Mapping[BackendName, Rates]  # by all routes together, as its pods feel it
    loads: Mapping[Key, RouteLoad]  # route by route
    unrouted: Outcome = field(default_factory=Outcome)  # requests that failed with no backend

    def on(self, report: UpstreamReport) -> RouteLoad:
        return self.loads.get(report.key, _NO_LOAD)

    def of(self, report: UpstreamReport) -> Iterator[tuple[BackendStatus, Rates]]:
        """The rates of its primaries, and of the backups that it uses."""
        used = {path.backend for path in self.on(report).paths}
        for status in report.backends:
            if status.name in self.rates and (not status.backup or status.name in used):
                yield status, self.rates[status.name]


async def by_route(loads: Mapping[Key, RouteLoad]) -> Traffic:
    rates: dict[BackendName, dict[tuple[str, str], float]] = {}
    async for own in paced(loads.values()):
        for path, load in own.paths.items():
            sums = rates.setdefault(path.backend, defaultdict(float))
            sums[path.source, path.zone] += load.requests
    unrouted = (
        each for (name, _), load in loads.items() if not name for each in load.outcomes().values()
    )
    return Traffic(rates, loads, sum(unrouted, Outcome()))


def issues(report: UpstreamReport, traffic: Traffic, more: Sequence[Issue] = ()) -> list[Issue]:
    """Lists what is wrong with a backend, the worst first, with `more` sorted in."""
    found: list[tuple[Health, str, str]] = []
    load, by_source = traffic.on(report), traffic.on(report).by_source()
    for zone, paths in by_source.items():
        found += [(kind, why, zone) for kind, why in _experienced(report, load, zone, paths)]
    for status, rates in traffic.of(report) if traffic.rates else ():
        found += [(Health.OVERLOADED, why, zone) for zone, why in overloads(status, rates)]
    successes = {zone: load.total(paths).successes for zone, paths in by_source.items()}
    listed = [*more, *serving_issues(report), *client_issues(load.clients, successes)]
    return sorted([*listed, *_grouped(found)], key=lambda issue: issue.kind.rank)


def serving_issues(report: UpstreamReport) -> list[Issue]:
    """Where priority 0 is not what the policy prefers."""
    return _grouped(
        (Health(s.serving), f"{', '.join(s.backups)} serves: " * bool(s.backups) + s.reason, zone)
        for zone, s in report.zones
        if s.serving is not Serving.PREFERRED
    )


def client_issues(clients: Mapping[str, Got], successes: Mapping[str, float]) -> list[Issue]:
    """What the access logs show. Both mappings are by the clients' zone."""
    found = []
    for zone, got in clients.items():
        outcome = logged_outcome(got, successes.get(zone, 0))
        refusing = [pod for pod, cause in got.pods.items() if cause == Cause.NO_CONNECTION]
        if outcome.failing:
            unit = "every request fails" if outcome.failed == 1 else "requests fail"
            cause = got.causes[0]
            pods = [pod for pod, its_cause in got.pods.items() if its_cause == cause]
            found.append((Health.FAILING, f"{unit}: {cause}{_at(pods)}", zone))
        elif refusing:
            found.append((Health.POD_FAILS, f"{Cause.NO_CONNECTION}{_at(refusing)}", zone))
        if got.slow:
            found.append((Health.SLOW, "requests wait over a second, far longer than usual", zone))
    return _grouped(found)


def _at(pods: list[str]) -> str:
    named = ", ".join(sorted(pods)[:_PODS_NAMED]) + " and others" * (len(pods) > _PODS_NAMED)
    return f", at {named}" if pods else ""


def _grouped(found: Iterable[tuple[Health, str, str]]) -> list[Issue]:
    """One issue for the zones that have the same kind and reason."""
    zones: defaultdict[tuple[Health, str], list[str]] = defaultdict(list)
    for kind, reason, zone in found:
        zones[kind, reason].append(zone)
    return [Issue(kind, tuple(names), reason) for (kind, reason), names in zones.items()]


def arriving(rates: Rates) -> dict[str, float]:
    """Sums the rates by destination zone."""
    sums: defaultdict[str, float] = defaultdict(float)
    for (_, zone), rate in rates.items():
        sums[zone] += rate
    return dict(sums)


def overloads(status: BackendStatus, rates: Rates) -> Iterator[tuple[str, str]]:
    """Yields each zone whose endpoints get too many requests, with the reason."""
    load, pods = arriving(rates), Counter(dict(status.ready))
    for zone in sorted(load.keys() & +pods):
        each, mean = load[zone] / pods[zone], sum(load.values()) / pods.total()
        told = f"each endpoint of {status.name} gets {each:.0f} requests a second"
        if 0 < status.capacity < each / 1.05:  # Balanced fills a zone to the brim
            yield zone, f"{told}, over maxRequestsPerEndpoint {status.capacity:g}"
        elif not status.capacity and each > max(HOT_FACTOR * mean, HOT_FLOOR):
            yield zone, f"{told}, {each / mean:.1f} times the mean"


def _experienced(
    report: UpstreamReport, load: RouteLoad, zone: str, paths: list[Path]
) -> Iterator[tuple[Health, str]]:
    """Yields what is wrong on one zone's paths. Reasons hold no figure, so they keep still."""
    whole = load.outcome(*paths)
    logged = zone in load.clients  # and then `client_issues` says whether requests fail
    if whole.cut_off:
        if not logged:
            yield Health.FAILING, "every request fails, as proxies can connect to no endpoint"
        return
    if whole.failing and not logged:
        cause = "get errors or no answer" if whole.pods_fail else "find no endpoint to connect to"
        yield Health.FAILING, f"requests {cause}"
    past = {path: load.paths[path] for path in paths if failed_over(report, path)}
    later = {path: each.requests for path, each in past.items() if each.requests}
    if any(load.outcome(path).pods_fail for path in paths if path not in past):
        cause = "their pods fail requests"
    else:
        cause = "proxies cannot reach their pods, or those fail health checks"
    spare = {status.name for status in report.backends if status.backup}
    if backups := sorted({str(path.backend) for path in later if path.backend in spare}):
        yield Health.BACKUP, f"{cause}, and the backup {', '.join(backups)} serves"
    elif held := sorted(
        {str(p.backend) for p in past if p.backend in spare and past[p].in_progress}
    ):
        yield (
            Health.BACKUP,
            f"connections or streams are still open to the backup {', '.join(held)}",
        )
    elif sum(later.values()) > _SPILL_SHARE * whole.rate:
        priority = max(later, key=later.__getitem__).priority
        yield Health.UNREACHABLE, f"{cause}, and priority {priority} serves"
    elif lost := sorted({zone_name(path.zone) for path in paths if load.outcome(path).cut_off}):
        yield Health.UNREACHABLE, f"proxies cannot reach the pods in {', '.join(lost)}"
