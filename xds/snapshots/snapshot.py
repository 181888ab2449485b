"""One node's snapshot: a view of shared feeds, with no resource of its own."""

from collections.abc import Callable, Hashable

from msgspec.structs import replace

from xds.graph.cell import Held, interest_in
from xds.model.proxy import Audience, Proxy, Subscriber
from xds.model.resource import ResourceType
from xds.protocol.responses import COMPLETE_TYPES
from xds.resources.catalog import audience_for
from xds.snapshots.cache import SnapshotCache
from xds.snapshots.feed import FeedKey
from xds.snapshots.selection import NodeSelection, OnChange
from xds.translate.backends.drained_proxies import held_back
from xds.translate.guards.withholding import withheld
from xds.translate.locations import locate


class NodeSnapshot:
    def __init__(
        self,
        cache: SnapshotCache,
        proxy: Proxy,
        on_change: OnChange,
        on_forbidden: Callable[[frozenset[str]], None],
    ) -> None:
        self._cache, self._proxy = cache, proxy
        self._on_change, self._on_forbidden = on_change, on_forbidden
        self.selections: dict[ResourceType, NodeSelection] = {}
        self._zone = cache.admit(cache.cells.derive(locate, proxy.audience.location))
        self._location = cache.cells.hold(self, None, locate, proxy.audience.location)
        self.audience = self._current_audience()
        self._subscriber: Held[None] | None = None
        self._withheld = self._held_back = None
        if gateway := proxy.audience.gateway:
            self._withheld = cache.cells.hold(self, withheld, withheld)
            who = (gateway, proxy.id, proxy.audience.location)
            self._held_back = cache.cells.hold(self, held_back, held_back, *who)
        # As of the last round published: the cell can thaw before the feeds are guarded again.
        self._thawed = False
        if cache.settled.is_set():
            self._wake()
        else:
            cache.after_publishing(self._wake)

    @property
    def held_back(self) -> bool:
        """Whether a drain of its zone keeps the proxy from becoming ready."""
        return bool(self._held_back and self._held_back.value)

    @property
    def frozen(self) -> bool:
        """An incomplete list of clusters or listeners would remove the others from the proxy."""
        if self._withheld is None:
            return False
        lists = filter(None, map(self.selections.get, COMPLETE_TYPES))
        return not self._thawed or any(each.feed.incomplete for each in lists)

    def select(self, kind: ResourceType, names: frozenset[str], wildcard: bool) -> NodeSelection:
        key = FeedKey(kind, audience_for(kind, self.audience), names, wildcard)
        self._cache.check_room(key)
        selection = old = self.selections.get(kind)
        refused = old.feed.forbidden if old else frozenset()
        if selection and self._cache.rename(selection.feed, key):
            selection.follow_varying()
        else:
            # Join before leaving, so that what both lists name stays computed.
            selection = NodeSelection(self._cache, key, self.audience, self._on_change)
            self.selections[kind] = selection
            if old:
                old.close()
        if kind is ResourceType.ASSIGNMENT:
            self._declare()
        if forbidden := selection.feed.forbidden - refused:
            self._on_forbidden(forbidden)
        return selection

    def changed(self, tag: Hashable) -> None:
        """The snapshot froze or thawed, or the proxy's Node was relabelled."""
        self._cache.after_publishing(self._move if tag is None else self._wake)

    def close(self) -> None:
        for selection in self.selections.values():
            self._cache.linger(selection.feed)
            selection.close()
        self.selections.clear()
        self._declare()
        self._cache.cells.release(self, self._location)
        for held in filter(None, (self._withheld, self._held_back)):
            self._cache.cells.release(self, held)
        self._cache.dismiss(self._zone)

    def _current_audience(self) -> Audience:
        where, amendments = self._location.value, self._cache.amendments
        traits = amendments.traits(self._proxy, where) if amendments else ()
        return replace(self._proxy.audience, location=where, traits=traits)

    def _wake(self) -> None:
        whole = self._withheld is None or self._withheld.value is False
        self._thawed = whole and not self.held_back
        for kind in self.selections:
            self._on_change(kind, frozenset(), {})

    def _move(self) -> None:
        self.audience = self._current_audience()
        for selection in self.selections.values():
            selection.move(self.audience)
        self._declare()

    def _declare(self) -> None:
        """Makes known which assignments this proxy takes, and where it is."""
        cells, old, self._subscriber = self._cache.cells, self._subscriber, None
        if selection := self.selections.get(ResourceType.ASSIGNMENT):
            key = selection.feed.key
            subscriber = Subscriber(
                f"{self._proxy.cluster} {self._proxy.id}", key.audience, key.names
            )
            self._subscriber = cells.hold(self, None, interest_in, Subscriber, subscriber)
        if old and old is not self._subscriber:
            cells.release(self, old)
