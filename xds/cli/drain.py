"""`zonewise drain`."""

import asyncio
import hashlib
import re
import time
from collections.abc import Sequence
from typing import Annotated, Any

import typer
import yaml
from typer import Argument, BadParameter, Option

from xds.cli.asking import Refused, Unreachable, ask
from xds.cli.options import Inputs, fail, with_inputs
from xds.cli.printing import console, print_table, table, text, warn
from xds.cli.reading import read
from xds.explain.impact import concerned, impact
from xds.explain.impact_model import Assessment, Impact, Proposal
from xds.explain.subjects import Unknown
from xds.kube.decode.parse import parse
from xds.kube.drain import LONGEST_DRAIN, ZoneDrain
from xds.kube.duration import DURATION_PATTERN, seconds
from xds.model.drain import timestamp
from xds.sources.kubernetes.errors import ClusterError

_SERVER_TIMEOUT = 15  # seconds; somebody is waiting to end an incident
_MOST_LISTED = 10  # of the backends that can be carried
_FORCE = "Add --force to drain it anyway"


@with_inputs
def command(
    inputs: Inputs,
    zone: Annotated[str, Argument(help="The zone to move traffic off.", metavar="ZONE")],
    duration: Annotated[
        str, Option("--for", metavar="DURATION", help="Such as 30m or 2h. At most 72h.")
    ],
    percent: Annotated[int, Option(min=1, max=100, help="How much of its share leaves.")] = 100,
    region: Annotated[str, Option(help="If two regions have a zone of this name.")] = "",
    reason: Annotated[str, Option(help="Shown wherever the drain is.")] = "",
    force: Annotated[
        bool, Option("--force", help="Drain although the other zones cannot carry it.")
    ] = False,
    server: Annotated[
        str, Option(metavar="URL", help="A server's admin address, for measured demand.")
    ] = "",
) -> None:
    """Move traffic off a zone, once the other zones are seen to have room.

    Applies a ZoneDrain with --kubernetes, and otherwise prints it. With --namespace it drains only
    the backends there.
    """
    if not re.fullmatch(DURATION_PATTERN, duration):
        raise BadParameter(f"{duration!r} is not such as 30m, 2h or 1h30m", param_hint="--for")
    if not 1 <= seconds(duration) <= LONGEST_DRAIN:
        raise BadParameter(f"{duration} is not between 1s and 72h", param_hint="--for")
    if inputs.selectors:
        raise BadParameter("a drain is limited by --namespace only", param_hint="--selector")
    namespaces = inputs.scope().namespaces
    proposal = Proposal(zone=zone, region=region, percent=percent, namespaces=namespaces)
    if problems := parse(_manifest(proposal, time.time(), reason)).problems:
        raise BadParameter(f"{problems[0].field.removeprefix('spec.')}: {problems[0].cause}")

    _check(inputs, server, proposal, force)

    manifest = _manifest(proposal, time.time() + seconds(duration), reason)
    if not inputs.kubernetes:
        typer.echo(yaml.safe_dump(manifest, explicit_start=True, sort_keys=False), nl=False)
        return
    from xds.controller.zone_drains import apply_drain

    try:
        outcome = asyncio.run(apply_drain(inputs.kubeconfig, manifest))
    except ClusterError as error:
        fail(str(error))
    name, until = manifest["metadata"]["name"], manifest["spec"]["expiresAt"]
    typer.echo(
        text(f"ZoneDrain {name} {outcome}: {zone} is drained {percent}% until {until}").plain
    )


def _check(inputs: Inputs, server: str, proposal: Proposal, force: bool) -> None:
    """Ends the command unless the drain is safe or forced."""
    try:
        impacts, objections = _assess(inputs, server, proposal)
    except (Unknown, Refused, Unreachable) as error:
        impacts, objections = None, [str(error)]
    if impacts is not None:
        _print_impacts(proposal, impacts)
        if count := sum(bool(each.objection) for each in impacts):
            objections.append(f"the other zones cannot carry {_backends(count)}")
        if not impacts:
            warn([f"no backend has a ready endpoint in {proposal.zone} now"])
    if objections and not force:
        fail(text(f"{'; '.join(objections)}. {_FORCE}").plain)
    warn(objections)


def _assess(
    inputs: Inputs, server: str, proposal: Proposal
) -> tuple[Sequence[Impact] | None, list[str]]:
    """The impacts, or None if there is nothing to judge by, and what else speaks against it."""
    if server:
        query = {
            "zone": proposal.zone,
            "region": proposal.region,
            "percent": proposal.percent,
            "namespace": proposal.namespaces,
        }
        try:
            return ask(server, "/drain", query, Assessment, _SERVER_TIMEOUT).backends, []
        except Unreachable as error:
            if not inputs.given:
                raise
            warn([f"{error}; going on without measured demand"])
    if not inputs.given:
        warn(["nothing was checked: give -f PATH, --kubernetes or --server URL"])
        return None, []
    graph, broken = read(inputs)
    impacts = [impact(graph, uses, proposal, None) for uses in graph.derive(concerned, proposal)]
    return impacts, ["some objects could not be read"] if broken else []


def _print_impacts(proposal: Proposal, impacts: Sequence[Impact]) -> None:
    """Prints the impacts on standard error, which leaves standard output to the manifest."""
    if not impacts:
        return
    ranked = sorted(impacts, key=lambda each: (not each.objection, -each.growth, each.backend))
    shown = ranked[: sum(bool(each.objection) for each in ranked) + _MOST_LISTED]
    numeric = ["In the zone", "Elsewhere", "Load after"]
    rows = table("Backend", *numeric, "Can the others carry it?", numeric=numeric)
    for each in shown:
        rate = "" if each.requests_per_second is None else f", {each.requests_per_second:g}/s"
        verdict = f"no: {each.objection}" if each.objection else "yes"
        rows.add_row(
            text(each.backend),
            str(each.in_zone),
            str(each.elsewhere),
            f"{each.growth:.2f}x{rate}" if each.elsewhere else "",
            text(verdict, style="red" if each.objection else ""),
        )
    out = console(stderr=True)
    out.print(text(f"{_backends(len(impacts))} with ready endpoints in {proposal.zone}"))
    print_table(out, rows)
    if rest := len(ranked) - len(shown):
        out.print(f"and {rest} more that they can carry")
    if guessed := sum(not each.measured for each in impacts):
        out.print(f"Demand is not measured for {_backends(guessed)}, so pod counts are judged too.")


def _backends(count: int) -> str:
    return f"{count} backend{'s' * (count != 1)}"


def _manifest(proposal: Proposal, until: float, reason: str) -> dict[str, Any]:
    optional = {
        "region": proposal.region,
        "namespaces": list(proposal.namespaces),
        "reason": reason,
    }
    spec = {"zone": proposal.zone, "expiresAt": timestamp(until), "percent": proposal.percent}
    return {
        "apiVersion": ZoneDrain.KIND.api_version,
        "kind": ZoneDrain.KIND.name,
        "metadata": {"name": _name(proposal)},
        "spec": spec | {field: value for field, value in optional.items() if value},
    }


def _name(proposal: Proposal) -> str:
    """Names the ZoneDrain, so that the same drain replaces it and one for others does not."""
    plain = re.sub(r"[^a-z0-9]+", "-", proposal.zone.lower())[:63].strip("-")
    if plain == proposal.zone and not (proposal.region or proposal.namespaces):
        return plain or "zone"
    scope = repr((proposal.region, proposal.zone, proposal.namespaces))
    return f"{plain or 'zone'}-{hashlib.sha256(scope.encode()).hexdigest()[:6]}"
