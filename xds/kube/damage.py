"""Damage to an object that protects something. Dropping such an object would open what it guards.

So a mistake that is a warning elsewhere is an error here, and a version that denies everything
stands in for one that cannot be read.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

from msgspec import ValidationError, convert
from msgspec.structs import replace

from xds.kube.annotations import REQUIRES_AUTHORIZATION, resembles_requirement
from xds.kube.backend_tls import BackendTLSPolicy, BackendTLSPolicySpec, TlsTarget
from xds.kube.callout import Authorization, CalloutPolicy, CalloutPolicySpec, CalloutTarget
from xds.kube.foreign import FOREIGN_KINDS, ForeignPolicy, TrafficPolicy, settings_of
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Metadata, Object
from xds.kube.policy import GROUP
from xds.kube.scalars import as_text
from xds.kube.spelling import nearest, quoted
from xds.model.problem import Problem, Severity

Raw = dict[str, Any]

GUARD_KINDS: tuple[type[Object], ...] = (
    CalloutPolicy,
    BackendTLSPolicy,
    *(kind for kind in FOREIGN_KINDS if kind.MAY_RESTRICT),
)
GUARDED_KINDS = (
    "Gateway",
    "ListenerSet",
    "HTTPRoute",
    "GRPCRoute",
    "TCPRoute",
    "TLSRoute",
    "UDPRoute",
)

_BY_NAME = {kind.KIND.name: kind for kind in GUARD_KINDS}
_BACKEND_KINDS = ("Service", "Backend", "ServiceImport")
_CALLOUTS = ("authorization", "processing", "accessLog", "tracing")
_ENVELOPE = ("apiVersion", "kind", "metadata", "spec", "status")
_OF_A_TARGET = ("group", "kind", "name", "namespace", "sectionName", "port")
_UNIMPORTANT = re.compile(r"(labels|annotations|creationTimestamp|generation)\b")

# Comments are matched so as to be passed over.
_CLUES = re.compile(
    rf"(?<!\S)#.*|\b(?:(?P<guard>(?i:{'|'.join(_BY_NAME)}))(?:List)?\b"
    r"""|kind["']?[ \t]*:[ \t]*["']?(?=(?P<kind>\w{5,30}))"""
    r"""|(?P<authorization>authori[sz]ation)["']?[ \t]*:)"""
)
_MAX_SPELLINGS = 1000


def guards_named(text: str) -> int:
    """How many guards there may be in text that is not valid YAML."""
    if not any(word in text for word in ("kind", "olicy", "targetRef")):
        return 0
    named, authorizes, spellings = 0, False, set[str]()
    for clue in _CLUES.finditer(text):
        named += bool(clue["guard"])
        authorizes = authorizes or bool(clue["authorization"])
        if clue["kind"] and len(spellings) < _MAX_SPELLINGS:
            spellings.add(clue["kind"])
    return named or int(any(map(_guard_like, spellings)) or (authorizes and "targetRef" in text))


def guard_meant(raw: Raw) -> type[Object] | None:
    """For an object whose kind and apiVersion are not those of any that we read."""
    name, group = str(raw.get("kind") or ""), str(raw.get("apiVersion") or "").partition("/")[0]
    kind = _guard_like(name)
    if kind in (CalloutPolicy, BackendTLSPolicy):
        return kind
    # Other projects have policies of these names, in a domain of their own.
    if kind and ("." not in group or _resembles(group, kind.KIND.group)):
        return kind
    spec = raw.get("spec")
    if (not name or group == GROUP) and isinstance(spec, dict) and "authorization" in spec:
        return CalloutPolicy
    # Its kind is missing or cut short.
    foreign = (each for each in FOREIGN_KINDS if each.MAY_RESTRICT and each.KIND.group == group)
    return next((each for each in foreign if each.KIND.name.startswith(name)), None)


def _guard_like(name: str) -> type[Object] | None:
    for known, kind in _BY_NAME.items():
        # Cut short, but not so short as to be another kind, such as Backend.
        if len(name) > (4 if kind is CalloutPolicy else len("Backend")) and known.startswith(name):
            return kind
    alike = [known for known in _BY_NAME if abs(len(known) - len(name)) <= 2]
    return _BY_NAME.get(nearest(name, alike, 0.85) or "")


