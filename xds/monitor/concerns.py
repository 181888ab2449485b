"""Why a backend needs attention: what its clients get, its tiers, and its drains."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.traffic import Flow
from xds.monitor.meter import off_plan
from xds.monitor.pacing import paced
from xds.monitor.path_load import Loads, Path, PathLoad, by_source, total
from xds.monitor.tier_status import Report, Serving, Supply, standbys
from xds.monitor.watchlist import Key
from xds.monitor.wording import zone_name
from xds.monitor.zones import ZoneNames

# With no stated capacity, a zone is overloaded when its pods get this many times the mean load,
# and at least this many requests a second each. The alert ZonewiseLocalPoolSaturated agrees.
HOT_FACTOR = 2
HOT_FLOOR = 5
# Under this share of a zone's requests, what a later priority serves is a stray retry.
_SPILL_SHARE = 0.02

Rates = Mapping[tuple[str, str], float]  # requests a second, by source and destination zone


class Kind(StrEnum):
    """The worst first."""

    FAILING = "failing"
    CLOSED = "closed"
    EMPTY = "empty"
    TERMINATING = "terminating"
    BACKUP = "backup"
    UNREACHABLE = "unreachable"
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


_RANKS = {kind: rank for rank, kind in enumerate(Kind)}
_LABELS = {Kind.BACKUP: "on backup", Kind.EMPTY: "no endpoints"}


class Concern(Struct):
    kind: Kind
    zones: tuple[str, ...]  # none if it holds in all
    reason: str
    state: str = ""  # the kind as the page writes it

    def __post_init__(self) -> None:
        self.state = self.kind.label


class Traffic(Struct, frozen=True):
    rates: Mapping[BackendName, Rates]  # by all routes together, as its pods feel it
    standbys: set[BackendName]
    loads: Mapping[Key, Loads] = {}  # route by route

    def on(self, report: Report) -> Loads:
        return self.loads.get(report.key, {})

    def of(self, report: Report) -> Iterator[tuple[Supply, Rates]]:
        """The rates of its primaries, and of the backups that it uses."""
        used = {path.backend for path in self.on(report)}
        for supply in report.supplies:
            if supply.name in self.rates and (not supply.backup or supply.name in used):
                yield supply, self.rates[supply.name]


async def by_route(loads: Mapping[Key, Loads]) -> Traffic:
    rates: dict[BackendName, dict[tuple[str, str], float]] = {}
    async for own in paced(loads.values()):
        for path, load in own.items():
            sums = rates.setdefault(path.backend, defaultdict(float))
            sums[path.source, path.zone] += load.issued
    return Traffic(rates, set(), loads)


async def measured(
    flows: Mapping[Flow, float], reports: Sequence[Report], names: ZoneNames
) -> Traffic:
    """For rates that name no route, as in 0.1. Each route is given all that its backends get."""
    rates: dict[BackendName, dict[tuple[str, str], float]] = {}
    async for flow, rate in paced(flows.items()):
        own = rates.setdefault(flow.backend, defaultdict(float))
        own[names.name(flow.source), names.name(flow.destination)] += rate
    spare = standbys(reports)
    loads = {
        report.key: {
            Path(source, supply.name, zone, 0): PathLoad(issued=rate)
            for supply in report.supplies
            if not supply.backup
            or supply.name in spare
            or any(str(supply.name) in told.backups for _, told in report.zones)
            for (source, zone), rate in rates.get(supply.name, {}).items()
        }
        async for report in paced(reports)
    }
    return Traffic(rates, spare, loads)


def concerns(report: Report, traffic: Traffic, more: Sequence[Concern] = ()) -> list[Concern]:
    """The worst first, with `more` sorted in."""
    found: defaultdict[tuple[Kind, str], list[str]] = defaultdict(list)
    for zone, tier_status in report.zones:
        if tier_status.tier is not Serving.PREFERRED:
            serves = f"{', '.join(tier_status.backups)} serves: " if tier_status.backups else ""
            found[Kind(tier_status.tier), serves + tier_status.reason].append(zone)
    if loads := traffic.on(report):
        for zone, load in by_source(loads).items():
            own = {path: each for path, each in loads.items() if path.source == zone}
            for kind, reason in _experienced(report, own, load):
                found[kind, reason].append(zone)
    for supply, rates in traffic.of(report) if traffic.rates else ():
        for zone, reason in overloads(supply, rates):
            found[Kind.OVERLOADED, reason].append(zone)
    listed = [Concern(kind, tuple(zones), reason) for (kind, reason), zones in found.items()]
    return sorted([*more, *listed], key=lambda concern: concern.kind.rank)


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


def _experienced(report: Report, loads: Loads, whole: PathLoad) -> Iterator[tuple[Kind, str]]:
    """What the proxies of one zone report. The reasons hold no figure, so that they keep still."""
    if whole.cut_off:
        yield Kind.FAILING, "every request fails, as proxies can connect to no endpoint"
        return
    if whole.as_clients_see_it().failing:
        cause = "get errors or no answer" if whole.failing else "find no endpoint to connect to"
        yield Kind.FAILING, f"requests {cause}"
    past = {path: load for path, load in loads.items() if off_plan(report, path)}
    later = {path: load for path, load in past.items() if load.issued}
    first = [load for path, load in loads.items() if path not in past]
    if any(load.failing and not load.cut_off for load in first):
        cause = "their pods fail requests"
    else:
        cause = "proxies cannot reach their pods, or those fail health checks"
    spare = {supply.name for supply in report.supplies if supply.backup}
    if backups := sorted({str(path.backend) for path in later if path.backend in spare}):
        yield Kind.BACKUP, f"{cause}, and the backup {', '.join(backups)} serves"
    elif held := sorted(
        {str(p.backend) for p in past if p.backend in spare and past[p].in_progress}
    ):
        yield Kind.BACKUP, f"connections or streams are still open to the backup {', '.join(held)}"
    elif total(later.values()).issued > _SPILL_SHARE * whole.issued:
        priority = max(later, key=lambda path: later[path].issued).priority
        yield Kind.UNREACHABLE, f"{cause}, and priority {priority} serves"
    elif lost := sorted({zone_name(path.zone) for path, load in loads.items() if load.cut_off}):
        yield Kind.UNREACHABLE, f"proxies cannot reach the pods in {', '.join(lost)}"
