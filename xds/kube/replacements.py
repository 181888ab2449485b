"""Reads, from the spec of an Envoy Gateway or Istio policy, the RoutePolicy that does the same.

A setting is carried over only if every part of it is understood.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Literal, TypeVar

import msgspec
from msgspec import field

from xds.kube.decode.scalars import guessed
from xds.kube.meta import Fields
from xds.kube.route_policy import RouteFeatures, SourceRanges
from xds.model.networks import EVERYWHERE, Networks

T = TypeVar("T")
Spec = Mapping[str, object]

_PERIODS = {
    "Second": "1s",
    "Minute": "1m",
    "Hour": "1h",
    "Day": "24h",
    "Month": "720h",
    "Year": "8760h",
}


class _Exact(Fields, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of a foreign policy in which any further field may change the meaning."""


class _Principal(_Exact, frozen=True, kw_only=True):
    client_cidrs: tuple[str, ...] = field(name="clientCIDRs")


class _AuthorizationRule(_Exact, frozen=True, kw_only=True):
    action: Literal["Allow", "Deny"]
    principal: _Principal
    name: object = None


class _Authorization(_Exact, frozen=True, kw_only=True):
    default_action: Literal["Allow", "Deny"] = "Deny"
    rules: tuple[_AuthorizationRule, ...] = ()


class _IstioSource(_Exact, frozen=True, kw_only=True):
    ip_blocks: tuple[str, ...] = ()
    not_ip_blocks: tuple[str, ...] = ()
    remote_ip_blocks: tuple[str, ...] = ()
    not_remote_ip_blocks: tuple[str, ...] = ()


class _IstioFrom(_Exact, frozen=True, kw_only=True):
    source: _IstioSource


class _IstioRule(_Exact, frozen=True, kw_only=True):
    from_: tuple[_IstioFrom, ...] = field(name="from")


class _IstioAuthorization(_Exact, frozen=True, kw_only=True):
    action: Literal["ALLOW", "DENY"] = "ALLOW"
    rules: tuple[_IstioRule, ...] = ()


def of_security_policy(spec: Spec) -> RouteFeatures | None:
    """Envoy Gateway takes the action of the first rule that matches."""
    said = _read(spec.get("authorization"), _Authorization)
    if said is None:
        return None
    admitted = EVERYWHERE if said.default_action == "Allow" else Networks()
    with suppress(ValueError):
        for rule in reversed(said.rules):
            matched = Networks.of(rule.principal.client_cidrs)
            admitted = admitted | matched if rule.action == "Allow" else admitted - matched
        allowing = (rule for rule in said.rules if rule.action == "Allow")
        named = Networks.of(each for rule in allowing for each in rule.principal.client_cidrs)
        return RouteFeatures(sources=source_ranges(admitted, named))
    return None


def of_authorization_policy(spec: Spec) -> RouteFeatures | None:
    """Istio takes the policy's action if any source of any rule matches."""
    said = _read(spec, _IstioAuthorization)
    if said is None or not all(rule.from_ for rule in said.rules):
        return None
    sources = [each.source for rule in said.rules for each in rule.from_]
    by_peer = any(each.ip_blocks or each.not_ip_blocks for each in sources)
    if by_peer and any(each.remote_ip_blocks or each.not_remote_ip_blocks for each in sources):
        return None  # a RoutePolicy knows one address of a client
    with suppress(ValueError):
        named = [
            Networks.of(each.ip_blocks + each.remote_ip_blocks) or EVERYWHERE for each in sources
        ]
        matches = (
            networks - Networks.of(each.not_ip_blocks + each.not_remote_ip_blocks)
            for each, networks in zip(sources, named, strict=True)
        )
        matched = reduce(or_, matches, Networks())
        admitted = matched if said.action == "ALLOW" else ~matched
        return RouteFeatures(sources=source_ranges(admitted, reduce(or_, named, Networks())))
    return None


def of_traffic_policy(spec: Spec) -> RouteFeatures | None:
    """Of a BackendTrafficPolicy: its one local rate limit, its request buffer, its compressors."""
    found: dict[str, object] = {}
    if limit := _rate_limit(spec.get("rateLimit")):
        found["rateLimit"] = limit
    match spec.get("requestBuffer"):
        case {"limit": size}:
            found["maxRequestBody"] = size
    match spec.get("compressor") or spec.get("compression"):
        case [*compressors]:
            types = [each.get("type") if isinstance(each, dict) else None for each in compressors]
            found["compression"] = {"encodings": types}
    valid = {key: value for key, value in found.items() if _read({key: value}, RouteFeatures)}
    return _read(valid, RouteFeatures) if valid else None


def source_ranges(admitted: Networks, wider: Networks = EVERYWHERE) -> SourceRanges:
    """The shortest spelling of these addresses. It may allow `wider`, and deny some of that."""
    spellings = (
        SourceRanges(
            allow=None if allowed == EVERYWHERE else allowed.cidrs(),
            deny=(allowed - admitted).cidrs() or (() if allowed == EVERYWHERE else None),
        )
        for allowed in (admitted, admitted | wider, EVERYWHERE)
    )
    return min(spellings, key=lambda each: len(each.allow or ()) + len(each.deny or ()))


def _rate_limit(said: object) -> dict[str, object] | None:
    match said:
        case {"global": _}:
            return None
        case {"local": {"rules": [{"limit": {"requests": requests, "unit": str(unit)}} as rule]}}:
            limit = {"requests": requests, "per": _PERIODS.get(unit)}
            key = _rate_key(rule.get("clientSelectors", []))
            plain = rule.keys() <= {"limit", "clientSelectors", "name"}
            return limit | key if plain and key is not None else None
    return None


def _rate_key(selectors: object) -> dict[str, object] | None:
    """The fields that count clients apart as these selectors do. None if they leave some out."""
    match selectors:
        case []:
            return {}
        case [{"sourceCIDR": {"type": "Distinct", "value": "0.0.0.0/0" | "::/0"}, **others}]:
            return None if others else {"byClient": True}
        case [{"headers": [{"type": "Distinct", "name": name}], **others}]:
            return None if others else {"byHeader": name}
    return None


def _read(said: object, wanted: type[T]) -> T | None:
    try:
        return msgspec.convert(guessed(said), wanted)
    except msgspec.ValidationError:
        return None
