"""ZoneDrains against the clock: which are in force, which have expired, and which still fade."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from xds.graph.graph import Graph
from xds.graph.view import Change, View
from xds.kube.drain import LONGEST_DRAIN, ZoneDrain, epoch
from xds.kube.duration import seconds
from xds.kube.policy import LocalityPolicy
from xds.model.drain import Drain, DrainState, ManualDrains, Phase
from xds.model.location import Location
from xds.model.ramp import DEFAULT_RAMP_UP
from xds.translate.backends.drains import FADE_STEPS

_CLOCK_SKEW = 60  # seconds by which the clock of a ZoneDrain's author may be ahead of ours
_SHORTEST_TICK = 0.25
_LONGEST_WAIT = 10.0  # timers run on the monotonic clock, and the wall clock may be set meanwhile


@dataclass(slots=True)
class _Known:
    latest: ZoneDrain
    refused: bool
    accepted: Drain | None


class ZoneDrains:
    """Turns ZoneDrains into the drains in force at a time, in seconds since the epoch."""

    def __init__(self, view: View) -> None:
        self.due: float | None = None  # when to `advance` again, if no object changes before
        self._view = view
        self._known: dict[str, _Known] = {}
        self._withdrawn: list[Drain] = []  # deleted or replaced while in force, at their `until`

    def advance(self, now: float) -> list[Change]:
        """The inputs that hold at this time."""
        present = {each.metadata.name: each for each in self._view.all(ZoneDrain)}
        changes = []
        for name in self._known.keys() - present.keys():
            self._withdraw(self._known.pop(name).accepted, now)
            changes.append(Change(DrainState, (name,), None))
        for name, written in present.items():
            self._take(name, written, now)
            changes.append(Change(DrainState, (name,), _state(self._known[name], now)))

        accepted = [known.accepted for _, known in sorted(self._known.items()) if known.accepted]
        in_force = [drain for drain in accepted if _end(drain) > now]
        ramps = self._view.derive(_ramp_ups) if accepted or self._withdrawn else ()
        horizon = now - max(ramps, default=0)
        self._withdrawn = [drain for drain in self._withdrawn if _end(drain) > horizon]
        fading = [
            replace(drain, ended_ago=now - _end(drain))
            for drain in (*accepted, *self._withdrawn)
            if horizon < _end(drain) <= now
            and not any(_replaces(other, drain) for other in in_force)
        ]

        moments = [_end(drain) for drain in in_force]
        for drain in fading:
            shortest = min(ramp for ramp in ramps if _end(drain) > now - ramp)
            moments.append(now + max(_SHORTEST_TICK, shortest / FADE_STEPS))
        self.due = min(moments, default=None)
        drains = (*in_force, *fading)
        return [*changes, Change(ManualDrains, (), ManualDrains(drains) if drains else None)]

    def _take(self, name: str, written: ZoneDrain, now: float) -> None:
        """Accepts or refuses a version of a ZoneDrain, once: a refused one must not begin later."""
        known = self._known.get(name)
        if known and known.latest.spec == written.spec:
            known.latest = written
            return
        before = known.accepted if known else None
        created = epoch(written.metadata.creation_timestamp or "")
        written_at = written.written_at or now
        continued = before.since if before and _end(before) > now else None
        drain = as_drain(written, since=continued or min(created or now, now))
        if _end(drain) > written_at + LONGEST_DRAIN + _CLOCK_SKEW:
            self._known[name] = _Known(written, True, before)
        else:
            self._withdraw(before, now)
            expired_when_created = created is not None and _end(drain) <= created
            self._known[name] = _Known(written, False, None if expired_when_created else drain)

    def _withdraw(self, drain: Drain | None, now: float) -> None:
        if drain:
            self._withdrawn.append(replace(drain, until=min(_end(drain), now)))


class DrainTimer:
    """Keeps the graph's drains up to date, as ZoneDrains change and as time passes."""

    def __init__(self, graph: Graph, submit: Callable[[Iterable[Change]], None]) -> None:
        self._graph = graph
        self._drains = ZoneDrains(graph)
        self._submit = submit
        self._timer: asyncio.TimerHandle | None = None
        graph.hold(self, None, _written)

    def changed(self, tag: Hashable = None) -> None:
        now = time.time()
        changes = self._drains.advance(now)
        # Not left for the next round: the first proxy after a restart may be answered before it.
        self._graph.apply(changes)
        self._submit(changes)
        if self._timer:
            self._timer.cancel()
        if self._drains.due is not None:
            wait = min(self._drains.due - now, _LONGEST_WAIT)
            self._timer = asyncio.get_running_loop().call_later(wait, self.changed)


def as_drain(written: ZoneDrain, since: float) -> Drain:
    spec = written.spec
    return Drain(
        Location(spec.region, spec.zone),
        spec.percent,
        evidence=spec.reason,
        until=epoch(spec.expires_at),
        since=since,
        source=written.ref,
        namespaces=spec.namespaces,
        proxies=spec.proxies,
    )


def _state(known: _Known, now: float) -> DrainState:
    drain = known.accepted if known.accepted and _end(known.accepted) > now else None
    phase = Phase.REFUSED if known.refused else Phase.ACTIVE if drain else Phase.EXPIRED
    return DrainState(known.latest.ref, known.latest.metadata.generation, phase, drain)


def _end(drain: Drain) -> float:
    return drain.until or 0


def _replaces(new: Drain, old: Drain) -> bool:
    """Whether the new drain cuts all that the old one did, so that nothing is left to fade."""
    wider = not new.namespaces or (old.namespaces and set(old.namespaces) <= set(new.namespaces))
    return new.zone == old.zone and new.percent >= old.percent and bool(wider)


def _written(view: View) -> tuple[ZoneDrain, ...]:
    return view.all(ZoneDrain)


def _ramp_ups(view: View) -> frozenset[float]:
    stated = (seconds(p.spec.ramp_up) for p in view.all(LocalityPolicy) if p.spec.ramp_up)
    return frozenset([DEFAULT_RAMP_UP, *stated])
