"""Which cluster we follow, and which of its objects we ask for."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct

from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.foreign import ForeignPolicy
from xds.kube.kinds import KINDS
from xds.kube.meta import Kind, Object
from xds.kube.route import ROUTE_TYPES
from xds.model.settings import ROOT_NAMESPACES

# A slice carries its Service's labels, so one selector finds both.
_SELECTED_BY_DEFAULT = frozenset({*ROUTE_TYPES, "Service", "EndpointSlice"})

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}"
_VALUE = rf"(?:{_NAME}\s*)?"
_REQUIREMENT = (
    rf"!\s*{_KEY}|{_KEY}(?:\s*(?:==?|!=)\s*{_VALUE}|\s*[<>]\s*[0-9]{{1,18}}"
    rf"|\s+(?:in|notin)\s*\(\s*{_VALUE}(?:,\s*{_VALUE})*\))?"
)
_SEPARATOR = re.compile(r",(?![^()]*\))")
_PARTS = re.compile(r"(!?)\s*([^\s=!<>]+)\s*(==?|!=|[<>]|in\b|notin\b|)\s*\(?([^()]*)\)?")


class Selector(Struct, frozen=True):
    typed: str
    kinds: frozenset[str]
    labels: str

    @classmethod
    def parse(cls, typed: str) -> Self:
        kind, colon, labels = typed.rpartition(":")
        for requirement in _SEPARATOR.split(labels):
            if not re.fullmatch(_REQUIREMENT, requirement.strip()):
                raise ValueError(
                    f"--selector {typed!r}: {requirement.strip()!r} is not a label requirement,"
                    " such as app=web, app!=web, 'tier in (a, b)', 'tier notin (a)', app or '!app'"
                )
        kinds = frozenset({_kind_named(kind, typed)}) if colon else _SELECTED_BY_DEFAULT
        return cls(typed, kinds, labels.strip())

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether labels satisfy the selector, as the API server would judge."""
        return all(_holds(each.strip(), labels) for each in _SEPARATOR.split(self.labels))


class Scope(Struct, frozen=True):
    selectors: tuple[Selector, ...] = ()
    namespaces: tuple[str, ...] = ()  # none stands for all
    root_namespaces: frozenset[str] = ROOT_NAMESPACES
    envoy_gateway: str = ""  # the namespace of its proxies, if they are to be read

    @classmethod
    def parse(
        cls,
        selectors: Sequence[str] = (),
        namespaces: Sequence[str] = (),
        roots: Sequence[str] = (),
        envoy_gateway: str = "",
    ) -> Self:
        """Builds a scope from the flags, or raises a ValueError that names the wrong one."""
        for flag, names in (
            ("--namespace", namespaces),
            ("--root-namespace", roots),
            ("--envoy-gateway", [envoy_gateway] if envoy_gateway else []),
        ):
            for name in names:
                if not re.fullmatch(_DNS_LABEL, name):
                    raise ValueError(f"{flag} {name!r}: not the name of a namespace")
        parsed = tuple(map(Selector.parse, selectors))
        chosen = tuple(sorted(set(namespaces)))
        return cls(parsed, chosen, frozenset(roots) or ROOT_NAMESPACES, envoy_gateway)

    def labels(self, kind: Kind) -> str:
        """The label selector for a kind, which joins all that were given for it."""
        return ",".join(each.labels for each in self.selectors if kind.name in each.kinds)

    def namespaces_of(self, kind: type[Object]) -> list[str]:
        """The namespaces in which to read a kind, or none for all."""
        if not (kind.KIND.namespaced and self.namespaces):
            return []
        # A policy in a root namespace guards the others too.
        rooted = issubclass(kind, ForeignPolicy) and kind.KIND.group != ENVOY_GATEWAY_GROUP
        return sorted({*self.namespaces, *(self.root_namespaces if rooted else ())})

    def selects(self, value: Object) -> bool:
        namespaces, metadata = self.namespaces_of(type(value)), value.metadata
        selectors = (each for each in self.selectors if value.KIND.name in each.kinds)
        within = not namespaces or metadata.namespace in namespaces
        return within and all(each.matches(metadata.labels) for each in selectors)

    @property
    def service_filter(self) -> str:
        """The flags that may hide a Service, as they would be typed."""
        flags = [("--selector", each.typed) for each in self.selectors if "Service" in each.kinds]
        flags += [("--namespace", namespace) for namespace in self.namespaces]
        return " ".join(map(shlex.join, flags))


class Cluster(Struct, frozen=True):
    """The cluster to follow."""

    kubeconfig: Path | None = None
    scope: Scope = Scope()
    lease: tuple[str, str] | None = None  # namespace and name


def parse_lease(typed: str) -> tuple[str, str]:
    match = re.fullmatch(rf"({_DNS_LABEL})/({_DNS_LABEL}(?:\.{_DNS_LABEL})*)", typed)
    if not match:
        raise ValueError(f"--lease {typed!r}: not of the form NAMESPACE/NAME")
    return match[1], match[2]


def _holds(requirement: str, labels: Mapping[str, str]) -> bool:
    parts = _PARTS.fullmatch(requirement)
    assert parts  # it has passed `Selector.parse`
    negated, key, operator, operand = parts.groups()
    if not operator:
        return (key in labels) != bool(negated)
    if operator in "<>":
        value = labels.get(key, "")
        difference = int(value) - int(operand) if re.fullmatch(r"[0-9]{1,18}", value) else 0
        return difference < 0 if operator == "<" else difference > 0
    listed = labels.get(key) in [each.strip() for each in operand.split(",")]
    return listed != (operator in ("!=", "notin"))


def _kind_named(name: str, typed: str) -> str:
    kinds = [kind.KIND for kind in KINDS]
    for kind in kinds:
        if name.strip().lower() in (kind.name.lower(), kind.plural):
            return kind.name
    known = ", ".join(sorted({kind.name for kind in kinds}))
    raise ValueError(f"--selector {typed!r}: {name!r} is not one of the kinds {known}")
