"""The `failover` field of a backendRef, which the stock Gateway API CRDs lack."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from xds.kube.route import ROUTE_TYPES, AnyRoute, BackendRef

PATCHED_KINDS = tuple(ROUTE_TYPES.values())
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_BACKEND_REF = (
    "schema/openAPIV3Schema/properties/spec/properties/rules/items"
    "/properties/backendRefs/items/properties"
)


class Operation(msgspec.Struct, frozen=True):
    """A step of a JSON patch."""

    op: str
    path: str
    value: object


class _AppliedRef(msgspec.Struct, frozen=True):
    name: str
    kind: str | None = None
    namespace: str | None = None
    port: int | None = None
    failover: bool | None = None


class _AppliedRule(msgspec.Struct, rename="camel"):
    backend_refs: list[_AppliedRef] | None = None


class _AppliedSpec(msgspec.Struct):
    rules: list[_AppliedRule]


class _Applied(msgspec.Struct):
    spec: _AppliedSpec


def patch(versions: Iterable[tuple[int, str]]) -> list[Operation]:
    """Adds the field to a CRD's versions, each given by position and name."""
    field = {"type": "boolean", "description": "Makes this a backup of the rule's other backends."}
    return [
        operation
        for index, name in versions
        for operation in (
            Operation("test", f"/spec/versions/{index}/name", name),
            Operation("add", f"/spec/versions/{index}/{_BACKEND_REF}/failover", field),
        )
    ]


def unpatched_versions(crd: bytes) -> list[tuple[int, str]]:
    """The versions of a CRD that lack the field, which the stored one needs too."""
    versions = msgspec.json.decode(crd)["spec"]["versions"]
    return [
        (index, version["name"])
        for index, version in enumerate(versions)
        if "failover" not in _descend(version, _BACKEND_REF)
    ]


def has_flags(route: AnyRoute) -> bool:
    return any(ref.failover for rule in route.spec.rules for ref in rule.backend_refs)


def with_applied_flags(route: AnyRoute) -> AnyRoute | None:
    """The route with the backups that `kubectl apply` recorded, or None if it recorded none.

    Another client may have edited the route since, so backends are matched by name.
    """
    record = route.metadata.annotations.get(LAST_APPLIED, "")
    if '"failover"' not in record:
        return None
    try:
        applied = msgspec.json.decode(record, type=_Applied).spec.rules
    except (msgspec.DecodeError, RecursionError):
        return None

    def identity(ref: _AppliedRef | BackendRef) -> tuple[object, ...]:
        return ref.kind or "Service", ref.namespace or route.metadata.namespace, ref.name, ref.port

    flags = [{identity(ref): ref.failover for ref in rule.backend_refs or ()} for rule in applied]
    stored: Sequence[Any] = route.spec.rules  # each kind of route has its own type of rule
    rules = []
    for index, rule in enumerate(stored):
        names, in_place = set(map(identity, rule.backend_refs)), flags[index : index + 1]
        alike = [each for each in (*in_place, *flags) if each.keys() == names]
        edited = in_place if len(flags) == len(stored) else []  # else the rules have moved
        backups = next(iter(alike + edited), {})
        refs = (
            replace(ref, failover=bool(backups.get(identity(ref)))) for ref in rule.backend_refs
        )
        rules.append(replace(rule, backend_refs=tuple(refs)))
    restored = replace(route, spec=replace(route.spec, rules=tuple(rules)))
    return restored if has_flags(restored) else None


def _descend(value: Any, path: str) -> Any:
    for step in path.split("/"):
        value = value.get(step, {})
    return value
