"""Loads the manifests, runs the commands and follows the links that the manual shows."""

import re
import shlex
from contextlib import chdir
from pathlib import Path
from textwrap import dedent

import pytest
import typer
import yaml
from typer.testing import CliRunner

from tests.support.manifests import changes_of
from tests.support.server import Server
from xds.cli import application

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[a-z]*/README.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?P<piped>.*\| *)?(?:\w+=\S+ )*(?:uv run )?zonewise (?P<rest>[^|>&;]*)")

RUNNABLE = ("serve", "explain", "plan", "check", "bootstrap")
# These need a cluster, another server, certificates or a shell.
NEEDS_MORE = re.compile(r"--kubernetes|^explain .*--server|--tls-|--peers|--hook|\$")


def blocks(*languages):
    for page in PAGES:
        text = page.read_text()
        for match in FENCE.finditer(text):
            if match[2] in languages:
                line = text.count("\n", 0, match.start()) + 1
                yield f"{page.relative_to(ROOT)}:{line}", dedent(match[3])


def commands():
    for place, text in blocks("sh", "bash", "shell", "console"):
        for line in text.replace("\\\n", " ").splitlines():
            if match := COMMAND.match(line):
                words = shlex.split(match["rest"], comments=True)
                needs_more = match["piped"] or NEEDS_MORE.search(match["rest"])
                yield pytest.param(words, words[0] in RUNNABLE and not needs_more, id=place)


def test_the_manual_has_manifests_and_commands_to_try():
    assert sum("apiVersion" in text for _, text in blocks("yaml")) >= 3
    assert {case.values[0][0] for case in commands() if case.values[1]} == set(RUNNABLE)


@pytest.mark.parametrize("text", [pytest.param(text, id=at) for at, text in blocks("yaml")])
def test_a_manifest_loads(text):
    documents = list(yaml.safe_load_all(text))
    assert any(documents)
    manifests = [each for each in documents if isinstance(each, dict) and "apiVersion" in each]
    changes_of(yaml.safe_dump_all(manifests))


@pytest.mark.parametrize(("words", "runnable"), list(commands()))
def test_a_command_runs(tmp_path, words, runnable):
    name, *arguments = words
    app = application(name)
    command = root = typer.main.get_command(app)
    flags = words
    if not name.startswith("-"):
        command, flags = root.commands[name], arguments
    known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
    assert {word.partition("=")[0] for word in flags if re.match("--?[a-z]", word)} <= known
    if not runnable:
        return

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if name == "serve":
        # The last of a repeated flag wins, which keeps it on free loopback ports.
        flags = [*arguments, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0"]
        with Server(tmp_path, flags=flags, cwd=tmp_path) as server:
            assert not re.search("WARNING|ERROR", server.log)
    else:
        with chdir(tmp_path):
            result = CliRunner().invoke(app, words)
        assert result.exit_code == 0, result.output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    dead = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    assert not dead
