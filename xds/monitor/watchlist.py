"""Which backends the admin port follows, and which of them have changed.

It follows those of routes and callouts, and those that proxies subscribe to. It follows all other
Service ports too, if they are few or while someone asks.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.cell import Held
from xds.graph.graph import Graph
from xds.graph.view import Index, View
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.model.location import Location
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.resources.assignments import priorities_at
from xds.resources.catalog import Served
from xds.resources.clusters import upstream_names, whole_upstream
from xds.translate.backends.services import names_of_ports, service_upstream
from xds.translate.clusters.layout import MEMBER_MARK
from xds.translate.gateway.gateways import our_gateways
from xds.translate.routes.upstreams import routes_using

FEW_SERVICES = 250
FOLLOW_SECONDS = 120.0  # seconds after the last request for which all Services stay followed

Key = tuple[str, Ref | None]  # a cluster's name, and the Gateway whose policies apply
_Holding = Ref | Key  # a Service with all its ports, or one cluster of a route or a callout
_Found = dict[Key, Upstream]
_Serving = tuple[Upstream, Ref | None, Location]  # the key of `Served`

_SLICES_BY_SERVICE = Index(
    EndpointSlice,
    lambda s: (
        [(s.metadata.namespace, n)] if (n := s.metadata.labels.get(SERVICE_NAME_LABEL)) else []
    ),
)


class _Priorities(Struct, frozen=True):
    """The tag of a held `_revision`."""

    key: Key


class Watchlist:
    def __init__(self, graph: Graph, wake: Callable[[], None]) -> None:
        self.stale: dict[Key, None] = {}
        self.unread: dict[_Holding, None] = {}  # each is waiting for `read`
        self._graph, self._wake = graph, wake
        self._served: dict[Key, dict[_Serving, None]] = {}
        self._held: dict[_Holding, tuple[Held[_Found], tuple[Key, ...]]] = {}
        self._upstreams: dict[Key, Upstream] = {}  # of what is held
        self._revisions: dict[Key, tuple[Upstream, Held[object]]] = {}
        self._routes: Held[frozenset[Key]] | None = None
        self._routed: frozenset[Key] = frozenset()
        self._listing: Held[frozenset[Ref]] | None = None  # None while Services are not followed
        self._services: frozenset[Ref] = frozenset()
        self._asked: asyncio.TimerHandle | None = None
        graph.on_interest(Served, self._interest)

    @property
    def few_services(self) -> bool:
        return self._listing is not None and len(self._services) <= FEW_SERVICES

    def start(self) -> None:
        self._routes = self._graph.hold(self, None, _routed)
        self._follow_services()
        self._wake()

    def ask_for_all(self) -> None:
        if self._asked:
            self._asked.cancel()
        self._asked = asyncio.get_running_loop().call_later(FOLLOW_SECONDS, self._lapse)
        if self._listing is None:
            self._follow_services()

    def changed(self, tag: Hashable) -> None:
        if isinstance(tag, _Priorities):
            self.stale[tag.key] = None
        elif tag is not None:
            self.unread[cast("_Holding", tag)] = None
        self._wake()

    def revise(self) -> None:
        """Decides which routes and Services to follow."""
        if self._routes and self._routes.value is not self._routed:
            routed = self._routes.value or frozenset()
            self.unread.update(dict.fromkeys(routed ^ self._routed))
            self._routed = routed
        if self._listing:
            services = self._listing.value or frozenset()
            if len(services) > FEW_SERVICES and not self._asked:
                self._graph.release(self, self._listing)
                self._listing, services = None, frozenset()
            if services is not self._services:
                self.unread.update(dict.fromkeys(services ^ self._services))
                self._services = services

    def read(self, holding: _Holding) -> None:
        """Starts or stops following a Service or a cluster, and marks its upstreams stale."""
        self.unread.pop(holding, None)
        held, keys = self._held.pop(holding, (None, ()))
        for key in keys:
            del self._upstreams[key]
        found: _Found = {}
        if holding in self._routed or holding in self._services:
            held = held or self._graph.hold(self, holding, _find, holding)
            found = held.value or {}
            self._held[holding] = held, tuple(found)
        elif held:
            self._graph.release(self, held)
        self._upstreams.update(found)
        self.stale.update(dict.fromkeys((*keys, *found)))

    def upstream(self, key: Key) -> Upstream | None:
        """Returns a stale key's upstream, and follows that until its priorities may change."""
        upstream = self._upstreams.get(key) or self._served_upstream(key)
        before, held = self._revisions.get(key, (None, None))
        if upstream != before:
            self._revisions.pop(key, None)
            if upstream:
                revision = self._graph.hold(self, _Priorities(key), _revision, upstream, key[1])
                self._revisions[key] = upstream, revision
            if held:
                self._graph.release(self, held)
        return upstream

    def locations(self, key: Key) -> list[Location]:
        """Returns the locations of a key's proxies, as far as its policies read them."""
        return [location for *_, location in self._served.get(key, ())]

    def _served_upstream(self, key: Key) -> Upstream | None:
        for upstream, *_ in self._served.get(key, ()):
            return replace(upstream, name=key[0], member=None)
        return None

    def _interest(self, served: tuple[Hashable, ...], wanted: bool) -> None:
        serving = upstream, gateway, _ = cast("_Serving", served)
        # A Service's port can also be asked for by its name.
        name = upstream.name.partition(MEMBER_MARK)[0] if upstream.owner else str(upstream.primary)
        key = (name, gateway)
        if wanted:
            self._served.setdefault(key, {})[serving] = None
        else:
            del self._served[key][serving]
            if not self._served[key]:
                del self._served[key]
        self.stale[key] = None
        self._wake()

    def _follow_services(self) -> None:
        self._listing = self._graph.hold(self, None, _services)

    def _lapse(self) -> None:
        self._asked = None
        self._wake()


def _services(view: View) -> frozenset[Ref]:
    """Lists the Services. In files, a Service can be known by its slices alone."""
    names = view.keys(Service)
    if not view.settings.live_cluster:
        names |= view.keys(_SLICES_BY_SERVICE)
    return frozenset(Ref("Service", *name) for name in names)


def _routed(view: View) -> frozenset[Key]:
    return frozenset(
        (name, gateway)
        for gateway in view.derive(our_gateways)
        for name in upstream_names(view, gateway)
    )


def _find(view: View, holding: _Holding) -> _Found:
    if isinstance(holding, Ref):
        gateway = None
        upstreams = [service_upstream(view, name) for name in names_of_ports(view, holding)]
    else:
        name, gateway = holding
        upstreams = [whole_upstream(view, gateway, name)] if gateway else []
    return {(upstream.name, gateway): upstream for upstream in upstreams if upstream}


def _revision(view: View, upstream: Upstream, gateway: Ref | None) -> object:
    """A new object whenever anything changes that the report on an upstream is computed from."""
    priorities_at(view, upstream, gateway, Location())
    routes_using(view, upstream, gateway)
    return object()
