"""How many proxies of each zone use each Service. That is the demand where none is measured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from xds.graph.view import Change, View
from xds.load.smoothing import reshaped
from xds.model.demand import ByZone, ProxyCounts, ProxyGroup, ServicesInUse
from xds.model.location import Location
from xds.model.proxy import Audience, Subscriber
from xds.model.ref import Ref
from xds.resources.catalog import upstream_for
from xds.translate.backends.demand import zone_of, zones_with_nodes
from xds.translate.backends.services import tiers_of

_MANY = 100  # Services
_LOOK_UP_EVERY = 300  # seconds; an edit can give an assignment other backups

_List = tuple[Audience, frozenset[str]]  # who may read what, and the assignments that it takes


class ProxyCounter:
    def __init__(self, view: View) -> None:
        self.groups: tuple[ProxyGroup, ...] = ()  # of this replica
        self._view = view
        self._subscribers: dict[Subscriber, None] = {}
        self._services: dict[tuple[Audience, str], tuple[Ref, ...]] = {}  # by assignment
        self._published: dict[Ref, ByZone] = {}
        self._in_use: frozenset[Ref] = frozenset()
        self._counted: list[ProxyGroup] = []
        self.stale = False  # proxies have come or gone since the last count
        self._look_up_at = 0.0

    def subscribed(self, subscriber: Subscriber, present: bool) -> None:
        if present:
            self._subscribers[subscriber] = None
        else:
            del self._subscribers[subscriber]
        self.stale = True

    def tick(self, elsewhere: Iterable[ProxyGroup], arriving: bool, now: float) -> Iterator[Change]:
        """Yields the counts that have changed. `elsewhere` are the other replicas' proxies."""
        # Each count makes every Balanced assignment be computed again. So where there are many,
        # a fleet is counted once it has arrived, and not each second while it does.
        if arriving and any(len(each.names) > _MANY for each in self._subscribers):
            return
        if now >= self._look_up_at:
            self._look_up_at, self.stale = now + _LOOK_UP_EVERY, True
            self._services.clear()
        if self.stale:
            self.groups, self.stale = tuple(self._own_groups()), False
        groups = [*self.groups, *elsewhere]
        if groups != self._counted:
            self._counted = groups
            yield from self._publish(_by_service(each for each in groups if each.proxies))
            in_use = frozenset[Ref]().union(*(each.services for each in groups))
            if in_use != self._in_use:
                self._in_use = in_use
                yield Change(ServicesInUse, (), ServicesInUse(in_use) if in_use else None)

    def _publish(self, counts: Mapping[Ref, ByZone]) -> Iterator[Change]:
        for service in self._published.keys() - counts.keys():
            del self._published[service]
            yield Change(ProxyCounts, (service,), None)
        # With no count, demand is taken to be equal. One that says the same is left out.
        zones = self._view.derive(zones_with_nodes) if len(counts) > _MANY else ()
        assumed = tuple((zone, 1.0) for zone in zones)
        differ = cache(lambda old, new: reshaped(dict(old), dict(new)))  # most Services are alike
        for service, proxies in counts.items():
            if differ(self._published.get(service, assumed), proxies):
                self._published[service] = proxies
                yield Change(ProxyCounts, (service,), ProxyCounts(proxies))

    def _own_groups(self) -> Iterator[ProxyGroup]:
        """Groups this replica's proxies. Each counts once, however many streams it has."""
        lists: dict[str, set[_List]] = defaultdict(set)
        zones: dict[str, Location] = {}
        for each in self._subscribers:
            audience = each.audience
            if audience.location.zone:
                zones.setdefault(each.proxy, zone_of(audience.location))
            reader = Audience(audience.gateway, namespaces=audience.namespaces)
            lists[each.proxy].add((reader, each.names))
        alike: dict[frozenset[_List], Counter[Location]] = defaultdict(Counter)
        for proxy, own in lists.items():
            # A proxy in no known zone uses its Services, but says nothing of where demand is.
            alike[frozenset(own)].update([zones[proxy]] if proxy in zones else [])
        for taken, proxies in alike.items():
            services = {s for reader, names in taken for n in names for s in self._in(reader, n)}
            if services:
                yield ProxyGroup(tuple(services), tuple(sorted(proxies.items())))

    def _in(self, reader: Audience, name: str) -> tuple[Ref, ...]:
        services = self._services.get((reader, name))
        if services is None:
            services = self._view.derive(_services_in, reader, name)
            if services:
                self._services[reader, name] = services
        return services


def _services_in(view: View, reader: Audience, name: str) -> tuple[Ref, ...]:
    upstream = upstream_for(view, reader, name)
    tiers = tiers_of(view, upstream) if upstream else ()
    return tuple(backend.ref for tier in tiers for backend in tier)


def _by_service(groups: Iterable[ProxyGroup]) -> dict[Ref, ByZone]:
    counts: dict[Ref, list[ByZone]] = defaultdict(list)
    for each in groups:
        for service in each.services:
            counts[service].append(each.proxies)
    return {ref: found[0] if len(found) == 1 else _added(found) for ref, found in counts.items()}


def _added(counts: Iterable[ByZone]) -> ByZone:
    total: dict[Location, float] = defaultdict(float)
    for counted in counts:
        for zone, count in counted:
            total[zone] += count
    return tuple(sorted(total.items()))
