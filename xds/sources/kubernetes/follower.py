"""Follows a live cluster."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from xds.graph.view import Change
from xds.kube.core import EndpointSlice
from xds.kube.decode.damage import GUARD_KINDS
from xds.kube.foreign import ForeignPolicy
from xds.kube.gateway import Gateway
from xds.kube.meta import Object
from xds.model.defects import UnreadGuard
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

_PROBE_EVERY = 10  # seconds between asking whether the API server is there, and in what state
_ANSWER_WITHIN = 5
_STAGGER = 0.005  # seconds
_FOR_GATEWAYS_ONLY = ("Secret", "ConfigMap", "Namespace")


class ClusterFollower:
    """Watches every kind that we read, and emits their changes.

    `run` raises ClusterError if there are no credentials to start with; it outlasts the rest.
    """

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
        self._emit: Emit = lambda changes: None
        self._withholding: UnreadGuard | None = None

    async def run(
        self,
        emit: Emit,
        synced: Callable[[], None],
        then: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Emits the cluster's objects until cancelled, and runs `then` after the first sync."""
        self._emit = emit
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
            tasks.create_task(self._probe())
            # Serving a part of the cluster would take routes away from proxies that have them.
            while not all(watch.listed or self._done_without(watch) for watch in self._mirrors):
                await self._progress.wait()
                self._progress.clear()
            synced()
            if then:
                await then()

    def problems(self) -> Sequence[Problem]:
        found = [problem for mirror in self._mirrors.values() for problem in mirror.problems()]
        for watch in self._troubled().values():
            minor = self._done_without(watch) and not _hides_guards(watch)
            minor = minor or watch is self.definitions.watch
            severity = Severity.WARNING if minor else Severity.ERROR
            found.append(Problem(_consequence(watch), severity=severity))
        return found

    def staleness(self) -> float:
        now = time.monotonic()
        needed = (watch for watch in self._mirrors if not self._done_without(watch))
        return max((now - (watch.behind_since or now) for watch in needed), default=0)

    def _troubled(self) -> dict[object, Watch]:
        """The watches to report: each refused one, and one for each kind of outage."""
        found: dict[object, Watch] = {}
        for watch in (*self._mirrors, self.definitions.watch):
            if error := watch.trouble:
                found.setdefault(watch if error.refused else error.status, watch)
        return found

    def _progressed(self) -> None:
        self._progress.set()
        hiding = next(filter(_hides_guards, self._mirrors), None)
        withholding = UnreadGuard(Problem(_consequence(hiding))) if hiding else None
        if withholding != self._withholding:
            self._withholding = withholding
            self._emit([Change(UnreadGuard, (self.name,), withholding)])
        troubled = self._troubled()
        for cause in troubled.keys() - self._logged:
            # An expired resourceVersion is routine.
            level = logging.INFO if cause == 410 else logging.WARNING
            log.log(level, "%s", _consequence(troubled[cause]))
        if self._logged and not troubled:
            log.info("in step with the API server again")
        self._logged = set(troubled)

    def _done_without(self, watch: Watch) -> bool:
        """Whether the role leaves a kind out, and the server can be ready without it."""
        if watch.listed or not watch.failure or watch.failure.status != 403:
            return False
        kind = watch.query.kind.KIND
        foreign = issubclass(watch.query.kind, ForeignPolicy)  # a guard withholds routes instead
        if foreign or (self._scope.namespaces and not kind.namespaced):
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

    async def _probe(self) -> None:
        """Notices the two faults that look like a quiet cluster to a watch.

        A frozen API server keeps its connections open. And one whose etcd was restored from a
        backup accepts a watch from a revision that it has not reached, and then sends nothing.
        """
        slices = [watch for watch in self._mirrors if watch.query.kind is EndpointSlice]
        watches, revision = (self.definitions.watch, *self._mirrors), ""
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            if all(watch.failure for watch in self._mirrors):
                continue
            heard, known = self.client.last_heard, [revision, *(each.position for each in slices)]
            try:
                revision = await slices[0].query.revision(self.client, _ANSWER_WITHIN)
            except ApiError as error:
                if not error.status and self.client.last_heard == heard:
                    log.warning("the API server has been silent for %d s", time.monotonic() - heard)
                    for watch in watches:
                        watch.interrupt()
                continue
            if revision.isdecimal() and any(
                x.isdecimal() and int(x) > int(revision) for x in known
            ):
                log.warning("the cluster has gone back to revision %s; reading it anew", revision)
                for watch in watches:
                    watch.relist()


def _hides_guards(watch: Watch) -> bool:
    """Whether a guard's kind is installed, and the role may not read it."""
    return watch.forbidden is not None and watch.query.kind in GUARD_KINDS


def _consequence(watch: Watch) -> str:
    if _hides_guards(watch):
        return f"{watch.forbidden}; it may guard any route, so no listeners or routes are sent"
    return str(watch.trouble)
