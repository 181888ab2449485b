"""Output for people and for scripts. Names from the input stay text."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xds.model.problem import Problem, Severity
from xds.model.text import printable

_WIDTH_IN_A_PIPE = 120


def console(stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(highlight=False, stderr=stderr, width=None if terminal else _WIDTH_IN_A_PIPE)


def text(*lines: str, style: str = "") -> Text:
    """Neither rich nor the terminal finds a command in it."""
    return Text("\n".join(map(printable, lines)), style=style)


def table(*headings: str, numeric: Sequence[str] = ()) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        made.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    return made


def print_table(out: Console, made: Table) -> None:
    """Without the padding at the ends of lines."""
    for segments in out.render_lines(made, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def print_json(value: object) -> None:
    """In ASCII, so that no name can command a terminal or fail to be encoded."""
    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)


def report(problems: Sequence[Problem]) -> bool:
    """Says whether one is an error, in which case the results lack what could not be read."""
    for problem in problems:
        typer.echo(f"{problem.severity}: {printable(str(problem))}", err=True)
    return any(problem.severity is Severity.ERROR for problem in problems)
