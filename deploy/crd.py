"""The CRDs of our own kinds, made from the types that read them."""

from inspect import cleandoc
from typing import Any

from msgspec import inspect

from xds.kube.drain import ZoneDrain
from xds.kube.meta import Object
from xds.model.status import Condition, PolicyStatus, ZoneDrainStatus

_Schema = dict[str, Any]

_ACCEPTED = '.status.ancestors[0].conditions[?(@.type=="Accepted")].status'
_COLUMNS = {
    "LocalityPolicy": {
        "Mode": ".spec.mode",
        "Target kind": ".spec.targetRefs[0].kind",
        "Target": ".spec.targetRefs[0].name",
        "Accepted": _ACCEPTED,
    },
    "ZoneDrain": {
        "Zone": ".spec.zone",
        "Percent": ".spec.percent",
        "Expires": ".spec.expiresAt",
        "State": '.status.conditions[?(@.type=="Active")].reason',
        "Moved": ".status.movedCount",
    },
    "ClientPolicy": {
        "Gateway": ".spec.targetRefs[0].name",
        "Listener": ".spec.targetRefs[0].sectionName",
        "Accepted": _ACCEPTED,
    },
    "RoutePolicy": {
        "Target kind": ".spec.targetRefs[0].kind",
        "Target": ".spec.targetRefs[0].name",
        "Accepted": _ACCEPTED,
    },
    "CalloutPolicy": {
        "Target kind": ".spec.targetRefs[0].kind",
        "Target": ".spec.targetRefs[0].name",
        "Accepted": _ACCEPTED,
    },
}


def definition(kind: type[Object], policy_status: bool) -> _Schema:
    """Declares no defaults: an unset field is inherited, and a default would set it."""
    names = kind.KIND
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    root = _struct(info)
    text = {"type": "string"}
    root["properties"] |= {"apiVersion": text, "kind": text, "metadata": {"type": "object"}}
    root["required"].remove("metadata")
    columns = [
        {"name": name, "type": "string", "jsonPath": path}
        for name, path in _COLUMNS.get(names.name, {}).items()
    ]
    columns.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    version: _Schema = {
        "name": names.versions[0],
        "served": True,
        "storage": True,
        "additionalPrinterColumns": columns,
    }
    metadata: _Schema = {"name": f"{names.plural}.{names.group}"}
    if kind is ZoneDrain:
        version["subresources"] = {"status": {}}
        root["properties"]["status"] = _schema(inspect.type_info(ZoneDrainStatus))
    elif policy_status:
        metadata["labels"] = {"gateway.networking.k8s.io/policy": "Inherited"}
        version["subresources"] = {"status": {}}
        root["properties"]["status"] = _schema(inspect.type_info(PolicyStatus))
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {
            "group": names.group,
            "scope": "Namespaced" if names.namespaced else "Cluster",
            "names": {"kind": names.name, "plural": names.plural, "categories": ["zonewise"]},
            "versions": [version | {"schema": {"openAPIV3Schema": root}}],
        },
    }


def _schema(info: inspect.Type) -> _Schema:
    match info:
        case inspect.Metadata():
            return _schema(info.type) | (info.extra_json_schema or {})
        case inspect.UnionType():
            members = [_schema(x) for x in info.types if not isinstance(x, inspect.NoneType)]
            return members[0] if len(members) == 1 else _integer_or_string(*members)
        case inspect.StructType():
            return _struct(info)
        case inspect.VarTupleType() | inspect.ListType():
            items = _schema(info.item_type)
            return _typed("array", minItems=info.min_length, maxItems=info.max_length, items=items)
        case inspect.DictType() if not isinstance(info.value_type, inspect.AnyType):
            values = _schema(info.value_type)
            return _typed("object", maxProperties=info.max_length, additionalProperties=values)
        case inspect.DictType() | inspect.AnyType():
            return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        case inspect.LiteralType():
            return _choice(list(info.values))
        case inspect.EnumType():
            return _choice([member.value for member in info.cls])
        case inspect.StrType():
            lengths = {"minLength": info.min_length, "maxLength": info.max_length}
            return _typed("string", **lengths, pattern=info.pattern)
        case inspect.BoolType():
            return _typed("boolean")
        case inspect.IntType() | inspect.FloatType():
            return _typed(
                "integer" if isinstance(info, inspect.IntType) else "number",
                minimum=info.ge if info.gt is None else info.gt,
                exclusiveMinimum=None if info.gt is None else True,
                maximum=info.le if info.lt is None else info.lt,
                exclusiveMaximum=None if info.lt is None else True,
            )
    raise TypeError(f"no CRD schema for {info}")


def _struct(info: inspect.StructType) -> _Schema:
    properties = {field.encode_name: _schema(field.type) for field in info.fields}
    if info.cls is Condition:
        properties["lastTransitionTime"] = _typed("string", format="date-time")
    return _typed(
        "object",
        description=cleandoc(info.cls.__doc__ or "") or None,
        required=[field.encode_name for field in info.fields if field.required] or None,
        properties=properties,
    )


def _integer_or_string(integer: _Schema, string: _Schema) -> _Schema:
    types = [{"type": each.pop("type")} for each in (integer, string)]
    return {"anyOf": types, "x-kubernetes-int-or-string": True} | integer | string


def _choice(values: list[Any]) -> _Schema:
    return _typed("string" if isinstance(values[0], str) else "integer", enum=values)


def _typed(name: str, **keywords: object) -> _Schema:
    return {"type": name} | {key: value for key, value in keywords.items() if value is not None}
