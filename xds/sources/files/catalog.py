"""The objects of all files together: the last good content of each, and who wins a clash."""

import sys
from collections.abc import Iterable
from functools import cache
from os import PathLike, fspath, sep

from msgspec.structs import replace

from xds.graph.view import Change
from xds.kube.meta import Object
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.files.content import Content, Manifest, read_content
from xds.sources.files.layout import STDIN, is_under, survey
from xds.sources.files.limits import MAX_FILE_BYTES
from xds.sources.files.lines import Lines

Paths = Iterable[str | PathLike[str]]


class Catalog:
    def __init__(self, paths: Paths) -> None:
        self.paths = [fspath(path) for path in paths]
        self._contents: dict[str, Content] = {}
        self._held: dict[str, dict[Ref, list[Manifest]]] = {}  # by file
        self._holders: dict[Ref, set[str]] = {}
        self._served: dict[Ref, Object] = {}
        self._touched: set[Ref] = set()
        self._contested: set[Ref] = set()
        self._stale: set[str] = set()
        self._clashes: list[Problem] = []

    @classmethod
    def of(cls, paths: Paths) -> "Catalog":
        """Reads the paths once."""
        catalog = cls(paths)
        layout = survey(catalog.paths)
        for name in (*layout.files.values(), *layout.streams):
            catalog.put(name, catalog.read(name))
        for name, cause in layout.failures.items():
            catalog.put(name, Content.unreadable(name, cause))
        return catalog

    @property
    def files(self) -> list[str]:
        return list(self._contents)

    @property
    def is_stale(self) -> bool:
        """Whether some file's last good content stands in for what it now says."""
        return bool(self._stale)

    def read(self, name: str) -> Content:
        try:
            if name == STDIN:
                data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
                return read_content("stdin", data, {})
            with open(name, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            return Content.unreadable(name, f"cannot be read: {error.strerror}")
        return read_content(name, data, self._contents.get(name, Content()).documents)

    def missing_from(self, name: str, content: Content | None) -> set[Ref]:
        """The file's objects that this content, or the file's absence, does not mention."""
        missing = set(self._held.get(name, ()))
        if content:
            missing.difference_update(manifest.ref for manifest in content.manifests)
            missing.difference_update(problem.subject for problem in content.problems)
        return missing

    def put(self, name: str, content: Content) -> None:
        old = self._held.get(name, {})
        new: dict[Ref, list[Manifest]] = {}
        for manifest in content.manifests:
            new.setdefault(manifest.ref, []).append(manifest)
        if old and content.blank:
            cause = "is empty, so its last content is kept; delete the file to withdraw that"
            content.problems = [Problem(cause, origin=name, severity=Severity.WARNING)]
        self._stale.discard(name)
        if old and (content.broken or content.blank):
            new = old
            self._stale.add(name)
        invalid = {p.subject for p in content.problems if p.severity is Severity.ERROR}
        # A problem that names no object may be hiding any of them.
        hiding = any(problem.subject is None for problem in content.problems)
        for ref in old:
            if ref in invalid or (hiding and ref not in new):
                new[ref] = old[ref]
                self._stale.add(name)
        self._contents[name] = content
        self._hold(name, new)

    def remove(self, name: str) -> None:
        self._hold(name, {})
        del self._held[name]
        self._stale.discard(name)
        self._contents.pop(name, None)

    def changes(self) -> list[Change]:
        """Since the last call."""
        changes = []
        recheck = bool(self._touched & self._contested)
        for ref in sorted(self._touched):
            manifests = self._manifests(ref)
            old = self._served.pop(ref, None)
            new = manifests[-1].value if manifests else None
            if new:
                self._served[ref] = new
            if new is not old and new != old and (either := new or old):
                changes.append(Change(type(either), either.key, new))
            self._contested.discard(ref)
            if any(manifest.value != new for manifest in manifests[:-1]):
                self._contested.add(ref)
                recheck = True
        self._touched.clear()
        if recheck:
            self._clashes = self._find_clashes()
        return changes

    def problems(self) -> list[Problem]:
        """As of the last call of `changes`."""
        found = [problem for content in self._contents.values() for problem in content.problems]
        return found + self._clashes

    def located(self, problems: Iterable[Problem]) -> list[Problem]:
        """Gives each problem of an object the file and line of its field."""
        lines = cache(Lines)
        result = []
        for problem in problems:
            if not problem.origin and problem.subject in self._holders:
                manifest = self._manifests(problem.subject)[-1]
                origin = manifest.origin(lines(manifest.document), problem.field)
                problem = replace(problem, origin=origin)
            result.append(problem)
        return result

    def _hold(self, name: str, new: dict[Ref, list[Manifest]]) -> None:
        old = self._held.get(name, {})
        for ref in old.keys() - new.keys():
            self._holders[ref].remove(name)
            if not self._holders[ref]:
                del self._holders[ref]
        for ref in new.keys() - old.keys():
            self._holders.setdefault(ref, set()).add(name)
        self._held[name] = new
        self._touched.update(old, new)

    def _manifests(self, ref: Ref) -> list[Manifest]:
        """The one that is used comes last."""
        names = list(self._holders.get(ref, ()))
        if len(names) > 1:
            names.sort(key=self._rank)
        return [manifest for name in names for manifest in self._held[name][ref]]

    def _rank(self, name: str) -> tuple[int, list[str]]:
        """Of two objects with one name, that of the later file is used, as with kubectl apply."""
        given = max(index for index, path in enumerate(self.paths) if is_under(name, path))
        return given, name.split(sep)

    def _find_clashes(self) -> list[Problem]:
        lines = cache(Lines)
        clashes = []
        for ref in sorted(self._contested):
            *losers, winner = self._manifests(ref)
            cause = f"is replaced by another at {winner.origin(lines(winner.document))}"
            clashes += [
                Problem(cause, ref, "", loser.origin(lines(loser.document)), Severity.WARNING)
                for loser in losers
                if loser.value != winner.value
            ]
        return clashes
