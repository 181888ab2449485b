"""Which backends the admin port follows, and which of them have changed.

Those that proxies subscribe to are in the graph already, and are only observed. Those of routes
and callouts are held. So are all other Service ports, if they are few or while someone asks.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from xds.graph.cell import Held
from xds.graph.graph import Graph
from xds.graph.view import Change, View
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.model.location import Location
from xds.model.ramp import Ramp
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.resources.assignments import demands_on, encode_assignment
from xds.resources.clusters import upstream_names, whole_upstream
from xds.translate.clusters import MEMBER_MARK
from xds.translate.gateway.gateways import our_gateways
from xds.translate.pools import pool_of
from xds.translate.services import names_of_ports, service_refs, service_upstream

FEW_SERVICES = 250
FOLLOW_SECONDS = 120.0  # seconds after the last request for which all Services stay followed

Key = tuple[str, Ref | None]  # a cluster's name, and the Gateway whose policies apply
_Holding = Ref | Key  # a Service with all its ports, or one cluster of a route or a callout
# With each upstream, everything that its tiers depend on but the proxy's location.
_Found = dict[Key, tuple[Upstream, object]]


class Watchlist:
    def __init__(self, graph: Graph, wake: Callable[[], None]) -> None:
        self.stale: dict[Key, None] = {}
        self.unread: dict[_Holding, None] = {}  # each is waiting for `read`
        self._graph, self._wake = graph, wake
        self._served: dict[Key, dict[tuple[Any, ...], None]] = {}
        self._held: dict[_Holding, tuple[Held[_Found], tuple[Key, ...]]] = {}
        self._upstreams: dict[Key, Upstream] = {}  # of what is held
        self._routes: Held[frozenset[Key]] | None = None
        self._routed: frozenset[Key] = frozenset()
        self._services: set[Ref] | None = None  # None while they are not followed
        self._asked: asyncio.TimerHandle | None = None
        graph.observe(encode_assignment, self._observed)

    @property
    def few_services(self) -> bool:
        return self._services is not None and len(self._services) <= FEW_SERVICES

    def start(self) -> None:
        self._routes = self._graph.hold(self, None, _routed)
        self._follow_services()
        self._wake()

    def ask_for_all(self) -> None:
        if self._asked:
            self._asked.cancel()
        self._asked = asyncio.get_running_loop().call_later(FOLLOW_SECONDS, self._lapse)
        if self._services is None:
            self._follow_services()

    def applied(self, changes: Sequence[Change]) -> Iterable[Change]:
        """Learns of new Services. A held list of them would be rebuilt for every change."""
        if self._services is not None:
            for ref in filter(None, map(_service_of, changes)):
                if ref not in self._services:
                    self._services.add(ref)
                    self.changed(ref)
        return ()

    def changed(self, tag: Hashable) -> None:
        if tag is not None:
            self.unread[cast("_Holding", tag)] = None
        self._wake()

    def revise(self) -> None:
        """Decides what to hold."""
        if self._routes and self._routes.value is not self._routed:
            routed = self._routes.value or frozenset()
            self.unread.update(dict.fromkeys(routed ^ self._routed))
            self._routed = routed
        if self._services and not (self.few_services or self._asked):
            self._services = None
            self.unread = {key: None for key in self.unread if not isinstance(key, Ref)}
            self.unread.update((ref, None) for ref in self._held if isinstance(ref, Ref))

    def read(self, holding: _Holding) -> None:
        """Takes it up, lets go of it, or notes that its upstreams are stale."""
        self.unread.pop(holding, None)
        held, keys = self._held.pop(holding, (None, ()))
        for key in keys:
            del self._upstreams[key]
        found: _Found = {}
        if holding in self._routed or holding in (self._services or ()):
            held = held or self._graph.hold(self, holding, _find, holding)
            found = held.value or {}
        if held and (found or holding in self._routed):
            self._held[holding] = held, tuple(found)
        elif held:
            self._graph.release(self, held)
            if self._services and isinstance(holding, Ref):
                self._services.discard(holding)
        self._upstreams.update((key, upstream) for key, (upstream, _) in found.items())
        self.stale.update(dict.fromkeys((*keys, *found)))

    def upstream(self, key: Key) -> Upstream | None:
        if key in self._upstreams:
            return self._upstreams[key]
        for upstream, *_ in self._served.get(key, ()):
            whole = upstream.member is None and upstream.name == key[0]
            return cast(
                "Upstream", upstream if whole else replace(upstream, name=key[0], member=None)
            )
        return None

    def locations(self, key: Key) -> list[Location]:
        """Of the proxies that subscribe to it, as far as its policies read them."""
        return [location for *_, location in self._served.get(key, ())]

    def _observed(self, arguments: tuple[Any, ...], computed: bool) -> None:
        upstream, gateway, _ = arguments
        # A Service's port can also be asked for by its name.
        name = upstream.name.partition(MEMBER_MARK)[0] if upstream.owner else str(upstream.primary)
        key = (name, gateway)
        if computed:
            self._served.setdefault(key, {})[arguments] = None
        else:
            del self._served[key][arguments]
            if not self._served[key]:
                del self._served[key]
        self.stale[key] = None
        self._wake()

    def _follow_services(self) -> None:
        self._services = service_refs(self._graph)
        self.unread.update(dict.fromkeys(self._services))

    def _lapse(self) -> None:
        self._asked = None
        self._wake()


def _service_of(change: Change) -> Ref | None:
    match change.value:
        case Service() as service:
            return service.ref
        case EndpointSlice(metadata=metadata) if name := metadata.labels.get(SERVICE_NAME_LABEL):
            return Ref("Service", metadata.namespace, name)
    return None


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
    return {(u.name, gateway): (u, _inputs(view, u, gateway)) for u in upstreams if u}


def _inputs(view: View, upstream: Upstream, gateway: Ref | None) -> object:
    pool = view.derive(pool_of, upstream, gateway)
    ramps = [view.get(Ramp, b.name, b.policy.ramp_up) for b in pool.backends if b.policy.ramp_up]
    return pool, demands_on(view, pool), ramps
