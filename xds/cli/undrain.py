"""`zonewise undrain`."""

import asyncio
from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument

from xds.cli.options import Inputs, fail, load, with_inputs
from xds.cli.printing import text
from xds.kube.drain import ZoneDrain
from xds.kube.spelling import quoted
from xds.model.problem import Problem
from xds.sources.kubernetes.errors import ClusterError


@with_inputs
def command(
    inputs: Inputs,
    zone: Annotated[str, Argument(help="The zone to bring traffic back to.", metavar="ZONE")],
) -> None:
    """End the drains of a zone, by deleting its ZoneDrains from the cluster.

    It does not edit files: with -f it says where they are.
    """
    if inputs.selectors or inputs.namespaces:
        raise typer.BadParameter("it ends every drain of the zone, in whatever namespaces")
    in_files = _in_files(inputs, zone) if inputs.files else []
    deleted: list[str] = []
    others: list[str] = []
    if inputs.kubernetes or not inputs.files:
        from xds.controller.zone_drains import delete_drains

        try:
            deleted, others = asyncio.run(delete_drains(inputs.kubeconfig, zone))
        except ClusterError as error:
            fail(str(error))
    for name in deleted:
        typer.echo(f"ZoneDrain {name} deleted")
    if in_files:
        fail(text(*in_files).plain)
    if not deleted:
        hint = f"; these are drained: {', '.join(others)}" if others else ""
        fail(text(f"no ZoneDrain names the zone {quoted(zone)}{hint}").plain)


def _in_files(inputs: Inputs, zone: str) -> list[str]:
    loaded = load(replace(inputs, kubernetes=False, kubeconfig=None))
    drains = (each for each in loaded.graph.all(ZoneDrain) if each.spec.zone == zone)
    found = [Problem("remove it from this file to end the drain", each.ref) for each in drains]
    return [str(problem) for problem in loaded.located(found)]
