"""One row of the page's list, in the words that it shows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from xds.monitor.concerns import Concern, Kind, Traffic
from xds.monitor.path_load import Loads, PathLoad, by_source
from xds.monitor.route_faults import Cause, RouteFault
from xds.monitor.tier_status import Report, Serving
from xds.monitor.wording import milliseconds, number, per_second, percent, zone_name

UNMEASURED = "unmeasured"


class Flowing(Struct):
    rate: float  # requests a second
    local: float | None  # the share that stays in its zone, of those whose zones are known
    local_without: float | None = None  # what that would be with no zone preference
    cross_bytes: float = 0.0  # a second
    cross_bytes_without: float = 0.0
    failed: float | None = None  # the share
    failing: bool = False
    latency: float | None = None  # milliseconds
    open: int = 0  # requests or connections in progress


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
    # What the list shows under the name.
    state: str = ""
    used_by: str = ""
    facts: list[str] = []


class TrafficSum:
    """Of one route or of many."""

    def __init__(self) -> None:
        self._load = PathLoad()
        self._failing = False
        self._known = self._local = self._local_without = 0.0
        self._cross_bytes = self._cross_bytes_without = 0.0

    def add(self, report: Report, loads: Loads) -> "TrafficSum":
        for load in by_source(loads).values():
            seen = load.as_clients_see_it()
            self._failing |= seen.failing
            self._load.add(seen)
        ready = {supply.name: Counter(dict(supply.ready)) for supply in report.supplies}
        for path, load in loads.items():
            if path.source and path.zone and path.backend in ready:
                # With no preference each ready endpoint gets an equal share, wherever it is.
                pods = ready[path.backend]
                crosses = path.source != path.zone
                would_cross = 1 - pods[path.source] / pods.total() if pods.total() else crosses
                self._known += load.issued
                self._local += load.issued * (not crosses)
                self._local_without += load.issued * (1 - would_cross)
                self._cross_bytes += load.bytes * crosses
                self._cross_bytes_without += load.bytes * would_cross
        return self

    def flowing(self) -> Flowing:
        known, load = self._known, self._load
        return Flowing(
            load.issued,
            self._local / known if known else None,
            self._local_without / known if known else None,
            self._cross_bytes,
            self._cross_bytes_without,
            load.failed_share,
            self._failing,
            load.latency,
            round(load.in_progress),
        )


def row(report: Report, found: list[Concern], traffic: Traffic) -> Row:
    ready = sum(count for s in report.supplies if not s.backup for _, count in s.ready)
    flowing = TrafficSum().add(report, traffic.on(report)).flowing()
    route, gateway = str(report.upstream.owner or ""), report.gateway.path if report.gateway else ""
    user = route or ("asked for by name" if report.in_use else "no route or proxy uses it")
    facts = (
        flowing.failed and f"{percent(flowing.failed)} fail",
        f"{ready} ready",
        flowing.rate and per_second(flowing.rate),
        flowing.open and not report.has_requests and f"{number(flowing.open)} open",
        flowing.latency is not None and milliseconds(flowing.latency),
        flowing.local is not None and f"{percent(flowing.local)} in zone",
        *_where(found),
    )
    return Row(
        name=report.upstream.name,
        gateway=gateway,
        backend=str(report.upstream.primary),
        route=route,
        mode=report.mode,
        in_use=report.in_use,
        ready=ready,
        concerns=found,
        traffic=flowing,
        state=found[0].state if found else calm_state(report, traffic),
        used_by=f"{user} on {gateway}" if gateway else user,
        facts=[fact for fact in facts if isinstance(fact, str)],
    )


def calm_state(report: Report, traffic: Traffic) -> str:
    """Envoy reports no failed connection of a TCP route, so there an outage looks like quiet."""
    return Serving.PREFERRED if report.has_requests or traffic.on(report) else UNMEASURED


def fault_row(fault: RouteFault) -> Row:
    """For a route whose requests reach no backend that has a row of its own."""
    concern = fault_concern(fault)
    return Row(
        name=fault.name,
        gateway=fault.gateway.path,
        backend=str(fault.route),
        route=str(fault.route),
        mode="",
        in_use=True,
        ready=0,
        concerns=[concern],
        traffic=Flowing(0, None),
        state=concern.state,
        used_by=f"on {fault.gateway.path}",
        facts=[fault.reason],
    )


def fault_concern(fault: RouteFault) -> Concern:
    guarded = fault.cause in (Cause.CLOSED, Cause.WITHHELD)
    return Concern(Kind.CLOSED if guarded else Kind.FAILING, (), fault.reason)


def _where(found: Sequence[Concern]) -> Iterable[str]:
    """Each kind of concern with its zones, or with its reason if it holds in all."""
    zones: dict[str, dict[str, None]] = {}
    for concern in found:
        if concern.zones:
            zones.setdefault(concern.state, {}).update(dict.fromkeys(concern.zones))
        else:
            yield concern.reason
    for state, names in zones.items():
        yield f"{state} in {f'{len(names)} zones' if len(names) > 1 else zone_name(min(names))}"
