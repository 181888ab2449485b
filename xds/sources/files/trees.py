"""From the text of a document to builtins, within limits.

YAML is built from the parser's events and not by `yaml.load`, which turns the zone 010 into 8
before the field is known, drops a repeated key in silence, and limits neither size nor aliases.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from io import StringIO
from itertools import islice
from typing import Any

import yaml

from xds.kube.decode.scalars import Bare, unquoted
from xds.kube.spelling import quoted
from xds.sources.files.limits import (
    CHARACTERS_PER_COLLECTION,
    MAX_COLLECTIONS,
    MAX_DEPTH,
    MAX_ENTRIES,
    MAX_PROBLEMS,
    TOO_ALIASED,
    TOO_DEEP,
    TOO_DENSE,
    TOO_LONG,
    PastLimit,
    Unreadable,
)

Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_NO_KEY = object()
# Keys and short values repeat, and so can share their memory.
_SHARED_LENGTH, _SHARED_TEXTS = 32, 1 << 14
_JSON = json.JSONDecoder(
    parse_int=lru_cache(_SHARED_TEXTS)(Bare),
    parse_float=lru_cache(_SHARED_TEXTS)(Bare),
    parse_constant=Bare,
)


@dataclass
class Tree:
    value: object = None
    aliased: int = 0  # how many values its aliases added
    repeated: list[tuple[int, str]] = field(default_factory=list)  # line and key


@dataclass(slots=True)
class _Open:
    """A mapping or list that has begun and not ended."""

    value: Any
    anchor: str | None
    size_before: int
    height: int = 1
    key: Any = _NO_KEY
    key_line: int = 0
    merged: set[str] = field(default_factory=set)  # keys that came from << and may be overridden


def is_dense(text: str) -> bool:
    """Whether JSON has too many objects and arrays to decode, which builds them all at once."""
    return text.count("{") + text.count("[") > _collections_allowed(text)


def _collections_allowed(text: str) -> int:
    return MAX_ENTRIES + min(len(text) // CHARACTERS_PER_COLLECTION, MAX_COLLECTIONS)


def json_tree(text: str, start: int) -> tuple[Tree, int]:
    """The JSON object or array that starts there, and where it ends."""
    if text[start] not in "{[":
        raise json.JSONDecodeError("Expecting an object", text, start)
    try:
        value, end = _JSON.raw_decode(text, start)
    except RecursionError:
        raise PastLimit(TOO_DEEP) from None
    level = [value]
    for _ in range(MAX_DEPTH):
        if max(map(len, level)) > MAX_ENTRIES:
            raise PastLimit(TOO_LONG)
        children = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in children for item in items if type(item) in (dict, list)]
        if not level:
            return Tree(value), end
    raise PastLimit(TOO_DEEP)


def yaml_tree(text: str, alias_allowance: int) -> Tree:
    builder = _Builder(alias_allowance, _collections_allowed(text))
    try:
        for event in yaml.parse(text, Loader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise Unreadable(f"is not valid YAML: {error.reason}", line) from None
    except UnicodeError:
        raise Unreadable("is not valid YAML: a tag is not valid Unicode") from None
    return builder.tree


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    count = text.rstrip().count("\n") + 1
    line = error.problem_mark.line if error.problem_mark else 0
    # An unclosed quote or bracket shows only at the end, far from where it was opened.
    if error.context_mark and (line >= count or "simple key" in (error.context or "")):
        line = error.context_mark.line
    line = min(line, count - 1)
    lines = dict(islice(enumerate(StringIO(text)), max(line - 1, 0), line + 1))
    cause = " ".join(part for part in (error.problem, error.context) if part)
    if "maximum nesting depth" in cause:  # libyaml looks ahead, and met its own limit first
        return PastLimit(TOO_DEEP, line)
    if lines[line].lstrip(" ").startswith("\t"):
        cause = "a tab is used to indent; use spaces"
    elif lines[line].startswith("```"):
        cause = "a Markdown fence was copied with it; remove the lines of backticks"
    elif pasted := [n for n in (max(line - 1, 0), line) if "\N{NO-BREAK SPACE}" in lines[n]]:
        line, cause = pasted[0], "it has a no-break space, as pasted text may; use a plain space"
    return Unreadable(f"is not valid YAML: {cause}", line)


class _Builder:
    def __init__(self, alias_allowance: int, collections: int) -> None:
        self.tree = Tree()
        self._allowance = alias_allowance
        self._collections_left = collections
        self._texts: dict[tuple[str, bool], object] = {}
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[object, int, int]] = {}  # value, size, height
        self._size = 0
        self._documents = 0

    def take(self, event: Any) -> None:
        sort = type(event)
        if sort is yaml.ScalarEvent:
            self._scalar(event)
        elif sort is yaml.MappingStartEvent or sort is yaml.SequenceStartEvent:
            if len(self._open) == MAX_DEPTH:
                raise PastLimit(TOO_DEEP, event.start_mark.line)
            self._collections_left -= 1
            if self._collections_left < 0:
                raise PastLimit(TOO_DENSE, event.start_mark.line)
            empty: object = {} if sort is yaml.MappingStartEvent else []
            self._open.append(_Open(empty, event.anchor, self._size))
            self._size += 1
        elif sort is yaml.MappingEndEvent or sort is yaml.SequenceEndEvent:
            done = self._open.pop()
            if done.anchor:
                self._anchors[done.anchor] = done.value, self._size - done.size_before, done.height
            self._add(done.value, done.height, event)
        elif sort is yaml.AliasEvent:
            self._alias(event)
        elif sort is yaml.DocumentStartEvent:
            self._documents += 1
            if self._documents > 1:
                raise Unreadable("a document must start with a line of ---", event.start_mark.line)

    def _scalar(self, event: Any) -> None:
        value = text = event.value
        is_key = self._open and self._open[-1].key is _NO_KEY and type(self._open[-1].value) is dict
        plain = not is_key and not event.style and event.tag != "tag:yaml.org,2002:str"
        if (text, plain) in self._texts:
            value = self._texts[text, plain]
        else:
            if plain:
                value = None if text in _NULLS else unquoted(text)
            if len(text) <= _SHARED_LENGTH and len(self._texts) < _SHARED_TEXTS:
                self._texts[text, plain] = value
        size = 1 + len(text) // 64
        self._size += size
        if event.anchor:
            self._anchors[event.anchor] = value, size, 0
        self._add(value, 0, event)

    def _alias(self, event: Any) -> None:
        line = event.start_mark.line
        if event.anchor not in self._anchors:
            raise Unreadable(f"the alias {quoted(event.anchor)} has no finished anchor", line)
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self.tree.aliased += size
        if self.tree.aliased > self._allowance:
            raise PastLimit(TOO_ALIASED, line)
        if len(self._open) + height > MAX_DEPTH:
            raise PastLimit(TOO_DEEP, line)
        self._add(value, height, event)

    def _add(self, value: object, height: int, event: Any) -> None:
        if not self._open:
            self.tree.value = value
            return
        parent = self._open[-1]
        if len(parent.value) == MAX_ENTRIES:
            raise PastLimit(TOO_LONG, event.start_mark.line)
        if height >= parent.height:
            parent.height = height + 1
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is not _NO_KEY:
            self._set(parent, value)
            parent.key = _NO_KEY
        elif isinstance(value, str):
            parent.key, parent.key_line = value, event.start_mark.line
        else:
            cause = "a key must be text; if this is a template, render it first"
            raise Unreadable(cause, event.start_mark.line)

    def _set(self, mapping: _Open, value: object) -> None:
        key, entries = mapping.key, mapping.value
        if key == "<<":
            self._merge(mapping, value)
            return
        if key in entries and key not in mapping.merged:
            if len(self._open) == 1:
                cause = f"the key {quoted(key)} comes twice; is a line of --- missing?"
                raise Unreadable(cause, mapping.key_line)
            if len(self.tree.repeated) <= MAX_PROBLEMS and entries[key] != value:
                self.tree.repeated.append((mapping.key_line, key))
        entries[key] = value

    def _merge(self, mapping: _Open, value: object) -> None:
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Unreadable("<< takes a mapping or a list of them", mapping.key_line)
            new = {key: item for key, item in source.items() if key not in mapping.value}
            mapping.value.update(new)
            mapping.merged.update(new)
