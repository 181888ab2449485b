"""The `failover` field of a backendRef, which the stock Gateway API CRDs lack."""

from collections.abc import Iterable
from typing import Any

import msgspec

from xds.kube.route import ROUTE_TYPES, AnyRoute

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
    """A route passes through the stored version too, so every version needs the field."""
    versions = msgspec.json.decode(crd)["spec"]["versions"]
    return [
        (index, version["name"])
        for index, version in enumerate(versions)
        if "failover" not in _descend(version, _BACKEND_REF)
    ]


def has_flags(route: AnyRoute) -> bool:
    return any(ref.failover for rule in route.spec.rules for ref in rule.backend_refs)


def applied_with_flags(route: AnyRoute) -> bool:
    return '"failover":true' in route.metadata.annotations.get(LAST_APPLIED, "")


def _descend(value: Any, path: str) -> Any:
    for step in path.split("/"):
        value = value.get(step, {})
    return value
