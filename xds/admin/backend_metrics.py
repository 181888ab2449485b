"""Metrics by backend and zone. No label names a pod, an address or a proxy."""

from collections import Counter
from collections.abc import Callable, Iterable

from xds.admin.exposition import Families, Series, counter, gauge
from xds.admin.monitor import BackendMonitor
from xds.admin.tier_status import Report, standbys
from xds.admin.zones import ZoneNames
from xds.load.demand import LiveDemand
from xds.load.store import Count
from xds.model.backend import BackendName
from xds.model.traffic import Flow

_FLOW = ("backend", "source_zone", "destination_zone")


def backend_metrics(monitor: BackendMonitor) -> Families:
    reports = monitor.monitored()
    yield gauge(
        "backend_tier",
        "1 for the tier that proxies in the zone are told to use.",
        _distinct(_tiers(reports)),
        *("backend", "route", "zone", "tier"),
    )
    yield gauge(
        "ready_endpoints", "Ready endpoints.", _distinct(_ready(reports)), "backend", "zone"
    )
    yield gauge(
        "max_requests_per_endpoint",
        "The policy's maxRequestsPerEndpoint, where it has one.",
        _distinct(_capacities(reports)),
        "backend",
    )
    spare = _flagged(standbys(reports))
    yield gauge("backend_standby", "1 if it is used only as a backup.", spare, "backend")
    unused = _flagged(report.upstream.primary for report in reports if not report.in_use)
    yield gauge("backend_unused", "1 if no route and no proxy uses it.", unused, "backend")


def traffic_metrics(demand: LiveDemand, names: ZoneNames) -> Families:
    counts = list(demand.store.counts.items())
    requests = _summed(counts, names, lambda count: count.requests)
    yield counter("requests", "Requests that this replica's proxies reported.", requests, *_FLOW)
    errors = _summed(counts, names, lambda count: count.errors)
    yield counter("request_errors", "Those that failed or were answered 5xx.", errors, *_FLOW)
    yield gauge("proxies_reporting", "Proxies that send load reports.", len(demand.store))
    ignored = demand.store.implausible
    yield counter("load_reports_ignored", "Reports of an implausible rate.", ignored)
    yield gauge("peers", "Other replicas whose demand is known.", demand.peer_count)


def _tiers(reports: list[Report]) -> Series:
    for report in reports:
        owner = report.upstream.owner
        backend, route = str(report.upstream.primary), f"{owner.kind}/{owner.path}" if owner else ""
        for zone, tier_status in report.zones:
            yield (backend, route, zone, tier_status.tier.value), 1


def _ready(reports: list[Report]) -> Series:
    for report in reports:
        for supply in report.supplies:
            backend = str(supply.name)
            for zone, count in supply.ready:
                yield (backend, zone), count


def _capacities(reports: list[Report]) -> Series:
    """Where routes disagree, the lowest comes first."""
    stated = [s for report in reports for s in report.supplies if s.capacity]
    for supply in sorted(stated, key=lambda supply: supply.capacity):
        yield (str(supply.name),), supply.capacity


def _flagged(names: Iterable[BackendName]) -> Series:
    return (((str(name),), 1) for name in names)


def _summed(
    counts: Iterable[tuple[Flow, Count]], names: ZoneNames, read: Callable[[Count], int]
) -> Series:
    sums: Counter[tuple[str, ...]] = Counter()
    for flow, count in counts:
        sums[str(flow.backend), names.name(flow.source), names.name(flow.destination)] += read(
            count
        )
    yield from sums.items()


def _distinct(series: Series) -> Series:
    """Several routes can lead to one backend."""
    seen = set()
    for labels, value in series:
        if labels not in seen:
            seen.add(labels)
            yield labels, value
