"""The feeds in use, and the way from a change to the streams that it concerns."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

from msgspec.structs import replace

from xds.graph.cell import Cells
from xds.model.limits import Limits, OverLimit
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.resource import Resource, ResourceType
from xds.snapshots.amendments import Amendments
from xds.snapshots.arrivals import Arrivals
from xds.snapshots.feed import Feed, FeedKey, Reader
from xds.translate.locations import vouched_for

# Proxies that all lost their connections are about to ask for the same again.
_LINGER_SECONDS = 3.0
_LINGERING_FEEDS = 16


class _Lingerer:
    """Holds the place of a feed's last reader."""

    def notify(self, names: frozenset[str], gone: Mapping[str, Resource]) -> None:
        pass

    def follow_varying(self) -> None:
        pass


class SnapshotCache:
    def __init__(
        self,
        cells: Cells,
        limits: Limits,
        amendments: Amendments | None = None,
        later: Callable[[float, Callable[[], None]], object] | None = None,
    ) -> None:
        """`later(seconds, action)` lets feeds outlast a disconnection."""
        self.cells = cells
        self.amendments = amendments
        # Clear while a round is half computed. A new feed would then be ahead of a stream's others.
        self.settled = asyncio.Event()
        self.settled.set()
        self.arrivals = Arrivals()
        self._name_lists: WeakValueDictionary[int, frozenset[str]] = WeakValueDictionary()
        self._limits = limits
        self._feeds: dict[FeedKey, Feed] = {}
        self._audiences: Counter[tuple[ResourceType, Audience]] = Counter()  # of the feeds
        self._stale: dict[Feed, None] = {}
        self._moves: list[Callable[[], None]] = []
        self._later = later
        self._lingering = 0
        self._made_up: Counter[Location] = Counter()

    def __len__(self) -> int:
        return len(self._feeds)

    def publish(self) -> None:
        """Tells streams what has changed. Called once the cells have settled."""
        stale, self._stale = self._stale, {}
        reshaped: list[Reader] = []
        for feed in stale:
            varying = feed.varying
            names, gone = feed.refresh()
            if names:
                for reader in feed.readers:
                    reader.notify(names, gone)
            if feed.varying is not varying:
                reshaped += feed.readers
        # Only now, or a reader could leave a feed before hearing of its changes.
        for reader in reshaped:
            reader.follow_varying()
        moves, self._moves = self._moves, []
        for move in moves:
            move()

    def after_publishing(self, move: Callable[[], None]) -> None:
        self._moves.append(move)

    def serves(self, kind: ResourceType, audience: Audience) -> bool:
        """If not, a first request has everything still to compute."""
        return (kind, audience) in self._audiences

    def join(self, key: FeedKey, reader: Reader) -> Feed:
        feed = self._feeds.get(key)
        if feed is None:
            # One set for all zones, which is then compared by identity.
            if (names := self._name_lists.setdefault(hash(key.names), key.names)) == key.names:
                key = replace(key, names=names)
            feed = self._feeds[key] = Feed(key, self.cells, self.amendments, self._mark)
            self._audiences[key.kind, key.audience] += 1
        feed.readers[reader] = None
        return feed

    def rename(self, feed: Feed, key: FeedKey) -> bool:
        """Spares a stream that adds names one by one a new feed for each, if it shares none."""
        if len(feed.readers) > 1 or key in self._feeds or key.wildcard != feed.key.wildcard:
            return False
        self._feeds[key] = self._feeds.pop(feed.key)
        feed.rename(key)
        return True

    def leave(self, feed: Feed, reader: Reader) -> None:
        del feed.readers[reader]
        if not feed.readers:
            del self._feeds[feed.key]
            served = feed.key.kind, feed.key.audience
            self._audiences[served] -= 1
            if not self._audiences[served]:
                del self._audiences[served]
            self._stale.pop(feed, None)
            feed.close()

    def linger(self, feed: Feed) -> None:
        """Keeps a feed for a moment, if the reader that is about to disconnect is its last."""
        if self._later is None or len(feed.readers) > 1 or self._lingering >= _LINGERING_FEEDS:
            return
        reader = _Lingerer()
        feed.readers[reader] = None
        self._lingering += 1

        def expire() -> None:
            self._lingering -= 1
            self.leave(feed, reader)

        self._later(_LINGER_SECONDS, expire)

    def check_room(self, key: FeedKey) -> None:
        if len(self.cells) > self._limits.cache_entries and key not in self._feeds:
            limit = self._limits.cache_entries
            raise OverLimit("cache", f"the cache is at its limit of {limit} entries")

    def admit(self, where: Location) -> Location | None:
        """Counts a zone that no Node is in, since each costs a set of assignments.

        Returns what to pass to `dismiss`.
        """
        zone = Location(where.region, where.zone)
        if zone == Location() or self.cells.derive(vouched_for, zone):
            return None
        if zone not in self._made_up and len(self._made_up) >= self._limits.locations:
            limit = self._limits.locations
            raise OverLimit("locations", f"proxies are already in {limit} zones that have no Node")
        self._made_up[zone] += 1
        return zone

    def dismiss(self, zone: Location | None) -> None:
        if zone:
            self._made_up -= Counter([zone])

    def _mark(self, feed: Feed) -> None:
        if feed.readers:
            self._stale[feed] = None
