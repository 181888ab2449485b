"""A Kubernetes Event when a drain begins, deepens and ends: on its ZoneDrain, or on its backend."""

import asyncio
import hashlib
import logging
from collections.abc import Hashable
from datetime import UTC, datetime

from msgspec import Struct
from tenacity import stop_after_attempt

from xds.graph.cell import Cells
from xds.graph.view import View
from xds.kube.gateway import CONTROLLER_NAME
from xds.kube.kinds import KINDS
from xds.kube.meta import Kind
from xds.model.drain import AutoDrains, Drain, ManualDrains
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import decode
from xds.sources.kubernetes.retry import retrying

log = logging.getLogger(__name__)

_EVENT = Kind("events.k8s.io", ("v1",), "Event", "events")
_LONGEST_NOTE = 1024  # bytes; the API server refuses more
_ATTEMPTS = 5
_PAUSE = 0.1  # seconds between Events: a sick zone may drain a thousand backends at once

# What tells one drain from another. An automatic one is told again as it deepens or eases.
_Identity = tuple[Hashable, ...]
_Drains = dict[_Identity, tuple[Ref, str, Drain]]  # with its subject, and the backend if it has one


class _Uid(Struct):
    uid: str


class _Item(Struct):
    metadata: _Uid


class _Listed(Struct):
    items: list[_Item] | None = None


class DrainEvents:
    """Records the Events of drains, on the replica that holds the Lease."""

    def __init__(self, client: Client, cells: Cells) -> None:
        self._client = client
        self._cells = cells
        self._changed = asyncio.Event()
        self._problem: Problem | None = None

    def problems(self) -> list[Problem]:
        return [self._problem] if self._problem else []

    def changed(self, tag: Hashable) -> None:
        self._changed.set()

    async def run(self) -> None:
        held = self._cells.hold(self, None, _drains)
        recorded: _Drains = {}
        try:
            while True:
                self._changed.clear()
                now = held.value or {}
                for identity in [each for each in now if each not in recorded]:
                    await self._record(identity, *now[identity], ended=False)
                renewed = {(subject, drain.subject) for subject, _, drain in now.values()}
                for identity, (subject, backend, drain) in recorded.items():
                    if (subject, drain.subject) not in renewed:
                        await self._record(identity, subject, backend, drain, ended=True)
                recorded = now
                await self._changed.wait()
        finally:
            self._cells.release(self, held)
            self._problem = None

    async def _record(
        self, identity: _Identity, subject: Ref, backend: str, drain: Drain, ended: bool
    ) -> None:
        # Named for what it says, so that a new leader does not say it again.
        digest = hashlib.sha256(repr((identity, ended)).encode()).hexdigest()[:16]
        event = _event(f"zonewise-drain.{digest}", backend, drain, ended)
        try:
            retry = retrying(refusals=False, stop=stop_after_attempt(_ATTEMPTS))
            await retry(self._create, subject, event)
            self._problem = None
        except ApiError as error:
            if error.status != 409:
                known = self._problem
                self._problem = Problem(f"no Event is written: {error}", severity=Severity.WARNING)
                if not known:
                    log.warning("%s", self._problem)
        await asyncio.sleep(_PAUSE)

    async def _create(self, subject: Ref, event: dict[str, object]) -> None:
        kind = next((k.KIND for k in KINDS if k.KIND.name == subject.kind), None)
        if kind is None:
            return  # another project's Backend, which is not ours to write about
        # `kubectl describe` finds Events by uid. The role may list, but not get.
        query = {"fieldSelector": f"metadata.name={subject.name}"}
        collection = Resource(kind, kind.versions[0], subject.namespace)
        listed = decode(await self._client.request("list", collection, query=query), _Listed)
        regarding = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": listed.items[0].metadata.uid if listed.items else "",
        }
        # Kubernetes keeps the Events of a cluster-scoped object in `default`.
        events = Resource(_EVENT, "v1", subject.namespace or "default")
        await self._client.request(
            "create",
            events,
            headers={"Content-Type": "application/json"},
            body=event | {"regarding": regarding},
        )


def _drains(view: View) -> _Drains:
    found: _Drains = {}
    manual = view.get(ManualDrains)
    for drain in manual.drains if manual else ():
        if drain.source and drain.ended_ago is None:
            identity = (drain.source, drain.zone, drain.percent, drain.namespaces, drain.until)
            found[identity] = (drain.source, "", drain)
    for each in view.all(AutoDrains):
        for drain in each.drains:
            if each.backend:
                key = (each.backend, drain.subject, drain.enforced, drain.since, drain.stage)
                found[key] = (each.backend.ref, str(each.backend), drain)
    return found


def _event(name: str, backend: str, drain: Drain, ended: bool) -> dict[str, object]:
    what = "Pod" if drain.pod else "Node" if drain.node else "Zone"
    if ended:
        reason = f"{what}Restored"
        note = f"{drain.subject} {'is' if drain.enforced else 'would be'} no longer drained"
        note += f" by {drain.origin}"
    else:
        reason, note = f"{what}Drained" if drain.enforced else f"{what}DrainObserved", str(drain)
    note = f"{backend}: {note}" if backend else note
    return {
        "apiVersion": _EVENT.api_version,
        "kind": _EVENT.name,
        "metadata": {"name": name},
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": "Warning" if drain.automatic and not ended else "Normal",
        "action": "Drain",
        "reason": reason,
        "note": note.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
        "reportingController": CONTROLLER_NAME,
        "reportingInstance": "zonewise",
    }
