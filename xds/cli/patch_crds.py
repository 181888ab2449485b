"""`zonewise patch-crds`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from xds.cli.options import fail, option
from xds.sources.kubernetes.errors import ClusterError


def command(
    kubeconfig: Annotated[
        Path | None,
        option("--kubeconfig", "Default: the pod's own account, else kubectl's.", metavar="FILE"),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Have the API server check the patch, and stop.")
    ] = False,
) -> None:
    """Add `failover` to the backendRefs of the cluster's route CRDs."""
    from xds.controller.crd_patch import patch_crds

    try:
        outcomes = asyncio.run(patch_crds(kubeconfig, dry_run))
    except ClusterError as error:
        fail(str(error))
    for name, outcome in outcomes.items():
        typer.echo(f"{name}: {outcome}")
