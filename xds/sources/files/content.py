"""The objects in one file, and its problems."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from xds.kube.decode.damage import GUARD_KINDS
from xds.kube.decode.parse import parse
from xds.kube.meta import Object
from xds.kube.spelling import quoted
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.files.limits import (
    MAX_ALIASED_VALUES,
    MAX_PROBLEMS,
    TOO_ALIASED,
    TOO_DENSE,
    TOO_WRONG,
    PastLimit,
    Unreadable,
)
from xds.sources.files.lines import Lines
from xds.sources.files.text import decode, documents
from xds.sources.files.trees import Tree, is_dense, json_tree, yaml_tree

_GAP = re.compile(r"(?:\s+|---(?=\s)|#.*)*+")
_BEGINNING = 1 << 16
# Where a guard has one of these twice, the one that is dropped may name another target.
_GUARDING_KEYS = (
    *("targetRefs", "targetRef", "targetSelectors", "kind", "name", "namespace"),
    *("sources", "allow", "deny"),
)


@dataclass(frozen=True, slots=True)
class Document:
    """One parsed YAML document, which stays valid when the rest of its file is edited."""

    text: str
    objects: tuple[tuple[str, Object], ...]  # each after its path, such as items[2]
    problems: tuple[tuple[int, Problem], ...]  # each after its line, from 0
    aliased: int


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object, and where it was written."""

    value: Object
    file: str
    lines_before: int
    document: str
    path: str

    @property
    def ref(self) -> Ref:
        return self.value.ref

    def origin(self, lines: Lines, field: str = "") -> str:
        return f"{self.file}:{self.lines_before + lines.of(f'{self.path}.{field}') + 1}"


@dataclass
class Content:
    manifests: list[Manifest] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    documents: dict[str, Document] = field(default_factory=dict)  # by their text
    blank: bool = False
    allowance: int = MAX_ALIASED_VALUES  # what aliases may still add

    @classmethod
    def unreadable(cls, file: str, cause: str) -> "Content":
        return cls(problems=[Problem(cause, origin=file)])

    def refuse(self, origin: str, cause: str) -> None:
        self.problems.append(Problem(cause, origin=origin))

    def add(self, file: str, lines_before: int, document: Document) -> None:
        self.allowance -= document.aliased
        if self.allowance < 0:
            raise PastLimit(TOO_ALIASED)
        self.documents[document.text] = document
        for path, value in document.objects:
            self.manifests.append(Manifest(value, file, lines_before, document.text, path))
        for line, problem in document.problems:
            self.problems.append(replace(problem, origin=f"{file}:{lines_before + line + 1}"))


def read_content(file: str, data: bytes, known: Mapping[str, Document]) -> Content:
    """Parses a file's bytes, and reuses the `known` documents whose text is unchanged."""
    content = Content()
    try:
        text = decode(data)
    except Unreadable as error:
        content.refuse(f"{file}:{error.line + 1}", error.cause)
        return content
    content.blank = not text or text.isspace()
    for before, piece in documents(text):
        try:
            same = known.get(piece) or content.documents.get(piece)
            found = [(0, same)] if same else _read(file, piece, content.allowance)
            for line, document in found:
                content.add(file, before + line, document)
                if len(content.problems) > MAX_PROBLEMS:
                    raise PastLimit(TOO_WRONG)
        except Unreadable as error:
            origin = f"{file}:{before + error.line + 1}"
            too_wrong = len(content.problems) >= MAX_PROBLEMS
            del content.problems[MAX_PROBLEMS:]
            content.refuse(origin, TOO_WRONG if too_wrong else error.cause)
            if too_wrong or isinstance(error, PastLimit):
                break
    return content


def _read(file: str, text: str, alias_allowance: int) -> Iterator[tuple[int, Document]]:
    """Parses one YAML document, or JSON values one after another, as jq writes them."""
    start = line = 0
    # Of JSON that is too dense only the beginning is read, in case that shows a plainer cause.
    dense = (gap := _GAP.match(text)) and text.startswith(("{", "["), gap.end()) and is_dense(text)
    text = text[:_BEGINNING] if dense else text
    try:
        while (gap := _GAP.match(text, start)) and gap.end() < len(text):
            tree, end = json_tree(text, gap.end())
            yield line, _document(text[start:end], tree)
            line += text.count("\n", start, end)
            start = end
    except json.JSONDecodeError as error:
        if dense:
            raise PastLimit(TOO_DENSE) from None
        not_json = Unreadable(f"is not valid JSON: {error.msg}", error.lineno - 1)
        if start:
            raise not_json from None
        try:
            tree = yaml_tree(text, alias_allowance)
        except PastLimit:
            raise
        except Unreadable as not_yaml:
            is_json = file.lower().endswith(".json") and not text.startswith("```")
            raise (not_json if is_json else not_yaml) from None
        yield 0, _document(text, tree)
    if dense:
        raise PastLimit(TOO_DENSE)


def _document(text: str, tree: Tree) -> Document:
    objects = []
    found: list[tuple[str, Problem]] = []
    for path, raw in _items(tree.value, ""):
        parsed = parse(raw)
        found += [(path, problem) for problem in parsed.problems]
        if parsed.value:
            objects.append((path, parsed.value))
        if len(found) > MAX_PROBLEMS:
            break
    lines = Lines(text, [f"{path}.{each.field}" for path, each in found])
    problems = [(lines.of(f"{path}.{problem.field}"), problem) for path, problem in found]
    for line, key in tree.repeated if objects else ():
        cause = f"the key {quoted(key)} comes twice"
        if key in _GUARDING_KEYS and any(type(value) in GUARD_KINDS for _, value in objects):
            raise Unreadable(f"{cause}, and the first one may guard something", line)
        cause += ", and the last one is used"
        problems.append((line, Problem(cause, objects[0][1].ref, severity=Severity.WARNING)))
    problems.sort(key=lambda entry: entry[0])
    return Document(text, tuple(objects), tuple(problems), tree.aliased)


def _items(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Opens lists. The items of a typed one, such as a ServiceList, take their kind from it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _items(item, f"{path}[{index}]")
    elif isinstance(value, dict) and _is_list(value):
        kind = value["kind"].removesuffix("List")
        inherited = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
        for index, item in enumerate(value["items"] or ()):
            typed = inherited | item if isinstance(item, dict) else item
            yield from _items(typed, f"{path}.items[{index}]")
    elif value is not None:
        yield path, value


def _is_list(value: dict[str, object]) -> bool:
    kind = value.get("kind")
    has_items = "items" in value and isinstance(value["items"], list | None)
    return isinstance(kind, str) and kind.endswith("List") and has_items
