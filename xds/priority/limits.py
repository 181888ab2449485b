"""Moves requests off pods that are over a limit: a ZoneDrain's, or one that was learnt.

What a ZoneDrain cuts leaves whatever the room. What a learnt limit cuts leaves as far as other
pods have room, and the rest stays where it would have gone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from xds.model.backend import Backend, Endpoint, Pool
from xds.model.demand import Demand
from xds.model.drain import AUTO_DRAIN, Drain
from xds.model.location import Level, Location
from xds.model.pod_limits import Pod, PodLimits
from xds.model.policy import Mode
from xds.model.priority import Part, Row
from xds.priority.allocator import Amounts, Pods, allocate, level_of
from xds.priority.balanced import pod_ceiling, zoning
from xds.priority.parts import joined, piece
from xds.priority.scope import levels_read, narrow

Undrained = Callable[[Backend, Location], list[Row]]

_TRICKLE = 1e-8  # of all traffic: what a zone with no known demand is taken to move


class Cut(Struct, frozen=True):
    keeps: float  # of the share that it would have, from 0 to under 1
    drain: Drain


Cuts = Mapping[Location, Cut]  # by the location of an endpoint


class _Kind(Struct, frozen=True, order=True):
    """What pods have in common if the allocator treats them alike. Rates are shares of all."""

    zone: Location
    usual: float  # its load with no limit
    keeps: float  # under a ZoneDrain
    limit: float
    room: float


class Allocation:
    """Where all zones' requests to one backend go."""

    def __init__(
        self,
        backend: Backend,
        proxy: Location,
        undrained: Undrained,
        demand: Demand,
        cuts: Cuts,
        learnt: PodLimits | None,
    ) -> None:
        self._backend, self._demand = backend, demand
        ready = [e for e in backend.endpoints if e.ready]
        read = levels_read(Pool(backend))
        zone_of = zoning(
            backend.policy, [*{e.location for e in ready}, *dict(demand.offered), proxy]
        )
        self._home = zone_of(proxy) if read else Location()

        def home(place: Location) -> Location:
            return zone_of(place) if read else Location()

        flows: dict[Endpoint, Amounts] = {e: defaultdict(float) for e in ready}
        for source, offered in demand.offered:
            for part in undrained(backend, narrow(source, read))[0]:
                for endpoint in part.endpoints:
                    flows[endpoint][home(source)] += offered * part.share / len(part.endpoints)
        background = _background(demand, ready, zone_of) if Level.ZONE in read else {}

        rate = demand.rate or 1
        limits, room = (dict(learnt.limits), dict(learnt.room)) if learnt else ({}, {})
        self.members: dict[_Kind, list[Endpoint]] = defaultdict(list)
        for e in ready:
            usual = sum(flows[e].values()) + background.get(home(e.location), 0)
            limit = limits.get((e.address, e.port), inf) / rate
            # A pod of which nothing is known yet may have what it would get with no preference.
            ceiling = room.get((e.address, e.port), rate / len(ready) if learnt else inf) / rate
            keeps = cuts[e.location].keeps if e.location in cuts else 1
            kind = _Kind(home(e.location), usual, keeps, limit, ceiling if limit == inf else limit)
            self.members[kind].append(e)
        self.pods = {
            kind: Pods(kind.zone, len(self.members[kind]), min(kind.usual * kind.keeps, kind.limit))
            for kind in sorted(self.members)
        }

        self._drained: Amounts = defaultdict(float)
        self._over: Amounts = defaultdict(float)
        for kind, endpoints in self.members.items():
            for endpoint in endpoints if kind.keeps < 1 or self.excess(kind) else ():
                for zone, amount in flows[endpoint].items():
                    self._drained[zone] += amount * (1 - kind.keeps)
                    self._over[zone] += amount * kind.keeps * self.excess(kind)
        self._move()
        for kind, endpoints in self.members.items():
            for endpoint in endpoints if self.excess(kind) else ():
                stays = sum(x * (1 - self._found_room(z)) for z, x in flows[endpoint].items())
                self.pods[kind].load += stays * kind.keeps * self.excess(kind) / len(endpoints)

    @staticmethod
    def excess(kind: _Kind) -> float:
        """The part of a pod's requests that is over its learnt limit."""
        load = kind.usual * kind.keeps
        return 1 - kind.limit / load if load > kind.limit else 0

    def loads(self) -> dict[Pod, tuple[float, float]]:
        """Each pod's requests a second: with no learnt limit, and with."""
        rate = self._demand.rate
        return {
            (e.address, e.port): (kind.usual * kind.keeps * rate, self.pods[kind].load * rate)
            for kind, endpoints in self.members.items()
            for e in endpoints
        }

    def leaves(self, kind: _Kind) -> float:
        """The part of this proxy's requests to a pod that its learnt limit sends elsewhere."""
        return self.excess(kind) * self._found_room(self._home)

    def receivers(self, drained: bool) -> Iterable[tuple[tuple[Endpoint, ...], float]]:
        """Who takes which part of what this proxy moves: for a ZoneDrain, or for a learnt limit."""
        sent = (self._drained_to if drained else self._over_to)[self._home]
        total = sum(sent.values())
        for kind, pods in self.pods.items():
            if pods in sent:
                yield tuple(self.members[kind]), sent[pods] / total

    def _found_room(self, zone: Location) -> float:
        over = self._over.get(zone)
        return min(1, sum(self._over_to[zone].values()) / over) if over else 0

    def _move(self) -> None:
        for amounts in (self._drained, self._over):
            amounts[self._home] = max(amounts[self._home], _TRICKLE)
        undrained = {kind: pods for kind, pods in self.pods.items() if kind.keeps == 1}
        receivers = list(undrained.values())
        for kind, pods in undrained.items():
            pods.limit = kind.limit
        even = level_of(receivers, sum(self._drained.values()) + sum(self._over.values()))
        ceiling = self._ceiling(even)

        # Well pods take a ZoneDrain's share even past their room, and the others only if none is.
        well = [pods for kind, pods in undrained.items() if kind.limit == inf] or receivers
        for pods in well:
            pods.limit = max(ceiling, even) if self._backend.policy.mode is Mode.BALANCED else inf
        self._drained_to = allocate(self._drained, well)
        if not self._drained_to[self._home]:
            for pods in well:
                pods.limit = inf
            self._drained_to = allocate(self._drained, well)

        for kind, pods in undrained.items():
            pods.limit = min(kind.room, ceiling)
        self._over_to = allocate(self._over, receivers)

    def _ceiling(self, even: float) -> float:
        """What the policy lets a pod take. `even` is its load if all that can shared alike."""
        policy, demand = self._backend.policy, self._demand
        if policy.max_requests_per_endpoint and demand.rate:
            return policy.max_requests_per_endpoint / demand.rate
        if policy.mode is not Mode.BALANCED:
            return inf
        usual, _ = pod_ceiling(policy, demand, sum(pods.count for pods in self.pods.values()))
        able = [pods for kind, pods in self.pods.items() if kind.keeps == 1 and kind.limit == inf]
        load = sum(max(even, pods.load) * pods.count for pods in able)
        mean = load / sum(pods.count for pods in able) if able else 0
        return max(usual, mean * (1 + policy.tolerance_percent / 100))


