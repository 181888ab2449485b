"""Keeps the EnvoyPatchPolicies that point Envoy Gateway's clusters at us."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Hashable

from xds.controller.apply import MANAGER, apply
from xds.controller.provisioning.observed import Observed
from xds.graph.cell import Cells
from xds.graph.view import View
from xds.kube.foreign import EnvoyPatchPolicy
from xds.model.envoy_gateway import Patching, PatchPolicy
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.render.envoy_gateway import policy_spec
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.translate.envoy_gateway.patches import patch_policies

log = logging.getLogger(__name__)

_LABEL = ("app.kubernetes.io/managed-by", MANAGER)
_RBAC = "rbac.authorization.k8s.io/v1"
# In seconds.
_PAUSE = 0.2  # between two rounds, so that a fight over a field costs little
_LOOK_EVERY = 10  # at the CA, and at what failed


def _existing(view: View) -> dict[Ref, int]:
    """Our policies in the cluster, each with its generation."""
    ours = (each for each in view.all(EnvoyPatchPolicy) if _LABEL in each.metadata.labels.items())
    return {each.ref: each.metadata.generation for each in ours}


class PatchWriter:
    """Runs on the replica that holds the Lease."""

    def __init__(
        self, client: Client, cells: Cells, patching: Patching, authorities: Callable[[], bytes]
    ) -> None:
        self._client = client
        self._cells = cells
        self._patching = patching
        self._authorities = authorities
        self._due = asyncio.Event()
        self._written: dict[Ref, tuple[PatchPolicy, bytes, int]] = {}  # with its CA and generation
        self._failures: dict[Ref, str] = {}

    def problems(self) -> list[Problem]:
        return [Problem(f"not written: {cause}", ref) for ref, cause in self._failures.items()]

    def changed(self, tag: Hashable) -> None:
        self._due.set()

    async def run(self) -> None:
        wanted = self._cells.hold(self, None, patch_policies)
        existing = self._cells.hold(self, None, _existing)
        try:
            while True:
                self._due.clear()
                if wanted.value is not None:  # None if it failed to compute
                    await self._round(wanted.value, existing.value or {})
                await asyncio.sleep(_PAUSE)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY):
                        await self._due.wait()
        finally:
            self._cells.release(self, wanted)
            self._cells.release(self, existing)
            self._written, self._failures = {}, {}

    async def _round(self, wanted: dict[Ref, PatchPolicy], existing: dict[Ref, int]) -> None:
        ca, failures = self._authorities(), {}
        outdated = [
            ref
            for ref, policy in wanted.items()
            if self._written.get(ref) != (policy, ca, existing.get(ref))
        ]
        # A Gateway's own policy goes last, since it hides a header that the others add.
        gone = sorted(existing.keys() - wanted.keys(), key=self._is_gateways)
        for ref in (*gone, *outdated):
            try:
                await (self._write(ref, wanted[ref], ca) if ref in wanted else self._delete(ref))
            except ApiError as error:
                if not error.refused:
                    return  # an outage says nothing about this policy
                failures[ref] = str(error)
                if failures[ref] != self._failures.get(ref):
                    log.warning("%s is not written: %s", ref, error)
        self._failures = failures

    def _is_gateways(self, ref: Ref) -> bool:
        return ref in self._written and not self._written[ref][0].clusters

    async def _write(self, ref: Ref, policy: PatchPolicy, ca: bytes) -> None:
        metadata = {"name": ref.name, "labels": dict([_LABEL]), **await self._ownership()}
        spec = policy_spec(policy, self._patching.server, ca.decode())
        stored = await apply(self._client, _resource(ref), {"metadata": metadata, "spec": spec})
        self._written[ref] = policy, ca, Observed.of(stored).metadata.generation

    async def _delete(self, ref: Ref) -> None:
        try:
            await self._client.request("delete", _resource(ref))
        except ApiError as error:
            if error.status != 404:
                raise
        self._written.pop(ref, None)

    async def _ownership(self) -> dict[str, object]:
        """Has Kubernetes delete a policy when our role goes, which is when we are uninstalled."""
        if not (name := self._patching.owner):
            return {}
        role = await self._client.request("get", f"/apis/{_RBAC}/clusterroles/{name}")
        uid = Observed.of(role).metadata.uid
        owner = {"apiVersion": _RBAC, "kind": "ClusterRole", "name": name, "uid": uid}
        return {"ownerReferences": [owner]}


def _resource(ref: Ref) -> Resource:
    return Resource(
        EnvoyPatchPolicy.KIND, EnvoyPatchPolicy.KIND.versions[0], ref.namespace, ref.name
    )
