"""Runs a limiter for each backend that is watched, and has replicas agree on them. No I/O.

Every replica sees every proxy's evidence. The first to limit a pod of a backend leads that backend,
and the others copy its decisions. Of two that began at once, the one with the lower name leads.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Protocol

from xds.graph.view import Change
from xds.load.loop.limiter import Limiter, PodLoads, Terms
from xds.load.loop.unreported import UnreportedFailures
from xds.load.loop.watch import Watch
from xds.model.backend import Backend, BackendName
from xds.model.drain import AutoDrains
from xds.model.evidence import Observation, PodSample
from xds.model.location import Location
from xds.model.pod_limits import Decision, PodLimits
from xds.model.results import Unreported

_FORGET = 600  # seconds after a backend's last report


class Facts(Protocol):
    """What the loop asks about a backend."""

    def terms(self, backend: BackendName) -> Terms | None:
        """None if no proxy of this replica uses it, or its policy turns the loop off."""

    def offered(self, backend: BackendName) -> Mapping[Location, float]:
        """Requests a second, by the zone where they start."""

    def pod_loads(self, backend: Backend, limits: PodLimits) -> PodLoads: ...


class ControlLoop:
    def __init__(self, facts: Facts, replica: str, epoch: float = 0) -> None:
        """`epoch` is what the wall clock is ahead of the one that `tick` is given."""
        self.acted_at = -inf  # when a limit last changed
        self.watch = Watch(epoch)
        self._facts, self.replica, self._epoch = facts, replica, epoch
        self._limiters: dict[BackendName, Limiter] = {}
        self._heard_at: dict[BackendName, float] = {}
        self._fresh: dict[BackendName, list[tuple[Observation, Sequence[PodSample]]]] = {}
        self._leaders: dict[BackendName, str] = {}  # of the backends that another replica leads
        self._published: dict[BackendName, Decision] = {}
        self._touched: set[BackendName] = set()
        self._unreported = UnreportedFailures()

    @property
    def busy(self) -> bool:
        return bool(self._published or self._touched)

    def observe(self, seen: Observation) -> None:
        for name, samples in seen.backends:
            joined = self._unreported.joined(seen.proxy, name, samples)
            self._fresh.setdefault(name, []).append((seen, joined))

    def add_failures(self, failures: Sequence[Unreported], now: float) -> None:
        """Takes failures from access logs."""
        if failures:
            self._unreported.expire(now)
            self._unreported.add(failures, now)
            self.watch.ask({each.backend for each in failures}, now)

    def decisions(self) -> tuple[Decision, ...]:
        """Those of the backends that this replica leads."""
        return tuple(each for name, each in self._published.items() if name not in self._leaders)

    def follow(self, replica: str, decisions: Iterable[Decision]) -> None:
        theirs = {decision.backend: decision for decision in decisions}
        for name in [n for n, leader in self._leaders.items() if leader == replica]:
            del self._leaders[name]
            self._limiters[name].copy(None)
            self._touched.add(name)
        for name, decision in theirs.items():
            limiter, leader = self._limiter(name), self._leaders.get(name, self.replica)
            own, terms = limiter.decision, self._facts.terms(name)
            if not decision.enforced and terms and terms.enforced:
                continue  # their routes only observe, and ours must act
            if not own or (not decision.enforced, replica) < (not own.enforced, leader):
                limiter.copy(decision)
                self._leaders[name] = replica
                self._touched.add(name)

    def tick(self, now: float, peers: Container[str]) -> list[Change]:
        """Each second. This replica takes over the backends whose leader is not among `peers`."""
        self._leaders = {name: leader for name, leader in self._leaders.items() if leader in peers}
        fresh, self._fresh = self._fresh, {}
        for name in {*fresh, *self._published}:
            lead = name not in self._leaders
            if terms := self._facts.terms(name):
                limiter = self._limiter(name)
                limiter.step(terms, fresh.get(name, ()), self._facts.offered(name), now, lead)
            elif lead and name in self._limiters:
                self._limiters[name].copy(None)
            if name in self._limiters:
                self._heard_at.pop(name, None)
                self._heard_at[name] = now  # so the longest unheard comes first
                self._touched.add(name)
        changes = list(self.changes())
        if any(change.kind is PodLimits for change in changes):
            self.acted_at = now
        while self._heard_at and self._heard_at[name := next(iter(self._heard_at))] < now - _FORGET:
            del self._heard_at[name], self._limiters[name]
        self.watch.ask(self._published, now)
        self.watch.expire(now)
        self._unreported.expire(now)
        return changes

    def changes(self) -> Iterator[Change]:
        """What has been decided or copied since the last call, as inputs of the graph."""
        touched, self._touched = self._touched, set()
        for name in touched:
            old, new = self._published.pop(name, None), self._limiters[name].decision
            if new:
                self._published[name] = new
            limits = new.published if new and new.enforced else None
            if limits != (old.published if old and old.enforced else None):
                yield Change(PodLimits, (name,), limits)
            drains = new.drains if new else ()
            if drains != (old.drains if old else ()):
                yield Change(AutoDrains, (name,), AutoDrains(drains, name) if drains else None)

    def _limiter(self, name: BackendName) -> Limiter:
        if name not in self._limiters:
            self._limiters[name] = Limiter(self._facts.pod_loads, self._epoch)
        return self._limiters[name]
