"""One row of the page's list, in the words that it shows."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from xds.monitor.failing_routes import FailingRoute
from xds.monitor.issues import Health, Issue, Traffic
from xds.monitor.path_load import Outcome, RouteLoad
from xds.monitor.serving import Serving, UpstreamReport
from xds.monitor.wording import milliseconds, number, per_second, percent, zone_name
from xds.translate.routes.verdict import Cause

UNMEASURED = "unmeasured"
_ROUTES_NAMED = 3


class Locality(Struct):
    """How much traffic stays in its zone, beside what would with no zone preference."""

    local: float | None = None  # the share, of the requests whose zones are known
    local_without: float | None = None
    cross_bytes: float = 0.0  # a second
    cross_bytes_without: float = 0.0
    priced: int = 0  # the backends whose bytes those are
    unpriced: int = 0  # those with traffic whose bytes, or zones, are not known


class Row(Struct):
    name: str
    gateway: str
    backend: str
    routes: list[str]
    mode: str
    in_use: bool
    ready: int
    issues: list[Issue]
    outcome: Outcome
    locality: Locality
    # What the list shows under the name.
    state: str = ""
    used_by: str = ""
    facts: list[str] = []


class TrafficSum:
    """Adds up the traffic of one route or of many."""

    def __init__(self) -> None:
        self.outcome = Outcome()
        self._known = self._local = self._local_without = 0.0
        self._cross_bytes = self._cross_bytes_without = 0.0
        self._priced = self._unpriced = 0

    def add(self, report: UpstreamReport, route: RouteLoad) -> "TrafficSum":
        for outcome in route.outcomes().values():
            self.outcome += outcome
        ready = {str(status.name): dict(status.ready) for status in report.backends}

        def would_cross(source: str, backend: str, zone: str) -> float:
            """With no preference each ready endpoint gets an equal share, wherever it is."""
            total = sum((pods := ready[backend]).values())
            return 1 - pods.get(source, 0) / total if total else source != zone

        for path, load in route.paths.items():
            if path.source and path.zone and (backend := str(path.backend)) in ready:
                self._known += load.requests
                self._local += load.requests * (path.source == path.zone)
                self._local_without += load.requests * (
                    1 - would_cross(path.source, backend, path.zone)
                )
        priced = False
        for source, got in route.clients.items():
            for (backend, zone), size in got.bytes.items():
                if source and zone and backend in ready:
                    priced = True
                    self._cross_bytes += size * (source != zone)
                    self._cross_bytes_without += size * would_cross(source, backend, zone)
        self._priced += priced
        self._unpriced += bool(route) and not priced
        return self

    def locality(self) -> Locality:
        known = self._known
        return Locality(
            self._local / known if known else None,
            self._local_without / known if known else None,
            self._cross_bytes,
            self._cross_bytes_without,
            self._priced,
            self._unpriced,
        )


def row(report: UpstreamReport, found: list[Issue], traffic: Traffic) -> Row:
    ready = sum(count for s in report.backends if not s.backup for _, count in s.ready)
    total = TrafficSum().add(report, traffic.on(report))
    outcome, locality = total.outcome, total.locality()
    routes, gateway = list(map(str, report.routes)), report.gateway.path if report.gateway else ""
    user = _some(routes) or ("asked for by name" if report.in_use else "no route or proxy uses it")
    facts = (
        outcome.failed and f"{percent(outcome.failed)} fail",
        f"{ready} ready",
        outcome.rate and per_second(outcome.rate),
        outcome.retries >= 0.05 and f"{per_second(outcome.retries)} retried",
        (held := round(outcome.in_progress)) and not report.has_requests and f"{number(held)} open",
        outcome.latency is not None and milliseconds(outcome.latency),
        locality.local is not None and f"{percent(locality.local)} in zone",
        *_where(found),
    )
    return Row(
        name=report.upstream.name,
        gateway=gateway,
        backend=str(report.upstream.primary),
        routes=routes,
        mode=report.mode,
        in_use=report.in_use,
        ready=ready,
        issues=found,
        outcome=outcome,
        locality=locality,
        state=found[0].state if found else healthy_state(report, traffic),
        used_by=f"{user} on {gateway}" if gateway else user,
        facts=[fact for fact in facts if isinstance(fact, str)],
    )


def _some(routes: Sequence[str]) -> str:
    further = len(routes) - _ROUTES_NAMED
    return ", ".join(routes[:_ROUTES_NAMED]) + (f" and {further} more" if further > 0 else "")


def healthy_state(report: UpstreamReport, traffic: Traffic) -> str:
    """The state of a backend with no issue. Until a connection is seen, an outage might not be."""
    load = traffic.on(report)
    return Serving.PREFERRED if report.has_requests or load or load.clients else UNMEASURED


def fault_row(fault: FailingRoute) -> Row:
    """Builds the row of a route whose requests reach no backend that has a row of its own."""
    issue = fault_issue(fault)
    return Row(
        name=fault.name,
        gateway=fault.gateway.path,
        backend=str(fault.route),
        routes=[str(fault.route)],
        mode="",
        in_use=True,
        ready=0,
        issues=[issue],
        outcome=Outcome(),
        locality=Locality(),
        state=issue.state,
        used_by=f"on {fault.gateway.path}",
        facts=[fault.reason],
    )


def fault_issue(fault: FailingRoute) -> Issue:
    guarded = fault.cause in (Cause.CLOSED, Cause.WITHHELD)
    return Issue(Health.CLOSED if guarded else Health.FAILING, (), fault.reason)


def _where(found: Sequence[Issue]) -> Iterable[str]:
    """Each kind of issue with its zones, or with its reason if it holds in all."""
    zones: dict[str, dict[str, None]] = {}
    for issue in found:
        if issue.zones:
            zones.setdefault(issue.state, {}).update(dict.fromkeys(issue.zones))
        else:
            yield issue.reason
    for state, names in zones.items():
        yield f"{state} in {f'{len(names)} zones' if len(names) > 1 else zone_name(min(names))}"
