"""From builtins or JSON to a typed object, or to everything that is wrong with it."""

from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from xds.kube import damage
from xds.kube.backend import target_ref
from xds.kube.callout import CalloutPolicy
from xds.kube.foreign import FOREIGN_KINDS, ForeignPolicy, settings_of
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.policy import GROUP
from xds.kube.scalars import mismatch
from xds.kube.schema import conform
from xds.kube.spelling import nearest, quoted, suggestion
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref

DEFAULT_NAMESPACE = "default"


class Parsed(Struct, frozen=True):
    """No value and no problem means a kind that we do not read. Warnings come with a value."""

    value: Object | None = None
    problems: tuple[Problem, ...] = ()
    # To serve when there is neither a value nor an older one, and serving nothing is unsafe.
    stand_in: Object | None = None
    # It may protect something, and so little of it can be read that nothing can stand in.
    unread_guard: bool = False


def parse(raw: object) -> Parsed:
    """An object that names its own kind."""
    if not isinstance(raw, dict):
        problem = Problem(str(mismatch("a Kubernetes object", raw)))
        return Parsed(None, (problem,), unread_guard=bool(damage.guards_named(str(raw))))
    if not raw.keys() & {"apiVersion", "kind", "metadata", "spec"}:
        cause = "skipped: it has no apiVersion and kind, so it is not a Kubernetes object"
        return Parsed(None, (Problem(cause, severity=Severity.WARNING),))
    missing = [key for key in ("apiVersion", "kind") if not isinstance(raw.get(key), str)]
    found = None if missing else _kind_called(str(raw["apiVersion"]), str(raw["kind"]))
    if isinstance(found, type):
        parsed = parse_as(found, raw)
        if parsed.value and damage.lacks_targets(parsed.value):
            problem = Problem("is required", parsed.value.ref, "spec.targetRefs")
            return Parsed(None, (problem,), unread_guard=True)
        return parsed
    problems = [found] if found else [Problem("is required", field=key) for key in missing]
    if guard := damage.guard_meant(raw):
        return _misnamed(guard, raw, problems)
    if str(raw.get("kind")).endswith("List") and damage.guards_named(str(raw)):
        return Parsed(None, (Problem("must be a list", field="items"),), unread_guard=True)
    return Parsed(None, tuple(problems))


def parse_as(kind: type[Object], raw: object) -> Parsed:
    conformed, problems = conform(raw, kind)
    fields = raw if isinstance(raw, dict) else {}
    problems = damage.scrutinized(kind, fields, problems)
    value = None
    if not any(problem.severity is Severity.ERROR for problem in problems):
        try:
            value = _summarized(_placed(msgspec.convert(conformed, kind)), fields)
        except (msgspec.ValidationError, UnicodeError) as error:
            cause, _, field = str(error).partition(" - at `$")
            problems.append(Problem(cause, field=field.strip(".`")))
    stand_in, unread = None, False
    if value and (misplaced := damage.misplaced_requirement(kind, fields)):
        stand_in = damage.with_requirement(value)
        value = None
        problems = [each for each in problems if each.field != misplaced.field] + [misplaced]
    elif value is None and damage.protects(kind, fields):
        stand_in = damage.denying(kind, fields)
        unread = stand_in is None
    subject = subject_of(kind, raw) if problems else None
    return Parsed(value, tuple(replace(p, subject=subject) for p in problems), stand_in, unread)


def parse_json(kind: type[Object], data: bytes | msgspec.Raw) -> Parsed:
    """Decodes straight into the type, and takes the slow way only if that fails."""
    if value := decoded(kind, data):
        return Parsed(value)
    try:
        return parse_as(kind, msgspec.json.decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return Parsed(None, (Problem(f"a {kind.KIND.name} is not valid JSON: {error}"),))


def decoded(kind: type[Object], data: bytes | msgspec.Raw) -> Object | None:
    """None if it is not valid, or is of a kind whose type does not tell all that matters."""
    if kind is CalloutPolicy or issubclass(kind, ForeignPolicy):
        return None
    try:
        return _placed(_decoder(kind).decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _misnamed(guard: type[Object], raw: damage.Raw, problems: list[Problem]) -> Parsed:
    """A guard with a wrong kind or apiVersion."""
    if not any(problem.severity is Severity.ERROR for problem in problems):
        cause = f"a guard must be exactly {guard.KIND.name} of {guard.KIND.api_version}"
        problems = [
            Problem(cause, field="apiVersion" if raw["kind"] == guard.KIND.name else "kind")
        ]
    named = tuple(replace(problem, subject=subject_of(guard, raw)) for problem in problems)
    if not damage.protects(guard, raw):
        return Parsed(None, named)
    stand_in = damage.denying(guard, raw)
    if issubclass(guard, ForeignPolicy):
        stand_in = parse_as(guard, raw).value
    return Parsed(None, named, stand_in, stand_in is None or damage.lacks_targets(stand_in))


def _summarized(value: Object, raw: damage.Raw) -> Object:
    if not isinstance(value, ForeignPolicy):
        return value
    said = damage.whole_spec(raw)
    settings, restrictions = tuple(settings_of(said)), tuple(value.restrictions(said))
    return replace(value, spec=replace(value.spec, settings=settings, restrictions=restrictions))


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
    for kind in KINDS:
        if kind.KIND.name != name:
            continue
        # What little we read of another project's policy is the same in each of its versions.
        foreign = issubclass(kind, ForeignPolicy)
        if group == kind.KIND.group and (foreign or version in kind.KIND.versions):
            return kind
        # Other projects have a Gateway or a Service of their own, in a group unlike this one.
        if not foreign and (not group or nearest(group, [kind.KIND.group], 0.75)):
            cause = f"{name} is not read as {quoted(api_version)}; use {kind.KIND.api_version}"
            return Problem(cause, field="apiVersion")

    if (api_version, name) == ("v1", "Endpoints"):
        cause = "skipped: zonewise reads EndpointSlices, and not the older Endpoints"
        return Problem(cause, field="kind", severity=Severity.WARNING)
    siblings = [k.KIND.name for k in KINDS if k.KIND.group == group and k not in FOREIGN_KINDS]
    if group == GROUP or nearest(name, siblings, 0.88):
        return Problem(f"unknown kind {quoted(name)}; {suggestion(name, siblings)}", field="kind")
    if group == GATEWAY_GROUP:
        cause = f"skipped: zonewise does not serve the kind {quoted(name)}"
        return Problem(cause, field="kind", severity=Severity.WARNING)
    return None
