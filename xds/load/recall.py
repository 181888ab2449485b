"""After a restart, learns the automatic drains from the versions that reconnecting proxies hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xds.graph.view import View
from xds.load.auto_drain import AutoDrainer
from xds.model.backend import BackendName
from xds.model.location import Location
from xds.model.policy import AutoDrainMode
from xds.model.proxy import Audience, Proxy
from xds.protocol.load_reports import marked_versions
from xds.render.drain_mark import Mark, marks_in
from xds.resources.catalog import upstream_for
from xds.translate.demand import zone_of
from xds.translate.pools import pool_of

_LISTEN = 120  # seconds after the start
_ENOUGH_PROXIES = 15  # with the same assignments; asking more would only slow their return


class Recall:
    """A drain is taken up while more than half of the proxies back with that assignment hold it."""

    def __init__(self, view: View, drainer: AutoDrainer, now: float) -> None:
        self._view = view
        self._drainer = drainer
        self._until = now + _LISTEN
        self._back: dict[frozenset[str], set[str]] = defaultdict(set)  # proxies, by assignments
        # By assignment, backend and zone: the first percent that was claimed, and who claims one.
        self._claims: dict[tuple[str, BackendName, Location], tuple[float, set[str]]] = {}
        self._held: dict[tuple[BackendName, Location], float] = {}

    def hear(
        self, proxy: Proxy, names: frozenset[str], versions: Sequence[bytes], now: float
    ) -> bool:
        """Returns whether a drain was taken up or given up."""
        if now > self._until:
            self._back.clear()
            self._claims.clear()
            return False
        if len(self._back[names]) >= _ENOUGH_PROXIES:
            return False
        who = f"{proxy.cluster} {proxy.id}"
        self._back[names].add(who)
        reader = Audience(proxy.audience.gateway, namespaces=proxy.audience.namespaces)
        for name, version in marked_versions(versions):
            if name in names:
                for backend, zone, percent in self._drains(reader, name, marks_in(version)):
                    self._claims.setdefault((name, backend, zone), (percent, set()))[1].add(who)

        held = {(backend, zone): 0.0 for _, backend, zone in self._claims}
        for (name, backend, zone), (percent, holders) in self._claims.items():
            back = sum(len(proxies) for taken, proxies in self._back.items() if name in taken)
            if 2 * len(holders) > back:
                held[backend, zone] = percent
        news = held.items() - self._held.items()
        self._held = held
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


def _drainable(view: View, reader: Audience, name: str) -> list[tuple[BackendName, set[Location]]]:
    upstream = upstream_for(view, reader, name)
    backends = view.derive(pool_of, upstream, reader.gateway).backends if upstream else ()
    return [
        (backend.name, {zone_of(e.location) for e in backend.endpoints if e.ready})
        if backend.policy.auto_drain is AutoDrainMode.ENABLED
        else (backend.name, set())
        for backend in backends
    ]
