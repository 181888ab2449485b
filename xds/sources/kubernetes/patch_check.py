"""Notices when a cluster's route CRDs lack the `failover` patch."""

import asyncio
import logging

import msgspec

from xds.kube.failover_patch import Operation, patch, unpatched_versions
from xds.kube.meta import Kind
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource, qualified
from xds.sources.kubernetes.definitions import Definition, Definitions
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.retry import retrying

log = logging.getLogger(__name__)


class PatchCheck:
    """Reports a route kind's CRD whose `failover` patch was overwritten. Stock CRDs are fine."""

    def __init__(self, client: Client, kind: Kind) -> None:
        self.problem: Problem | None = None
        self._client = client
        self._kind = kind
        self._seen_patched = False

    async def run(self, definitions: Definitions) -> None:
        changed = asyncio.Event()
        definitions.notify(self._kind, changed)
        while True:
            known = self.problem
            await retrying(refusals=False)(self.look)
            if self.problem and self.problem != known:
                log.warning("%s", self.problem)
            await changed.wait()
            changed.clear()

    async def look(self) -> None:
        try:
            missing = await missing_operations(self._client, self._kind)
        except ApiError as error:
            if not error.refused:
                raise
            self.problem = None
            if error.status != 404:
                log.info(
                    "cannot tell whether %s has the failover patch: %s", self._kind.name, error
                )
            return
        if not missing:
            self.problem, self._seen_patched = None, True
            return
        cause = (
            f"the failover patch {'has been overwritten' if self._seen_patched else 'is absent'},"
            " so the cluster drops `failover: true` from backendRefs. Run `zonewise patch-crds`,"
            " or name backups in the annotation zonewise.dev/failover"
        )
        subject = Ref(Definition.KIND.name, "", qualified(self._kind))
        notice = Problem(cause, subject, severity=Severity.WARNING)
        if self._seen_patched:
            self.problem = notice
        else:
            log.info("%s", notice)


async def missing_operations(client: Client, kind: Kind) -> list[Operation]:
    crd = await client.request("get", crd_of(kind))
    try:
        return patch(unpatched_versions(crd))
    except (msgspec.DecodeError, KeyError) as error:
        raise ApiError(f"cannot read {crd_of(kind)}: {error}") from error


def crd_of(kind: Kind) -> Resource:
    return Resource(Definition.KIND, "v1", name=qualified(kind))
