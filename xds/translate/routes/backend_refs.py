"""From a list of backendRefs to upstreams: each primary, with the list's backups behind it."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.backend import target_ref
from xds.kube.route import FAILOVER_ANNOTATION, AnyBackendRef, BackendObjectRef, is_l4
from xds.model.backend import BackendName
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.upstream import Backup, Upstream
from xds.translate.backends.describe import Unresolved, describe, resolve_backend
from xds.translate.backends.endpoints import SERVICE_KINDS
from xds.translate.backends.services import backup_tiers, own_backups
from xds.translate.backends.tls import lacks_tls
from xds.translate.conditions import RESOLVED_REFS, field_problem, not_permitted
from xds.translate.grants import permitted
from xds.translate.routes.upstream_names import upstream_name

_MISSING = "BackendNotFound"
# Starts an entry of the annotation that means a ServiceImport, and not the Service of its name.
_IMPORT = "ServiceImport/"
_MOST_UNMATCHED = 16  # that are reported


class Primary(Struct, frozen=True):
    position: int  # in the list
    weight: int
    upstream: Upstream | None  # None if its requests must fail


class _Entry(Struct, frozen=True):
    position: int
    field: str
    spec: AnyBackendRef
    found: BackendName | Problem


class Resolver:
    """Resolves the lists of one owner, and gathers what is wrong with them."""

    def __init__(
        self, view: View, group: str, owner: Ref, annotation: str = "", *, grpc: bool
    ) -> None:
        """With `grpc`, every backend is spoken to in HTTP/2, whatever its appProtocol."""
        self.faults: list[Problem] = []
        self._view, self._group, self._owner, self._grpc = view, group, owner, grpc
        self._protocol = "UDP" if owner.kind == "UDPRoute" else "TCP"
        entries = (entry.strip() for entry in annotation.split(","))
        # Each entry of the failover annotation, in full, with its spelling.
        self._annotated = {_in_full(entry, owner.namespace): entry for entry in entries if entry}
        self._unmatched = dict(self._annotated)

    def primaries(self, field: str, specs: Sequence[AnyBackendRef]) -> list[Primary]:
        """The primaries of a list that take traffic."""
        entries = [
            _Entry(position, f"{field}[{position}]", spec, self._find(f"{field}[{position}]", spec))
            for position, spec in enumerate(specs)
        ]
        primaries, tiers = self._sort(entries)
        if primaries and not any(entry.spec.weight for entry in primaries):
            return self._backups_alone(primaries, tiers)
        if primaries:
            weights = [entry.spec.weight for entry in primaries]
        else:
            while tiers and not primaries:
                primaries = [e for e in tiers.pop(0) if isinstance(e.found, BackendName)]
            if primaries:
                self.warn(field, "every backendRef is a backup, so the first tier always serves")
            weighted = any(entry.spec.weight for entry in primaries)
            weights = [entry.spec.weight if weighted else 1 for entry in primaries]
        return [
            Primary(entry.position, weight, self._upstream(entry, tiers))
            for entry, weight in zip(primaries, weights, strict=True)
            if weight
        ]

    def single(self, field: str, spec: BackendObjectRef) -> Upstream | None:
        found = self._find(field, spec)
        if isinstance(found, Problem):
            return None
        return Upstream(self._name(found, None), found, None, self._owner, self._grpc)

    def unmatched(self) -> list[Problem]:
        """Reports names in the failover annotation that no list has. Call it after all lists."""
        field = f"metadata.annotations[{FAILOVER_ANNOTATION}]"
        return [
            field_problem(field, f"{entry!r} matches no backendRef", RESOLVED_REFS, _MISSING)
            for entry in islice(self._unmatched.values(), _MOST_UNMATCHED)
        ]

    def _find(self, field: str, spec: BackendObjectRef) -> BackendName | Problem:
        view, target = self._view, spec.target(self._owner)
        if permitted(view, self._group, self._owner, spec.group, target):
            found = view.derive(resolve_backend, spec.group, target, spec.port, self._protocol)
            if (
                isinstance(found, BackendName)
                and not is_l4(self._owner)
                and (why := view.derive(lacks_tls, found))
            ):
                found = Unresolved("UnsupportedProtocol", why)
            if not isinstance(found, Unresolved):
                if view.derive(describe, found).node_local:
                    cause = "a proxy reaches only the pods on its own node"
                    self.warn(field, f"{target} has internalTrafficPolicy: Local, so {cause}")
                return found
            message = found.message
            if found.reason == _MISSING and view.settings.service_filter:
                message += f"; it may be hidden by {view.settings.service_filter}"
            fault = field_problem(field, message, RESOLVED_REFS, found.reason)
        else:
            fault = not_permitted(field, self._owner, target)
        self.faults.append(fault)
        return fault

    def _sort(self, entries: Iterable[_Entry]) -> tuple[list[_Entry], list[list[_Entry]]]:
        """The primaries, and the backups tier by tier. The annotation's order beats the flag."""
        primaries: list[_Entry] = []
        flagged: list[_Entry] = []
        annotated: dict[str, list[_Entry]] = {path: [] for path in self._annotated}
        for entry in entries:
            path = entry.spec.target(self._owner).path
            if entry.spec.kind == "ServiceImport" and _IMPORT + path in annotated:
                path = _IMPORT + path
            self._unmatched.pop(path, None)
            if path in annotated or entry.spec.failover:
                annotated.get(path, flagged).append(entry)
                if entry.spec.weight:
                    risk = "it becomes a primary if its mark is ever dropped"
                    self.warn(f"{entry.field}.weight", f"a backup should weigh 0, or {risk}")
            elif self._marks_itself(entry):
                flagged.append(entry)
            else:
                primaries.append(entry)
        return primaries, [tier for tier in (flagged, *annotated.values()) if tier]

    def _marks_itself(self, entry: _Entry) -> bool:
        """Whether a reference names a Backend that is a backup wherever it is used."""
        target = entry.spec.target(self._owner)
        return (
            permitted(self._view, self._group, self._owner, entry.spec.group, target)
            and self._view.derive(describe, self._as_written(entry.spec)).fallback
        )

    def _as_written(self, spec: AnyBackendRef) -> BackendName:
        target = spec.target(self._owner)
        target = target_ref(spec.group, target.kind, target.namespace, target.name)
        port = (spec.port or 0) if target.kind in SERVICE_KINDS else 0
        return BackendName(target, port, self._protocol)

    def _backups_alone(
        self, primaries: Sequence[_Entry], tiers: Sequence[Sequence[_Entry]]
    ) -> list[Primary]:
        """Serves the backups of primaries that all weigh 0, as if those had no endpoint."""
        found: dict[object, Primary] = {}
        for entry in primaries:
            upstream = self._upstream(entry, tiers)
            backups = backup_tiers(self._view, upstream)[0] if upstream else ()
            if upstream and backups:
                name = self._name(upstream.primary, backups, backups_only=True)
                nobody = BackendName(self._owner, 0)
                alone = replace(upstream, name=name, primary=nobody, backups=backups)
                found.setdefault((backups, entry.spec.filters), Primary(entry.position, 1, alone))
        return list(found.values())

    def _upstream(self, primary: _Entry, tiers: Sequence[Sequence[_Entry]]) -> Upstream | None:
        found, spec = primary.found, primary.spec
        if isinstance(found, BackendName):
            name = found
        elif found.reason == _MISSING:
            name = self._as_written(spec)
        else:
            return None
        kept = self._backups(primary, tiers)
        valid = (
            tuple(Backup(e.found, e.spec.weight) for e in tier if isinstance(e.found, BackendName))
            for tier in kept
        )
        backups = tuple(filter(None, valid)) if tiers else None
        if isinstance(found, Problem) and not (
            backups if tiers else own_backups(self._view, name)[0]
        ):
            return None
        # Missing backups count too, so that the name outlasts one that comes and goes.
        meant = [[(self._as_written(e.spec), e.spec.weight) for e in tier] for tier in kept]
        called = self._name(name, meant if tiers else None)
        return Upstream(called, name, backups, self._owner, self._grpc)

    def _backups(self, primary: _Entry, tiers: Sequence[Sequence[_Entry]]) -> list[list[_Entry]]:
        """The backups that can share the primary's cluster and filters, and the missing ones."""
        leader = primary.found if isinstance(primary.found, BackendName) else None
        kept: list[list[_Entry]] = [[] for _ in tiers]
        for backups, tier in zip(kept, tiers, strict=True):
            for entry in tier:
                if isinstance(entry.found, Problem):
                    backups += [entry] if entry.found.reason == _MISSING else []
                elif entry.spec.filters not in ((), primary.spec.filters):
                    self._leave_out(entry, primary, "other filters", "IncompatibleFilters")
                elif leader and self._http2(entry.found) != self._http2(leader):
                    self._leave_out(entry, primary, "another appProtocol", "UnsupportedProtocol")
                else:
                    leader = leader or entry.found
                    backups.append(entry)
        return [backups for backups in kept if backups]

    def _http2(self, name: BackendName) -> bool:
        if is_l4(self._owner):
            return False
        return self._grpc or self._view.derive(describe, name).http2

    def _leave_out(self, backup: _Entry, primary: _Entry, difference: str, reason: str) -> None:
        message = f"left out as a backup of {primary.spec.name}, since it has {difference}"
        self.faults.append(field_problem(backup.field, message, RESOLVED_REFS, reason))

    def warn(self, field: str, message: str) -> None:
        self.faults.append(field_problem(field, message))

    def _name(self, primary: BackendName, backups: object, backups_only: bool = False) -> str:
        return upstream_name(self._view, self._owner, primary, backups, backups_only)


def _in_full(entry: str, namespace: str) -> str:
    name = entry.removeprefix(_IMPORT)
    return entry if "/" in name else f"{entry.removesuffix(name)}{namespace}/{name}"
