"""The endpoint hook's answers, each kept for as long as some feed serves it."""

from collections.abc import Callable, Sequence
from weakref import WeakSet, WeakValueDictionary

from xds.graph.cell import Holder
from xds.model.location import Location
from xds.model.proxy import Proxy
from xds.model.resource import Resource

Traits = tuple[tuple[str, str], ...]

NODE_FIELDS = ("id", "cluster", "locality.region", "locality.zone", "locality.sub_zone")


class Amendment:
    def __init__(self, own: Resource, traits: Traits) -> None:
        self.own = own
        self.traits = traits
        self.result: Resource | None = None
        self.holders: WeakSet[Holder] = WeakSet()

    def resolve(self, result: Resource) -> None:
        """May be called again, when a hook that failed has recovered."""
        self.result = result
        for holder in list(self.holders):
            holder.changed(self.own.name)


class Amendments:
    def __init__(self, fields: Sequence[str], ask: Callable[[Amendment], None]) -> None:
        self._fields = fields
        self._ask = ask
        self._known: WeakValueDictionary[tuple[str, Traits], Amendment] = WeakValueDictionary()

    def traits(self, proxy: Proxy, where: Location) -> Traits:
        """The declared fields of a node. The hook sees no others, so it cannot depend on them."""
        values = (proxy.id, proxy.cluster, where.region, where.zone, where.sub_zone)
        known = dict(zip(NODE_FIELDS, values, strict=True))
        known.update((f"metadata.{key}", value) for key, value in proxy.metadata)
        return tuple((field, known[field]) for field in self._fields if known.get(field))

    def of(self, own: Resource, traits: Traits, holder: Holder) -> Amendment:
        amendment = self._known.get((own.version, traits))
        if amendment is None:
            amendment = self._known[own.version, traits] = Amendment(own, traits)
            self._ask(amendment)
        amendment.holders.add(holder)
        return amendment
