"""Why a backend needs attention, from its tiers and from the traffic that proxies report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from xds.admin.pacing import paced
from xds.admin.tier_status import Report, Serving, Supply, standbys
from xds.admin.zones import ZoneNames
from xds.model.backend import BackendName
from xds.model.traffic import Flow

# With no stated capacity, a zone is overloaded when its pods get this many times the mean load,
# and at least this many requests a second each. The alert ZonewiseLocalPoolSaturated agrees.
HOT_FACTOR = 2
HOT_FLOOR = 5

Rates = Mapping[tuple[str, str], float]  # requests a second, by source and destination zone


class Kind(StrEnum):
    """The worst first."""

    EMPTY = "empty"
    TERMINATING = "terminating"
    BACKUP = "backup"
    OVERLOADED = "overloaded"
    WIDENED = "widened"


class Concern(Struct, frozen=True):
    kind: Kind
    zones: tuple[str, ...]
    reason: str


class Traffic(Struct, frozen=True):
    rates: Mapping[BackendName, Rates]
    standbys: set[BackendName]

    def of(self, report: Report) -> Iterator[tuple[Supply, Rates]]:
        """Reports name a backend and no route, so a backup that is also a primary is left out
        until it serves here."""
        serving = {name for _, tier_status in report.zones for name in tier_status.backups}
        for supply in report.supplies:
            ours = not supply.backup or supply.name in self.standbys or str(supply.name) in serving
            if ours and supply.name in self.rates:
                yield supply, self.rates[supply.name]


async def measured(
    flows: Mapping[Flow, float], reports: Sequence[Report], names: ZoneNames
) -> Traffic:
    rates: dict[BackendName, dict[tuple[str, str], float]] = {}
    async for flow, rate in paced(flows.items()):
        own = rates.setdefault(flow.backend, defaultdict(float))
        own[names.name(flow.source), names.name(flow.destination)] += rate
    return Traffic(rates, standbys(reports))


def concerns(report: Report, traffic: Traffic) -> list[Concern]:
    """The worst first."""
    found: defaultdict[tuple[Kind, str], list[str]] = defaultdict(list)
    for zone, tier_status in report.zones:
        if tier_status.tier is not Serving.PREFERRED:
            serves = f"{', '.join(tier_status.backups)} serves: " if tier_status.backups else ""
            found[Kind(tier_status.tier), serves + tier_status.reason].append(zone)
    for supply, rates in traffic.of(report) if traffic.rates else ():
        for zone, reason in overloads(supply, rates):
            found[Kind.OVERLOADED, reason].append(zone)
        if supply.backup:
            reason = f"proxies report requests to {supply.name}, though the primary comes first"
            for zone in _failed_over(report, rates):
                found[Kind.BACKUP, reason].append(zone)
    listed = [Concern(kind, tuple(zones), reason) for (kind, reason), zones in found.items()]
    return sorted(listed, key=lambda concern: list(Kind).index(concern.kind))


def arriving(rates: Rates) -> dict[str, float]:
    """By destination zone."""
    sums: defaultdict[str, float] = defaultdict(float)
    for (_, zone), rate in rates.items():
        sums[zone] += rate
    return dict(sums)


def overloads(supply: Supply, rates: Rates) -> Iterator[tuple[str, str]]:
    """Zones, each with the reason."""
    load, pods = arriving(rates), Counter(dict(supply.ready))
    for zone in sorted(load.keys() & +pods):
        each, mean = load[zone] / pods[zone], sum(load.values()) / pods.total()
        told = f"each endpoint of {supply.name} gets {each:.0f} requests a second"
        if 0 < supply.capacity < each / 1.05:  # Balanced fills a zone to the brim
            yield zone, f"{told}, over maxRequestsPerEndpoint {supply.capacity:g}"
        elif not supply.capacity and each > max(HOT_FACTOR * mean, HOT_FLOOR):
            yield zone, f"{told}, {each / mean:.1f} times the mean"


def _failed_over(report: Report, to_backup: Rates) -> list[str]:
    """The zones that use a backup though we put the primary first: health checks moved them."""
    senders = {source for source, _ in to_backup}
    on_primary = (Serving.PREFERRED, Serving.WIDENED)
    return [zone for zone, found in report.zones if zone in senders and found.tier in on_primary]
