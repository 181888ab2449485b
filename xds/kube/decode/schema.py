"""Checks builtins against a type, field by field, so that every problem is found in one pass."""

from functools import cache, lru_cache
from itertools import islice
from typing import Any, cast

import msgspec
from msgspec import inspect

from xds.kube.decode.scalars import Bare, Mismatch, guessed, mismatch, read_scalar, text_of
from xds.kube.spelling import nearest, quoted, suggestion
from xds.model.problem import Problem, Severity

MAX_PROBLEMS = 100  # of one object

# Ours, in other people's kinds. Ignoring a misspelt one would turn a backup into a primary.
_OUR_ADDITIONS = ("failover",)
# Fields of Kubernetes that we do not read, and that resemble ones that we do.
_LOOKALIKES = frozenset({"clusterIPs", "externalTrafficPolicy"})


class _TooManyProblems(Exception):
    pass


def conform(raw: object, kind: type) -> tuple[Any, list[Problem]]:
    """Checks builtins against a type, and returns them ready for msgspec, with the problems."""
    walk = _Walk()
    try:
        return walk.value(raw, type_of(kind), ""), walk.problems
    except _TooManyProblems:
        return None, [*walk.problems, Problem(f"has more than {MAX_PROBLEMS} problems")]


@cache
def type_of(kind: type) -> inspect.Type:
    return inspect.type_info(kind)


@lru_cache(maxsize=1024)
def _meant(key: str, names: tuple[str, ...]) -> str | None:
    """The known field that an unknown key nearly spells, in a kind that is not ours."""
    if key in _LOOKALIKES:
        return None
    ours = [name for name in _OUR_ADDITIONS if name in names]
    jumbled = next((name for name in names if sorted(name) == sorted(key)), None)
    return nearest(key, ours, 0.7) or nearest(key, names, 0.85) or jumbled


@cache
def _homes(kind: type) -> dict[str, str]:
    """For the fields one level down, the field that they are under."""
    homes = {}
    for field in cast("inspect.StructType", type_of(kind)).fields:
        inner = field.type.type if isinstance(field.type, inspect.Metadata) else field.type
        if isinstance(inner, inspect.StructType):
            homes.update({each.encode_name: field.encode_name for each in inner.fields})
    return homes


def child_path(path: str, key: str) -> str:
    shown = key if key.isprintable() and len(key) < 320 else quoted(key)
    return f"{path}.{shown}" if path else shown


class _Walk:
    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def value(self, raw: object, wanted: inspect.Type, path: str) -> object:
        try:
            return self._read(raw, wanted, path)
        except Mismatch as cause:
            self._report(str(cause), path)
            return None

    def _report(self, cause: str, path: str, severity: Severity = Severity.ERROR) -> None:
        if len(self.problems) == MAX_PROBLEMS:
            raise _TooManyProblems
        self.problems.append(Problem(cause, field=path, severity=severity))

    def _read(self, raw: object, wanted: inspect.Type, path: str) -> object:
        if isinstance(wanted, inspect.StructType):
            return self._struct(raw, wanted, path)
        if isinstance(wanted, inspect.UnionType):
            return None if raw is None else self._read(raw, _member(raw, wanted), path)
        if isinstance(wanted, inspect.CollectionType):
            return self._list(raw, wanted, path)
        if isinstance(wanted, inspect.DictType):
            return self._mapping(raw, wanted, path)
        if isinstance(wanted, inspect.Metadata):
            return self._read(raw, wanted.type, path)
        if isinstance(wanted, inspect.RawType):
            return msgspec.Raw(msgspec.json.encode(guessed(raw)))
        return read_scalar(raw, wanted)

    def _struct(self, raw: object, wanted: inspect.StructType, path: str) -> object:
        if not isinstance(raw, dict):
            raise mismatch("a mapping", raw)
        read: dict[str, object] = {}
        missing = []
        for field in wanted.fields:
            name = field.encode_name
            # As in Kubernetes, a null field is an absent one.
            if (value := raw.get(name)) is not None:
                read[name] = self.value(value, field.type, f"{path}.{name}" if path else name)
            elif field.required:
                missing.append(name)
        if len(read) < len(raw):
            self._unknown_fields(raw, wanted, path)
        for name in missing:
            self._report("is required", child_path(path, name))
        return read

    def _unknown_fields(self, raw: dict[Any, Any], wanted: inspect.StructType, path: str) -> None:
        names = tuple([field.encode_name for field in wanted.fields])
        homes = _homes(wanted.cls)
        unknown = (str(key) for key in raw if key not in names)
        for key in islice(unknown, MAX_PROBLEMS + 1):  # each is compared with every name
            if key in homes:
                severity = Severity.ERROR if wanted.forbid_unknown_fields else Severity.WARNING
                cause = f"unknown field; it belongs under {homes[key]}"
                self._report(cause, child_path(path, key), severity)
            elif wanted.forbid_unknown_fields:
                self._report(f"unknown field; {suggestion(key, names)}", child_path(path, key))
            elif (meant := _meant(key, names)) and meant not in raw:
                severity = Severity.ERROR if meant in _OUR_ADDITIONS else Severity.WARNING
                self._report(
                    f"unknown field; did you mean {meant}?", child_path(path, key), severity
                )

    def _list(self, raw: object, wanted: inspect.CollectionType, path: str) -> object:
        if not isinstance(raw, list | tuple):
            raise mismatch("a list", raw)
        if wanted.min_length and len(raw) < wanted.min_length:
            self._report(f"has {len(raw)} entries, and needs at least {wanted.min_length}", path)
        if wanted.max_length is not None and len(raw) > wanted.max_length:
            self._report(f"has {len(raw)} entries, and may have {wanted.max_length}", path)
        return [self.value(item, wanted.item_type, f"{path}[{i}]") for i, item in enumerate(raw)]

    def _mapping(self, raw: object, wanted: inspect.DictType, path: str) -> object:
        if not isinstance(raw, dict):
            raise mismatch("a mapping", raw)
        # Kubernetes reads a label with no value as an empty one.
        blank = "" if isinstance(wanted.value_type, inspect.StrType) else None
        return {
            text_of(key): self.value(
                blank if item is None else item, wanted.value_type, child_path(path, str(key))
            )
            for key, item in raw.items()
        }


def _member(raw: object, union: inspect.UnionType) -> inspect.Type:
    """The member of a union that a value looks most like."""
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    if len(members) == 1:
        return members[0]
    shapes: dict[type, tuple[type, ...]] = {
        dict: (inspect.StructType, inspect.DictType),
        list: (inspect.CollectionType,),
        bool: (inspect.BoolType,),
        int: (inspect.IntType, inspect.FloatType),
        str: (inspect.StrType, inspect.LiteralType, inspect.EnumType),
    }
    shape = shapes.get(type(guessed(raw) if isinstance(raw, Bare) else raw), ())
    return next((member for member in members if isinstance(member, shape)), members[0])
