"""Coming back: a zone 30% into its ramp is there for 30% of traffic, and absent for the rest."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from xds.model.backend import BackendName, Endpoint, Pool, variant
from xds.model.priority import Part, Row
from xds.model.ramp import DEFAULT_RAMP_UP, Ramp

Progress = dict[tuple[BackendName, str], float]


def ramped(
    pool: Pool, ramps: Mapping[BackendName, Ramp], goal: Row, stack: Callable[[Pool], list[Row]]
) -> Row | None:
    """Priority 0 as a blend of what `stack` gives with and without the returning zones.

    None if that is already the `goal`. A returning primary is all of its zones returning.
    """
    progress = _returning(pool, ramps)
    if not progress:
        return None
    blend: list[tuple[float, Row]] = []
    reached = 0.0
    for step in sorted({*progress.values(), 1.0} - {0.0}):
        absent = {zone for zone, done in progress.items() if done < step}
        # With nothing to stand in, the returning endpoints must take it all.
        if rows := stack(_without(pool, absent)):
            blend.append((step - reached, rows[0]))
        reached = step
    return None if all(row == goal for _, row in blend) else _merge(pool, blend, progress)


def _returning(pool: Pool, ramps: Mapping[BackendName, Ramp]) -> Progress:
    progress: Progress = {}
    for backend in pool.backends:
        if ramp := ramps.get(backend.name):
            known = dict(ramp.progress)
            zones = sorted({e.location.zone for e in backend.endpoints if e.ready})
            for zone in () if ramp.replaced_by(zones) else zones:
                if known.get(zone, 0.0) < 1:
                    progress[backend.name, zone] = known.get(zone, 0.0)
    return progress


def _without(pool: Pool, absent: set[tuple[BackendName, str]]) -> Pool:
    """They count as unready, so that belowReadyPercent lets go of a backup as gradually."""
    return variant(
        pool, lambda name, e: replace(e, ready=False) if (name, e.location.zone) in absent else e
    )


def _merge(pool: Pool, blend: list[tuple[float, Row]], progress: Progress) -> Row:
    shares: dict[tuple[BackendName, Endpoint], float] = defaultdict(float)
    first_seen: dict[tuple[BackendName, Endpoint], Part] = {}
    for weight, row in blend:
        total = sum(part.share for part in row)
        for part in row:
            for endpoint in part.endpoints:
                shares[part.backend, endpoint] += weight * part.share / total / len(part.endpoints)
                first_seen.setdefault((part.backend, endpoint), part)

    alike: dict[tuple[BackendName, str, float], list[Endpoint]] = defaultdict(list)
    for (name, endpoint), share in shares.items():
        alike[name, endpoint.location.zone, share].append(endpoint)

    policies = {backend.name: backend.policy for backend in pool.backends}
    awaited = ", ".join(f"{name} in {zone or 'no zone'}" for name, zone in progress)
    merged = []
    for (name, zone, share), endpoints in alike.items():
        part = first_seen[name, endpoints[0]]
        if (name, zone) in progress:
            policy = policies[name]
            seconds = policy.ramp_up or DEFAULT_RAMP_UP
            reason = f"coming back: {progress[name, zone]:.0%} of rampUp {seconds:g}s"
            origin = policy.origin("ramp_up")
        else:
            origin = policies[next(iter(progress))[0]].origin("ramp_up")
            reason = f"serves while {awaited} comes back"
        part = replace(part, reason=reason, own_reason=reason, origin=origin, own_origin="")
        merged.append(replace(part, endpoints=tuple(endpoints), share=share * len(endpoints)))
    return merged
