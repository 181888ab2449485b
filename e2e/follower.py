"""A Controller and its graph in the test's own event loop."""

import asyncio
import contextlib
import time

from xds.controller.controller import Controller
from xds.graph.graph import Graph
from xds.model.settings import Settings
from xds.sources.kubernetes.scope import Cluster, Scope


class Follower:
    """An asynchronous context manager, which waits for the sync unless told not to."""

    def __init__(self, kubeconfig, selectors=(), namespaces=(), lease=None, wait=True):
        scope = Scope.parse(selectors, namespaces)
        self.graph = Graph(Settings(live_cluster=True, service_filter=scope.service_filter))
        self.source = Controller(Cluster(kubeconfig, scope, lease), self.graph)
        self.changes = []
        self.synced = False
        self._wait = wait

    async def __aenter__(self):
        self._task = asyncio.create_task(self.source.run(self._emit, self._sync))
        if self._wait:
            await self.until(lambda: self.synced, "the sync")
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def stop(self):
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._task

    def names(self, kind, namespace):
        return {o.metadata.name for o in self.graph.all(kind) if o.metadata.namespace == namespace}

    def problems(self, text=""):
        return [str(problem) for problem in self.source.problems() if text in str(problem)]

    async def until(self, condition, what, timeout=60):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            if self._task.done():
                self._task.result()
            assert time.monotonic() < deadline, f"waited for {what}; problems: {self.problems()}"
            await asyncio.sleep(0.05)
        return result

    async def in_step(self):
        await self.until(lambda: not self.source.staleness(), "the source to be in step")

    def _emit(self, changes):
        self.changes += changes
        self.graph.apply(changes)
        self.graph.settle()

    def _sync(self):
        self.synced = True
