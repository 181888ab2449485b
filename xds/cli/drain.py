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
from xds.explain.impact import concerned, impact, proxy_impacts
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
    keep_proxies: Annotated[
        bool, Option("--keep-proxies", help="Leave the zone's proxies in service.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Drain although the other zones cannot carry it.")
    ] = False,
    server: Annotated[
        str, Option(metavar="URL", help="A server's admin address, for measured demand.")
    ] = "",
) -> None:
    """Move traffic off a zone, once the other zones are seen to have room.

    Applies a ZoneDrain with --kubernetes, and otherwise prints it. With --namespace it drains only
    the backends there. A whole drain also takes the zone's proxies out of service.
    """
    if not re.fullmatch(DURATION_PATTERN, duration):
        raise BadParameter(f"{duration!r} is not such as 30m, 2h or 1h30m", param_hint="--for")
    if not 1 <= seconds(duration) <= LONGEST_DRAIN:
        raise BadParameter(f"{duration} is not between 1s and 72h", param_hint="--for")
    if inputs.selectors:
        raise BadParameter("a drain is limited by --namespace only", param_hint="--selector")
    namespaces = inputs.scope().namespaces
    proposal = Proposal(
        zone=zone, region=region, percent=percent, namespaces=namespaces, proxies=not keep_proxies
    )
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
        found, objections = _assess(inputs, server, proposal)
    except (Unknown, Refused, Unreachable) as error:
        found, objections = None, [str(error)]
    if found is not None:
        _print_impacts("Backend", found.backends)
        _print_impacts("Proxies of", found.proxies)
        if count := sum(bool(each.objection) for each in found.backends):
            objections.append(f"the other zones cannot carry {_backends(count)}")
        if short := [each.backend for each in found.proxies if each.objection]:
            remedy = "--keep-proxies leaves this zone's in service"
            objections.append(f"{', '.join(short)} would have too few proxies ({remedy})")
        if guessed := sum(not (each.measured or each.stays) for each in found.backends):
            note = f"Demand is not measured for {_backends(guessed)}, so pod counts are judged too."
            typer.echo(note, err=True)
        if not server:
            typer.echo("Only --server knows which Services proxies ask for by name.", err=True)
        if not found.backends:
            warn([f"no backend that zonewise serves has a ready endpoint in {proposal.zone} now"])
    if objections and not force:
        fail(text(f"{'; '.join(objections)}. {_FORCE}").plain)
    warn(objections)


def _assess(inputs: Inputs, server: str, proposal: Proposal) -> tuple[Assessment | None, list[str]]:
    """The impacts, or None if there is nothing to judge by, and what else speaks against it."""
    if server:
        query = {
            "zone": proposal.zone,
            "region": proposal.region,
            "percent": proposal.percent,
            "namespace": proposal.namespaces,
            "proxies": str(proposal.proxies).lower(),
        }
        try:
            return ask(server, "/drain", query, Assessment, _SERVER_TIMEOUT), []
        except Unreachable as error:
            if not inputs.given:
                raise
            warn([f"{error}; going on without measured demand"])
    if not inputs.given:
        warn(["nothing was checked: give -f PATH, --kubernetes or --server URL"])
        return None, []
    graph, broken = read(inputs)
    impacts = [impact(graph, uses, proposal, None) for uses in graph.derive(concerned, proposal)]
    found = Assessment(tuple(impacts), tuple(proxy_impacts(graph, proposal, {})))
    return found, ["some objects could not be read"] if broken else []


def _print_impacts(heading: str, impacts: Sequence[Impact]) -> None:
    """Prints the impacts on standard error, which leaves standard output to the manifest."""
    if not impacts:
        return
    ranked = sorted(impacts, key=lambda x: (not x.objection, not x.stays, -x.growth, x.backend))
    shown = ranked[: sum(bool(each.objection or each.stays) for each in ranked) + _MOST_LISTED]
    numeric = ["In the zone", "Elsewhere", "Load after"]
    rows = table(heading, *numeric, "Can the others carry it?", numeric=numeric)
    for each in shown:
        rate = "" if each.requests_per_second is None else f", {each.requests_per_second:g}/s"
        verdict = text("yes")
        if each.objection:
            verdict = text(f"no: {each.objection}", style="red")
        elif each.stays:
            verdict = text(f"not moved: {each.stays}", style="yellow")
        rows.add_row(
            text(each.backend),
            str(each.in_zone),
            str(each.elsewhere),
            "" if each.stays else f"{each.growth:.2f}x{rate}",
            verdict,
        )
    out = console(stderr=True)
    print_table(out, rows)
    if rest := len(ranked) - len(shown):
        out.print(f"and {rest} more that they can carry")
    out.print()


def _backends(count: int) -> str:
    return f"{count} backend{'s' * (count != 1)}"


def _manifest(proposal: Proposal, until: float, reason: str) -> dict[str, Any]:
    optional = {
        "region": proposal.region,
        "namespaces": list(proposal.namespaces),
        "reason": reason,
    }
    spec = {"zone": proposal.zone, "expiresAt": timestamp(until), "percent": proposal.percent}
    if not proposal.proxies:
        spec["proxies"] = False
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
