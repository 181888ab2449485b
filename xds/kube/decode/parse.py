"""From builtins or JSON to a typed object, or to everything that is wrong with it."""

from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from xds.kube.backend import target_ref
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.decode import damage
from xds.kube.decode.scalars import mismatch
from xds.kube.decode.schema import conform
from xds.kube.foreign import ForeignPolicy, settings_of
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.other_kinds import OTHER_KINDS
from xds.kube.route_policy import RoutePolicy
from xds.kube.spelling import nearest, quoted, suggestion
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref

DEFAULT_NAMESPACE = "default"


class Parsed(Struct, frozen=True):
    """A decoded object and its problems. With neither, it is of a kind that we do not read."""

    value: Object | None = None
    problems: tuple[Problem, ...] = ()


def parse(raw: object) -> Parsed:
    """Decodes a manifest, which names its own kind and which no API server has checked."""
    if not isinstance(raw, dict):
        return Parsed(None, (Problem(str(mismatch("a Kubernetes object", raw))),))
    if not raw.keys() & {"apiVersion", "kind", "metadata", "spec"}:
        cause = "skipped: it has no apiVersion and kind, so it is not a Kubernetes object"
        return Parsed(None, (Problem(cause, severity=Severity.WARNING),))
    if missing := [key for key in ("apiVersion", "kind") if not isinstance(raw.get(key), str)]:
        return Parsed(None, tuple(Problem("is required", field=key) for key in missing))
    kind = _kind_called(str(raw["apiVersion"]), str(raw["kind"]))
    if not isinstance(kind, type):
        return Parsed(None, (kind,) if kind else ())
    parsed = parse_as(kind, raw)
    if (value := parsed.value) is None:
        return parsed
    errors = {each.field: each.about(value.ref) for each in damage.lost_guards(value, raw)}
    strict = damage.is_guard(value)  # a field that it ignores may be its namespace or a target
    if not (errors or (strict and parsed.problems)):
        return parsed
    others = (each for each in parsed.problems if each.field not in errors)
    problems = (replace(each, severity=Severity.ERROR) if strict else each for each in others)
    return Parsed(None, (*problems, *errors.values()))


def parse_as(kind: type[Object], raw: object) -> Parsed:
    conformed, problems = conform(raw, kind)
    value = None
    if not any(problem.severity is Severity.ERROR for problem in problems):
        try:
            value = _summarized(_placed(msgspec.convert(conformed, kind)), raw)
        except (msgspec.ValidationError, UnicodeError) as error:
            cause, _, field = str(error).partition(" - at `$")
            problems.append(Problem(cause, field=field.strip(".`")))
    subject = subject_of(kind, raw) if problems else None
    return Parsed(value, tuple(replace(p, subject=subject) for p in problems))


def parse_json(kind: type[Object], data: bytes | msgspec.Raw) -> Parsed:
    """Decodes JSON straight into the type, and looks for the problems only if that fails."""
    if value := decoded(kind, data):
        return Parsed(value)
    try:
        return parse_as(kind, msgspec.json.decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return Parsed(None, (Problem(f"a {kind.KIND.name} is not valid JSON: {error}"),))


def decoded(kind: type[Object], data: bytes | msgspec.Raw) -> Object | None:
    """Decodes JSON quickly. None if it is invalid, or its kind needs more than its type checks."""
    if kind in (CalloutPolicy, RoutePolicy) or issubclass(kind, ForeignPolicy):
        return None
    try:
        return _placed(_decoder(kind).decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _summarized(value: Object, raw: object) -> Object:
    if not (isinstance(value, ForeignPolicy) and isinstance(raw, dict)):
        return value
    said = damage.whole_spec(raw)
    replacement = value.replacement(said)
    spec = replace(
        value.spec,
        settings=tuple(settings_of(said)),
        restrictions=tuple(value.restrictions(said)),
        replacement=replacement,
        adds_up=replacement is not None and value.adds_up(said),
    )
    return replace(value, spec=spec)


@cache
def _decoder(kind: type[Object]) -> msgspec.json.Decoder[Object]:
    return msgspec.json.Decoder(kind)


def _namespace(kind: type[Object], written: str) -> str:
    return (written or DEFAULT_NAMESPACE) if kind.KIND.namespaced else ""


def _placed(value: Object) -> Object:
    namespace = _namespace(type(value), value.metadata.namespace)
    if namespace == value.metadata.namespace:
        return value
    return replace(value, metadata=replace(value.metadata, namespace=namespace))


def subject_of(kind: type[Object], raw: object) -> Ref | None:
    metadata = raw.get("metadata") if isinstance(raw, dict) else None
    if not isinstance(metadata, dict):
        return None
    name, namespace = metadata.get("name"), metadata.get("namespace") or ""
    if not (name and isinstance(name, str) and isinstance(namespace, str)):
        return None
    return target_ref(kind.KIND.group, kind.KIND.name, _namespace(kind, str(namespace)), str(name))


def _kind_called(api_version: str, name: str) -> type[Object] | Problem | None:
    group, _, version = api_version.rpartition("/")
    if name in OTHER_KINDS.get(group, ()):
        cause = f"skipped: zonewise does not serve the kind {quoted(name)}"
        skipped = Problem(cause, field="kind", severity=Severity.WARNING)
        return skipped if group == GATEWAY_GROUP else None
    for kind in KINDS:
        if kind.KIND.name != name:
            continue
        # What little we read of another project's policy is the same in each of its versions.
        foreign = issubclass(kind, ForeignPolicy)
        if group == kind.KIND.group and (foreign or version in kind.KIND.versions):
            return kind
        # Other projects have a Gateway or a SecurityPolicy of their own, in a group unlike this.
        unique = kind in (CalloutPolicy, RoutePolicy, BackendTLSPolicy)
        if unique or not group or nearest(group, [kind.KIND.group], 0.75):
            cause = f"{name} is not read as {quoted(api_version)}; use {kind.KIND.api_version}"
            return Problem(cause, field="apiVersion")

    if (api_version, name) == ("v1", "Endpoints"):
        cause = "skipped: zonewise reads EndpointSlices, and not the older Endpoints"
        return Problem(cause, field="kind", severity=Severity.WARNING)
    if name == "List":
        return Problem("must be a list", field="items")
    siblings = [kind.KIND.name for kind in KINDS if kind.KIND.group == group]
    if group in OTHER_KINDS or nearest(name, siblings, 0.88):
        return Problem(f"unknown kind {quoted(name)}; {suggestion(name, siblings)}", field="kind")
    return None
