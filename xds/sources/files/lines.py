"""The line of a field. Worked out only when there is a problem to report.

It follows the parser's events: a composed tree takes sixty times the memory of a dense document.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from xds.sources.files.trees import Loader

_STEP_END = re.compile(r"(?=[.\[])|$")
_OPENING = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_CLOSING = (yaml.MappingEndEvent, yaml.SequenceEndEvent)

# Paths that lead through a node, each with what is left of it there.
_Wanted = list[tuple[str, str]]


class Lines:
    def __init__(self, text: str, paths: Iterable[str] = ()) -> None:
        """Finds the lines of `paths` in one pass over text that was read within the limits."""
        self._text = text
        self._found: dict[str, int] = {}
        if paths := set(paths):
            self._find(paths)

    def of(self, path: str) -> int:
        """The line of a field, from 0. For an absent field, that of its nearest parent."""
        if path not in self._found:
            self._find({path})
        return self._found[path]

    def _find(self, paths: set[str]) -> None:
        self._found.update(dict.fromkeys(paths, 0))
        events = yaml.parse(self._text, Loader)
        with suppress(yaml.YAMLError):  # the rare JSON that is not YAML
            if root := next((each for each in events if isinstance(each, yaml.NodeEvent)), None):
                wanted = [(path, path) for path in paths]
                self._mark(wanted, root)
                self._descend(events, root, wanted)

    def _mark(self, wanted: _Wanted, event: Any) -> None:
        for path, _ in wanted:
            self._found[path] = event.start_mark.line

    def _descend(self, events: Iterator[Any], start: Any, wanted: _Wanted) -> None:
        """Takes the events of one node, of which `start` is the first."""
        if not isinstance(start, _OPENING):
            return
        steps = _first_steps(wanted)
        for index, event in enumerate(events):
            if isinstance(event, _CLOSING):
                return
            if isinstance(start, yaml.SequenceStartEvent):
                below, value = steps.get(f"[{index}]", []) if steps else [], event
            else:
                self._descend(events, event, [])
                key, value = getattr(event, "value", ""), next(events)
                below = [*steps.get(key, ()), *steps.get(f"[{key}]", ())] if steps else []
            self._mark(below, event)
            self._descend(events, value, below)


def _first_steps(wanted: _Wanted) -> dict[str, _Wanted]:
    """Groups field paths by their first key or index.

    A key may have dots in it, so each place where a step could end is tried.
    """
    steps: defaultdict[str, _Wanted] = defaultdict(list)
    for path, rest in wanted:
        rest = rest.lstrip(".")
        for end in _STEP_END.finditer(rest, 1):
            steps[rest[: end.start()]].append((path, rest[end.start() :]))
    steps.pop("", None)
    return steps