def _background(
    demand: Demand, ready: list[Endpoint], zone_of: Callable[[Location], Location]
) -> Amounts:
    """What each pod of a zone gets by routes whose requests are not ours to move."""
    load: Amounts = defaultdict(float)
    for place, share in demand.background:
        zone = zone_of(place)
        if count := sum(zone_of(e.location) == zone for e in ready):
            load[zone] += share / count
    return load


def limited_rows(
    backend: Backend, rows: list[Row], cuts: Cuts, allocation: Allocation
) -> list[Row]:
    """A proxy's rows under these limits. Whoever takes on what leaves joins the first row."""
    leaves = {
        endpoint: share
        for kind, endpoints in allocation.members.items()
        if (share := allocation.leaves(kind))
        for endpoint in endpoints
    }
    drained, *behind = ([cut for part in row for cut in _drained(part, cuts)] for row in rows)
    first = [cut for part in drained for cut in _limited(part, leaves)]
    if first == rows[0] and not cuts:
        return rows

    def hand_over(row: Row, share: float, manual: bool, reason: str, origin: str) -> Row:
        for endpoints, part in allocation.receivers(manual):
            taker = Part(backend.name, endpoints, share * part, reason, origin, relieves=True)
            row = joined(row, taker)
        return row

    over = sum(part.share for part in drained) - sum(part.share for part in first)
    if hit := {cuts[e.location].drain for part in drained if part.drained for e in part.endpoints}:
        drains, moved = in_order(hit), 1 - sum(part.share for part in drained)
        first = hand_over(
            first, moved, True, f"takes from {zones(drains)} drained", drains[0].origin
        )
    well = [part for part in first if not part.drained]
    if over > 0 and backend.policy.hashed and 2 * _size(well) >= _size(first):
        # Any other change of weights, or a new endpoint, would move the clients of well pods too.
        gain = 1 + over / sum(part.share for part in well)
        first = [part if part.drained else replace(part, share=part.share * gain) for part in first]
    elif over > 0:
        first = hand_over(first, over, False, "has room for what others cannot take", AUTO_DRAIN)
    serving = {endpoint for part in first for endpoint in part.endpoints}
    later = [row for row in (_without(row, serving) for row in behind) if row]
    return [first, *sorted(later, key=stands_by)]


