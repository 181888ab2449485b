"""`zonewise check`."""

from collections import Counter
from typing import Annotated

import msgspec
import typer
import yaml
from msgspec.structs import replace

from xds.cli.asking import ask_or_fail
from xds.cli.options import Inputs, load, with_inputs
from xds.cli.printing import text
from xds.cli.reading import NOTHING_READ, count_objects
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.gateway import Gateway
from xds.kube.kinds import KINDS
from xds.model.problem import Problem, Severity
from xds.model.settings import Settings
from xds.status.lint import lint
from xds.status.problems import all_problems
from xds.status.replacements import Replacement, replacements
from xds.translate.backends.topology import demand_for_unknown_zones
from xds.translate.gateway.gateways import our_gateways


@with_inputs
def command(
    inputs: Inputs,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for warnings too.")] = False,
    server: Annotated[
        str,
        typer.Option(
            metavar="URL", help="A running server: use its settings, and list what fails."
        ),
    ] = "",
) -> None:
    """List every problem in the objects. Exits 1 if there is an error."""
    inputs.check()
    loaded = load(inputs, _settings_of(server, inputs) if server else None)
    if inputs.kubernetes and not server:
        note = "this judges by its own flags. Add --server URL for the running server's settings"
        typer.echo(f"note: {note}", err=True)
    graph = loaded.graph
    found = _problems(graph)
    # A guard's missing target is an error in files, and need not be a warning as well.
    reported = {(each.subject, each.field) for each in loaded.problems}
    fresh = [
        x for x in found if x.severity is Severity.ERROR or (x.subject, x.field) not in reported
    ]
    problems = [*loaded.problems, *loaded.located(fresh)]
    if server:
        problems += loaded.located(ask_or_fail(server, "/failing", {}, list[Problem]))
    offered = graph.derive(replacements)
    chosen = server or inputs.gateway_classes or inputs.envoy_gateway
    if not chosen and (classes := _other_classes(graph)):
        migrated, known = _serving(graph, classes), set(found)
        more = loaded.located([each for each in _problems(migrated) if each not in known])
        served = f"if zonewise served the Gateways of class {', '.join(sorted(classes))}"
        if graph.derive(our_gateways):  # the others may be meant to stay where they are
            for problem in sorted(more, key=_place):
                typer.echo(text(f"note: {served}: {problem}").plain)
        else:
            typer.echo(text(f"No Gateway is ours, so this checks as {served}.").plain)
            problems += more
            offered = migrated.derive(replacements)
    objects = count_objects(graph)
    if not objects and not problems:
        problems = [Problem(NOTHING_READ)]

    for problem in sorted(problems, key=_place):
        typer.echo(text(f"{problem.severity}: {problem}").plain)
    for each in offered:
        typer.echo(_manifest(each))
    counts = Counter(problem.severity for problem in problems)
    totals = ", ".join(_counted(counts[severity], severity) for severity in Severity)
    typer.echo(f"{_counted(objects, 'object')} read: {totals}")
    if counts[Severity.ERROR] or (strict and problems):
        raise typer.Exit(1)


def _settings_of(server: str, inputs: Inputs) -> Settings:
    theirs, ours = ask_or_fail(server, "/settings", {}, Settings), inputs.settings()
    if theirs.service_filter != ours.service_filter:
        scope = theirs.service_filter or "no --namespace or --selector"
        typer.echo(text(f"note: the server runs with {scope}; give the same here").plain, err=True)
    return replace(theirs, service_filter=ours.service_filter)


def _problems(graph: Graph) -> list[Problem]:
    checks = (all_problems, lint, demand_for_unknown_zones)
    return [problem for check in checks for problem in graph.derive(check)]


def _other_classes(graph: Graph) -> set[str]:
    ours = set(graph.derive(our_gateways))
    return {each.spec.gateway_class_name for each in graph.all(Gateway) if each.ref not in ours}


def _serving(graph: Graph, classes: set[str]) -> Graph:
    """The same objects, after a migration of these classes' Gateways."""
    settings = replace(graph.settings, gateway_classes=graph.settings.gateway_classes | classes)
    objects = (Change(kind, each.key, each) for kind in KINDS for each in graph.all(kind))
    return Graph(settings, objects)


def _manifest(offer: Replacement) -> str:
    """A YAML document, which a blank line ends."""
    policy, spec = offer.policy, msgspec.json.decode(msgspec.json.encode(offer.policy.spec))
    manifest = {
        "apiVersion": policy.KIND.api_version,
        "kind": policy.KIND.name,
        "metadata": {"name": policy.metadata.name, "namespace": policy.metadata.namespace},
        "spec": {"targetRefs": spec["targetRefs"]} | spec,
    }
    comment = text(f"# In place of {', '.join(map(str, offer.replaces))}").plain
    return f"---\n{comment}\n{yaml.safe_dump(manifest, sort_keys=False)}"


def _place(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.origin.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (problem.origin, 0)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