def _resembles(group: str, known: str) -> bool:
    written, meant = (".".join(each.split(".")[-2:]) for each in (group, known))
    return known.startswith(group) or bool(nearest(written, [meant], 0.85))


def whole_spec(raw: Raw) -> Raw:
    """With the fields that slipped out of it, to the top level or into a target."""
    spec = raw.get("spec")
    strays = {key: value for key, value in raw.items() if key not in _ENVELOPE}
    fields = strays | (spec if isinstance(spec, dict) else {})
    targets = fields.get("targetRefs")
    for target in (*(targets if isinstance(targets, list) else ()), fields.get("targetRef")):
        for key, value in target.items() if isinstance(target, dict) else ():
            if key not in _OF_A_TARGET:
                fields.setdefault(key, value)
    return fields


def protects(kind: type[Object], raw: Raw) -> bool:
    """Whether the object may be meant to, for all that can be told in its state."""
    if kind not in GUARD_KINDS:
        return False
    spec = whole_spec(raw)
    if issubclass(kind, ForeignPolicy):
        return not settings_of(spec) or bool(kind.restrictions(spec))
    if kind is not CalloutPolicy:
        return kind is BackendTLSPolicy
    processing = spec.get("processing")
    optional = isinstance(processing, dict) and str(processing.get("failOpen")).lower() == "true"
    harmless = {"accessLog", "tracing", *(["processing"] if optional else [])}
    sections = spec.keys() - {"targetRefs"}
    return not (sections and sections <= harmless) or mentions_authorization(spec)


def mentions_authorization(value: object) -> bool:
    """At any depth, and however it is spelt."""
    if isinstance(value, dict):
        spelt = any(nearest(key, ["authorization"], 0.8) for key in value)
        return spelt or mentions_authorization(list(value.values()))
    return isinstance(value, list) and any(map(mentions_authorization, value))


def scrutinized(kind: type[Object], raw: Raw, problems: Sequence[Problem]) -> list[Problem]:
    """The problems of an object, with those that could lift a guard as errors."""
    if kind.KIND.name == "Gateway":  # its `tls` asks clients for certificates
        return [_as_error(each) if each.field == "tls" else each for each in problems]
    if not protects(kind, raw):
        return list(problems)
    found = [each if _is_unimportant(each) else _as_error(each) for each in problems]
    if any(each.severity is Severity.ERROR for each in found):
        return found
    return [*found, *_hidden_damage(kind, raw)]


def _as_error(problem: Problem) -> Problem:
    return replace(problem, severity=Severity.ERROR)


def _is_unimportant(problem: Problem) -> bool:
    meant = problem.cause.rpartition(" ")[2]
    return bool(_UNIMPORTANT.match(problem.field) or _UNIMPORTANT.match(meant))


def _hidden_damage(kind: type[Object], raw: Raw) -> Iterator[Problem]:
    """What the schema lets through."""
    spec = raw.get("spec") or {}
    if kind is CalloutPolicy:
        for key in raw.keys() - _ENVELOPE:
            if nearest(key, _CALLOUTS, 0.8):
                yield Problem("unknown field; it belongs under spec", field=key)
        for key, value in raw["metadata"].items():
            if key not in ("labels", "annotations", "managedFields") and (
                mentions_authorization({key: value})
            ):
                yield Problem("unknown field; it belongs under spec", field=f"metadata.{key}")
        if empty := [key for key in _CALLOUTS[:2] if key in spec and spec[key] is None]:
            yield Problem("is empty; fill it in, or remove it", field=f"spec.{empty[0]}")
    elif kind is BackendTLSPolicy:
        for index, target in enumerate(spec["targetRefs"]):
            written = str(target.get("kind") or "Service")
            if not target.get("name"):
                yield Problem("is required", field=f"spec.targetRefs[{index}].name")
            elif (meant := nearest(written, _BACKEND_KINDS, 0.8)) and meant != written:
                cause = f"{quoted(written)} is not allowed; did you mean {meant}?"
                yield Problem(cause, field=f"spec.targetRefs[{index}].kind")


def is_empty_policy(value: Object | None) -> bool:
    """It parses, and yet only stands in for what its author meant."""
    return isinstance(value, CalloutPolicy) and value.spec.is_empty


