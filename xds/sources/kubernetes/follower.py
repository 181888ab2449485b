"""Follows a live cluster."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from xds.kube.foreign import ForeignPolicy
from xds.kube.gateway import Gateway
from xds.kube.meta import Object
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.definitions import Definitions
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.mirror import Mirror
from xds.sources.kubernetes.query import queries
from xds.sources.kubernetes.schemas import resolve_doubts
from xds.sources.kubernetes.scope import Cluster
from xds.sources.kubernetes.watch import Watch
from xds.sources.source import Emit

log = logging.getLogger(__name__)

_QUIET = 10  # seconds of silence after which we ask whether the API server is still there
_ANSWER_WITHIN = 5
_STAGGER = 0.005  # seconds
_FOR_GATEWAYS_ONLY = ("Secret", "ConfigMap", "Namespace")


class ClusterFollower:
    """`run` raises ClusterError if there are no credentials to start with; it outlasts the rest."""

    name = "kubernetes"

    def __init__(self, cluster: Cluster) -> None:
        self.client = Client(cluster.kubeconfig)
        self.definitions = Definitions(self.client, self._progressed)
        # By kind, who else is shown each object as the API server sent it, or None once it is gone.
        self.observers: dict[type[Object], Callable[[Ref, bytes | None], None]] = {}
        self._scope = cluster.scope
        self._progress = asyncio.Event()
        self._logged: set[object] = set()
        self._mirrors: dict[Watch, Mirror] = {}

    async def run(
        self,
        emit: Emit,
        synced: Callable[[], None],
        then: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`then` runs after the first sync, while the client is open."""
        async with self.client as client, asyncio.TaskGroup() as tasks:
            for query in queries(self._scope):
                observer = self.observers.get(query.kind)
                mirror = Mirror(
                    query.kind, emit, partial(log.warning, "%s"), observer, with_defects=True
                )
                uninstalled = partial(self.definitions.lacks, query.kind.KIND)
                resolve = partial(resolve_doubts, client, query.kind.KIND, mirror)
                watch = Watch(client, query, mirror, self._progressed, uninstalled, resolve)
                self.definitions.notify(query.kind.KIND, watch.redefined)
                self._mirrors[watch] = mirror
            for watch in (self.definitions.watch, *self._mirrors):
                tasks.create_task(watch.run())
                # These are seldom installed, and then each leaves its connection to the next.
                if issubclass(watch.query.kind, ForeignPolicy):
                    await asyncio.sleep(_STAGGER)
            tasks.create_task(self._notice_silence())
            # Serving a part of the cluster would take routes away from proxies that have them.
            while not all(map(self._settled, self._mirrors)):
                await self._progress.wait()
                self._progress.clear()
            synced()
            if then:
                await then()

    def problems(self) -> Sequence[Problem]:
        found = [problem for mirror in self._mirrors.values() for problem in mirror.problems()]
        for watch in self._troubled().values():
            minor = self._dispensable(watch) or watch is self.definitions.watch
            severity = Severity.WARNING if minor else Severity.ERROR
            found.append(Problem(_consequence(watch), severity=severity))
        return found

    def staleness(self) -> float:
        now = time.monotonic()
        needed = (watch for watch in self._mirrors if not self._dispensable(watch))
        return max((now - (watch.behind_since or now) for watch in needed), default=0)

    def _troubled(self) -> dict[object, Watch]:
        """Each refused watch, and one for each kind of outage, which all of them share."""
        found: dict[object, Watch] = {}
        for watch in (*self._mirrors, self.definitions.watch):
            if error := watch.trouble:
                found.setdefault(watch if error.refused else error.status, watch)
        return found

    def _progressed(self) -> None:
        self._progress.set()
        troubled = self._troubled()
        for cause in troubled.keys() - self._logged:
            # An expired resourceVersion is routine.
            level = logging.INFO if cause == 410 else logging.WARNING
            log.log(level, "%s", _consequence(troubled[cause]))
        if self._logged and not troubled:
            log.info("in step with the API server again")
        self._logged = set(troubled)

    def _settled(self, watch: Watch) -> bool:
        """An API server that is starting refuses everything for a moment.

        So a guard's refusal is not believed if another kind's has since been lifted.
        """
        if watch.listed or not self._dispensable(watch):
            return watch.listed
        lifted = (other.permitted_at for other in self._mirrors if other.permitted_at)
        is_guard = issubclass(watch.query.kind, ForeignPolicy)
        return not is_guard or watch.failed_at > min(lifted, default=0)

    def _dispensable(self, watch: Watch) -> bool:
        """The role leaves the kind out, and may well mean to."""
        if watch.listed or not watch.failure or watch.failure.status != 403:
            return False
        kind = watch.query.kind.KIND
        if kind.dispensable or (self._scope.namespaces and not kind.namespaced):
            return True
        return kind.name in _FOR_GATEWAYS_ONLY and not any(
            len(mirror) for other, mirror in self._mirrors.items() if other.query.kind is Gateway
        )

    def resource_of(self, ref: Ref, subresource: str = "") -> Resource:
        """Where a watched object is, in the version that the API server serves."""
        watch = next(
            each
            for each in self._mirrors
            if each.query.kind.KIND.name == ref.kind and each.query.namespace in ("", ref.namespace)
        )
        kind = watch.query.kind.KIND
        return Resource(kind, watch.api_version, ref.namespace, ref.name, subresource)

    async def _notice_silence(self) -> None:
        """A frozen API server keeps its connections open, and looks like a quiet cluster."""
        while True:
            await asyncio.sleep(max(self.client.last_heard + _QUIET - time.monotonic(), 1))
            heard = self.client.last_heard
            if time.monotonic() - heard < _QUIET or all(w.failure for w in self._mirrors):
                continue
            try:
                await self.client.request("get", "/version", read_timeout=_ANSWER_WITHIN)
            except ApiError:
                if self.client.last_heard == heard:
                    log.warning("the API server has been silent for %d s", time.monotonic() - heard)
                    for watch in (self.definitions.watch, *self._mirrors):
                        watch.interrupt()


def _consequence(watch: Watch) -> str:
    kind, error = watch.query.kind, watch.trouble
    if issubclass(kind, ForeignPolicy) and kind.MAY_RESTRICT and error and error.status == 403:
        return f"{error}; what such a policy protects may be served without it"
    return str(error)
