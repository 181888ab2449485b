import json
import os
from pathlib import Path

import pytest
import yaml

from tests.support.manifests import parse_problems
from tests.support.objects import service, to_yaml
from xds.sources.files import Catalog

CLEAN = (Path(__file__).parents[2] / "examples/failover.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(CLEAN))
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, labels: {a: 1, a: 2}}\n"
BOOKKEEPING = {
    "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {'k:{"port":80}': {".": {}}}}}],
    "resourceVersion": "12",
    "creationTimestamp": None,
}
TYPED_LISTS = [
    {
        "apiVersion": each["apiVersion"],
        "kind": each["kind"] + "List",
        "items": [{key: each[key] for key in each.keys() - {"apiVersion", "kind"}}],
    }
    for each in OBJECTS
]
SAVED = {
    "bom.yaml": CLEAN.encode("utf-8-sig"),
    "crlf.yaml": CLEAN.replace("\n", "\r\n"),
    "cr.yaml": CLEAN.replace("\n", "\r"),
    "powershell.yaml": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "powershell.json": json.dumps(LIST, indent=4).encode("utf-16"),
    "utf-16-be.yaml": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16-without-mark.yaml": CLEAN.encode("utf-16-le"),
    "utf-32.yaml": CLEAN.encode("utf-32"),
    "joined-with-cat.yaml": CLEAN.replace("---\n", "\ufeff---\n\ufeff"),
    "UPPER.YAML": CLEAN,
    "short.Yml": CLEAN,
    "list.yaml": yaml.safe_dump(LIST),
    "empty-list.yaml": CLEAN + "---\n{apiVersion: v1, kind: List, items: null}",
    "typed-lists.yaml": yaml.safe_dump_all(TYPED_LISTS),
    "tabs.json": json.dumps(LIST | {"note": "\U0001f600"}, indent="\t"),
    "array.json": json.dumps(OBJECTS),
    "one-after-another.json": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "flow-style.yaml": yaml.safe_dump_all(OBJECTS, default_flow_style=True),
    "helm.yaml": f"---\n# Source: a.yaml\n\n---\n{DEPLOYMENT}--- # b\n{CLEAN}---\n---\nnull\n---",
    "explicit.yaml": yaml.safe_dump_all(OBJECTS, explicit_end=True, version=(1, 1)),
    "managed-fields.yaml": yaml.safe_dump_all(
        each | {"metadata": each["metadata"] | BOOKKEEPING} for each in OBJECTS
    ),
    "twice.yaml": f"{CLEAN}---\n{CLEAN}",
}


def read(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    catalog = Catalog.of([directory])
    changes, problems = catalog.changes(), catalog.problems()
    return changes, [str(problem).replace(f"{directory}/", "") for problem in problems]


@pytest.mark.parametrize("name", SAVED)
def test_gives_what_a_clean_file_gives(tmp_path, name):
    clean, _ = read(tmp_path / "clean", {"clean.yaml": CLEAN})
    assert len(clean) == len(OBJECTS)
    assert read(tmp_path / "saved", {name: SAVED[name]}) == (clean, [])


def test_anchors_and_merge_keys_are_expanded(tmp_path):
    text = """
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec:
      ports:
      - &http {name: http, port: 80, appProtocol: h2c}
      - {<<: *http, name: other, port: 81}
    """
    [change], problems = read(tmp_path, {"a.yaml": text})
    ports = [(port.name, port.port, port.app_protocol) for port in change.value.spec.ports]
    assert (ports, problems) == ([("http", 80, "h2c"), ("other", 81, "h2c")], [])


def test_scratch_files_and_link_loops_in_a_directory_are_passed_over(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.yaml").symlink_to("self.yaml")
    os.mkfifo(tmp_path / "pipe.yaml")
    junk = dict.fromkeys([".a.yaml.swp", "a.yaml~", ".#a.yaml", ".git/b.yaml", "README.md"], "{")
    changes, problems = read(tmp_path, {"deep/er/a.yaml": to_yaml(service("web")), **junk})
    assert ([change.key for change in changes], problems) == ([("shop", "web")], [])


def test_of_two_objects_with_one_name_the_later_is_used_and_both_are_named(tmp_path):
    files = {
        "a.yaml": to_yaml(service("other"), service("web", type="NodePort")),
        "b.yaml": to_yaml(service("web", type="LoadBalancer")),
    }
    changes, problems = read(tmp_path, files)
    assert changes[-1].value.spec.type == "LoadBalancer"
    assert problems == ["a.yaml:12: Service shop/web: is replaced by another at b.yaml:1"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: 1\n---\nb:\n\tc: 1\n", 4, "a tab is used to indent"),
        ("a: 1\nb: 'open\nc: 1\n", 2, "while scanning a quoted scalar"),
        ("a:\n  b: 1\n c: 2\n", 3, "did not find expected key"),
        ("a: 1\nb\nc: 1\n", 2, "could not find expected ':'"),
        ("kind: Service\nspec: {}\nkind: Node\n", 3, "is a line of --- missing?"),
        ("metadata:\n  name: {{ .Values.name }}\n", 2, "render it first"),
        ("```yaml\na: 1\n```\n", 1, "a Markdown fence"),
        ("#\na:\u00a01\nb: 2\n", 2, "a no-break space"),
        ('{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "\\ud800"}}', 1, "Unicode"),
        ("a: !%ed%a0%80 b\n", 1, "is not valid YAML"),
        ("a: 1\nb: *nowhere\n", 2, "the alias 'nowhere'"),
        ("a: &a [*a]\n", 1, "the alias 'a'"),
        ("a: é\nb: \x00\n", 2, "control characters"),
        ("error: You must be logged in\n", 1, "not a Kubernetes object"),
        ("\nhello\n", 2, "expected a Kubernetes object"),
    ],
)
def test_text_that_cannot_be_read_is_named_with_line_and_cause(text, line, cause):
    problem = parse_problems(text)[-1]
    assert problem.startswith(f"test.yaml:{line}: ")
    assert cause in problem


def test_broken_json_and_a_wrong_encoding_are_named_with_line_and_cause(tmp_path):
    files = {"a.json": '{\n "a": 1\n "b": 2\n}', "b.yaml": "a: 1\n# café\n".encode("cp1252")}
    assert read(tmp_path, files)[1] == [
        "a.json:3: is not valid JSON: Expecting ',' delimiter",
        "b.yaml:2: is not valid UTF-8; save it as UTF-8",
    ]


def test_a_problem_inside_a_json_list_has_its_line(tmp_path):
    text = json.dumps(LIST | {"items": [service("a"), service("b", ports=[{"port": 0}])]}, indent=1)
    line = 1 + [each.strip() for each in text.splitlines()].index('"port": 0')
    changes, problems = read(tmp_path, {"a.json": text})
    assert [change.key for change in changes] == [("shop", "a")]
    assert problems == [
        f"a.json:{line}: Service shop/b: spec.ports[0].port: must be at least 1, not 0"
    ]
