"""Drains: a zone's endpoints go behind the backend's others, wholly or for part of their share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from xds.model.backend import Backend, Endpoint, Pool
from xds.model.demand import Demand
from xds.model.drain import Drain
from xds.model.location import Level, Location
from xds.model.policy import Mode
from xds.model.priority import Part, Row
from xds.priority.balanced import pod_ceiling, zoning
from xds.priority.parts import joined, piece
from xds.priority.scope import levels_read, narrow
from xds.priority.split import Amounts, split

Undrained = Callable[[Backend, Location], list[Row]]


class Draining(Struct, frozen=True):
    """The enforced drains of one backend. Demand says where a partial one's traffic has room."""

    drains: tuple[Drain, ...]
    demand: Demand | None = None


class Cut(Struct, frozen=True):
    keeps: float  # of the share that it would have, from 0 to under 1
    drain: Drain


Cuts = Mapping[Location, Cut]  # by the location of an endpoint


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
    cuts = cuts_of(backend, draining.drains)
    if not cuts:
        return undrained(backend, proxy)
    out = {place: cut for place, cut in cuts.items() if not cut.keeps}
    partial = {place: cut for place, cut in cuts.items() if cut.keeps}

    # Unready endpoints leave with their zone, or what is left would be widened as thin.
    gone = {cut.drain for cut in out.values()}
    kept = [e for e in backend.endpoints if not any(drain.covers(e.location) for drain in gone)]
    rest = replace(backend, endpoints=tuple(kept)) if gone else backend
    rows = undrained(rest, proxy)
    if partial:
        rows = _with_less(rest, proxy, rows, partial, draining.demand, undrained)
    if not out:
        return rows

    drains = _in_order(gone)
    here = narrow(proxy, levels_read(Pool(backend)))
    if home := next((drain for drain in drains if drain.covers(here)), None):
        rows[0] = [_in_place_of(home, part) for part in rows[0]]
    endpoints = tuple([e for e in backend.endpoints if e.ready and e.location in out])
    reason = f"{_zones(drains)} drained, so used only if the others fail"
    origin = "; ".join(dict.fromkeys(drain.origin for drain in drains))
    return [*rows, [Part(backend.name, endpoints, 1.0, reason, origin, drained=True)]]


def stands_by(row: Row) -> bool:
    """Whether this is the row of a backend's drained zones."""
    return all(part.drained for part in row)


def _in_place_of(drain: Drain, part: Part) -> Part:
    """To the other rules a drained zone looks empty, and their reasons would say so."""
    if part.drained:
        return part
    reason = f"in place of this zone, {drain.zone.zone}, which is drained"
    return replace(part, reason=reason, origin=drain.origin, widened=False, relieves=True)


def _with_less(
    backend: Backend,
    proxy: Location,
    rows: list[Row],
    cuts: Cuts,
    demand: Demand | None,
    undrained: Undrained,
) -> list[Row]:
    """Cuts the drained zones in each row. What leaves the first goes where there is room."""
    first, *behind = ([cut for part in row for cut in _cut(part, cuts)] for row in rows)
    if hit := {cuts[e.location].drain for part in first if part.drained for e in part.endpoints}:
        moved = 1 - sum(part.share for part in first)
        drains = _in_order(hit)
        reason = f"takes from {_zones(drains)} drained"
        for endpoints, share in _receivers(backend, proxy, cuts, demand, undrained):
            taker = Part(backend.name, endpoints, moved * share, reason, drains[0].origin)
            first = joined(first, replace(taker, relieves=True))
    serving = {endpoint for part in first for endpoint in part.endpoints}
    later = [row for row in (_without(row, serving) for row in behind) if row]
    return [first, *sorted(later, key=stands_by)]


def _cut(part: Part, cuts: Cuts) -> list[Part]:
    by_cut: dict[Cut | None, list[Endpoint]] = defaultdict(list)
    for endpoint in part.endpoints:
        by_cut[cuts.get(endpoint.location)].append(endpoint)
    pieces = []
    for cut, endpoints in by_cut.items():
        some = piece(part, endpoints)
        if cut:
            some = replace(
                some,
                share=some.share * cut.keeps,
                reason=f"{part.reason}; {cut.drain.zone.zone} is drained {1 - cut.keeps:.0%}",
                origin=cut.drain.origin,
                drained=True,
            )
        pieces.append(some)
    return pieces


def _receivers(
    backend: Backend, proxy: Location, cuts: Cuts, demand: Demand | None, undrained: Undrained
) -> list[tuple[tuple[Endpoint, ...], float]]:
    """Who takes what this proxy no longer sends to drained zones, and which part of it.

    Like Balanced's overflow, it fills the least loaded pods first, and in its own region first.
    """
    policy = backend.policy
    ready = [e for e in backend.endpoints if e.ready]
    others = tuple([e for e in ready if e.location not in cuts])
    read = levels_read(Pool(backend))
    if not (demand and demand.offered and Level.ZONE in read):
        # No zone is busier than another for its clients' sake, so distance alone decides.
        nearest = undrained(replace(backend, endpoints=others), proxy)[0]
        return [(part.endpoints, part.share) for part in nearest]

    sources = dict(demand.offered)
    zone_of = zoning(policy, [*{e.location for e in ready}, *sources, proxy])
    members: dict[Location, list[Endpoint]] = defaultdict(list)
    for endpoint in others:
        members[zone_of(endpoint.location)].append(endpoint)
    pods = {zone: len(members[zone]) for zone in sorted(members)}

    load: Amounts = defaultdict(float)
    for place, share in demand.background:
        load[zone_of(place)] += share
    leaving: Amounts = defaultdict(float)
    for source, offered in sources.items():
        for part in undrained(backend, narrow(source, read))[0]:
            for place, count in Counter(e.location for e in part.endpoints).items():
                amount = offered * part.share * count / len(part.endpoints)
                if cut := cuts.get(place):
                    leaving[zone_of(source)] += amount * (1 - cut.keeps)
                else:
                    load[zone_of(place)] += amount
    # A proxy in a zone with no known demand needs somewhere to send, too.
    leaving[zone_of(proxy)] = max(leaving[zone_of(proxy)], 1e-6)

    ceiling = inf  # only Balanced leaves a region that still has ready endpoints
    if policy.mode is Mode.BALANCED:
        mean = (sum(load[zone] for zone in pods) + sum(leaving.values())) / len(others)
        usual, _ = pod_ceiling(policy, demand, len(ready))
        ceiling = max(usual, mean * (1 + policy.tolerance_percent / 100))
    sent = split(pods, leaving, load, ceiling)[zone_of(proxy)]
    total = sum(sent.values())
    return [(tuple(members[zone]), amount / total) for zone, amount in sent.items()]


def _without(row: Row, serving: set[Endpoint]) -> Row:
    pieces = (piece(part, [e for e in part.endpoints if e not in serving]) for part in row)
    left = [part for part in pieces if part.endpoints]
    total = sum(part.share for part in left)
    return [replace(part, share=part.share / total) for part in left]


def _in_order(drains: Iterable[Drain]) -> list[Drain]:
    return sorted(drains, key=lambda drain: (drain.zone, drain.origin))


def _zones(drains: Iterable[Drain]) -> str:
    zones = list(dict.fromkeys(drain.zone.zone for drain in drains))
    return f"{' and '.join(zones)}, which {'is' if len(zones) == 1 else 'are'}"
