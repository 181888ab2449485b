"""The reference and architecture pages stay in step with the code."""

import re
import tomllib
from pathlib import Path

from msgspec.structs import fields
from typer.main import get_command

from xds.cli import application
from xds.kube.kinds import KINDS
from xds.kube.policy import LocalityPolicySpec

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def test_every_command_serve_flag_kind_and_policy_field_is_in_the_reference():
    commands = get_command(application()).commands
    names = [*commands, *(flag for option in commands["serve"].params for flag in option.opts)]
    names += [field.encode_name for field in fields(LocalityPolicySpec)]
    assert [name for name in names if not re.search(rf"`{name}[ .`]", REFERENCE)] == []
    assert [kind.KIND.name for kind in KINDS if kind.KIND.name not in REFERENCE] == []


def test_the_architecture_page_lists_the_layers_that_are_enforced():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [layer for each in contracts["contracts"] for layer in each.get("layers", ())]
    # The shared modules at the bottom of `translate`, joined by colons, are no package.
    enforced = [name for layer in layers if ":" not in layer for name in layer.split(" | ")]
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == enforced
