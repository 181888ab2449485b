"""The command imports only what it runs, and completes in a shell."""

import os
import subprocess
import sys

import pytest


def run(*arguments, **variables):
    """What it printed, and the modules that it imported."""
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "xds", *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(("flag", "shown"), [("--version", "zonewise 0."), ("--help", "bootstrap")])
def test_the_version_and_the_list_of_commands_import_no_command(flag, shown):
    output, modules = run(flag)
    assert shown in output
    assert "typer" in modules
    assert not modules & {"grpc", "msgspec", "xds.app"}


def test_the_help_of_serve_does_not_import_the_server():
    output, modules = run("serve", "--help")
    assert "--listen" in output
    assert not modules & {"envoy_data_plane", "xds.app"}


@pytest.mark.parametrize(
    ("words", "offered"), [("zonewise che", "check"), ("zonewise check --stri", "--strict")]
)
def test_a_shell_completes_commands_and_their_flags(words, offered):
    position = str(len(words.split()) - 1)
    output, _ = run(_ZONEWISE_COMPLETE="complete_bash", COMP_WORDS=words, COMP_CWORD=position)
    assert output.split() == [offered]
