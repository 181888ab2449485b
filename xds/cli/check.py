"""`zonewise check`."""

from collections import Counter
from typing import Annotated

import typer

from xds.cli.options import Inputs, load, with_inputs
from xds.cli.printing import text
from xds.cli.reading import NOTHING_READ, count_objects
from xds.model.problem import Problem, Severity
from xds.translate.lint import lint
from xds.translate.problems import all_problems
from xds.translate.topology import demand_for_unknown_zones


@with_inputs
def command(
    inputs: Inputs,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for warnings too.")] = False,
) -> None:
    """List every problem in the objects. Exits 1 if there is an error."""
    loaded = load(inputs)
    graph = loaded.graph
    checks = (all_problems, lint, demand_for_unknown_zones)
    found = [problem for check in checks for problem in graph.derive(check)]
    problems = [*loaded.problems, *loaded.located(found)]
    objects = count_objects(graph)
    if not objects and not problems:
        problems = [Problem(NOTHING_READ)]

    for problem in sorted(problems, key=_place):
        typer.echo(text(f"{problem.severity}: {problem}").plain)
    counts = Counter(problem.severity for problem in problems)
    totals = ", ".join(_counted(counts[severity], severity) for severity in Severity)
    typer.echo(f"{_counted(objects, 'object')} read: {totals}")
    if counts[Severity.ERROR] or (strict and problems):
        raise typer.Exit(1)


def _place(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.origin.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (problem.origin, 0)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
