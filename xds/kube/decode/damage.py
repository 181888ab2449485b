"""Which objects are guards, and the mistakes that would lift a guard though it decodes."""

from collections.abc import Iterator
from typing import Any

from xds.kube.annotations import REQUIRES_AUTHORIZATION
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import EMPTY, CalloutPolicy
from xds.kube.foreign import FOREIGN_KINDS, ForeignPolicy, TrafficPolicy
from xds.kube.meta import Object
from xds.kube.policy import GROUP
from xds.kube.route_policy import RoutePolicy, source_errors
from xds.model.problem import Problem

Raw = dict[str, Any]

GUARD_KINDS: tuple[type[Object], ...] = (
    CalloutPolicy,
    RoutePolicy,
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

_ENVELOPE = ("apiVersion", "kind", "metadata", "spec", "status")
_OF_A_TARGET = ("group", "kind", "name", "namespace", "sectionName", "port")
_CHECKS = ("authorization", "processing")
_RANGES = ("sources", "allow", "deny")


def is_guard(value: object) -> bool:
    """Whether a decoded object keeps some clients out, or keeps a connection private."""
    if isinstance(value, CalloutPolicy):
        spec = value.spec
        required = spec.processing and not spec.processing.fail_open
        return bool(spec.authorization or required or spec.is_empty)
    if isinstance(value, RoutePolicy):
        return value.spec.sources is not None or value.spec.is_empty
    if isinstance(value, ForeignPolicy):
        return value.MAY_RESTRICT and bool(value.spec.restrictions or not value.spec.settings)
    return isinstance(value, BackendTLSPolicy)


def whole_spec(raw: Raw) -> Raw:
    """An object's spec, with the fields that slipped out to the top level or into a target."""
    spec = raw.get("spec")
    strays = {key: value for key, value in raw.items() if key not in _ENVELOPE}
    fields = strays | (spec if isinstance(spec, dict) else {})
    targets = fields.get("targetRefs")
    for target in (*(targets if isinstance(targets, list) else ()), fields.get("targetRef")):
        for key, value in target.items() if isinstance(target, dict) else ():
            if key not in _OF_A_TARGET:
                fields.setdefault(key, value)
    return fields


def lost_guards(value: Object, raw: Raw) -> Iterator[Problem]:
    """Errors in a manifest that its schema lets through, and that would leave something open."""
    strays = {key: inner for key, inner in raw.items() if key not in _ENVELOPE}
    for key, inner in raw["metadata"].items():
        if key not in ("annotations", "labels"):
            strays[f"metadata.{key}"] = inner
    if isinstance(value, CalloutPolicy):
        for path in strays:
            if path.removeprefix("metadata.") in _CHECKS:
                yield Problem("unknown field; it belongs under spec", field=path)
        if empty := [key for key in _CHECKS if raw["spec"].get(key, {}) is None]:
            yield Problem("is empty; fill it in, or remove it", field=f"spec.{empty[0]}")
        elif value.spec.is_empty:
            yield Problem(EMPTY, field="spec")
    elif isinstance(value, RoutePolicy):
        for path in strays:
            if path.removeprefix("metadata.") in _RANGES:
                yield Problem("unknown field; it belongs under spec", field=path)
        sources = raw["spec"].get("sources", {})
        said = {"sources": sources} | {f"sources.{k}": v for k, v in (sources or {}).items()}
        if empty := [path for path, inner in said.items() if inner is None]:
            yield Problem("is empty; fill it in, or remove it", field=f"spec.{empty[0]}")
        else:
            yield from source_errors(value.spec)
    elif isinstance(value, ForeignPolicy):
        # Istio's policies need no target, and a route can name a TrafficPolicy in a filter.
        needs_target = not (value.SELECTS_PODS or isinstance(value, TrafficPolicy))
        aimed = value.spec.targets or value.spec.target_selectors
        if needs_target and is_guard(value) and not aimed:
            yield Problem("is required", field="spec.targetRefs")
    elif value.KIND.name in GUARDED_KINDS:
        if value.KIND.name == "Gateway" and "tls" in strays:  # it asks clients for certificates
            yield Problem("unknown field; it belongs under spec", field="tls")
        for path, inner in strays.items():
            keys = (path.removeprefix("metadata."), *(inner if isinstance(inner, dict) else ()))
            if any(key.startswith(f"{GROUP}/") for key in keys):
                cause = f"an annotation such as {REQUIRES_AUTHORIZATION} belongs under"
                yield Problem(f"{cause} metadata.annotations", field=path)