def _size(row: Row) -> int:
    return sum(len(part.endpoints) for part in row)


def stands_by(row: Row) -> bool:
    """Whether this is the row of a backend's drained zones."""
    return all(part.drained for part in row)


def _drained(part: Part, cuts: Cuts) -> Iterable[Part]:
    by_cut: dict[Cut | None, list[Endpoint]] = defaultdict(list)
    for endpoint in part.endpoints:
        by_cut[cuts.get(endpoint.location)].append(endpoint)
    for cut, endpoints in by_cut.items():
        some = piece(part, endpoints)
        if cut:
            why = f"{cut.drain.zone.zone} is drained {1 - cut.keeps:.0%}"
            some = _less(some, cut.keeps, why, cut.drain.origin)
        yield some


def _limited(part: Part, leaves: Mapping[Endpoint, float]) -> Iterable[Part]:
    by_share: dict[float, list[Endpoint]] = defaultdict(list)
    for endpoint in part.endpoints:
        by_share[leaves.get(endpoint, 0)].append(endpoint)
    for share, endpoints in by_share.items():
        some = piece(part, endpoints) if len(by_share) > 1 else part
        why = f"over its limit, so {share:.0%} goes elsewhere"
        yield _less(some, 1 - share, why, AUTO_DRAIN) if share else some


def _less(part: Part, keeps: float, why: str, origin: str) -> Part:
    reason = f"{part.reason}; {why}"
    return replace(part, share=part.share * keeps, reason=reason, origin=origin, drained=True)


def _without(row: Row, serving: set[Endpoint]) -> Row:
    pieces = (piece(part, [e for e in part.endpoints if e not in serving]) for part in row)
    left = [part for part in pieces if part.endpoints]
    total = sum(part.share for part in left)
    return [replace(part, share=part.share / total) for part in left]


def in_order(drains: Iterable[Drain]) -> list[Drain]:
    return sorted(drains, key=lambda drain: (drain.zone, drain.origin))


def zones(drains: Iterable[Drain]) -> str:
    names = list(dict.fromkeys(drain.zone.zone for drain in drains))
    return f"{' and '.join(names)}, which {'is' if len(names) == 1 else 'are'}"
