"""What the page shows of one backend: what clients get, traffic from zone to zone, priorities."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from xds.admin.page.rows import Row, healthy_state, row
from xds.graph.view import View
from xds.model.location import Location
from xds.model.priority import Part, Priority
from xds.monitor.desired_pods import Placed
from xds.monitor.issues import Health, Issue, Traffic, issues, overloads
from xds.monitor.path_load import Outcome, Path, RouteLoad
from xds.monitor.serving import Serving, UpstreamReport, by_zone
from xds.monitor.zones import ZoneNames

_UNITS = {"TCPRoute": "Connections", "TLSRoute": "Connections", "UDPRoute": "Sessions"}


class _Target(Struct):
    backend: str
    zone: str
    backup: bool
    ready: int
    overloaded: bool
    failing: bool
    drained: bool


class _Link(Struct):
    source: str
    backend: str
    zone: str
    amount: float  # requests a second if measured, else the share of the source's traffic
    failing: bool = False


class _Group(Struct):
    priority: int
    backend: str
    backup: bool
    share: float
    endpoints: dict[str, int]  # by zone
    reason: str
    decided_by: str
    serves: bool


class _Zone(Struct):
    name: str
    tier: Serving
    state: str
    reason: str
    groups: list[_Group]


class Detail(Struct):
    summary: Row
    measured: bool
    zones: list[_Zone]
    targets: list[_Target]
    links: list[_Link]
    outcomes: list[tuple[str, Outcome]] = []  # by the zone of the clients
    unit: str = "Requests"
    counts_open: bool = False  # the links' amounts are open connections or streams, not rates
    desired: Placed | None = None  # the primary's pods, placed where its demand is


def detail(
    view: View,
    report: UpstreamReport,
    proxies: list[Location],
    names: ZoneNames,
    traffic: Traffic,
    more: Sequence[Issue],
) -> Detail:
    loads, found = traffic.on(report), issues(report, traffic, more)
    healthy = healthy_state(report, traffic)
    zones = [
        _Zone(
            zone,
            serving_status.serving,
            next((c.state for c in found if zone in c.zones or not c.zones), healthy),
            serving_status.reason,
            list(_groups(priorities, names, _serving(loads, zone))),
        )
        for zone, priorities, serving_status in by_zone(
            view, report.upstream, report.gateway, proxies, names
        )
    ]
    whole = loads.total(loads.paths)
    counts_open = whole.in_progress > whole.requests and not (
        report.has_requests and whole.requests
    )
    planned = (link for zone in zones for link in _planned(zone))
    links = list(_measured(loads, counts_open) if loads else planned)
    return Detail(
        row(report, found, traffic),
        bool(loads),
        zones,
        list(_targets(report, traffic, links, found)),
        links,
        list(loads.outcomes().items()),
        _UNITS.get(report.upstream.owner.kind if report.upstream.owner else "", "Requests"),
        counts_open,
    )


def _serving(load: RouteLoad, source: str) -> set[tuple[str, str]]:
    """The backends and zones that take this zone's requests."""
    return {
        (str(path.backend), path.zone)
        for path, each in load.paths.items()
        if path.source == source and (each.requests or each.in_progress)
        if not load.outcome(path).cut_off
    }


def _groups(
    priorities: tuple[Priority, ...], names: ZoneNames, serving: set[tuple[str, str]]
) -> Iterator[_Group]:
    def counted(part: Part) -> dict[str, int]:
        return dict(sorted(Counter(names.name(e.location) for e in part.endpoints).items()))

    taken: set[tuple[str, str]] = set()  # a zone can have endpoints at several priorities
    for number, priority in enumerate(priorities):
        whole, left = sum(part.share for part in priority.parts), serving - taken
        for part in priority.parts:
            backend, share, counts = str(part.backend), part.share / whole, counted(part)
            places = {(backend, zone) for zone in counts}
            taken |= places
            serves = bool(places & left) if serving else not number
            yield _Group(
                number, backend, part.backup, share, counts, part.reason, part.origin, serves
            )


def _measured(load: RouteLoad, counts_open: bool) -> Iterator[_Link]:
    alike: defaultdict[tuple[str, str, str], list[Path]] = defaultdict(list)
    for path in load.paths:
        alike[path.source, str(path.backend), path.zone].append(path)
    for ends, paths in sorted(alike.items()):
        total, outcome = load.total(paths), load.outcome(*paths)
        amount = total.in_progress if counts_open else total.requests * (not outcome.cut_off)
        yield _Link(*ends, amount, outcome.failing)


def _planned(source: _Zone) -> list[_Link]:
    shares: defaultdict[tuple[str, str], float] = defaultdict(float)
    for group in source.groups:
        if group.priority == 0 and group.share:
            for zone, count in group.endpoints.items():
                shares[group.backend, zone] += group.share * count / sum(group.endpoints.values())
    return [_Link(source.name, *target, share) for target, share in sorted(shares.items())]


def _targets(
    report: UpstreamReport, traffic: Traffic, links: list[_Link], found: list[Issue]
) -> Iterator[_Target]:
    """The primary in every zone, and a backup where it has endpoints or traffic."""
    drained = {zone for issue in found if issue.kind is Health.DRAINED for zone in issue.zones}
    for status in report.backends:
        backend, ready = str(status.name), dict(status.ready)
        own = [link for link in links if link.backend == backend]
        failing = {link.zone for link in own if link.failing}
        hot = dict(overloads(status, traffic.rates.get(status.name, {})))
        present = (zone for zone in ready if ready[zone] or not status.backup)
        for zone in sorted({link.zone for link in own}.union(present)):
            states = zone in hot, zone in failing, zone in drained and not status.backup
            yield _Target(backend, zone, status.backup, ready.get(zone, 0), *states)
