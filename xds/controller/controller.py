"""A cluster as a source, together with all that we write back to it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from xds.controller.drain_events import DrainEvents
from xds.controller.issuer import Issuer
from xds.controller.lease import Election
from xds.controller.patch_policies import PatchWriter
from xds.controller.provisioning.provisioner import Provisioner
from xds.controller.provisioning.tokens import Tokens
from xds.controller.proxy_remover import ProxyRemover
from xds.controller.status import StatusWriter
from xds.graph.cell import Cells
from xds.kube.failover_patch import PATCHED_KINDS
from xds.kube.gateway import Gateway
from xds.model.envoy_gateway import Patching
from xds.model.fleet import Provisioning
from xds.model.identity import Admission
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.kubernetes.follower import ClusterFollower
from xds.sources.kubernetes.patch_check import PatchCheck
from xds.sources.kubernetes.scope import Cluster
from xds.sources.source import Emit
from xds.status.objects import STATUS_KINDS

_DEFAULT_LEASE = "zonewise"


class Controller:
    """Follows the cluster on every replica, and writes to it on the one that holds the Lease."""

    name = ClusterFollower.name

    def __init__(
        self,
        cluster: Cluster,
        cells: Cells,
        provisioning: Provisioning | None = None,
        authorities: Callable[[], bytes] | None = None,
        issuer: Issuer | None = None,
        patching: Patching | None = None,
    ) -> None:
        """Derives status from `cells`, which is where the emitted objects end up.

        `authorities` gives the CAs by which the proxies that we run know us, if we speak TLS.
        """
        self._lease = cluster.lease
        self._follower = follower = ClusterFollower(cluster)
        self._checks = [PatchCheck(follower.client, kind.KIND) for kind in PATCHED_KINDS]
        status_resource = partial(follower.resource_of, subresource="status")
        self._writer = StatusWriter(follower.client, cells, status_resource)
        follower.observers.update(dict.fromkeys(STATUS_KINDS, self._writer.observe))
        self._events = DrainEvents(follower.client, cells)
        self._remover = ProxyRemover(follower.client, cells)
        self._election: Election | None = None
        self._issuer = issuer
        self._synced = asyncio.Event()
        self._provisioner: Provisioner | None = None
        self.review_token: Callable[[str], Awaitable[Admission]] | None = None
        client = follower.client
        self._patches = patching and PatchWriter(client, cells, patching, authorities or bytes)
        if provisioning or patching:
            audience = provisioning.server.host if provisioning else ""
            self.review_token = Tokens(client, cells, audience, self._synced).review
        if provisioning:
            server, namespaces = provisioning.server, cluster.scope.namespaces
            self._provisioner = Provisioner(client, cells, namespaces, server, authorities or bytes)
            follower.observers[Gateway] = self._observe_gateway

    @property
    def leading(self) -> bool:
        """Whether this replica is the one that writes."""
        return bool(self._election and self._election.leading)

    async def run(self, emit: Emit, synced: Callable[[], None]) -> None:
        await self._follower.run(emit, synced, partial(self._write, emit))

    def problems(self) -> Sequence[Problem]:
        found = [*self._follower.problems(), *(c.problem for c in self._checks if c.problem)]
        if self._election and self._election.failure:
            found.append(Problem(f"no status is written: {self._election.failure}"))
        writers = (self._writer, self._events, self._remover, self._provisioner, self._patches)
        for part in (*writers, self._issuer):
            found += part.problems() if part else ()
        return found

    def staleness(self) -> float:
        return self._follower.staleness()

    def _observe_gateway(self, ref: Ref, raw: bytes | None) -> None:
        self._writer.observe(ref, raw)
        if self._provisioner:
            self._provisioner.observe(ref, raw)

    async def _write(self, emit: Emit) -> None:
        self._synced.set()
        client = self._follower.client
        async with asyncio.TaskGroup() as tasks:
            for check in self._checks:
                tasks.create_task(check.run(self._follower.definitions))
            self._election = Election(client, *(self._lease or (client.namespace, _DEFAULT_LEASE)))
            await self._election.run(partial(self._lead, emit))

    async def _lead(self, emit: Emit) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._writer.run())
            tasks.create_task(self._events.run())
            tasks.create_task(self._remover.run())
            if self._provisioner:
                tasks.create_task(self._provisioner.run(emit))
            if self._patches:
                tasks.create_task(self._patches.run())
