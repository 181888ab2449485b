"""What one proxy takes of one type, put together from the feeds that it shares with others."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping

from msgspec.structs import replace

from xds.graph.cell import Held
from xds.model.proxy import Audience
from xds.model.resource import Resource, ResourceType
from xds.resources.catalog import audience_for, on_no_node, split_by_node
from xds.snapshots.cache import SnapshotCache
from xds.snapshots.feed import Feed, FeedKey, Reader

OnChange = Callable[[ResourceType, frozenset[str], Mapping[str, Resource]], None]

_NONE: frozenset[str] = frozenset()


class NodeSelection:
    """The zone's feed, and two smaller ones for the names that vary within a zone.

    The first of those is what any Node without a pod gets, and is shared too. The second is for
    the Services that have a pod on the proxy's Node, and overrides it.
    """

    __slots__ = ("_audience", "_cache", "_on_change", "_own", "_podless", "_split", "feed")

    def __init__(
        self, cache: SnapshotCache, key: FeedKey, audience: Audience, on_change: OnChange
    ) -> None:
        self._cache, self._audience, self._on_change = cache, audience, on_change
        self._podless: _Podless | None = None
        self._own: Feed | None = None
        self._split: Held[tuple[frozenset[str], frozenset[str]]] | None = None
        self.feed = cache.join(key, self)
        self.follow_varying()

    @property
    def names(self) -> frozenset[str]:
        return self.feed.key.names

    @property
    def own_names(self) -> frozenset[str]:
        return self._own.key.names if self._own else _NONE

    @property
    def resources(self) -> Mapping[str, Resource]:
        if self._split is None:
            return self.feed.resources
        own = self._own.resources if self._own else {}
        podless = self._podless_resources
        if len(own) < len(self.own_names):  # the hook has yet to answer for some
            podless = {n: each for n, each in podless.items() if n not in self.own_names}
        return ChainMap(own, podless, self.feed.resources)

    @property
    def digest(self) -> int:
        digest = 0
        for feed in self._feeds:
            digest ^= feed.digest
        podless = self._podless_resources
        for name in self.own_names:
            if overridden := podless.get(name):
                digest ^= int(overridden.version, 16)
        return digest

    @property
    def revision(self) -> Hashable:
        return tuple([feed.revision for feed in self._feeds]) if self._split else self.feed.revision

    def notify(self, names: frozenset[str], gone: Mapping[str, Resource]) -> None:
        self._on_change(self.feed.key.kind, names, gone)

    def changed(self, tag: Hashable) -> None:
        """A pod has come to the proxy's Node, or left it."""
        self._cache.after_publishing(self._follow_split)

    def follow_varying(self) -> None:
        varying, old, cells = self.feed.varying, self._split, self._cache.cells
        if not (varying or old):
            return
        self._split = cells.hold(self, None, split_by_node, self._exact, varying)
        if old and old is not self._split:
            cells.release(self, old)
        self._follow_split()

    def move(self, audience: Audience) -> None:
        before, old = dict(self.resources), self.feed
        self._audience = audience
        key = replace(old.key, audience=audience_for(old.key.kind, audience))
        self.feed = self._cache.join(key, self)
        self.follow_varying()
        if old is not self.feed:
            self._cache.leave(old, self)
        after = self.resources
        if names := frozenset(n for n in {*before, *after} if before.get(n) != after.get(n)):
            self.notify(names, {name: before[name] for name in names if name not in after})

    def close(self) -> None:
        self._take(_NONE, _NONE)
        self._cache.leave(self.feed, self)

    @property
    def _exact(self) -> Audience:
        return replace(self.feed.key.audience, location=self._audience.location)

    @property
    def _feeds(self) -> list[Feed]:
        return [
            feed for feed in (self.feed, self._podless and self._podless.feed, self._own) if feed
        ]

    @property
    def _podless_resources(self) -> dict[str, Resource]:
        return self._podless.feed.resources if self._podless else {}

    def _follow_split(self) -> None:
        if self._split is None:
            return
        varying = self.feed.varying
        shareable, own = self._split.value or (_NONE, varying)
        # A name that goes from one feed to the other can change though neither feed has.
        followed = self.own_names | (self._podless.feed.key.names if self._podless else _NONE)
        resources = self.resources
        before = {n: resources.get(n) for n in (own ^ self.own_names) & followed & varying}
        self._take(shareable, own)
        resources = self.resources
        if names := frozenset(n for n, old in before.items() if resources.get(n) != old):
            self.notify(names, {})

    def _take(self, shareable: frozenset[str], own: frozenset[str]) -> None:
        """Joins before leaving, so that what both feeds hold stays computed."""
        kind, cache, exact = self.feed.key.kind, self._cache, self._exact
        left: list[tuple[Feed, Reader]] = []
        if old := self._podless:
            left.append((old.feed, old))
        self._podless = None
        if shareable:
            key = FeedKey(kind, on_no_node(exact), shareable, exact=True)
            self._podless = _Podless(cache, key, self)
        old_own = self._own
        self._own = cache.join(FeedKey(kind, exact, own, exact=True), self) if own else None
        if old_own and old_own is not self._own:
            left.append((old_own, self))
        for feed, reader in left:
            cache.leave(feed, reader)
        if self._split and not (shareable or own):
            cache.cells.release(self, self._split)
            self._split = None


class _Podless:
    """Reads the feed of the Nodes without a pod, and passes on what is not overridden."""

    def __init__(self, cache: SnapshotCache, key: FeedKey, selection: NodeSelection) -> None:
        self._selection = selection
        self.feed = cache.join(key, self)

    def notify(self, names: frozenset[str], gone: Mapping[str, Resource]) -> None:
        if names := names - self._selection.own_names:
            self._selection.notify(names, gone)

    def follow_varying(self) -> None:
        pass
