"""Stacks the groups of a primary and its backups into priorities. Start reading here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest

from msgspec.structs import replace

from xds.model.backend import Backend, BackendName, Pool, variant
from xds.model.demand import Demand
from xds.model.location import Location
from xds.model.pod_limits import Pod
from xds.model.priority import Part, Priority, Row
from xds.model.ramp import Ramp
from xds.priority.balanced import balanced_rows
from xds.priority.drain import Draining, allocation, drained_rows
from xds.priority.groups import groups, reachable, readiness
from xds.priority.limits import stands_by
from xds.priority.parts import without_repeats
from xds.priority.ramp import ramped

Demands = Mapping[BackendName, Demand]
_OwnRows = Callable[[Backend], list[Row]]  # one backend by itself. Each row's shares add up to 1


def prioritize(
    pool: Pool,
    proxy: Location,
    demands: Demands,
    ramps: Mapping[BackendName, Ramp],
    drains: Mapping[BackendName, Draining] | None = None,
) -> tuple[Priority, ...]:
    """Priority 0 first, with no gap and no address twice.

    `demands` has an entry for each Balanced backend, `ramps` for each that has a rampUp, and
    `drains` for each with a drained zone or a limited pod.
    """

    undrained = partial(_undrained, demands)

    def own_rows(backend: Backend) -> list[Row]:
        if drains and (draining := drains.get(backend.name)):
            return drained_rows(backend, proxy, draining, undrained)
        return undrained(backend, proxy)

    def stack(pool: Pool) -> list[Row]:
        rows = _rows(pool, proxy, own_rows)
        return list(without_repeats(rows)) if pool.backups else rows

    rows = stack(pool)
    if not rows:
        why = "terminating, as none is ready"
        rows = [[_also(part, why) for part in row] for row in stack(_last_resort(pool))]
    elif ramps and (first := ramped(pool, ramps, rows[0], stack)):
        rows = list(without_repeats([first, *rows]))
    return tuple([Priority(tuple(row)) for row in rows])


def pod_loads(
    backend: Backend, demands: Demands, draining: Draining
) -> dict[Pod, tuple[float, float]]:
    """The requests a second that `prioritize` gives each pod: with no learnt limit, and with."""
    return allocation(backend, Location(), draining, partial(_undrained, demands)).loads()


def _undrained(demands: Demands, backend: Backend, proxy: Location) -> list[Row]:
    if demand := demands.get(backend.name):
        return balanced_rows(backend, proxy, demand)
    return [[part] for part in groups(backend, proxy)]


def _rows(pool: Pool, proxy: Location, own_rows: _OwnRows) -> list[Row]:
    primary = own_rows(pool.primary)
    if not pool.backups:
        return primary
    why = "backup" if primary else f"backup, given the share of {pool.primary.name} (none ready)"
    tiers = (_backup_rows(tier, own_rows, why, pool.backups_origin) for tier in pool.backups)
    backups = [rows for rows in tiers if rows]

    policy = pool.primary.policy
    ready, total = readiness(reachable(pool.primary, proxy))
    if primary and backups and ready * 100 < total * policy.below_ready_percent:
        why = (
            f"beside the primary, which has {ready} of {total} ready,"
            f" under belowReadyPercent {policy.below_ready_percent}"
        )
        origin = policy.origin("below_ready_percent")
        # Before they are counted, or a backup's own pods get the share of those it has in common.
        others = list(without_repeats([*primary, *backups.pop(0)]))[len(primary) :]
        called_up = [
            [replace(_also(part, why), origin=origin, own_origin="") for part in row]
            for row in others
        ]
        primary = [
            _by_size(own) + _by_size(extra) for own, extra in _side_by_side([primary, called_up])
        ]
    return primary + [row for rows in backups for row in rows]


def _backup_rows(tier: Sequence[Backend], own_rows: _OwnRows, why: str, named_by: str) -> list[Row]:
    """Each backup's nearest group side by side, then each one's next, split by weight."""
    rows = []
    for level in _side_by_side([own_rows(backend) for backend in tier]):
        present = [(backend.weight, row) for backend, row in zip(tier, level, strict=True) if row]
        weighed = any(weight for weight, _ in present)
        rows.append(
            [
                replace(
                    part,
                    share=part.share * (weight if weighed else 1),
                    reason=f"{why}; {part.reason}",
                    origin=named_by if named_by == part.origin else f"{named_by}; {part.origin}",
                    backup=True,
                    own_reason=part.reason,
                    own_origin=part.origin,
                )
                for weight, row in present
                for part in row
            ]
        )
    return rows


def _side_by_side(stacks: Sequence[list[Row]]) -> Iterator[tuple[Row, ...]]:
    """The first row of each, then the second of each. Drained zones come after all the others."""
    for drained in (False, True):
        rows = ([row for row in stack if stands_by(row) == drained] for stack in stacks)
        yield from zip_longest(*rows, fillvalue=Row())


def _also(part: Part, why: str) -> Part:
    own = part.own_reason and f"{part.own_reason}; {why}"
    return replace(part, reason=f"{part.reason}; {why}", own_reason=own)


def _by_size(row: Row) -> Row:
    """Rescales a row's shares to add up to its number of endpoints."""
    size, total = sum(len(part.endpoints) for part in row), sum(part.share for part in row)
    return [replace(part, share=part.share * size / total) for part in row]


def _last_resort(pool: Pool) -> Pool:
    """With nothing ready anywhere, pods that are terminating but still serve stand in."""
    return variant(pool, lambda _, e: replace(e, ready=True) if e.terminating and e.serving else e)