def lacks_targets(policy: Object) -> bool:
    """A policy that needs a target has none. A route can name a TrafficPolicy in a filter."""
    if not isinstance(policy, ForeignPolicy) or isinstance(policy, TrafficPolicy):
        return False
    spec = policy.spec
    needs = not policy.SELECTS_PODS and policy.MAY_RESTRICT
    aimed = spec.targets or spec.target_selectors
    return needs and bool(spec.restrictions or not spec.settings) and not aimed


def denying(kind: type[Object], raw: Raw) -> Object | None:
    """A CalloutPolicy or a BackendTLSPolicy that lets nothing through to the same targets.

    None unless every target can be read.
    """
    raw = cast("Raw", as_text(raw))
    metadata = _metadata(raw)
    targets = _targets(raw, metadata.namespace) if metadata else None
    if not (metadata and targets):
        return None
    if kind is CalloutPolicy:
        refs = tuple(
            CalloutTarget(kind=meant, name=target["name"])  # type: ignore[arg-type]
            for target in targets
            for meant in _kinds_meant(target, GUARDED_KINDS)
        )
        spec = CalloutPolicySpec(target_refs=refs, authorization=Authorization(backend_refs=()))
        return CalloutPolicy(metadata=metadata, spec=spec)
    if kind is BackendTLSPolicy:
        backends = tuple(
            TlsTarget(group=str(target.get("group") or ""), kind=meant, name=target["name"])
            for target in targets
            for meant in _kinds_meant(target, _BACKEND_KINDS)
        )
        return BackendTLSPolicy(metadata=metadata, spec=BackendTLSPolicySpec(target_refs=backends))
    return None


def stand_in(raw: object) -> Object | None:
    """For a CalloutPolicy that does not parse and may ask for authorization."""
    guards = isinstance(raw, dict) and protects(CalloutPolicy, raw)
    return denying(CalloutPolicy, cast("Raw", raw)) if guards else None


def _metadata(raw: Raw) -> Metadata | None:
    """None if the namespace is in doubt, since that is where the targets are."""
    written = raw.get("metadata")
    if not isinstance(written, dict):
        return None
    strays = (*raw, *written, *whole_spec(raw))
    if not written.get("namespace") and any(nearest(key, ["namespace"], 0.8) for key in strays):
        return None
    kept = {key: written[key] for key in ("name", "creationTimestamp") if key in written}
    kept["namespace"] = written.get("namespace") or "default"
    if isinstance(generation := written.get("generation"), int):
        kept["generation"] = generation
    try:
        return convert(kept, Metadata)
    except (ValidationError, UnicodeError):
        return None


def _targets(raw: Raw, namespace: str) -> list[Raw] | None:
    found: list[Any] = []
    for key, value in whole_spec(raw).items():
        if key.lower().startswith("target") or nearest(key, ["targetRefs"], 0.8):
            found += value if isinstance(value, list) else [value]
    readable = all(
        isinstance(target, dict)
        and isinstance(target.get("name"), str)
        and target.get("namespace", namespace) == namespace
        for target in found
    )
    return found if readable else None


def _kinds_meant(target: Raw, kinds: Sequence[str]) -> Sequence[str]:
    """A kind that is misspelt or missing may be any of them."""
    written = str(target.get("kind")).lower()
    return [kind for kind in kinds if kind.lower() == written] or kinds


def misplaced_requirement(kind: type[Object], raw: Raw) -> Problem | None:
    """The annotation that closes a Gateway or a route, indented so that it is no annotation."""
    if kind.KIND.group != GATEWAY_GROUP or not isinstance(metadata := raw.get("metadata"), dict):
        return None
    strays = [(key, key, value) for key, value in raw.items() if key not in _ENVELOPE]
    strays += [
        (f"metadata.{key}", key, value)
        for key, value in metadata.items()
        if key not in ("annotations", "labels")
    ]
    for path, key, value in strays:
        if any(map(resembles_requirement, (key, *(value if isinstance(value, dict) else ())))):
            return Problem(
                f"{REQUIRES_AUTHORIZATION} belongs under metadata.annotations", None, path
            )
    return None


def with_requirement(value: Object) -> Object:
    annotations = value.metadata.annotations | {REQUIRES_AUTHORIZATION: "true"}
    return replace(value, metadata=replace(value.metadata, annotations=annotations))
