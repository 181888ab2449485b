"""The typed objects of one collection, and the changes to them that are not yet passed on."""

from collections import deque
from collections.abc import Awaitable, Callable

from msgspec import Raw
from msgspec.structs import replace

from xds.graph.view import Change
from xds.kube.decode.stored import Schema, Stored, parse_stored
from xds.kube.failover_patch import LAST_APPLIED, has_flags, with_applied_flags
from xds.kube.meta import Object
from xds.kube.route import AnyRoute
from xds.model.defects import WITHHOLDING, Defects, UnreadGuard
from xds.model.problem import Problem, Severity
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
        with_defects: bool = False,
    ) -> None:
        """`with_defects` also emits the inputs that say what could not be read of an object."""
        self._with_defects = with_defects
        self._noticed = noticed
        self._kind = kind
        self._emit = emit
        self._observer = observer
        self._objects: dict[Key, Object | None] = {}  # None for one that was never readable
        self._problems: dict[Key, tuple[Problem, ...]] = {}
        self._changed: dict[Key, Object | None] = {}
        self._written: dict[Key, bytes | None] = {}
        self._unnoticed: deque[tuple[Key, Problem]] = deque()
        self._schema = Schema()
        self._doubtful: dict[Key, bytes] = {}  # with fields that the schema does not explain
        self._never_read: set[Key] = set()  # what is served for these is a fallback
        self._defective: dict[Key, tuple[Defects, UnreadGuard | None]] = {}
        self._beside: list[Change] = []  # of the inputs that tell of defects

    def __len__(self) -> int:
        return len(self._objects)

    def problems(self) -> list[Problem]:
        return [problem for problems in self._problems.values() for problem in problems]

    def put(self, raw: Raw) -> Key:
        stored = parse_stored(self._kind, raw, self._schema)
        value, problems = stored.value, stored.problems
        key = value.key if value else decode(raw, Head).key
        old = self._objects.get(key)
        if problems or self._defective:
            self._note_defects(key, stored, raw)
        if value:
            # With a value they are problems of its rules or listeners, and are reported as such.
            problems = ()
            if isinstance(value, AnyRoute):
                value, problems = _with_flags_kept(value, old)
        elif old and key not in self._never_read:
            # Status is written only for the generation that the cluster has.
            metadata = stored.fallback.metadata if stored.fallback else old.metadata
            generation = decode(raw, Head).metadata.generation
            value = replace(old, metadata=replace(metadata, generation=generation))
        else:
            value = stored.fallback
            if stored.unread_guard:
                problems += (Problem(WITHHOLDING, Ref(self._kind.KIND.name, *key)),)
        value = value and _trimmed(value)
        if value != old:
            self._changed[key] = self._objects[key] = value
        else:
            self._objects[key] = old
        if problems or self._problems:
            self._report(key, problems)
        if self._observer:
            self._written[key] = bytes(raw)
        return key

    async def resolve_doubts(self, schema: Callable[[], Awaitable[Schema]]) -> None:
        """Reads the objects with unknown fields again, by the CRD as it is now. Before `flush`."""
        if self._doubtful:
            self._schema = await schema()
            for raw in list(self._doubtful.values()):
                self.put(Raw(raw))
            self._doubtful.clear()

    def delete(self, key: Key) -> None:
        if self._objects.pop(key, None):
            self._changed[key] = None
        self._problems.pop(key, None)
        self._doubtful.pop(key, None)
        self._never_read.discard(key)
        self._set_defects(key, None, None)
        if self._observer:
            self._written[key] = None

    def retain(self, keys: set[Key]) -> None:
        for key in self._objects.keys() - keys:
            self.delete(key)

    def flush(self) -> None:
        if self._changed or self._beside:
            changed, self._changed = self._changed, {}
            beside, self._beside = self._beside, []
            self._emit([Change(self._kind, key, value) for key, value in changed.items()] + beside)
        while self._unnoticed:
            key, problem = self._unnoticed.popleft()
            if problem in self._problems.get(key, ()):
                self._noticed(problem)
        if self._observer:
            written, self._written = self._written, {}
            for key, raw in written.items():
                self._observer(Ref(self._kind.KIND.name, *key), raw)

    def _report(self, key: Key, problems: tuple[Problem, ...]) -> None:
        known = self._problems.pop(key, ())
        if problems:
            self._problems[key] = problems
        self._unnoticed += ((key, problem) for problem in problems if problem not in known)

    def _note_defects(self, key: Key, stored: Stored, raw: Raw) -> None:
        self._doubtful.pop(key, None)
        if stored.doubtful:
            self._doubtful[key] = bytes(raw)
        if stored.value:
            self._never_read.discard(key)
        elif not self._objects.get(key):
            self._never_read.add(key)
        defects = Defects(stored.problems, partial=bool(stored.value)) if stored.problems else None
        unread = None
        if stored.unread_guard and key in self._never_read:
            unread = UnreadGuard(Problem(WITHHOLDING, Ref(self._kind.KIND.name, *key)))
        self._set_defects(key, defects, unread)

    def _set_defects(self, key: Key, defects: Defects | None, unread: UnreadGuard | None) -> None:
        before = self._defective.pop(key, (None, None))
        if defects:
            self._defective[key] = defects, unread
        for kind, old, new in zip((Defects, UnreadGuard), before, (defects, unread), strict=True):
            if self._with_defects and new != old:
                self._beside.append(Change(kind, (self._kind.KIND.name, *key), new))


def _trimmed(value: Object) -> Object:
    """The object without the annotations that are large and that nothing reads."""
    annotations = value.metadata.annotations
    if annotations and value.KIND.name in _ANNOTATIONS_UNREAD:
        annotations = {}
    elif LAST_APPLIED in annotations:
        annotations = {key: text for key, text in annotations.items() if key != LAST_APPLIED}
    else:
        return value
    return replace(value, metadata=replace(value.metadata, annotations=annotations))


def _with_flags_kept(route: AnyRoute, old: Object | None) -> tuple[AnyRoute, tuple[Problem, ...]]:
    """Restores the `failover` flags that an unpatched CRD dropped from a route."""
    if has_flags(route):
        return route, ()
    if restored := with_applied_flags(route):
        cause = (
            "the cluster has dropped `failover`, so it is taken from what `kubectl apply` recorded."
            " Run `zonewise patch-crds` and apply it again"
        )
        return restored, (Problem(cause, route.ref, "spec.rules", severity=Severity.WARNING),)
    new = route.metadata
    if (
        isinstance(old, AnyRoute)
        and has_flags(old)
        and old.metadata.generation == new.generation
        and old.metadata.creation_timestamp == new.creation_timestamp
    ):
        cause = (
            "`failover` has vanished, and its backups stay backups only until the route is edited"
            " or zonewise restarts. Run `zonewise patch-crds` and apply it again"
        )
        return replace(route, spec=old.spec), (Problem(cause, route.ref, "spec.rules"),)
    return route, ()
