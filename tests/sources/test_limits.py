import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.effort import examples
from tests.support.objects import endpoint, endpoint_slice, service, to_yaml
from tests.support.server import ZONEWISE
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.decode.parse import parse, parse_json
from xds.kube.kinds import KINDS
from xds.sources.files.content import read_content
from xds.sources.files.limits import MAX_DEPTH, MAX_FILE_BYTES
from xds.status.lint import lint
from xds.status.problems import all_problems

EXAMPLES = [path.read_bytes() for path in sorted(Path(__file__).parents[2].glob("examples/*.yaml"))]
OBJECTS = [each for data in EXAMPLES for each in yaml.safe_load_all(data) if "kind" in each]


def laughs(levels):
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels)]
    return "\n".join(lines) + "\n"


@pytest.mark.slow
def test_files_past_a_limit_are_refused_under_a_cap_and_the_rest_is_read(tmp_path):
    chain = "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500))
    refused = {
        "flow.yaml": ("a: " + "[" * 5_000_000, "nested deeper than the limit of 100"),
        "block.yaml": ("- " * 1_000_000 + "a", "nested deeper than the limit of 100"),
        "deep.json": ('{"a":' * 1_000_000, "nested deeper than the limit of 100"),
        "chain.yaml": ("a0: &a0 []\n" + chain, "nested deeper than the limit of 100"),
        "laughs.yaml": (laughs(30), "aliases expand past the limit of 1,000,000"),
        "many-laughs.yaml": (f"{laughs(5)}---\n" * 10_000, "aliases expand past the limit"),
        "long-text.yaml": (f"a: &a {'x' * 10**6}\nb: [{'*a,' * 10**5}]", "aliases expand past"),
        "noise.yaml": ("a\n---\n" * 1_000_000, "has more than 1000 problems"),
        "noise.json": ("[1]" * 2_000_000, "has more than 1000 problems"),
        "zeros.yaml": (to_yaml(service("z", ports=[0] * 5000)), "has more than 100 problems"),
        "flat.yaml": ("- 1\n" * 2**21, "more entries than the limit of 250,000"),
        "flat.json": (f"[{'1,' * 2**22}1]", "more entries than the limit of 250,000"),
        "dense.yaml": ("a:\n" + f"- [{'{},' * 999}]\n" * 500, "more lists and mappings than"),
        "dense.json": (f"[{'[{},{}],' * 2**20}1]", "more lists and mappings than the limit"),
        "huge.yaml": ("", "is larger than the limit of 256 MiB"),
    }
    for name, (text, _) in refused.items():
        (tmp_path / name).write_text(text)
    with (tmp_path / "huge.yaml").open("wb") as sparse:
        sparse.truncate(100 * MAX_FILE_BYTES)
    (tmp_path / "good.yaml").write_text(to_yaml(service("web")))

    result = subprocess.run(
        ["prlimit", f"--data={400 * 2**20}", "--cpu=20", *ZONEWISE, "check", "-f", tmp_path],
        capture_output=True,
        text=True,
    )

    assert (result.returncode, result.stderr) == (1, "")
    lines = result.stdout.splitlines()
    for name, (_, cause) in refused.items():
        assert any(f"/{name}:" in line and cause in line for line in lines), name
    assert lines[-1].startswith("1 object read")


@pytest.mark.parametrize("style", ["yaml", "json"])
def test_nesting_up_to_the_limit_is_read(style):
    def problems(depth):
        deep = "[" * (depth - 1) + "]" * (depth - 1)
        text = json.dumps(service("web"))[:-1] + f', "extra": {deep}}}'
        return read_content("a", (text if style == "json" else f"#\n{text}").encode(), {}).problems

    assert not problems(MAX_DEPTH)
    assert problems(MAX_DEPTH + 1)


def cost(data):
    """Function calls stand in for time, since they do not depend on the machine."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        assert read_content("a.yaml", data, {}).manifests
        return calls, tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def pods(count):
    return [endpoint(f"10.0.{n // 250}.{n % 250}", "zone-a", ready=True) for n in range(count)]


@pytest.mark.parametrize(
    "grown",
    [
        lambda n: to_yaml(*(service(f"s{i}") for i in range(n))),
        lambda n: to_yaml(endpoint_slice("web", pods(n))),
        lambda n: json.dumps([service("a"), *(service("b", type=[]) for _ in range(n))], indent=1),
    ],
    ids=["documents", "endpoints", "problems"],
)
@pytest.mark.slow
def test_ten_times_the_input_costs_ten_times_the_work_and_memory(grown):
    cost(grown(1).encode())
    small, large = cost(grown(30).encode()), cost(grown(300).encode())
    assert large[0] < 12 * small[0]
    assert large[1] < 20 * small[1]


def survives_checking(values):
    graph = Graph(None, [Change(type(value), value.key, value) for value in values])
    return all(p.cause for p in (*graph.derive(all_problems), *graph.derive(lint)))


SPLINTERS = [b"\n", b"\t", b": ", b"- ", b"&a ", b"*a", b"<<: ", b"!!", b"? ", b"\n---", b"\\ud800"]
SPLINTERS += [b"\xff\xfe", b"\x00", b"null", b"%YAML 9", *(bytes([c]) for c in b"[]{}\"'|#,0")]
EDIT = st.tuples(
    st.integers(0, 2000), st.integers(0, 30), st.sampled_from(SPLINTERS) | st.binary(max_size=4)
)


@settings(max_examples=examples(200))
@given(st.sampled_from([*EXAMPLES, json.dumps(OBJECTS[:4]).encode()]), st.lists(EDIT, max_size=5))
def test_damaged_bytes_give_objects_or_problems_with_a_line(data, edits):
    for at, removed, added in edits:
        data = data[:at] + added + data[at + removed :]
    content = read_content("a.yaml", data, {})
    assert all(int(p.origin.removeprefix("a.yaml:")) >= 1 and p.cause for p in content.problems)
    assert survives_checking(manifest.value for manifest in content.manifests)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=3,
)


def damaged(value, steps, replacement):
    if not (steps and value and isinstance(value, dict | list)):
        return replacement
    key = list(value if isinstance(value, dict) else range(len(value)))[steps[0] % len(value)]
    copy = value.copy()
    copy[key] = damaged(value[key], steps[1:], replacement)
    return copy


@settings(max_examples=examples(200))
@given(st.sampled_from(OBJECTS), st.lists(st.integers(0, 9), min_size=1, max_size=6), ANYTHING)
def test_a_damaged_object_gives_a_value_or_an_error(original, steps, replacement):
    raw = damaged(original, steps, replacement)
    for parsed in (parse_json(kind, json.dumps(raw).encode()) for kind in KINDS):
        errors = [problem for problem in parsed.problems if problem.severity == "error"]
        assert (parsed.value is None) == bool(errors)
    assert survives_checking(filter(None, [parse(raw).value]))
