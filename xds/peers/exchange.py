"""Builds this replica's answers to its peers, and takes in theirs. It does no I/O."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from math import inf
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import Change
from xds.load.demand import LiveDemand, PeerLoad, lifetime
from xds.load.store import Loads
from xds.model.evidence import Observation
from xds.peers.messages import ByGateway, News, NewsQuery, Query, State

_KEEP_OBSERVATIONS = 5  # seconds
_LINES_PER_SECOND = 500  # of each peer's loads, so that many lines are asked for less often
_IDLE_INTERVAL = 5  # seconds; with no load reports, little changes


class Newsroom(Protocol):
    """Whoever fills and reads `State.news`."""

    def query(self, replica: str) -> NewsQuery: ...
    def answer(self, query: NewsQuery, now: float) -> News: ...
    def hear(self, replica: str, news: News, now: float) -> None: ...
    def gone(self, replica: str) -> None: ...


class _Peer(Struct):
    load: PeerLoad
    loads_due: float = 0
    observed: int = 0
    acceptance: ByGateway = {}


class Exchange:
    def __init__(
        self,
        demand: LiveDemand,
        submit: Callable[[list[Change]], None],
        own_acceptance: Callable[[], ByGateway] = dict,
    ) -> None:
        self.news: Newsroom | None = None
        self._submit = submit
        self._demand = demand
        self._own_acceptance = own_acceptance
        self._peers: dict[str, _Peer] = {}  # by replica, since one can have several addresses
        self._observed = 0
        self._recent: deque[tuple[float, Observation]] = deque()
        demand.on_observation = self._keep

    @property
    def replica(self) -> str:
        """This replica's name, which is new at each start."""
        return self._demand.loop.replica

    @property
    def interval(self) -> float:
        """The seconds after which a peer may have news of load."""
        return self._demand.schedule.fast if self._demand.reporting else _IDLE_INTERVAL

    def query(self, replica: str, now: float) -> Query:
        """What to ask of a peer that last answered as this replica."""
        peer = self._peers.get(replica)
        news = self.news.query(replica) if self.news else NewsQuery()
        return Query(replica, peer.observed, now >= peer.loads_due, news) if peer else Query()

    def answer(self, query: Query, now: float) -> State:
        demand = self._demand
        if query.replica != self.replica:
            query = Query()  # what the asker knows is of another replica
        self._forget_observations(now)
        known = max(0, len(self._recent) - (self._observed - query.observed))
        return State(
            replica=self.replica,
            clock=now,
            reporting=bool(len(demand.store)),
            loads=tuple(demand.store.loads) if query.loads else None,
            proxy_groups=demand.proxy_groups if query.loads else (),
            acceptance=self._own_acceptance(),
            news=self.news.answer(query.news, now) if self.news else News(),
            observed=self._observed,
            observations=tuple(seen for _, seen in islice(self._recent, known, None)),
            unusual=demand.loop.watch.unusual(now),
            decisions=demand.loop.decisions(),
        )

    def hear(self, state: State, now: float) -> None:
        self._peers = {name: peer for name, peer in self._peers.items() if peer.load.until >= now}
        peer = self._peers.setdefault(state.replica, _Peer(PeerLoad()))
        peer.load.until, peer.load.reporting = now + lifetime(self.interval), state.reporting
        if state.loads is not None:
            peer.load.loads, peer.load.proxy_groups = Loads(state.loads), state.proxy_groups
            peer.loads_due = now + len(state.loads) // _LINES_PER_SECOND
        peer.acceptance = state.acceptance
        self._hear_of_pods(peer, state, now)
        self._demand.hear(state.replica, peer.load)
        if self.news:
            self.news.hear(state.replica, state.news, now)

    def gone(self, replica: str) -> None:
        """Forgets a replica at once. Its proxies move to the others, and must not count twice."""
        if peer := self._peers.get(replica):
            peer.load.until = -inf
        if self.news:
            self.news.gone(replica)

    def acceptances(self, now: float) -> list[ByGateway]:
        """Which listeners the proxies have accepted, at this replica and at each live peer."""
        live = (peer for peer in self._peers.values() if peer.load.until >= now)
        return [self._own_acceptance(), *(peer.acceptance for peer in live)]

    def _hear_of_pods(self, peer: _Peer, state: State, now: float) -> None:
        loop, ahead = self._demand.loop, now - state.clock
        if (new := state.observed - peer.observed) > 0:
            peer.observed = state.observed
            for seen in state.observations[-new:]:
                loop.observe(replace(seen, began=seen.began + ahead))
        loop.watch.ask(state.unusual, now)
        loop.follow(state.replica, state.decisions)
        if changes := list(loop.changes()):
            self._submit(changes)

    def _keep(self, seen: Observation, now: float) -> None:
        self._observed += 1
        self._recent.append((now, seen))
        self._forget_observations(now)

    def _forget_observations(self, now: float) -> None:
        while self._recent and self._recent[0][0] < now - _KEEP_OBSERVATIONS:
            self._recent.popleft()
