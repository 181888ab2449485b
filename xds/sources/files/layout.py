"""Which files the given paths stand for, and which directories show when that changes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

STDIN = "-"

_EXTENSIONS = (".yaml", ".yml", ".json")
_MAX_LINKS = 40  # as in Linux


@dataclass
class Layout:
    files: dict[str, str] = field(default_factory=dict)  # real path to name
    streams: set[str] = field(default_factory=set)  # can be read only once
    failures: dict[str, str] = field(default_factory=dict)  # name to cause
    listed: set[str] = field(default_factory=set)  # real directories whose files are read
    junctions: set[str] = field(default_factory=set)  # links and directories that lead to files

    @cached_property
    def watched(self) -> set[str]:
        return self.listed | {os.path.dirname(path) for path in (*self.junctions, *self.files)}

    def is_out_of_reach(self, name: str) -> bool:
        """Whether a file is under a given path that is missing, and so is not withdrawn."""
        return any(is_under(name, top) for top in self.failures)

    def is_altered_by(self, path: str) -> bool:
        """Whether an event at this real path may have changed which files there are."""
        if path in self.files:
            return os.path.islink(path) or not os.path.isfile(path)
        if path in self.junctions or path in self.watched:
            return True
        directory, name = os.path.split(path)
        if directory not in self.listed or name.startswith("."):
            return False
        return _is_manifest(name) or os.path.isdir(path)


def scan(paths: Sequence[str]) -> Layout:
    layout = Layout()
    for path in paths:
        if path == STDIN:
            layout.streams.add(path)
        elif os.path.isdir(path):
            _list(layout, path, _follow(layout, path))
        elif os.path.isfile(path):
            layout.files.setdefault(_follow(layout, path), path)
        elif os.path.exists(path):
            layout.streams.add(path)
        else:
            layout.junctions.add(_follow(layout, path))
            layout.failures[path] = "no such file or directory"
    return layout


def is_under(name: str, top: str) -> bool:
    return name == top or name.startswith(os.path.join(top, ""))


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def _list(layout: Layout, name: str, real: str) -> None:
    if real in layout.listed:
        return
    layout.junctions.add(real)
    try:
        with os.scandir(real) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        layout.failures[name] = f"cannot be listed: {error.strerror}"
        return
    layout.listed.add(real)
    for entry in entries:
        # Hidden entries are editors' scratch files, and a mounted ConfigMap's inner copies.
        if entry.name.startswith("."):
            continue
        target = _follow(layout, entry.path) if entry.is_symlink() else entry.path
        if os.path.isdir(target):
            _list(layout, os.path.join(name, entry.name), target)
        elif _is_manifest(entry.name) and os.path.isfile(target):
            layout.files.setdefault(target, os.path.join(name, entry.name))
        elif entry.is_symlink():
            layout.junctions.add(target)


def _follow(layout: Layout, path: str) -> str:
    """Resolves a path as far as it exists, plus one name, and notes each link on the way."""
    real = os.sep
    remaining = list(Path(path).absolute().parts[::-1])
    links = 0
    while remaining and os.path.isdir(real) and links < _MAX_LINKS:
        step = os.path.normpath(os.path.join(real, remaining.pop()))
        try:
            target = os.readlink(step)
        except OSError:
            real = step
            continue
        links += 1
        layout.junctions.add(step)
        remaining += target.split(os.sep)[::-1]
        real = os.sep if os.path.isabs(target) else real
    return real
