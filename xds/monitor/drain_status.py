"""Drained zones for the page, the log and the metrics: which, on what evidence, until when."""

import logging
from collections.abc import Hashable, Iterator, Sequence

from xds.graph.cell import Cells, Held
from xds.graph.view import View
from xds.model.backend import Backend, BackendName
from xds.model.drain import AutoDrains, Drain, ManualDrains, timestamp
from xds.monitor.issues import Health, Issue
from xds.monitor.pacing import paced
from xds.monitor.serving import UpstreamReport
from xds.monitor.zones import ZoneNames
from xds.priority.drain import cuts_of
from xds.translate.backends.drains import drains_on, enforced_on
from xds.translate.backends.pools import pool_of

log = logging.getLogger(__name__)

_STAYS = "Its traffic stays, as it has no ready endpoint elsewhere"

# With each automatic drain its backend. A ZoneDrain is for all of them, and has none.
Listed = tuple[tuple[BackendName | None, Drain], ...]


class Drains:
    """Logs a drain as it begins, deepens, eases and ends, but not as its evidence is renewed."""

    def __init__(self, cells: Cells, names: ZoneNames) -> None:
        self.current: Listed = ()
        self._cells, self._names = cells, names
        self._held: Held[Listed] | None = None
        self._backends: set[BackendName | None] = set()

    def start(self) -> None:
        self._held = self._cells.hold(self, None, _all_drains)
        self.changed(None)

    def changed(self, tag: Hashable) -> None:
        before = {(name, d.source, d.subject): d for name, d in self.current}
        self.current = (self._held and self._held.value) or ()
        self._backends = {name for name, _ in self.current}
        for name, drain in self.current:
            old = before.pop((name, drain.source, drain.subject), None)
            if old is None or _terms(old) != _terms(drain):
                self._log(name, drain, str(drain), logging.INFO if old else logging.WARNING)
        for (name, _, _), drain in before.items():
            verb = "is no longer" if drain.enforced else "would no longer be"
            text = f"{drain.subject} {verb} drained by {drain.origin}"
            self._log(name, drain, text, logging.INFO, ended=True)

    def issues(self, report: UpstreamReport) -> Iterator[Issue]:
        """Yields the drains on a route's backends, enforced or observed as its own policy says."""
        if None not in self._backends and not any(
            s.name in self._backends for s in report.backends
        ):
            return
        pool = self._cells.derive(pool_of, report.upstream, report.gateway)
        told = set()
        for backend in pool.backends:
            for drain in drains_on(self._cells, backend):
                own = drain.automatic and backend is not pool.primary
                text = f"{backend.name}: {drain}" if own else str(drain)
                if not drain.automatic and not self._moves(drain, backend):
                    if backend is not pool.primary or not _has_pods(drain, backend):
                        continue
                    text += f". {_STAYS}"
                if text not in told:
                    told.add(text)
                    kind = Health.DRAINED if drain.enforced else Health.SICK
                    yield Issue(kind, (self._names.name(drain.zone),) * drain.whole_zone, text)

    async def notices(self, reports: Sequence[UpstreamReport]) -> list[str]:
        """Describes each drain, and with a ZoneDrain what it moves of the backends in use."""
        manual = [drain for name, drain in self.current if name is None]
        moves: dict[Drain, dict[BackendName, bool]] = {drain: {} for drain in manual}
        any_in_use = any(report.in_use for report in reports)
        async for report in paced(reports if manual else ()):
            if report.in_use or not any_in_use:
                backend = self._cells.derive(pool_of, report.upstream, report.gateway).primary
                for drain in manual:
                    if _has_pods(drain, backend):
                        moves[drain][backend.name] = self._moves(drain, backend)
        return [
            described(name, drain) + ("" if name else f". {_effect(drain, moves.get(drain, {}))}.")
            for name, drain in self.current
        ]

    def _moves(self, drain: Drain, backend: Backend) -> bool:
        return any(map(drain.covers, cuts_of(backend, enforced_on(self._cells, backend))))

    def _log(
        self, name: BackendName | None, drain: Drain, text: str, level: int, ended: bool = False
    ) -> None:
        fields = {
            "event": "drain_ended" if ended else "drain",
            "zone": self._names.name(drain.zone),
            "node": drain.node,
            "pod": drain.pod,
            "backend": str(name or ""),
            "by": drain.origin,
            "enforced": drain.enforced,
            "percent": 0 if ended else drain.percent,
            "evidence": drain.evidence,
            "until": timestamp(drain.until) if drain.until else None,
        }
        log.log(level, "%s", described(name, text), extra={"fields": fields})


def described(name: BackendName | None, drain: object) -> str:
    return f"{name}: {drain}" if name else str(drain)


def _has_pods(drain: Drain, backend: Backend) -> bool:
    in_scope = not drain.namespaces or backend.name.ref.namespace in drain.namespaces
    return in_scope and any(e.ready and drain.covers(e.location) for e in backend.endpoints)


def _effect(drain: Drain, moves: dict[BackendName, bool]) -> str:
    scope = f" of {', '.join(drain.namespaces)}" if drain.namespaces else ""
    if not moves:
        return f"It moves nothing, as no backend{scope} has a ready endpoint in that zone"
    moved, stay = sum(moves.values()), sorted(str(name) for name in moves if not moves[name])
    told = f"It moves the traffic of {moved} {'backend' if moved == 1 else 'backends'}{scope}"
    if not stay:
        return told
    further = f" and {len(stay) - 3} more" * (len(stay) > 3)
    return f"{told}, and cannot move that of {', '.join(stay[:3])}{further}"


def _terms(drain: Drain) -> object:
    return drain.stage, drain.enforced, drain.automatic or drain.until, drain.namespaces


def _all_drains(view: View) -> Listed:
    """Lists the drains in force. A ZoneDrain that has ended and still fades is left out."""
    manual = view.get(ManualDrains)
    listed: list[tuple[BackendName | None, Drain]] = [
        (None, drain) for drain in (manual.drains if manual else ()) if drain.ended_ago is None
    ]
    for (name,) in sorted(view.keys(AutoDrains), key=str):
        found = view.get(AutoDrains, name)
        listed += ((name, drain) for drain in (found.drains if found else ()))
    return tuple(listed)
