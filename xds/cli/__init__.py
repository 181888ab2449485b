"""The `zonewise` command."""

import errno
import io
import os
import sys
from collections.abc import Collection
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

# Each is the function `command` of the module of its name. Listing them imports none.
_COMMANDS = {
    "serve": "Serve xDS, following files or a cluster.",
    "explain": "Show what a proxy at a location gets, and why.",
    "proxy-config": "Show what a proxy has been sent, and has acknowledged.",
    "plan": "Show what cross-zone traffic costs, and how to cut it.",
    "drain": "Move traffic off a zone, for a time.",
    "undrain": "End the drains of a zone.",
    "check": "List every problem in the objects.",
    "bootstrap": "Print the bootstrap that connects a proxy to zonewise.",
    "demo": "Watch real Envoys in three zones on this machine.",
    "patch-crds": "Add `failover` to the cluster's route CRDs.",
}


def application(only: str | None = None) -> typer.Typer:
    """With `only`, imports one command's modules and spares it the start-up of the others."""
    return _application([only] if only in _COMMANDS else _COMMANDS)


def _application(loaded: Collection[str]) -> typer.Typer:
    """The other commands are only listed, for help and for completion."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, summary in _COMMANDS.items():
        module = f"xds.cli.{name.replace('-', '_')}"
        command = import_module(module).command if name in loaded else lambda: None
        app.command(name, short_help=summary)(command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _application([word for word in _words() if word in _COMMANDS][:1])(prog_name="zonewise")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        sys.exit(f"error: {error.strerror}")


def _words() -> list[str]:
    """The arguments, or those that a shell asks to have completed."""
    completing = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")
    return sys.argv[1:] or completing.split()


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"zonewise {version('zonewise')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """An xDS control plane that keeps Envoy's traffic in its zone, with backups behind it."""
