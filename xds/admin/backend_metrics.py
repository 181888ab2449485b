"""Metrics by backend and zone. No label names a pod, an address or a proxy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product

from xds.admin.exposition import Families, Series, counter, gauge, summary
from xds.load.demand import LiveDemand
from xds.load.store import Count
from xds.model.backend import BackendName
from xds.model.drain import Drain
from xds.model.traffic import Flow
from xds.monitor.drain_status import Listed
from xds.monitor.monitor import BackendMonitor
from xds.monitor.placement import Placement
from xds.monitor.serving import UpstreamReport, standbys
from xds.monitor.zones import ZoneNames

_FLOW = ("backend", "source_zone", "destination_zone")
_DRAIN = ("zone", "backend", "by", "mode", "evidence")
_LONGEST_LABEL = 200

_Counts = Mapping[tuple[str, ...], list[Count]]  # by the values of `_FLOW`


def backend_metrics(monitor: BackendMonitor) -> Families:
    reports = monitor.monitored()
    yield gauge(
        "backend_tier",
        "1 for the tier that proxies in the zone are told to use.",
        _distinct(_serving(reports)),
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
    faults = monitor.failing_routes.current
    yield gauge(
        "route_failing",
        "1 for a route whose requests the proxies refuse themselves.",
        (((f.gateway.path, f"{f.route.kind}/{f.route.path}", f.cause.value), 1) for f in faults),
        *("gateway", "route", "cause"),
    )
    yield from drain_metrics(monitor.drains.current, monitor.names)


def placement_metrics(placement: Placement) -> Families:
    desired = (
        ((service, zone, "capacity" if placed.by_capacity else "pods"), count)
        for service, placed in placement.services.items()
        for zone, count in placed.pods.items()
    )
    text = "Pods that the Service should have in the zone."
    yield gauge("desired_endpoints", text, desired, "service", "zone", "basis")


def drain_metrics(drains: Listed, names: ZoneNames) -> Families:
    labelled = {
        _drain_labels(backend, drain, names): drain for backend, drain in drains if drain.whole_zone
    }
    shares: Series = ((labels, drain.percent / 100) for labels, drain in labelled.items())
    yield gauge("zone_drain_ratio", "The part of a zone's traffic moved away.", shares, *_DRAIN)
    ends: Series = ((labels, drain.until) for labels, drain in labelled.items() if drain.until)
    yield gauge("zone_drain_end_timestamp_seconds", "When a drain expires.", ends, *_DRAIN)
    pods: Series = (
        ((*_drain_labels(backend, drain, names), drain.node, drain.pod), drain.percent / 100)
        for backend, drain in drains
        if not drain.whole_zone
    )
    described = "The part of a pod's or a Node's traffic moved away."
    yield gauge("pod_drain_ratio", described, pods, *_DRAIN, "backend_node", "backend_pod")


def traffic_metrics(demand: LiveDemand, names: ZoneNames) -> Families:
    counts = _by_labels(demand.store.counts, names)
    requests = _summed(counts, lambda count: count.requests)
    yield counter("requests", "Requests that this replica's proxies reported.", requests, *_FLOW)
    errors = _summed(counts, lambda count: count.errors)
    yield counter("request_errors", "Those that failed or were answered 5xx.", errors, *_FLOW)
    yield summary(
        "request_duration_seconds",
        "From sending a request until its response begins.",
        _durations(counts),
        *("backend", "destination_zone"),
    )
    yield gauge("proxies_reporting", "Proxies that send load reports.", len(demand.store))
    ignored = demand.store.implausible
    yield counter("load_reports_ignored", "Reports of an implausible rate.", ignored)
    yield gauge("peers", "Other replicas whose demand is known.", demand.peer_count)


def _drain_labels(backend: BackendName | None, drain: Drain, names: ZoneNames) -> tuple[str, ...]:
    # An automatic drain's evidence has figures, which would make a new series each second.
    evidence = drain.symptom if drain.automatic else drain.evidence[:_LONGEST_LABEL]
    mode = "enforced" if drain.enforced else "observed"
    return names.name(drain.zone), str(backend or ""), drain.origin, mode, evidence


def _serving(reports: list[UpstreamReport]) -> Series:
    for report in reports:
        backend = str(report.upstream.primary)
        routes = [f"{route.kind}/{route.path}" for route in report.routes] or [""]
        for route, (zone, serving_status) in product(routes, report.zones):
            yield (backend, route, zone, serving_status.serving.value), 1


def _ready(reports: list[UpstreamReport]) -> Series:
    for report in reports:
        for status in report.backends:
            backend = str(status.name)
            for zone, count in status.ready:
                yield (backend, zone), count


def _capacities(reports: list[UpstreamReport]) -> Series:
    """Yields each backend's stated capacity, the lowest first where routes disagree."""
    stated = [s for report in reports for s in report.backends if s.capacity]
    for status in sorted(stated, key=lambda status: status.capacity):
        yield (str(status.name),), status.capacity


def _flagged(names: Iterable[BackendName]) -> Series:
    return (((str(name),), 1) for name in names)


def _by_labels(counts: Mapping[Flow, Count], names: ZoneNames) -> _Counts:
    """Groups the flows' counts by their labels. Flows also differ in ways that no label shows."""
    alike: defaultdict[tuple[str, ...], list[Count]] = defaultdict(list)
    for flow, count in counts.items():
        labels = str(flow.backend), names.name(flow.source), names.name(flow.destination)
        alike[labels].append(count)
    return alike


def _summed(counts: _Counts, read: Callable[[Count], float]) -> Series:
    return ((labels, sum(map(read, alike))) for labels, alike in counts.items())


def _durations(counts: _Counts) -> Iterator[tuple[tuple[str, ...], int, float]]:
    served: defaultdict[tuple[str, ...], list[Count]] = defaultdict(list)
    for (backend, _, destination), alike in counts.items():
        served[backend, destination] += alike
    for labels, alike in served.items():
        if timed := sum(count.timed for count in alike):
            yield labels, timed, sum(count.milliseconds for count in alike) / 1000


def _distinct(series: Series) -> Series:
    """Keeps the first of the series with equal labels. Several routes can lead to one backend."""
    seen = set()
    for labels, value in series:
        if labels not in seen:
            seen.add(labels)
            yield labels, value
