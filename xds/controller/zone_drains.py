"""Writes and deletes ZoneDrains, for `zonewise drain` and `undrain`. Both raise ClusterError."""

import time
from pathlib import Path
from typing import Any

import msgspec

from xds.kube.decode.parse import parse_json
from xds.kube.drain import ZoneDrain, epoch
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError, ClusterError
from xds.sources.kubernetes.query import Query

_ALL = Resource(ZoneDrain.KIND, ZoneDrain.KIND.versions[0])
# An older CRD would otherwise drop `proxies: false` without a word.
_STRICT = {"fieldValidation": "Strict"}
_NOT_INSTALLED = (
    "the cluster has no ZoneDrain CRD; install it with `kubectl apply -f deploy/crds/`,"
    " since `helm upgrade` adds no CRDs"
)


async def apply_drain(kubeconfig: Path | None, manifest: dict[str, Any]) -> str:
    """Creates a ZoneDrain, or edits it so that the drain never lifts, and says which it did."""
    name = manifest["metadata"]["name"]
    async with Client(kubeconfig) as client:
        old = next((each for each in await _listed(client) if each.metadata.name == name), None)
        if old is None:
            headers = {"Content-Type": "application/json"}
            await client.request("create", _ALL, query=_STRICT, headers=headers, body=manifest)
            return "created"
        await client.request(
            "patch",
            msgspec.structs.replace(_ALL, name=name),
            query=_STRICT,
            headers={"Content-Type": "application/json-patch+json"},
            body=[{"op": "replace", "path": "/spec", "value": manifest["spec"]}],
        )
        return "replaced"


async def delete_drains(kubeconfig: Path | None, zone: str) -> tuple[list[str], list[str]]:
    """Deletes a zone's ZoneDrains. Returns their names, and the zones that are still drained."""
    async with Client(kubeconfig) as client:
        found = await _listed(client)
        names = [each.metadata.name for each in found if each.spec.zone == zone]
        for name in names:
            try:
                await client.request("delete", msgspec.structs.replace(_ALL, name=name))
            except ApiError as error:
                if error.status != 404:
                    raise
    lasting = (each for each in found if (epoch(each.spec.expires_at) or 0) > time.time())
    return names, sorted({each.spec.zone for each in lasting} - {zone})


async def _listed(client: Client) -> list[ZoneDrain]:
    found: list[object] = []
    try:
        await Query(ZoneDrain).list(
            client, lambda raw: found.append(parse_json(ZoneDrain, raw).value)
        )
    except ApiError as error:
        if error.status == 404:
            raise ClusterError(_NOT_INSTALLED) from error
        raise
    return [each for each in found if isinstance(each, ZoneDrain)]
