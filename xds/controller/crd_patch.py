"""Applies the `failover` patch to a cluster's route CRDs."""

from pathlib import Path

import msgspec
from tenacity import stop_after_attempt

from xds.kube.failover_patch import PATCHED_KINDS
from xds.kube.meta import Kind
from xds.sources.kubernetes.client import Client, qualified
from xds.sources.kubernetes.errors import ApiError, ClusterError
from xds.sources.kubernetes.patch_check import crd_of, missing_operations
from xds.sources.kubernetes.retry import retrying


async def patch_crds(kubeconfig: Path | None, dry_run: bool) -> dict[str, str]:
    """Patches the route CRDs, and returns the outcome for each."""
    async with Client(kubeconfig) as client:
        attempts = retrying(refusals=False, stop=stop_after_attempt(5))
        outcomes: dict[str, str] = {
            qualified(kind.KIND): await attempts(_patch, client, kind.KIND, dry_run)
            for kind in PATCHED_KINDS
        }
    if set(outcomes.values()) == {"not installed"}:
        raise ClusterError("the cluster has no Gateway API CRDs to patch; install them first")
    return outcomes


async def _patch(client: Client, kind: Kind, dry_run: bool) -> str:
    try:
        operations = await missing_operations(client, kind)
    except ApiError as error:
        if error.status == 404:
            return "not installed"
        raise
    if not operations:
        return "already patched"
    await client.request(
        "patch",
        crd_of(kind),
        query={"dryRun": "All"} if dry_run else None,
        headers={"Content-Type": "application/json-patch+json"},
        body=msgspec.to_builtins(operations),
    )
    return "would be patched" if dry_run else "patched"
