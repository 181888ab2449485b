"""Every Python name of a release still imports and takes its arguments.

`released.txt` lists them: `module:name`, and for a function its parameters, with `=` after those
that have a default and `*` before those that go by keyword only. A Struct has its fields, and a
command has `?`, since its flags are tested by running it.
"""

import re
from inspect import isfunction, signature
from pathlib import Path
from pkgutil import resolve_name

import pytest

from xds import _released

ROOT = Path(__file__).parents[1]
RELEASED = [line.split() for line in (ROOT / "tests/released.txt").read_text().splitlines()]


def todays_names(function):
    module = _released.PARAMETERS.get(function.__module__, {})
    return module.get(function.__qualname__, {})


def takes(function, parameters):
    """The shortest old call, and the full one by position and by name."""
    renamed = todays_names(function)
    names = {each: renamed.get(each.strip("*="), each.strip("*=")) for each in parameters}
    positional = [each for each in parameters if not each.startswith("*")]
    keywords = {names[each]: None for each in parameters if each.startswith("*")}
    required = {names[each]: None for each in parameters if not each.endswith("=")}
    try:
        signature(function).bind(**required)
        signature(function).bind(*positional, **keywords)
        signature(function).bind(**dict.fromkeys(names.values()))
    except TypeError:
        return False
    now = list(signature(function).parameters)
    return now[: len(positional)] == [names[each] for each in positional]


def test_every_released_name_imports_and_takes_its_arguments():
    broken = []
    for name, *parameters in RELEASED:
        try:
            found = resolve_name(name)
        except (ImportError, AttributeError):
            broken.append(f"{name} is gone")
            continue
        if isfunction(found) and parameters != ["?"] and not takes(found, parameters):
            broken.append(f"{name} refuses {parameters}")
        elif isinstance(found, type) and parameters:
            fields = (
                list(found.__struct_fields__) if "constructor" not in vars(found) else parameters
            )
            if [field for field in parameters if field not in fields]:
                broken.append(f"{name} lacks one of {parameters}")
    assert broken == []


def test_an_old_module_is_the_new_one():
    import xds.reconcile.graph

    import xds.graph.graph

    assert xds.reconcile.graph is xds.graph.graph


def test_old_keywords_and_attributes_reach_the_new_ones():
    from xds.model.tally import Tally

    from xds.model.limits import Limits
    from xds.server.connection import Shared

    tally = Tally()
    shared = Shared(cache=None, limits=Limits(), tally=tally, changed_at=float)
    assert shared.tally is shared.counters is tally


def test_a_fault_is_made_and_read_as_before():
    from xds.translate.gateway.faults import Fault

    from xds.model.ref import Ref

    fault = Fault("spec.port", message="is taken", condition="Accepted", reason="Conflicted")
    assert isinstance(fault, Fault)
    assert (str(fault), fault.message) == ("spec.port: is taken", "is taken")
    problem = fault.problem(Ref("Gateway", "shop", "edge"))
    assert f"{problem.severity}: {problem}" == "error: Gateway shop/edge: spec.port: is taken"


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ImportError):
        from xds.model.limits import Refusals  # noqa: F401


def test_nothing_else_in_the_project_uses_an_old_module():
    old = re.compile(rf"\b({'|'.join(map(re.escape, _released.MODULES))})\b")
    folders = ("xds", "tests", "e2e", "bench", "deploy")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    users = {file.name for file in files if old.search(file.read_text())}
    assert users == {"_released.py", "test_released.py"}
