"""The typed objects of one collection, and the changes to them that are not yet passed on."""

from collections.abc import Callable

from msgspec import Raw
from msgspec.structs import replace

from xds.graph.view import Change
from xds.kube.failover_patch import LAST_APPLIED, applied_with_flags, has_flags
from xds.kube.meta import Object
from xds.kube.parse import parse_json
from xds.kube.route import AnyRoute
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.kubernetes.query import Head, decode
from xds.sources.source import Emit

Key = tuple[str, str]
# Hears of every write to an object, with its JSON, or None once it is gone.
Observer = Callable[[Ref, bytes | None], None]

# Agents write to these kinds' annotations all the time, and a Secret's may repeat its key.
_ANNOTATIONS_UNREAD = ("Node", "Namespace", "Secret", "ConfigMap")


class Mirror:
    def __init__(
        self,
        kind: type[Object],
        emit: Emit,
        noticed: Callable[[Problem], None] = lambda problem: None,
        observer: Observer | None = None,
    ) -> None:
        self._noticed = noticed
        self._kind = kind
        self._emit = emit
        self._observer = observer
        self._objects: dict[Key, Object | None] = {}  # None for one that was never readable
        self._problems: dict[Key, tuple[Problem, ...]] = {}
        self._changed: dict[Key, Object | None] = {}
        self._written: dict[Key, bytes | None] = {}

    def __len__(self) -> int:
        return len(self._objects)

    def problems(self) -> list[Problem]:
        return [problem for problems in self._problems.values() for problem in problems]

    def put(self, raw: Raw) -> Key:
        parsed = parse_json(self._kind, raw)
        value, problems = parsed.value, parsed.problems
        key = value.key if value else decode(raw, Head).key
        old = self._objects.get(key)
        if isinstance(value, AnyRoute):
            value, lost = _with_flags_kept(value, old)
            problems += lost
        value = _trimmed(value) if value else old or parsed.stand_in
        if value != old:
            self._changed[key] = self._objects[key] = value
        else:
            self._objects[key] = old
        if problems or self._problems:
            self._report(key, problems)
        if self._observer:
            self._written[key] = bytes(raw)
        return key

    def delete(self, key: Key) -> None:
        if self._objects.pop(key, None):
            self._changed[key] = None
        self._problems.pop(key, None)
        if self._observer:
            self._written[key] = None

    def retain(self, keys: set[Key]) -> None:
        for key in self._objects.keys() - keys:
            self.delete(key)

    def flush(self) -> None:
        if self._changed:
            changed, self._changed = self._changed, {}
            self._emit([Change(self._kind, key, value) for key, value in changed.items()])
        if self._observer:
            written, self._written = self._written, {}
            for key, raw in written.items():
                self._observer(Ref(self._kind.KIND.name, *key), raw)

    def _report(self, key: Key, problems: tuple[Problem, ...]) -> None:
        known = self._problems.pop(key, ())
        if problems:
            self._problems[key] = problems
        for problem in problems:
            if problem not in known:
                self._noticed(problem)


def _trimmed(value: Object) -> Object:
    """Without the parts that are large and that nothing reads."""
    annotations = value.metadata.annotations
    if annotations and value.KIND.name in _ANNOTATIONS_UNREAD:
        annotations = {}
    elif LAST_APPLIED in annotations:
        annotations = {key: text for key, text in annotations.items() if key != LAST_APPLIED}
    else:
        return value
    return replace(value, metadata=replace(value.metadata, annotations=annotations))


def _with_flags_kept(route: AnyRoute, old: Object | None) -> tuple[AnyRoute, tuple[Problem, ...]]:
    """A CRD without the patch hides `failover` though nobody edited the route."""
    if has_flags(route):
        return route, ()
    new = route.metadata
    if (
        isinstance(old, AnyRoute)
        and has_flags(old)
        and old.metadata.generation == new.generation
        and old.metadata.creation_timestamp == new.creation_timestamp
    ):
        route = replace(route, spec=old.spec)
        effect = "its backups stay backups only until the route is edited or zonewise restarts"
    elif applied_with_flags(route):
        effect = "its backups count as primaries"
    else:
        return route, ()
    cause = f"`failover` has vanished, and {effect}. Run `zonewise patch-crds` and apply it again"
    return route, (Problem(cause, route.ref, "spec.rules"),)
