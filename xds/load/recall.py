"""After a restart, learns the automatic drains from the versions that reconnecting proxies hold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from xds.graph.view import View
from xds.load.auto_drain import AutoDrainer
from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.policy import AutoDrainMode
from xds.model.proxy import Audience, Proxy, Subscriber
from xds.protocol.load_reports import marked_versions
from xds.render.drain_mark import Mark, marks_in
from xds.resources.catalog import upstream_for
from xds.translate.backends.demand import zone_of
from xds.translate.backends.pools import pool_of

_LISTEN = 120  # seconds after the start
_ENOUGH_PROXIES = 15  # with the same assignments; asking more would only slow their return
_MOST_PROXIES = 200

_Drained = tuple[BackendName, Location]


class Recall:
    """A drain is taken up while most of the proxies that came back with its assignment hold it.

    One proxy alone is believed only while no other takes that assignment.
    """

    def __init__(self, view: View, drainer: AutoDrainer, now: float) -> None:
        self._view = view
        self._drainer = drainer
        self._until = now + _LISTEN
        self._heard = 0
        # Proxies by their assignments: those that came back with versions, and all of them.
        self._back: dict[frozenset[str], set[str]] = defaultdict(set)
        self._taking: dict[frozenset[str], set[str]] = defaultdict(set)
        # By assignment: the first percent that was claimed, and who claims one.
        self._claims: dict[tuple[str, _Drained], tuple[float, set[str]]] = {}
        self._held: dict[_Drained, float] = {}
        self._stale = False

    def stop(self) -> None:
        """What has been taken up stays."""
        self._until, self._stale = -inf, False
        for kept in (self._back, self._taking, self._claims, self._held):
            kept.clear()

    def subscribed(self, subscriber: Subscriber) -> None:
        if self._until > -inf and len(self._taking) < _MOST_PROXIES:
            taking = self._taking[subscriber.names]
            self._stale |= len(taking) < 2
            if len(taking) < 2:
                taking.add(subscriber.proxy)

    def hear(
        self, proxy: Proxy, names: frozenset[str], versions: Sequence[bytes], now: float
    ) -> bool:
        """Returns whether a drain was taken up or given up."""
        who = f"{proxy.cluster} {proxy.id}"
        if now > self._until or self._heard >= _MOST_PROXIES:
            return False
        back = self._back[names]
        if who in back or len(back) >= _ENOUGH_PROXIES:
            return False
        back.add(who)
        self._heard += 1
        reader = Audience(proxy.audience.gateway, namespaces=proxy.audience.namespaces)
        for name, version in marked_versions(versions):
            if name in names:
                for backend, zone, percent in self._drains(reader, name, marks_in(version)):
                    self._claims.setdefault((name, (backend, zone)), (percent, set()))[1].add(who)
        self._stale = True
        return self.tick(now)

    def tick(self, now: float) -> bool:
        if now > self._until:
            self.stop()
        if not self._stale:
            return False
        held = {drained: 0.0 for _, drained in self._claims}
        for (name, drained), (percent, holders) in self._claims.items():
            back, taking = (_with(name, proxies) for proxies in (self._back, self._taking))
            if 2 * len(holders) > len(back) and (len(holders) > 1 or taking <= holders):
                held[drained] = percent
        news = held.items() - self._held.items()
        self._held, self._stale = held, False
        for (backend, zone), percent in news:
            self._drainer.recall(backend, zone, percent, now)
        return bool(news)

    def _drains(
        self, reader: Audience, name: str, marks: list[Mark]
    ) -> Iterator[tuple[BackendName, Location, float]]:
        """Those of the marks that the objects still allow."""
        backends = self._view.derive(_drainable, reader, name)
        for place, (backend, zones) in enumerate(backends):
            own = [(Location(region, zone), x) for at, region, zone, x in marks if at == place]
            for zone, percent in own[: len(zones) // 3]:
                if zone in zones:
                    yield backend, zone, percent


def _with(name: str, proxies: Mapping[frozenset[str], set[str]]) -> set[str]:
    return {proxy for names, some in proxies.items() if name in names for proxy in some}


def _drainable(view: View, reader: Audience, name: str) -> list[tuple[BackendName, set[Location]]]:
    upstream = upstream_for(view, reader, name)
    backends = view.derive(pool_of, upstream, reader.gateway).backends if upstream else ()
    return [
        (backend.name, {zone_of(e.location) for e in backend.endpoints if e.ready})
        if backend.policy.auto_drain is AutoDrainMode.ENABLED
        else (backend.name, set())
        for backend in backends
    ]
