"""What the page shows of one backend: traffic from zone to zone, and each zone's priorities."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from xds.admin.concerns import Traffic, concerns, overloads
from xds.admin.overview import Row, row
from xds.admin.tier_status import Report, Serving, by_zone
from xds.admin.zones import ZoneNames
from xds.graph.view import View
from xds.model.location import Location
from xds.model.tier import Part, Tier
from xds.translate.pools import pool_of


class _Target(Struct):
    backend: str
    zone: str
    backup: bool
    ready: int
    overloaded: bool


class _Link(Struct):
    source: str
    backend: str
    zone: str
    amount: float  # requests a second if measured, else the share of the source's traffic


class _Group(Struct):
    priority: int
    backend: str
    backup: bool
    share: float
    endpoints: dict[str, int]  # by zone
    reason: str
    decided_by: str


class _Zone(Struct):
    name: str
    tier: Serving
    reason: str
    groups: list[_Group]


class Detail(Struct):
    summary: Row
    measured: bool
    zones: list[_Zone]
    targets: list[_Target]
    links: list[_Link]


def detail(
    view: View, report: Report, proxies: list[Location], names: ZoneNames, traffic: Traffic
) -> Detail:
    pool = view.derive(pool_of, report.upstream, report.gateway)
    zones = [
        _Zone(zone, tier_status.tier, tier_status.reason, list(_groups(tiers, names)))
        for zone, tiers, tier_status in by_zone(view, pool, proxies, names)
    ]
    measured = [
        _Link(source, str(supply.name), zone, rate)
        for supply, rates in traffic.of(report)
        for (source, zone), rate in sorted(rates.items())
    ]
    links = measured or [link for zone in zones for link in _planned(zone)]
    summary = row(report, concerns(report, traffic), traffic)
    return Detail(summary, bool(measured), zones, list(_targets(report, traffic, links)), links)


def _groups(tiers: tuple[Tier, ...], names: ZoneNames) -> Iterator[_Group]:
    def counted(part: Part) -> dict[str, int]:
        return dict(sorted(Counter(names.name(e.location) for e in part.endpoints).items()))

    for priority, tier in enumerate(tiers):
        total = sum(part.share for part in tier.parts)
        for part in tier.parts:
            backend, share = str(part.backend), part.share / total
            yield _Group(
                priority, backend, part.backup, share, counted(part), part.reason, part.origin
            )


def _planned(source: _Zone) -> list[_Link]:
    shares: defaultdict[tuple[str, str], float] = defaultdict(float)
    for group in source.groups:
        if group.priority == 0 and group.share:
            for zone, count in group.endpoints.items():
                shares[group.backend, zone] += group.share * count / sum(group.endpoints.values())
    return [_Link(source.name, *target, share) for target, share in sorted(shares.items())]


def _targets(report: Report, traffic: Traffic, links: list[_Link]) -> Iterator[_Target]:
    """The primary in every zone, and a backup where it has endpoints or traffic."""
    for supply in report.supplies:
        backend, ready = str(supply.name), dict(supply.ready)
        reached = {link.zone for link in links if link.backend == backend}
        hot = dict(overloads(supply, traffic.rates.get(supply.name, {})))
        for zone in sorted(reached.union(z for z in ready if ready[z] or not supply.backup)):
            yield _Target(backend, zone, supply.backup, ready.get(zone, 0), zone in hot)
