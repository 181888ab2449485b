"""What the page lists: the state of the server, and its backends with the worst first."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from xds.admin.concerns import Concern, Kind, Rates, Traffic, concerns
from xds.admin.pacing import paced
from xds.admin.proxies import SyncState, sync_states, without_zone
from xds.admin.tier_status import Report
from xds.model.problem import Problem, Severity
from xds.server.connection import Connection
from xds.sources.source import Source

_MOST_NOTICES = 20


class Flowing(Struct):
    rate: float  # requests a second
    local: float | None  # the share that stays in its zone, of those whose zones are known


class Row(Struct):
    name: str
    gateway: str
    backend: str
    route: str
    mode: str
    in_use: bool
    ready: int
    concerns: list[Concern]
    traffic: Flowing


class Notice(Struct):
    severity: Severity
    text: str


class Backends(Struct):
    total: int
    concerned: dict[Kind, int]  # each backend counts under its worst
    traffic: Flowing
    matching: int
    rows: list[Row]


class Overview(Struct):
    proxies: dict[SyncState, int]
    notices: list[Notice]
    further_notices: int
    backends: Backends


def overview(
    connections: Collection[Connection],
    sources: Sequence[Source],
    problems: Sequence[Problem],
    backends: Backends,
) -> Overview:
    states = sync_states(connections)
    notices = [
        Notice(Severity.ERROR, f"The {source.name} source has been stale for {seconds:.0f} s.")
        for source in sources
        if (seconds := source.staleness()) >= 1
    ]
    if rejecting := states[SyncState.REJECTED]:
        text = f"Proxies that rejected their last update: {rejecting}. /proxies says why."
        notices.append(Notice(Severity.ERROR, text))
    if unlocated := without_zone(connections):
        text = f"Proxies with no known zone, which get no preference: {unlocated}."
        notices.append(Notice(Severity.WARNING, text))
    worst = sorted(problems, key=lambda problem: problem.severity)[:_MOST_NOTICES]
    notices += [Notice(problem.severity, str(problem)) for problem in worst]
    return Overview(states, notices, len(problems) - len(worst), backends)


async def backends(reports: Sequence[Report], traffic: Traffic, query: str, limit: int) -> Backends:
    """An unused Service port is nobody's concern, unless nothing at all is in use."""
    any_in_use = any(report.in_use for report in reports)
    concerned: Counter[Kind] = Counter()
    ranks = {kind: rank for rank, kind in enumerate(Kind)}
    ranked = []
    async for report in paced(reports):
        found = concerns(report, traffic)
        idle = any_in_use and not report.in_use
        if found and not idle:
            concerned[found[0].kind] += 1
        backend = str(report.upstream.primary)
        words = (backend, str(report.upstream.owner or ""), *(c.kind for c in found))
        if query.lower() in " ".join(words).lower():
            rank = ranks[found[0].kind] if found else len(ranks)
            ranked.append(((idle, rank, backend, report.upstream.name), report, found))
    ranked.sort(key=lambda entry: entry[0])
    rows = [row(report, found, traffic) async for _, report, found in paced(ranked[:limit])]
    everything = _flowing(list(traffic.rates.values()))
    return Backends(len(reports), dict(concerned), everything, len(ranked), rows)


def row(report: Report, found: list[Concern], traffic: Traffic) -> Row:
    return Row(
        name=report.upstream.name,
        gateway=report.gateway.path if report.gateway else "",
        backend=str(report.upstream.primary),
        route=str(report.upstream.owner or ""),
        mode=report.mode,
        in_use=report.in_use,
        ready=sum(count for s in report.supplies if not s.backup for _, count in s.ready),
        concerns=found,
        traffic=_flowing([rates for _, rates in traffic.of(report)]),
    )


def _flowing(tables: Sequence[Rates]) -> Flowing:
    total = known = local = 0.0
    for rates in tables:
        for (source, destination), rate in rates.items():
            total += rate
            if source and destination:
                known += rate
                local += rate * (source == destination)
    return Flowing(total, local / known if known else None)
