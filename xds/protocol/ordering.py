"""Make before break: which resources must wait for others on one stream."""

from collections.abc import Iterable, Mapping

from xds.model.resource import Resource, ResourceType

# How long a route waits for a new cluster. It covers the longest health check.
HOLD_SECONDS = 15.0
# How long routes wait in all, when each edit brings a new cluster before the last one is warm.
_LONGEST_HOLD_SECONDS = 120.0
# How long a cluster outlasts its last route. A request keeps the route that it began with, and
# looks up the cluster only after authorization, and again for each retry.
DRAIN_SECONDS = 5.0

_Routing = tuple[ResourceType, str]  # a listener, a route configuration or a filter


class Ordering:
    """Only for a proxy that takes all clusters. A gRPC client asks for them after the route."""

    def __init__(self, drain_seconds: float) -> None:
        # Clusters that were sent, and that warm until their assignments follow.
        self.warming: set[str] = set()
        # Clusters that are gone, but that the proxy's routes may still use. Neither the removal
        # nor the now empty assignment is sent. None for one that only an earlier server knew.
        self.leaving: dict[str, Resource | None] = {}
        # Clusters whose warming only an ACK ends, each with the nonce that it was sent under.
        self.unacknowledged: dict[str, str] = {}
        # From a reconnect until the proxy's routes are known to be ours.
        self.resuming = False
        self.resume_deadline: float | None = None  # for the proxy to say what it holds
        self._drain_seconds = drain_seconds
        self._drained_at: dict[str, float] = {}  # for those of `leaving` that no route uses
        self._held_until: dict[str, float] = {}  # by cluster, once a route waits for it
        self._all_held_until: float | None = None
        # The clusters of every version that the proxy may be running.
        self._in_use: dict[_Routing, frozenset[str]] = {}
        # The nonce and the clusters of the version that it was sent last, until it replies.
        self._offered: dict[_Routing, tuple[str, frozenset[str]]] = {}

    @property
    def deadline(self) -> float | None:
        """When time alone will release something."""
        times = [self._all_held_until, self.resume_deadline]
        times += (*self._held_until.values(), *self._drained_at.values())
        return min(filter(None, times), default=None)

    def clusters_changed(self, names: Iterable[str], gone: Mapping[str, Resource]) -> None:
        for name in names:
            if name not in gone:
                self.leaving.pop(name, None)
                self._drained_at.pop(name, None)
            elif self.resuming or self._used(name):
                self.leaving[name] = gone[name]

    def resumed(self, strangers: Iterable[str], now: float) -> None:
        """A reconnecting proxy has clusters that we lack, and routes that we have yet to learn."""
        self.leaving.update(dict.fromkeys(strangers))
        if not self.resuming:
            self.resuming, self.resume_deadline = True, now + HOLD_SECONDS

    def routes_known(self, now: float) -> None:
        """The reconnected proxy now runs our listeners and routes."""
        self.resuming, self.resume_deadline = False, None
        self._release(now)

    def clusters_sent(
        self, names: Iterable[str], resources: Mapping[str, Resource], nonce: str
    ) -> None:
        for name in names:
            cluster = resources.get(name)
            if cluster and cluster.takes_assignment:
                self.warming.add(name)
            else:
                self.warming.discard(name)
            if cluster and cluster.warms_slowly:
                self.unacknowledged[name] = nonce
            if self._held_until:
                self._held_until.pop(name, None)

    def assignments_sent(self, names: Iterable[str], resources: Mapping[str, Resource]) -> None:
        self.warming = self.warming.difference(filter(resources.__contains__, names))

    def holds(self, names: Iterable[str], resources: Mapping[str, Resource], now: float) -> bool:
        """Whether these listeners or routes use a cluster that cannot take a request yet."""
        pending = self.warming.union(self.unacknowledged)
        awaited = {c for n in names if n in resources for c in pending & resources[n].clusters}
        # While a changed cluster warms, its last version serves.
        awaited = awaited.difference(*self._in_use.values()) if awaited else awaited
        for cluster in awaited.difference(self._held_until):
            self._held_until[cluster] = now + HOLD_SECONDS
        if awaited and self._all_held_until is None:
            self._all_held_until = now + _LONGEST_HOLD_SECONDS
        return bool(awaited)

    def routes_sent(
        self,
        kind: ResourceType,
        names: Iterable[str],
        resources: Mapping[str, Resource],
        nonce: str,
    ) -> None:
        for name in names:
            clusters = resources[name].clusters if name in resources else frozenset()
            before = self._in_use.get((kind, name), clusters)
            self._offered[kind, name] = nonce, clusters
            self._in_use[kind, name] = clusters if before <= clusters else before | clusters
        if kind is ResourceType.ROUTES:
            self._all_held_until = None

    def routes_current(
        self, kind: ResourceType, owed: frozenset[str], resources: Mapping[str, Resource]
    ) -> None:
        """Forgets what the proxy no longer asks for, and learns what it had before we met."""
        for key in [key for key in self._in_use if key[0] is kind]:
            if key[1] not in resources and key[1] not in owed:
                del self._in_use[key]
        for name, resource in resources.items():
            if name not in owed:
                self._in_use.setdefault((kind, name), resource.clusters)

    def replied(self, kind: ResourceType, accepted: bool, nonce: str, newest: bool = True) -> None:
        """A reply speaks of one response. An ACK of the newest also covers those it skipped."""
        if kind is ResourceType.CLUSTER:
            waiting = () if newest else self.unacknowledged.items()
            self.unacknowledged = {name: sent for name, sent in waiting if sent != nonce}
            if newest and not accepted:  # it will not ask for a rejected cluster's assignment
                self.warming = set()
            return
        for key, (offered_in, clusters) in list(self._offered.items()):
            if key[0] is kind and (offered_in == nonce or (newest and accepted)):
                del self._offered[key]
                if accepted and clusters and key in self._in_use:
                    self._in_use[key] = clusters
                elif accepted:
                    self._in_use.pop(key, None)

    def tick(self, now: float) -> None:
        if self.resume_deadline is not None and now >= self.resume_deadline:
            self.resume_deadline = None
        if self.leaving and not self.resuming:
            self._release(now)
        if self._held_until or self._all_held_until:
            self._end_holds(now)

    def _end_holds(self, now: float) -> None:
        overdue = self._all_held_until is not None and now >= self._all_held_until
        for name, until in list(self._held_until.items()):
            if overdue or now >= until:
                self.warming.discard(name)
                self.unacknowledged.pop(name, None)
            if name not in self.warming and name not in self.unacknowledged:
                del self._held_until[name]
        if not self._held_until:
            self._all_held_until = None

    def _used(self, cluster: str) -> bool:
        return any(cluster in clusters for clusters in self._in_use.values())

    def _release(self, now: float) -> None:
        for name in set(self.leaving).difference(*self._in_use.values()):
            if now >= self._drained_at.setdefault(name, now + self._drain_seconds):
                del self.leaving[name], self._drained_at[name]
