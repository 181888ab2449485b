"""Decides when each Gateway's fleet is looked at, and reports what came of it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Hashable, Iterable
from typing import cast

from xds.controller.apply import read
from xds.controller.provisioning.fleet_writer import FleetWriter, NameTaken, Objects
from xds.controller.provisioning.kinds import FLEET_KINDS, UdpService, object_name
from xds.controller.provisioning.manifests import Context
from xds.controller.provisioning.observed import Collection, Key, Observed
from xds.graph.cell import Cells
from xds.graph.view import Change, View
from xds.model.address import Address
from xds.model.fleet import FleetState
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import Query
from xds.sources.kubernetes.watch import Watch
from xds.sources.source import Emit
from xds.translate.gateway.fleets import FLEET_LABEL, Fleet, dismissed, fleet, fleet_name

log = logging.getLogger(__name__)

_AT_ONCE = 4  # fleets being written
# In seconds.
_PAUSE = 0.5  # between two rounds of one fleet, so that a fight over a field costs little
_LONGEST_RETRY = 30
_CHECK_CA_EVERY = 10

_OPENSHIFT_API = "/apis/security.openshift.io/v1"


def _wanted(view: View, ref: Ref) -> tuple[Fleet | None, bool]:
    return fleet(view, ref), dismissed(view, ref)


class Provisioner:
    """Tracks Gateways on every replica, and writes fleets on the one that holds the Lease."""

    def __init__(
        self,
        client: Client,
        cells: Cells,
        namespaces: Iterable[str],
        server: Address,
        authorities: Callable[[], bytes],
    ) -> None:
        self._client = client
        self._cells = cells
        self._namespaces = tuple(namespaces) or ("",)
        self._server = server
        self._authorities = authorities
        self._uids: dict[Ref, str] = {}  # of the Gateways that are not being deleted
        self._gateways_changed = asyncio.Event()
        self._semaphore = asyncio.Semaphore(_AT_ONCE)
        self._watches: dict[Watch, Collection] = {}
        self._due: dict[Key, asyncio.Event] = {}  # by the namespace and name of a fleet
        self._failures: dict[Ref, str] = {}
        self._openshift: bool | None = None  # until the API server has said

    def problems(self) -> list[Problem]:
        return [Problem(cause, ref) for ref, cause in self._failures.items() if cause]

    def observe(self, ref: Ref, raw: bytes | None) -> None:
        metadata = Observed.of(raw).metadata if raw else None
        known = self._uids.pop(ref, None)
        if metadata and not metadata.deletion_timestamp:
            self._uids[ref] = metadata.uid
        if known != self._uids.get(ref):
            self._gateways_changed.set()
            self._wake(_key(ref))

    def changed(self, tag: Hashable) -> None:
        self._wake(cast("Key", tag))

    async def run(self, emit: Emit) -> None:
        for kind in set(FLEET_KINDS) - {UdpService}:  # the watch of Services shows it
            for namespace in self._namespaces:
                query, collection = Query(kind, namespace, FLEET_LABEL), Collection(self._wake)
                self._watches[Watch(self._client, query, collection, lambda: None)] = collection
        loops: dict[Ref, asyncio.Task[None]] = {}
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follow_authorities())
                for watch in self._watches:
                    tasks.create_task(watch.run())
                while True:
                    self._gateways_changed.clear()
                    for ref in self._uids.keys() - loops.keys():
                        loops[ref] = tasks.create_task(self._reconcile(ref, emit))
                    for ref in loops.keys() - self._uids.keys():
                        # Kubernetes deletes its objects, by their owner references.
                        loops[ref].cancel()
                        await asyncio.wait([loops.pop(ref)])
                    await self._gateways_changed.wait()
        finally:
            self._watches.clear()

    def _wake(self, key: Key) -> None:
        if due := self._due.get(key):
            due.set()

    async def _follow_authorities(self) -> None:
        while True:
            before = self._authorities()
            await asyncio.sleep(_CHECK_CA_EVERY)
            if self._authorities() != before:
                for due in self._due.values():
                    due.set()

    async def _reconcile(self, ref: Ref, emit: Emit) -> None:
        key, writer = _key(ref), FleetWriter(self._client, ref)
        udp_key = (ref.namespace, object_name(UdpService, key[1]))
        due = self._due[key] = self._due[udp_key] = asyncio.Event()
        wanted = self._cells.hold(self, key, _wanted, ref)
        reported, retry = None, None
        try:
            while True:
                due.clear()
                async with self._semaphore:
                    done = await self._write(ref, writer, *(wanted.value or (None, False)))
                retry = None if done else min(2 * (retry or _PAUSE), _LONGEST_RETRY)
                state = writer.state(self._objects(key), self._failures.get(ref, ""))
                if state != reported:
                    emit([Change(FleetState, (ref.namespace, ref.name), reported := state)])
                await asyncio.sleep(_PAUSE)
                # Not wait_for, which on Python 3.11 loses a cancellation that comes with the event.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(retry):
                        await due.wait()
        finally:
            del self._due[key], self._due[udp_key]
            self._failures.pop(ref, None)
            self._cells.release(self, wanted)
            emit([Change(FleetState, (ref.namespace, ref.name), None)])

    async def _write(self, ref: Ref, writer: FleetWriter, plan: Fleet | None, gone: bool) -> bool:
        """Writes or removes one fleet. Returns False if that is to be tried again."""
        failure = ""
        try:
            if gone:
                await writer.remove(self._objects(_key(ref)))
            elif plan and ref in self._uids:
                if unlisted := [watch for watch in self._watches if not watch.listed]:
                    raise unlisted[0].failure or ApiError("still listing")
                uid = self._uids[ref]
                if self._openshift is None:
                    self._openshift = await read(self._client, _OPENSHIFT_API) is not None
                context = Context(
                    gateway_uid=uid,
                    server=self._server,
                    ca=self._authorities().decode(),
                    openshift=self._openshift,
                )
                await writer.write(plan, context, self._objects(_key(ref)))
        except (NameTaken, ApiError) as error:
            if isinstance(error, ApiError) and not error.refused:
                return False  # a lost race or an outage says nothing about this fleet
            failure = str(error)
        if failure and failure != self._failures.get(ref):
            log.warning("%s: %s", ref, failure)
        self._failures[ref] = failure
        return not failure

    def _objects(self, key: Key) -> Objects:
        namespace, name = key
        return {
            kind: found
            for kind in FLEET_KINDS
            for watch, collection in self._watches.items()
            if watch.query.kind.KIND is kind.KIND
            and (found := collection.objects.get((namespace, object_name(kind, name))))
        }


def _key(gateway: Ref) -> Key:
    return (gateway.namespace, fleet_name(gateway.name))
