"""The resources of one list of names for one audience, shared by every stream that wants them."""

from collections.abc import Callable, Hashable, Mapping
from typing import Protocol

from msgspec import Struct

from xds.graph.cell import Cells, Held
from xds.model.proxy import Audience
from xds.model.resource import Resource, ResourceType
from xds.resources import catalog
from xds.snapshots.amendments import Amendment, Amendments


class FeedKey(Struct, frozen=True):
    kind: ResourceType
    audience: Audience
    names: frozenset[str]
    wildcard: bool = False
    exact: bool = False  # for the names that vary within a zone


class Reader(Protocol):
    def notify(self, names: frozenset[str], gone: Mapping[str, Resource]) -> None: ...

    def follow_varying(self) -> None: ...


class Feed:
    def __init__(
        self,
        key: FeedKey,
        cells: Cells,
        amendments: Amendments | None,
        on_change: Callable[["Feed"], None],
    ) -> None:
        self.key = key
        self.readers: dict[Reader, None] = {}
        self.resources: dict[str, Resource] = {}
        self.digest = 0
        self.revision = object()
        self.varying: frozenset[str] = frozenset()
        self.forbidden = _forbidden(key.audience, key.names)
        self._failed: set[str] = set()  # names that could not be computed even once
        self._cells = cells
        self._amendments = amendments if key.kind is ResourceType.ASSIGNMENT else None
        self._on_change = on_change
        self._held: dict[str, Held[Resource | catalog.Varies | None]] = {}
        self._amended: dict[str, Amendment] = {}
        self._stale: set[str] = set()
        self._listing_stale = True
        self._listing = (
            cells.hold(self, None, catalog.listing, key.kind, key.audience)
            if key.wildcard
            else None
        )
        self.refresh()

    @property
    def incomplete(self) -> bool:
        """Whether a fault in a computation leaves out something that may exist."""
        return bool(self._failed) or (self._listing is not None and self._listing.value is None)

    def changed(self, tag: Hashable) -> None:
        if isinstance(tag, str):
            self._stale.add(tag)
        else:
            self._listing_stale = True
        self._on_change(self)

    def rename(self, key: FeedKey) -> None:
        """Takes another list of names, at the cost of the difference."""
        added = key.names - self.key.names
        self.forbidden = (self.forbidden & key.names) | _forbidden(key.audience, added)
        self.key, self._listing_stale = key, True
        unpublished, self._stale = self._stale, set()
        self.refresh()
        self._stale = unpublished

    def refresh(self) -> tuple[frozenset[str], dict[str, Resource]]:
        """Catches up with the cells. Returns the names that changed, and what is gone."""
        if self._listing_stale:
            self._listing_stale = False
            self._follow_listing()
        stale, self._stale = self._stale, set()
        changed, gone, toggled = [], {}, set()
        for name in stale:
            held = self._held.get(name)
            value = held.value if held else None
            if value is None and held and held.error:
                self._failed.add(name)
            elif self._failed:
                self._failed.discard(name)
            if (value is catalog.Varies.WITHIN_ZONE) != (name in self.varying):
                toggled.add(name)
            old = self.resources.get(name)
            new = self._amend(name, value, old) if isinstance(value, Resource) else None
            if new == old:
                continue
            changed.append(name)
            if old:
                self.digest ^= int(old.version, 16)
            if new:
                self.digest ^= int(new.version, 16)
                self.resources[name] = new
            else:
                gone[name] = self.resources.pop(name)
        if toggled:
            self.varying ^= toggled
        if changed:
            self.revision = object()
        return frozenset(toggled.union(changed)), gone

    def close(self) -> None:
        for held in (*self._held.values(), *filter(None, [self._listing])):
            self._cells.release(self, held)
        self._held.clear()
        self._amended.clear()

    def _follow_listing(self) -> None:
        key = self.key
        wanted = key.names.union(self._listing.value or ()) if self._listing else key.names
        function = catalog.exact_resource if key.exact else catalog.resource
        for name in wanted.difference(self._held):
            self._held[name] = self._cells.hold(self, name, function, key.kind, key.audience, name)
            self._stale.add(name)
        for name in self._held.keys() - wanted:
            self._cells.release(self, self._held.pop(name))
            self._amended.pop(name, None)
            self._stale.add(name)

    def _amend(self, name: str, own: Resource, old: Resource | None) -> Resource | None:
        """What was sent last stays until the hook has answered or run out of time."""
        if self._amendments is None or own.placeholder:
            self._amended.pop(name, None)
            return own
        amendment = self._amendments.of(own, self.key.audience.traits, self)
        waited = name in self._amended and self._amended[name].result is None
        self._amended[name] = amendment
        # Changes that come faster than the hook answers must not leave the old one in place.
        return amendment.result or (own if waited and old else old)


def _forbidden(audience: Audience, names: frozenset[str]) -> frozenset[str]:
    if audience.namespaces is None:
        return frozenset()
    return frozenset(name for name in names if catalog.forbidden(audience, name))
