"""Brings the objects of one fleet to what they should be."""

import logging
from collections.abc import Mapping

from msgspec.structs import replace

from xds.controller.apply import ABSENT, apply, read
from xds.controller.provisioning.kinds import FLEET_KINDS, WORKLOADS, Deployment, object_name
from xds.controller.provisioning.manifests import Context, manifest, wanted_kinds
from xds.controller.provisioning.observed import Observed
from xds.kube.core import Service
from xds.kube.meta import Object
from xds.model.fleet import FleetState
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import decode
from xds.status.programmed import service_addresses
from xds.translate.gateway.fleets import Fleet, fleet_name

log = logging.getLogger(__name__)

Objects = Mapping[type[Object], Observed]


class NameTaken(Exception):
    """An object that is not ours has the fleet's name."""


class FleetWriter:
    def __init__(self, client: Client, gateway: Ref) -> None:
        self._client = client
        self._gateway = gateway
        self._name = fleet_name(gateway.name)
        # What we last applied, with the version that came of it. While both hold, we send nothing.
        self._applied: dict[type[Object], tuple[object, str]] = {}

    async def write(self, fleet: Fleet, context: Context, watched: Objects) -> None:
        """Applies the fleet's objects, and deletes those that it no longer needs.

        Raises NameTaken before anything is written, or the first ApiError after the rest is.
        """
        wanted = wanted_kinds(fleet)
        found = self._ours(watched)
        for kind in (each for each in FLEET_KINDS if each in wanted and each not in found):
            # The watch shows only what has our label.
            if raw := await read(self._client, self._resource(kind)):
                found[kind] = Observed.of(raw)
                if not found[kind].made_for(self._gateway.name):
                    name = object_name(kind, self._name)
                    raise NameTaken(f"{kind.KIND.name} {name} exists, and is not ours")

        refusals = []
        for kind in (each for each in FLEET_KINDS if each in wanted):
            try:
                found[kind] = await self._apply(kind, fleet, _completed(context, found), found)
            except ApiError as error:
                # Pods are of no use without what comes before them, but a refused edit is no bar.
                if not (error.refused and kind in found):
                    raise
                refusals.append(error)
        # After a change of workload, the old pods serve until the new ones can.
        replaced = any(found[kind].all_available for kind in wanted.intersection(WORKLOADS))
        for kind in found.keys() - wanted:
            if replaced or kind not in WORKLOADS:
                await self._delete(kind, found[kind])
        if refusals:
            raise refusals[0]

    async def remove(self, watched: Objects) -> None:
        for kind, observed in self._ours(watched).items():
            await self._delete(kind, observed)

    def state(self, watched: Objects, failure: str) -> FleetState:
        found = self._ours(watched)
        workloads = [found[kind] for kind in WORKLOADS if kind in found]
        ready = any(each.ready_pods for each in workloads)
        if not ready:
            failure = failure or "".join(each.pod_failure for each in workloads)
        service = _service(found)
        return FleetState(ready, service_addresses(service) if service else (), failure)

    def _ours(self, watched: Objects) -> dict[type[Object], Observed]:
        return {kind: each for kind, each in watched.items() if each.made_for(self._gateway.name)}

    def _resource(self, kind: type[Object]) -> Resource:
        name = object_name(kind, self._name)
        return Resource(kind.KIND, kind.KIND.versions[0], self._gateway.namespace, name)

    async def _apply(
        self, kind: type[Object], fleet: Fleet, context: Context, found: Objects
    ) -> Observed:
        metadata, fields = wanted = manifest(kind, fleet, context)
        old = found.get(kind)
        if old and self._applied.get(kind) == (wanted, old.metadata.resource_version):
            return old
        # Each of these fails the write if the object is not the one that we judged to be ours.
        if old is None:
            expected = {"resourceVersion": ABSENT}
        elif kind is Deployment and fleet.parameters.autoscaling:
            expected = {"resourceVersion": old.metadata.resource_version}  # we repeat its replicas
        else:
            expected = {"uid": old.metadata.uid}
        resource, body = self._resource(kind), {"metadata": metadata | expected, **fields}
        new = Observed.of(await apply(self._client, resource, body))
        self._applied[kind] = (wanted, new.metadata.resource_version)
        if old is None:
            log.info("made %s for %s", resource, self._gateway)
        return new

    async def _delete(self, kind: type[Object], observed: Observed) -> None:
        if observed.metadata.deletion_timestamp:
            return
        resource, options = self._resource(kind), {"preconditions": {"uid": observed.metadata.uid}}
        try:
            await self._client.request("delete", resource, body=options)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            log.info("deleted %s, which %s no longer needs", resource, self._gateway)


def _service(found: Objects) -> Service | None:
    return decode(found[Service].raw, Service) if Service in found else None


def _completed(context: Context, found: Objects) -> Context:
    replicas = found[Deployment].spec.replicas if Deployment in found else None
    return replace(context, service=_service(found), replicas=replicas)
