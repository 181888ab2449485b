"""One log line when a backend's serving status changes, however many zones and routes it has."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, to_builtins

from xds.monitor.serving import Serving, ServingStatus, UpstreamReport

log = logging.getLogger(__name__)

_ROUTES_NAMED = 3


class Move(Struct, frozen=True, rename={"before": "from", "after": "to"}):
    zones: tuple[str, ...]
    before: Serving
    after: Serving
    backups: tuple[str, ...]
    reason: str
    decided_by: str

    def __str__(self) -> str:
        zones = ", ".join(zone or "an unknown zone" for zone in self.zones)
        after = " ".join([self.after, *self.backups])
        why = f"{self.reason} [{self.decided_by}]" if self.decided_by else self.reason
        return f"in {zones} from {self.before} to {after}: {why}"


def moves_between(before: UpstreamReport, after: UpstreamReport) -> tuple[Move, ...]:
    """Lists the zones whose status changed. One that only gained or lost proxies is left out."""
    if before.zones == after.zones:
        return ()
    was = dict(before.zones)
    moved: defaultdict[tuple[Serving, ServingStatus], list[str]] = defaultdict(list)
    for zone, now in after.zones:
        if zone in was and _place(was[zone]) != _place(now):
            moved[was[zone].serving, now].append(zone)
    return tuple(
        Move(tuple(zones), serving, now.serving, now.backups, now.reason, _deciders(now, after))
        for (serving, now), zones in moved.items()
    )


def log_moves(moved: Iterable[tuple[UpstreamReport, tuple[Move, ...]]]) -> None:
    alike: defaultdict[tuple[str, tuple[Move, ...]], set[str]] = defaultdict(set)
    for report, moves in moved:
        alike[str(report.upstream.primary), moves].update(map(str, report.routes))
    for (backend, moves), owners in alike.items():
        routes = sorted(owners)
        named = routes[:_ROUTES_NAMED] + ["..."] * (len(routes) > _ROUTES_NAMED)
        grave = any(move.after.rank <= Serving.BACKUP.rank for move in moves)
        fields = {"backend": backend, "routes": routes, "changes": to_builtins(moves)}
        log.log(
            logging.WARNING if grave else logging.INFO,
            "%s%s changed tier %s",
            backend,
            f" ({', '.join(named)})" if routes else "",
            " | ".join(map(str, moves)),
            extra={"fields": {"event": "tier_changed", **fields}},
        )


def _deciders(serving_status: ServingStatus, report: UpstreamReport) -> str:
    """Names what decided a status, but for the route, so that like routes share a line."""
    route = str(report.upstream.owner)
    return "; ".join(origin for origin in serving_status.origins if origin != route)


def _place(serving_status: ServingStatus) -> object:
    """What makes two statuses the same for the log. The reason's counts change with every pod."""
    return serving_status.serving, serving_status.backups, serving_status.leaves_region
