"""An object as a cluster stores it, whose CRD may be newer than our types.

Nothing in it is misspelt, since the API server has checked it. So an unknown field that holds its
default is ignored, and anything else that we cannot read costs only its own rule or listener.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, inspect

from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import EMPTY, Authorization, CalloutPolicy, CalloutPolicySpec, CalloutTarget
from xds.kube.decode.damage import GUARDED_KINDS, Raw, whole_spec
from xds.kube.decode.parse import decoded, parse_as, parse_json, subject_of
from xds.kube.decode.schema import child_path, type_of
from xds.kube.failover_patch import LAST_APPLIED
from xds.kube.foreign import ForeignPolicy, ForeignPolicySpec, TargetSelector
from xds.kube.meta import Metadata, Object
from xds.kube.route_policy import RoutePolicy, RoutePolicySpec, RouteTarget, source_errors
from xds.model.problem import Problem, Severity

_UNKNOWN = "is set, and this version of zonewise does not know the field"
_PART = re.compile(r"spec\.(rules|listeners)\[(\d+)\](?:\.matches\[(\d+)\])?")
# What a disabled part keeps, so that its requests do not fall to another.
_IDENTIFYING = ("name", "matches", "port", "protocol", "hostname")
# What an object needs in order to have a status.
_OWNING = ("parentRefs", "parentRef", "gatewayClassName", "targetRefs")
_CALLOUT_FIELDS = {"targetRefs", "authorization", "processing", "accessLog", "tracing"}
_UNGUARDING_FIELDS = {"targetRefs", "rateLimit", "maxRequestBody", "compression"}  # a RoutePolicy's


class Schema(Struct):
    """As much of a CRD's schema as tells its defaults."""

    properties: dict[str, "Schema"] = {}
    items: "Schema | None" = None
    default: Any = None

    def filled(self, value: object) -> object:
        """With the defaults that the API server adds inside a value."""
        if isinstance(value, list) and self.items:
            return [self.items.filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        defaults = {k: v.default for k, v in self.properties.items() if v.default is not None}
        return {
            key: self.properties.get(key, Schema()).filled(inner)
            for key, inner in (defaults | value).items()
        }


class Stored(Struct, frozen=True):
    """A cluster's object, decoded. If it has a value, its problems lie in single parts."""

    value: Object | None
    problems: tuple[Problem, ...] = ()
    # Some unknown field is not at its default by the given schema, which may be out of date.
    doubtful: bool = False
    # To serve when there is neither a value nor an older one, and serving nothing is unsafe.
    fallback: Object | None = None
    # It may protect something, and so little of it can be read that it has no fallback.
    unread_guard: bool = False


def parse_stored(kind: type[Object], data: bytes | msgspec.Raw, schema: Schema) -> Stored:
    if value := decoded(kind, data):
        return Stored(value)
    try:
        raw = msgspec.json.decode(data, type=dict[str, Any])
        guarding = (
            kind is BackendTLSPolicy
            or (kind is CalloutPolicy and _may_guard(whole_spec(raw)))
            or (kind is RoutePolicy and not whole_spec(raw).keys() <= _UNGUARDING_FIELDS)
        )
        unknown = list(_pruned(raw, type_of(kind), schema, ""))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        parsed = parse_json(kind, data)
        return Stored(parsed.value, parsed.problems)
    parsed = parse_as(kind, raw)
    errors = [each for each in parsed.problems if each.severity is Severity.ERROR]
    subject = subject_of(kind, raw)
    problems = (*errors, *(Problem(_UNKNOWN, subject, path) for path in unknown))
    value = parsed.value
    if kind.KIND.name in GUARDED_KINDS:
        value = value or parse_as(kind, _without_parts(raw, errors)).value
    elif isinstance(value, CalloutPolicy) and (value.spec.is_empty or _lost_authorization(value)):
        cause = EMPTY if value.spec.is_empty else "has no authorization"
        lost = (
            Problem(f"{cause}; the API server drops an empty or misspelt field", subject, "spec"),
        )
        return Stored(None, lost, fallback=_denying(raw))
    elif isinstance(value, RoutePolicy) and (unclear := _unclear_sources(value)):
        return Stored(None, unclear, fallback=_with_targets_alone(raw))
    elif unknown:
        value = None
    if value:
        return Stored(value, problems, bool(unknown))
    if kind is CalloutPolicy:  # with targets alone it would close them, guard or not
        fallback = _denying(raw) if guarding else parsed.value
    elif kind is RoutePolicy:
        fallback = _with_targets_alone(raw) if guarding else parsed.value
    else:
        fallback = _fallback(kind, raw)
    return Stored(None, problems, bool(unknown), fallback, guarding and not fallback)


def _pruned(raw: object, wanted: inspect.Type, schema: Schema, path: str) -> Iterator[str]:
    """Removes the fields that the type forbids. Yields those that are not at their default."""
    if isinstance(wanted, inspect.Metadata):
        yield from _pruned(raw, wanted.type, schema, path)
    elif isinstance(wanted, inspect.UnionType):
        for member in wanted.types:
            yield from _pruned(raw, member, schema, path)
    elif isinstance(wanted, inspect.CollectionType) and isinstance(raw, list):
        for index, item in enumerate(raw):
            yield from _pruned(item, wanted.item_type, schema.items or Schema(), f"{path}[{index}]")
    elif isinstance(wanted, inspect.StructType) and isinstance(raw, dict):
        known = {field.encode_name: field.type for field in wanted.fields}
        for key in list(raw):
            inner = schema.properties.get(key, Schema())
            if key in known:
                yield from _pruned(raw[key], known[key], inner, child_path(path, key))
            elif wanted.forbid_unknown_fields and raw.pop(key) != inner.filled(inner.default):
                yield child_path(path, key)


def _without_parts(raw: Raw, errors: list[Problem]) -> Raw:
    """Empties the matches, rules and listeners that have errors. Each keeps its position."""
    for error in errors:
        if part := _PART.match(error.field):
            with suppress(LookupError, TypeError, AttributeError):
                entries, index = raw["spec"][part[1]], int(part[2])
                if part[3]:
                    entries[index]["matches"][int(part[3])] = {}
                else:
                    entries[index] = {k: v for k, v in entries[index].items() if k in _IDENTIFYING}
    return raw


def _lost_authorization(policy: CalloutPolicy) -> bool:
    """Whether what `kubectl apply` recorded asks for it in a form that could not be stored."""
    if policy.spec.authorization:
        return False
    try:
        applied = msgspec.json.decode(policy.metadata.annotations[LAST_APPLIED], type=dict)
        said, spec = whole_spec(applied), applied.get("spec")
        if isinstance(spec, dict) and spec.get("authorization"):
            return False  # it was stored, and removed later
        return bool(said.keys() - _CALLOUT_FIELDS) or _has_key(said, "authorization")
    except (KeyError, msgspec.DecodeError, RecursionError):
        return False


def _unclear_sources(policy: RoutePolicy) -> tuple[Problem, ...]:
    """Invalid source ranges, and those that `kubectl apply` recorded in a form that was dropped."""
    found = list(source_errors(policy.spec))
    with suppress(KeyError, AttributeError, msgspec.DecodeError, RecursionError):
        applied = msgspec.json.decode(policy.metadata.annotations[LAST_APPLIED], type=dict)
        spec = applied.get("spec", {})
        dropped = whole_spec(applied).keys() - (spec.keys() & {"sources", *_UNGUARDING_FIELDS})
        dropped |= {f"sources.{key}" for key in spec.get("sources", {}).keys() - {"allow", "deny"}}
        cause = "the API server dropped this field, which is misspelt or misplaced"
        found += (Problem(cause, field=child_path("spec", key)) for key in sorted(dropped))
    return tuple(each.about(policy.ref) for each in found)


def _with_targets_alone(raw: Raw) -> RoutePolicy | None:
    """A RoutePolicy that sets nothing, and so closes the same targets, if those can be read."""
    try:
        refs = msgspec.convert(raw["spec"]["targetRefs"], tuple[RouteTarget, ...])
        metadata = msgspec.convert(raw["metadata"], Metadata)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None
    return RoutePolicy(metadata=metadata, spec=RoutePolicySpec(target_refs=refs)) if refs else None


def _has_key(value: object, key: str) -> bool:
    if isinstance(value, dict):
        return key in value or _has_key(list(value.values()), key)
    return isinstance(value, list) and any(_has_key(each, key) for each in value)


def _may_guard(spec: Raw) -> bool:
    """Whether a CalloutPolicy that cannot be decoded may be meant to keep clients out."""
    processing = spec.get("processing")
    optional = isinstance(processing, dict) and processing.get("failOpen") is True
    harmless = {"accessLog", "tracing", *(["processing"] if optional else [])}
    sections = spec.keys() - {"targetRefs"}
    return not (sections and sections <= harmless)


def _denying(raw: Raw) -> CalloutPolicy | None:
    """A CalloutPolicy that lets nothing through to the same targets, if those can be read."""
    try:
        refs = tuple(
            CalloutTarget(kind=t["kind"], name=t["name"]) for t in raw["spec"]["targetRefs"]
        )
        metadata = msgspec.convert(raw["metadata"], Metadata)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None
    if not refs or not all(isinstance(x, str) for ref in refs for x in (ref.kind, ref.name)):
        return None
    spec = CalloutPolicySpec(target_refs=refs, authorization=Authorization(backend_refs=()))
    return CalloutPolicy(metadata=metadata, spec=spec)


def _fallback(kind: type[Object], raw: Raw) -> Object | None:
    """An empty copy of an unreadable object, which opens nothing and has a status to say so."""
    if issubclass(kind, ForeignPolicy):
        return _closing_its_namespace(kind, raw)
    spec = raw.get("spec")
    if not isinstance(spec, dict) or not (kept := {k: spec[k] for k in _OWNING if k in spec}):
        return None
    kept |= {key: [] for key in ("rules", "listeners") if key in spec}
    try:
        return msgspec.convert({"metadata": raw.get("metadata"), "spec": kept}, kind)
    except msgspec.ValidationError:
        return None


def _closing_its_namespace(kind: type[ForeignPolicy], raw: Raw) -> ForeignPolicy | None:
    """A policy that closes all in its own namespace, in place of an unreadable one."""
    if not (restrictions := kind.restrictions(whole_spec(raw))):
        return None
    selectors = tuple(TargetSelector(kind=name) for name in GUARDED_KINDS)
    spec = ForeignPolicySpec(target_selectors=selectors, restrictions=tuple(restrictions))
    return kind(metadata=msgspec.convert(raw["metadata"], Metadata), spec=spec)
