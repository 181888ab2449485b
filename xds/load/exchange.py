"""What this replica has heard from the others, and the observations that it keeps for them."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from xds.load.store import Loads
from xds.model.backend import BackendName
from xds.model.demand import ByZone
from xds.model.location import Location
from xds.model.sickness import Cut, Observation
from xds.model.traffic import Line, Load, PeerQuery, Summary, Users

_KEEP_OBSERVATIONS = 5  # seconds
_LINES_PER_SECOND = 500  # of each peer's loads, so that many lines are asked for less often


class Peer(Struct):
    until: float = 0
    reporting: bool = False
    loads: Loads | None = None
    users: tuple[Users, ...] = ()
    proxies: ByZone = ()  # of a replica at version 0.1, which does not say what they use
    observed: int = 0
    loads_due: float = 0


class Exchange:
    def __init__(self) -> None:
        self.peers: dict[str, Peer] = {}  # by replica, since one can have several addresses
        self.observed = 0
        self._recent: deque[tuple[float, Observation]] = deque()

    def keep(self, seen: Observation, now: float) -> None:
        self.observed += 1
        self._recent.append((now, seen))

    def observations_after(self, observed: int) -> tuple[Observation, ...]:
        known = max(0, len(self._recent) - (self.observed - observed))
        return tuple(seen for _, seen in list(self._recent)[known:])

    def query(self, replica: str, now: float) -> PeerQuery:
        peer = self.peers.get(replica)
        return PeerQuery(replica, peer.observed, now >= peer.loads_due) if peer else PeerQuery()

    def hear(self, summary: Summary, now: float, until: float) -> list[Observation]:
        """Returns the observations that are new, on this replica's clock."""
        peer = self.peers.setdefault(summary.replica, Peer())
        peer.until, peer.reporting = until, summary.reporting
        if summary.clock is None:
            peer.proxies = summary.proxies
            peer.loads = Loads((Line(flow, None, "", 0), Load(x)) for flow, x in summary.rates)
            return []
        if summary.loads is not None:
            peer.loads, peer.users = Loads(summary.loads), summary.users or ()
            peer.loads_due = now + len(summary.loads) // _LINES_PER_SECOND
        new = max(0, summary.observed - peer.observed)
        peer.observed += new
        ahead = now - summary.clock
        unseen = summary.observations[-new:] if new else ()
        return [replace(seen, began=seen.began + ahead) for seen in unseen]

    def expire(self, now: float) -> None:
        self.peers = {name: peer for name, peer in self.peers.items() if peer.until >= now}
        while self._recent and self._recent[0][0] < now - _KEEP_OBSERVATIONS:
            self._recent.popleft()


def cuts_in(summary: Summary, now: float) -> Iterator[tuple[BackendName, Location, Cut]]:
    """On this replica's clock."""
    ahead = now - (summary.clock or 0)
    for name, zone, cut in summary.cuts:
        yield (
            name,
            zone,
            replace(
                cut,
                changed_at=cut.changed_at + ahead,
                heard_at=cut.heard_at + ahead,
                paused_until=cut.paused_until and cut.paused_until + ahead,
                floor_until=cut.floor_until and cut.floor_until + ahead,
                excuse_until=cut.excuse_until and cut.excuse_until + ahead,
            ),
        )
