"""Drains: a zone's endpoints go behind the backend's others, wholly or for part of their share."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from xds.model.backend import Backend, Pool
from xds.model.demand import Basis, Demand
from xds.model.drain import Drain
from xds.model.location import Location
from xds.model.pod_limits import PodLimits
from xds.model.policy import Mode
from xds.model.priority import Part, Row
from xds.priority.limits import Allocation, Cut, Cuts, Undrained, in_order, limited_rows, zones
from xds.priority.scope import levels_read, narrow


class Draining(Struct, frozen=True):
    """What takes traffic off some of a backend's pods: ZoneDrains, and limits that were learnt."""

    drains: tuple[Drain, ...]
    demand: Demand | None = None  # it says where a partial drain's traffic has room
    learnt: PodLimits | None = None


def cuts_of(backend: Backend, drains: Sequence[Drain]) -> Cuts:
    """The deepest cut of each drained place. Traffic must go somewhere, so if every ready
    endpoint is drained, those drained least count as not drained.
    """
    if backend.policy.mode is Mode.NODE_LOCAL:
        return {}
    deepest = {
        place: max(
            (drain for drain in drains if drain.covers(place)),
            key=lambda drain: drain.percent,
            default=Drain(place, 0),
        )
        for place in {e.location for e in backend.endpoints if e.ready}
    }
    least = min((drain.percent for drain in deepest.values()), default=0)
    return {
        place: Cut((100 - drain.percent) / (100 - least), drain)
        for place, drain in deepest.items()
        if drain.percent > least
    }


def drained_rows(
    backend: Backend, proxy: Location, draining: Draining, undrained: Undrained
) -> list[Row]:
    rest, partial, out = _split(backend, draining.drains)
    rows = undrained(rest, proxy)
    if partial or (draining.learnt and rows and backend.policy.mode is not Mode.NODE_LOCAL):
        rows = limited_rows(rest, rows, partial, allocation(backend, proxy, draining, undrained))
    if not out:
        return rows

    drains = in_order({cut.drain for cut in out.values()})
    here = narrow(proxy, levels_read(Pool(backend)))
    if home := next((drain for drain in drains if drain.covers(here)), None):
        rows[0] = [_in_place_of(home, part) for part in rows[0]]
    endpoints = tuple([e for e in backend.endpoints if e.ready and e.location in out])
    reason = f"{zones(drains)} drained, so used only if the others fail"
    origin = "; ".join(dict.fromkeys(drain.origin for drain in drains))
    return [*rows, [Part(backend.name, endpoints, 1.0, reason, origin, drained=True)]]


def allocation(
    backend: Backend, proxy: Location, draining: Draining, undrained: Undrained
) -> Allocation:
    """Where the requests of all zones go, among the pods that are not wholly drained."""
    rest, partial, _ = _split(backend, draining.drains)
    demand = draining.learnt.demand if draining.learnt else draining.demand
    return Allocation(
        rest, proxy, undrained, demand or Demand(Basis.EQUAL, ()), partial, draining.learnt
    )


def _split(backend: Backend, drains: Sequence[Drain]) -> tuple[Backend, Cuts, Cuts]:
    """The backend less its wholly drained zones, then the partial cuts, then the whole ones."""
    cuts = cuts_of(backend, drains) if drains else {}
    out = {place: cut for place, cut in cuts.items() if not cut.keeps}
    # Unready endpoints leave with their zone, or what is left would be taken for thin.
    if gone := {cut.drain for cut in out.values()}:
        kept = [e for e in backend.endpoints if not any(each.covers(e.location) for each in gone)]
        backend = replace(backend, endpoints=tuple(kept))
    return backend, {place: cut for place, cut in cuts.items() if cut.keeps}, out


def _in_place_of(drain: Drain, part: Part) -> Part:
    """To the other rules a drained zone looks empty, and their reasons would say so."""
    if part.drained:
        return part
    reason = f"in place of this zone, {drain.zone.zone}, which is drained"
    return replace(part, reason=reason, origin=drain.origin, widened=False, relieves=True)
