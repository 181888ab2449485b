"""The objects of all files together: who wins a clash, and which files have errors."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from os import PathLike, fspath, sep, stat

from msgspec.structs import replace

from xds.graph.view import Change
from xds.kube.decode.damage import GUARD_KINDS, is_guard
from xds.kube.drain import ZoneDrain
from xds.kube.meta import Object
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.files.content import Content, Manifest, read_content
from xds.sources.files.layout import STDIN, is_under, scan
from xds.sources.files.limits import MAX_FILE_BYTES, MAX_PROBLEMS
from xds.sources.files.lines import Lines
from xds.sources.files.selection import Selection
from xds.sources.files.targets import missing_targets
from xds.sources.kubernetes.scope import Scope

Paths = Iterable[str | PathLike[str]]
Held = dict[Ref, list[Manifest]]


class Catalog:
    def __init__(self, paths: Paths, scope: Scope | None = None, alone: bool = True) -> None:
        """Files that are not `alone` are read beside a cluster, which may have their targets."""
        self._alone = alone
        self.paths = [fspath(path) for path in paths]
        self._scope = scope or Scope()
        narrowed = self._scope.selectors or self._scope.namespaces
        self._selection = Selection(self._scope) if narrowed else None
        self._contents: dict[str, Content] = {}
        self._held: dict[str, Held] = {}  # by file
        self._holders: dict[Ref, set[str]] = {}
        self._served: dict[Ref, Object] = {}
        self._touched: set[Ref] = set()
        self._contested: set[Ref] = set()
        self._guards: set[Ref] = set()
        self._clashes: list[tuple[str, Problem]] = []  # each after its file
        self._untargeted: list[tuple[str, Problem]] = []

    @classmethod
    def of(cls, paths: Paths, scope: Scope | None = None, alone: bool = True) -> "Catalog":
        """Makes a catalog by reading the paths once."""
        catalog = cls(paths, scope, alone)
        layout = scan(catalog.paths)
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
        """Whether the last content of some empty file is served."""
        return any(each.blank and self._held[name] for name, each in self._contents.items())

    def faulty_files(self) -> list[str]:
        """The files that have an error, as of the last call of `changes`."""
        return sorted({file for file, each in self._problems() if each.severity is Severity.ERROR})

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
        if self._errors(self._contents.get(name)) and not self._errors(content):
            missing.add(Ref("", "", name))  # whatever could not be read
        return missing

    def put(self, name: str, content: Content) -> None:
        old = self._held.get(name, {})
        new: Held = {}
        for manifest in content.manifests:
            new.setdefault(manifest.ref, []).append(manifest)
        if content.blank:
            content.problems = self._errors(self._contents.get(name))
            if old or content.problems:
                cause = "is empty, so its last content is kept; delete the file to withdraw that"
                content.problems.append(Problem(cause, origin=name, severity=Severity.WARNING))
        if content.blank or self._errors(content):
            new = old | new  # an error may be hiding any of them
        self._contents[name] = content
        self._hold(name, new)

    def remove(self, name: str) -> None:
        self._hold(name, {})
        del self._held[name]
        self._contents.pop(name, None)

    def changes(self) -> list[Change]:
        """The objects that were added, edited or removed since the last call."""
        changes = []
        recheck = bool(self._touched & self._contested)
        for ref in sorted(self._touched):
            manifests = self._manifests(ref)
            old = self._served.pop(ref, None)
            new = manifests[-1].value if manifests else None
            if isinstance(new, ZoneDrain) and manifests[-1].file in self._contents:  # not stdin
                with suppress(OSError):
                    new = new.saved_at(stat(manifests[-1].file).st_ctime)
            if new:
                self._served[ref] = new
            if new is not old and new != old and (either := new or old):
                changes.append(Change(type(either), either.key, new))
            self._guards.discard(ref)
            if self._alone and is_guard(new):
                self._guards.add(ref)
            self._contested.discard(ref)
            if any(manifest.value != new for manifest in manifests[:-1]):
                self._contested.add(ref)
                recheck = True
        self._touched.clear()
        self._untargeted = self._find_untargeted()
        if recheck:
            self._clashes = self._find_clashes()
        return self._selection.of(changes) if self._selection else changes

    def problems(self) -> list[Problem]:
        """The problems of all files, as of the last call of `changes`."""
        return [problem for _, problem in self._problems()]

    def located(self, problems: Iterable[Problem]) -> list[Problem]:
        """Gives each problem of an object the file and line of its field."""
        listed = list(problems)
        places = {
            index: (self._manifests(problem.subject)[-1], problem.field)
            for index, problem in enumerate(listed)
            if not problem.origin and problem.subject and problem.subject in self._holders
        }
        for index, origin in zip(places, _origins(list(places.values())), strict=True):
            listed[index] = replace(listed[index], origin=origin)
        return listed

    def _problems(self) -> list[tuple[str, Problem]]:
        found = [(name, x) for name, content in self._contents.items() for x in content.problems]
        found += (*self._clashes, *self._untargeted)
        return [(name, each) for name, each in found if self._concerns_us(each.subject)]

    def _errors(self, content: Content | None) -> list[Problem]:
        problems = content.problems if content else ()
        return [
            x for x in problems if x.severity is Severity.ERROR and self._concerns_us(x.subject)
        ]

    def _concerns_us(self, subject: Ref | None) -> bool:
        """Whether an object is in scope. A guard always is, since its namespace may be wrong."""
        if subject is None or any(kind.KIND.name == subject.kind for kind in GUARD_KINDS):
            return True
        namespaces = self._scope.namespaces
        return not (namespaces and subject.namespace) or subject.namespace in namespaces

    def _hold(self, name: str, new: Held) -> None:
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
        """All manifests of one object, ending with the one that is served."""
        names = list(self._holders.get(ref, ()))
        if len(names) > 1:
            names.sort(key=self._rank)
        return [manifest for name in names for manifest in self._held[name][ref]]

    def _rank(self, name: str) -> tuple[int, list[str]]:
        """Orders files so that the later one's object wins, as with kubectl apply."""
        given = max(index for index, path in enumerate(self.paths) if is_under(name, path))
        return given, name.split(sep)

    def _find_clashes(self) -> list[tuple[str, Problem]]:
        pairs = []
        for ref in sorted(self._contested):
            *losers, winner = self._manifests(ref)
            pairs += [(loser, winner) for loser in losers if loser.value != winner.value]
        del pairs[MAX_PROBLEMS:]
        origins = iter(_origins([(manifest, "") for pair in pairs for manifest in pair]))
        found = []
        for (loser, winner), origin, later in zip(pairs, origins, origins, strict=True):
            cause, severity = f"is replaced by another at {later}", Severity.WARNING
            if is_guard(loser.value) or is_guard(winner.value):
                cause, severity = (
                    f"is a guard with the same name as another at {later}",
                    Severity.ERROR,
                )
            found.append((loser.file, Problem(cause, loser.ref, "", origin, severity)))
        return found

    def _find_untargeted(self) -> list[tuple[str, Problem]]:
        guards = (self._served[ref] for ref in sorted(self._guards))
        missing = (x for guard in guards for x in missing_targets(guard, self._served))
        located = self.located(islice(missing, MAX_PROBLEMS))
        return [(self._manifests(x.subject)[-1].file, x) for x in located if x.subject]


def _origins(places: list[tuple[Manifest, str]]) -> list[str]:
    """Finds the file and line of each field, with one pass over each document."""
    paths: defaultdict[str, list[str]] = defaultdict(list)
    for manifest, field in places:
        paths[manifest.document].append(f"{manifest.path}.{field}")
    lines = {text: Lines(text, wanted) for text, wanted in paths.items()}
    return [manifest.origin(lines[manifest.document], field) for manifest, field in places]
