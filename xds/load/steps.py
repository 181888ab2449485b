"""What a verdict does to a zone's share. Pure functions from one `Cut` to the next.

Down, the share goes 1, 0.5, 0.2, 0.05, and each step needs a verdict of its own. The first is a
trial, which shows whether the zone's clients do better elsewhere. The last is kept as a probe.

Up, a zone that was sick even as a probe was broken, and once well it returns by the same steps.
Any other may only be short of capacity, so it closes in on the share that it could not bear, and
waits twice as long after each relapse.
"""

from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from xds.load.verdict import BAD, ENOUGH, Finding, Symptom, Thresholds, Verdict, looks_worse, worse
from xds.model.location import Location
from xds.model.sickness import Cut

PROBE, TRIAL = 0.05, 0.5
_STEPS = (PROBE, 0.2, TRIAL, 1.0)
_LEAST_STEP = 0.1
_MOST_LOAD = 1.6  # times the usual load of a pod, where no capacity is stated

# In seconds.
_BACKOFF, _LONGEST_BACKOFF = 5, 300
_PAUSE, _LONGEST_PAUSE = 15, 300
_EXCUSE = 1800
_BACKLOG = 30  # within which requests that were in flight at a step have ended


class Terms(Struct, frozen=True):
    """What the objects say of one backend."""

    enforced: bool
    limits: Thresholds
    pods: Mapping[Location, int]  # the ready ones, by zone
    capacity: float = 0  # requests a second for each pod; 0 if not stated


def may_drain(zone: Location, terms: Terms, drained: Collection[Location]) -> bool:
    """At most one zone in three. `drained` are those that are, by hand or not."""
    others = sum(other in terms.pods and other != zone for other in drained)
    return zone in terms.pods and others < len(terms.pods) // 3


def least_share(
    zone: Location, terms: Terms, drained: Collection[Location], part: float, rate: float
) -> float:
    """The share that must stay for want of room elsewhere. The zone has `part` of `rate`."""
    if not may_drain(zone, terms, drained):
        return 1
    receivers = sum(n for other, n in terms.pods.items() if other != zone and other not in drained)
    if terms.capacity and rate:
        limit = terms.capacity * receivers / rate
    else:
        limit = _MOST_LOAD * max(1 - part, receivers / sum(terms.pods.values()))
    room = limit - (1 - part)
    least = max(PROBE, round(1 - room / max(part, 1e-9), 2))
    return least if least <= 1 - _LEAST_STEP else 1


def requests_needed(cut: Cut, limits: Thresholds) -> float:
    """For a verdict on a drained zone: as many as would show the sickness that it had."""
    if cut.keeps == 1 or not cut.enforced or not cut.onset.requests:
        return ENOUGH
    needed = 8.0
    if cut.symptom == Symptom.ERRORS:
        excess = max(limits.failing, cut.onset.failing - cut.receivers.failing)
        spread = cut.onset.failing * (1 - cut.onset.failing)
        needed = 6 * spread / max(excess - limits.failing, limits.failing) ** 2
    elif cut.symptom == Symptom.IN_FLIGHT:
        needed = 6 * cut.onset.requests / max(1, cut.onset.in_flight)
    return min(60, max(8, needed)) * (1 + cut.setbacks if cut.keeps <= PROBE else 1)


def is_excused(cut: Cut, found: Finding, limits: Thresholds, now: float) -> bool:
    """A trial has shown that its clients are to blame, and it is no worse than then."""
    if found.verdict is not Verdict.SUSPECT or cut.excuse is None or now >= cut.excuse_until:
        return False
    return not worse(found.here, cut.excuse, limits)


def begin(cut: Cut, found: Finding, terms: Terms, least: float, now: float) -> Cut:
    """The zone is not drained, and has been bad for several verdicts in a row."""
    least = _floor(cut, least, now)
    # After a strain, the receivers are held to how they did before it, and must be over it.
    receivers = cut.receivers if now < cut.floor_until else found.receivers
    if (
        least == 1
        or now < cut.paused_until
        or looks_worse(found.receivers, receivers, terms.limits)
    ):
        return cut
    cut = replace(cut, onset=found.here, receivers=receivers, enforced=terms.enforced)
    if not terms.enforced:
        return _moved(_blamed(cut, found, now), least, now)
    if not cut.returning:
        cut = replace(cut, sick_at=1, well_at=0)
    return lower(cut, found, least, now)


def lower(cut: Cut, found: Finding, least: float, now: float) -> Cut:
    """It is sick at the share that it has."""
    cut, least = _blamed(cut, found, now), _floor(cut, least, now)
    if not cut.enforced:
        return cut
    keeps = max((step for step in _STEPS if step < cut.keeps - 0.01), default=PROBE)
    if cut.returning:
        well_at = cut.well_at if cut.well_at < cut.keeps else 0
        cut = replace(cut, sick_at=cut.keeps, well_at=well_at, setbacks=cut.setbacks + 1)
        # A little under what it bore, so that its backlog clears.
        keeps = max(PROBE, round(well_at * 0.8, 2)) if well_at else keeps
        cut = replace(cut, returning=False)
    keeps = max(keeps, least)
    return _moved(cut, keeps, now) if keeps < cut.keeps else cut


