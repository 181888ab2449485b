"""What the page lists: the state of the server, and its backends with the worst first."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import Struct

from xds.admin.page.proxy_list import ProxyList
from xds.admin.page.rows import UNMEASURED, Locality, Row, TrafficSum, healthy_state, row
from xds.admin.proxies import SyncState, sync_states
from xds.model.history import Episode
from xds.model.problem import Problem, Severity
from xds.monitor.issues import Health, Issue, Traffic, issues
from xds.monitor.pacing import paced
from xds.monitor.path_load import Outcome
from xds.monitor.serving import UpstreamReport
from xds.monitor.wording import matches
from xds.server.connection import Connection
from xds.sources.source import Source

_MOST_NOTICES = 20
_MOST_DRAINS = 5

More = Callable[[UpstreamReport], Sequence[Issue]]  # what neither a report nor its traffic shows


class Notice(Struct):
    severity: Severity
    text: str


class Backends(Struct):
    total: int
    by_health: dict[Health, int]  # each backend counts under its worst
    outcome: Outcome
    locality: Locality
    matching: int
    rows: list[Row]
    states: list[tuple[str, int]] = []  # `by_health` in the page's words, the worst first
    unmeasured: int = 0  # of the rest, those whose outage would not show


class Overview(Struct):
    proxies: dict[SyncState, int]
    notices: list[Notice]
    further_notices: int
    backends: Backends
    errors: int = 0  # among the notices, shown or not
    proxy_list: ProxyList | None = None
    peers: int = 0
    lost: int = 0  # the zones of Gateways that have lost their last proxy


def overview(
    connections: Collection[Connection],
    sources: Sequence[Source],
    problems: Sequence[Problem],
    backends: Backends,
    drains: Sequence[str],
    lost: Sequence[Episode],
) -> Overview:
    notices = [Notice(Severity.ERROR, f"{each.subject}: {each.reason}.") for each in lost]
    notices += [
        Notice(Severity.ERROR, f"The {source.name} source has been stale for {seconds:.0f} s.")
        for source in sources
        if (seconds := source.staleness()) >= 1
    ]
    errors = len(notices) + sum(problem.severity is Severity.ERROR for problem in problems)
    notices += [Notice(Severity.WARNING, text) for text in drains[:_MOST_DRAINS]]
    if len(drains) > _MOST_DRAINS:
        text = f"And {len(drains) - _MOST_DRAINS} more drains. Filter by drained or sick."
        notices.append(Notice(Severity.WARNING, text))
    worst = sorted(problems, key=lambda problem: problem.severity)[:_MOST_NOTICES]
    notices += [Notice(problem.severity, str(problem)) for problem in worst]
    return Overview(sync_states(connections), notices, len(problems) - len(worst), backends, errors)


async def backends(
    reports: Sequence[UpstreamReport],
    traffic: Traffic,
    query: str,
    limit: int,
    more: More = lambda _: (),
    routes: Sequence[Row] = (),
) -> Backends:
    """Lists the backends, the worst first. Unused ones come last, and their issues do not count.

    `routes` are the rows of routes that fail with no backend to show for it.
    """
    any_in_use = bool(routes) or any(report.in_use for report in reports)
    by_health = Counter(each.issues[0].kind for each in routes)
    everything, unmeasured = TrafficSum(), 0
    everything.outcome = traffic.unrouted
    # A row is worded only to be searched or shown, since most of a long list is neither.
    ranked: list[tuple[_Place, Row | tuple[UpstreamReport, list[Issue]]]] = [
        (_place(False, each.issues, each.backend, each.name, query), each)
        async for each in paced(routes)
        if matches(query, _shown(each))
    ]
    async for report in paced(reports):
        found = issues(report, traffic, more(report))
        idle = any_in_use and not report.in_use
        if found and not idle:
            by_health[found[0].kind] += 1
        unmeasured += not found and healthy_state(report, traffic) == UNMEASURED
        if (loads := traffic.on(report)) or loads.clients:
            everything.add(report, loads)
        if not query.strip() or matches(query, _shown(row(report, found, traffic))):
            place = _place(idle, found, str(report.upstream.primary), report.upstream.name, query)
            ranked.append((place, (report, found)))
    ranked.sort(key=lambda entry: entry[0])
    rows = [
        each if isinstance(each, Row) else row(*each, traffic)
        async for _, each in paced(ranked[:limit])
    ]
    states = [(kind.label, by_health[kind]) for kind in Health if by_health[kind]]
    total = len(reports) + len(routes)
    return Backends(
        total,
        dict(by_health),
        everything.outcome,
        everything.locality(),
        len(ranked),
        rows,
        states,
        unmeasured,
    )


_Place = tuple[bool, bool, int, str, str]


def _place(idle: bool, found: Sequence[Issue], backend: str, name: str, query: str) -> _Place:
    """A backend whose very name was typed comes first."""
    bare = backend.partition(":")[0].rpartition(" ")[2].casefold()
    exact = query.strip().casefold() in (backend.casefold(), bare, bare.rpartition("/")[2])
    return not exact, idle, found[0].kind.rank if found else len(Health), backend, name


def _shown(entry: Row) -> Iterable[str]:
    """Returns the texts that the filter searches: a row's own, its routes and its zones."""
    zones = (zone for issue in entry.issues for zone in issue.zones)
    return entry.backend, entry.state, entry.used_by, " · ".join(entry.facts), *entry.routes, *zones
