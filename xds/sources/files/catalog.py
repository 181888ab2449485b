"""The objects of all files together: the last good content of each, and who wins a clash."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from os import PathLike, fspath, sep

from msgspec.structs import replace

from xds.graph.view import Change
from xds.kube.callout import EMPTY
from xds.kube.damage import GUARD_KINDS
from xds.kube.meta import Object
from xds.model.defects import WITHHOLDING, UnreadGuard
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.sources.files.content import Content, DamagedGuard, Manifest, read_content
from xds.sources.files.layout import STDIN, is_under, survey
from xds.sources.files.limits import MAX_FILE_BYTES, MAX_PROBLEMS
from xds.sources.files.lines import Lines
from xds.sources.files.selection import Selection
from xds.sources.kubernetes.scope import Scope

Paths = Iterable[str | PathLike[str]]
Held = dict[Ref, list[Manifest]]


class Catalog:
    def __init__(self, paths: Paths, scope: Scope | None = None) -> None:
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
        self._stale: set[str] = set()
        self._clashes: list[Problem] = []
        self._unread: dict[str, UnreadGuard] = {}  # by file
        self._unread_served: dict[str, UnreadGuard] = {}

    @classmethod
    def of(cls, paths: Paths, scope: Scope | None = None) -> "Catalog":
        """Reads the paths once."""
        catalog = cls(paths, scope)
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
        if name in self._unread and not (content and content.damaged_guards):
            missing.add(Ref("", "", name))  # a guard that has no name yet
        return missing

    def put(self, name: str, content: Content) -> None:
        old = self._held.get(name, {})
        new: Held = {}
        for manifest in content.manifests:
            new.setdefault(manifest.ref, []).append(manifest)
        if (old or name in self._unread) and content.blank:
            cause = "is empty, so its last content is kept; delete the file to withdraw that"
            content.problems = [Problem(cause, origin=name, severity=Severity.WARNING)]
        self._stale.discard(name)
        if not (content.blank or content.unopened):
            self._unread.pop(name, None)
        if unread := _first_unread(content.damaged_guards, old, new):
            self._unread[name] = UnreadGuard(Problem(WITHHOLDING, unread.ref, "", unread.origin))
        if old and (content.broken or content.blank):
            # A new guard does not wait for the rest of its file: its target may be in another.
            new = old | {
                ref: held
                for ref, held in new.items()
                if _is_guard(held) and (ref not in old or old[ref][-1].stand_in)
            }
            self._stale.add(name)
        invalid = {p.subject for p in content.problems if p.severity is Severity.ERROR}
        # A problem that names no object may be hiding any of them.
        hiding = any(problem.subject is None for problem in content.problems)
        hiding = hiding or bool(content.damaged_guards)
        for ref in old:
            if ref in new and old[ref][-1].stand_in:
                continue  # it was never good, and its targets may have changed
            if ref in new and new[ref][-1].stand_in and ref not in invalid:
                content.problems.append(Problem(EMPTY, ref, "spec", name))
                invalid.add(ref)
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
        self._unread.pop(name, None)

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
        for name in sorted({*self._unread, *self._unread_served}):
            if (unread := self._unread.get(name)) != self._unread_served.get(name):
                changes.append(Change(UnreadGuard, (name,), unread))
        self._unread_served = dict(self._unread)
        if recheck:
            self._clashes = self._find_clashes()
        return self._selection.of(changes) if self._selection else changes

    def problems(self) -> list[Problem]:
        """As of the last call of `changes`."""
        found = [problem for content in self._contents.values() for problem in content.problems]
        return [each for each in (*found, *self._clashes) if self._concerns_us(each.subject)]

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

    def _concerns_us(self, subject: Ref | None) -> bool:
        """A guard always does, since its damage may withhold every route."""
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
        pairs = []
        for ref in sorted(self._contested):
            *losers, winner = self._manifests(ref)
            pairs += [(loser, winner) for loser in losers if loser.value != winner.value]
        del pairs[MAX_PROBLEMS:]
        origins = iter(_origins([(manifest, "") for pair in pairs for manifest in pair]))
        return [
            Problem(f"is replaced by another at {later}", loser.ref, "", origin, Severity.WARNING)
            for (loser, _), origin, later in zip(pairs, origins, origins, strict=True)
        ]


def _origins(places: list[tuple[Manifest, str]]) -> list[str]:
    """The file and line of each field, with one pass over each document."""
    paths: defaultdict[str, list[str]] = defaultdict(list)
    for manifest, field in places:
        paths[manifest.document].append(f"{manifest.path}.{field}")
    lines = {text: Lines(text, wanted) for text, wanted in paths.items()}
    return [manifest.origin(lines[manifest.document], field) for manifest, field in places]


def _is_guard(held: list[Manifest]) -> bool:
    return type(held[-1].value) in GUARD_KINDS


def _first_unread(damaged: list[DamagedGuard], old: Held, new: Held) -> DamagedGuard | None:
    """A damaged guard for which the file held no earlier version.

    Where the damage hides names too, the guards that the file has lost must be enough in number.
    """
    lost = [ref for ref, held in old.items() if _is_guard(held) and ref not in new]
    for guard in sorted(damaged, key=lambda guard: guard.ref is None):
        named = guard.ref and (guard.ref.kind, guard.ref.name)
        # Not by namespace, which may be what is damaged.
        earlier = [ref for ref in lost if named in (None, (ref.kind, ref.name))][: guard.count]
        if len(earlier) < guard.count:
            return guard
        lost = [ref for ref in lost if ref not in earlier]
    return None