def broken(cut: Cut) -> Cut:
    """It stays sick at its lowest share, so load is not the cause."""
    if cut.keeps > _STEPS[1]:  # at such a share, that may only be a backlog
        return cut
    return replace(cut, sick_at=cut.keeps, well_at=0, returning=False)


def lift(cut: Cut, found: Finding, limits: Thresholds, now: float) -> Cut:
    """It is well at the share that it has, or its clients are to blame."""
    if not cut.enforced:
        return end(cut, now)
    # The clients are to blame only if moving their requests did them no good.
    clients = found.here + found.control
    to_blame = found.verdict is Verdict.CLIENTS and not worse(cut.onset, clients, limits)
    if to_blame:
        cut = replace(cut, excuse=clients, excuse_until=now + _EXCUSE)
    cut = replace(cut, heard_at=now)
    next_step = min(step for step in _STEPS if step > cut.keeps + 0.01 or step == 1)
    if cut.keeps < cut.well_at:
        return _raised(cut, min(next_step, cut.well_at), now)
    was_broken = cut.sick_at is not None and cut.sick_at <= cut.keeps and not cut.returning
    blameless = to_blame and not cut.setbacks
    waiting = now < cut.changed_at + min(_BACKOFF * 2**cut.setbacks, _LONGEST_BACKOFF)
    if cut.sick_at is None or was_broken or blameless:
        if waiting and cut.setbacks > 1 and cut.keeps >= TRIAL:
            return cut
        return _raised(replace(cut, sick_at=None, well_at=cut.keeps), next_step, now)
    if waiting and cut.setbacks:
        return cut
    sick_at = cut.sick_at if cut.keeps < cut.sick_at else None
    step = max(_LEAST_STEP, (cut.sick_at - cut.keeps) / 2)
    keeps = min(next_step, round(cut.keeps + step, 2))
    keeps = keeps if keeps <= 1 - _LEAST_STEP else 1
    return _raised(replace(cut, sick_at=sick_at, well_at=cut.keeps), keeps, now)


def relent(cut: Cut, now: float) -> Cut:
    """The receivers got worse. It all goes back, so that they recover, and a later drain may move
    only half as much. Queues show late, so past the trial it may be the trial that was too much.
    """
    floor = round((1 + max(cut.keeps, TRIAL)) / 2, 2) if cut.keeps < 0.8 else 1
    pause = min(_PAUSE * 2**cut.strains, _LONGEST_PAUSE)
    cut = replace(cut, floor=floor, floor_until=now + 12 * pause, paused_until=now + pause)
    return end(replace(cut, strains=cut.strains + 1), now)


def holds_streams(cut: Cut, found: Finding, now: float) -> bool:
    """With far fewer requests it still has as many in flight, so those are no backlog."""
    if found.symptom is not Symptom.IN_FLIGHT or cut.symptom != Symptom.IN_FLIGHT:
        return False
    if cut.keeps >= TRIAL or now < cut.changed_at + _BACKLOG or not cut.onset.requests:
        return False
    before = cut.onset.in_flight / cut.onset.requests
    return found.here.in_flight / found.here.requests * cut.keeps > before / 2


def excused(cut: Cut, now: float) -> Cut:
    cut = replace(cut, excuse=cut.onset, excuse_until=now + _EXCUSE)
    return end(replace(cut, paused_until=now + _LONGEST_PAUSE), now)


def lapse(cut: Cut, now: float) -> Cut:
    """No verdict has come for a long time. A drain does not outlive its evidence."""
    keeps = min(step for step in _STEPS if step > cut.keeps + 0.01 or step == 1)
    return _raised(cut, keeps, now) if cut.enforced else end(cut, now)


def at_least(cut: Cut, least: float, now: float) -> Cut:
    """The receivers have lost room, or another zone has been drained by hand."""
    return _moved(cut, least, now) if least > cut.keeps + _LEAST_STEP / 2 or least == 1 else cut


def recalled(keeps: float, now: float) -> Cut:
    """Its history is lost. Above a probe it was short of capacity, and so comes back slowly."""
    cut = Cut(
        keeps, evidence="it was drained before zonewise restarted", changed_at=now, heard_at=now
    )
    return broken(cut) if keeps <= PROBE else replace(cut, setbacks=1)


def end(cut: Cut, now: float) -> Cut:
    return _moved(replace(cut, returning=False), 1, now)


def _floor(cut: Cut, least: float, now: float) -> float:
    return max(least, cut.floor) if now < cut.floor_until else least


def _blamed(cut: Cut, found: Finding, now: float) -> Cut:
    assert found.verdict in BAD
    return replace(cut, symptom=str(found.symptom), evidence=found.evidence, heard_at=now)


def _raised(cut: Cut, keeps: float, now: float) -> Cut:
    return _moved(replace(cut, returning=True), keeps, now)


def _moved(cut: Cut, keeps: float, now: float) -> Cut:
    return replace(cut, keeps=keeps, changed_at=now, heard_at=now, serial=cut.serial + 1)
