"""The policies of Envoy Gateway, Istio and kgateway: what each attaches to, and if it guards it.

zonewise enforces none of them. It reads them so that what they protect is not served unprotected.
"""

import re
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

from msgspec import field

from xds.kube import replacements
from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.meta import Fields, Kind, Object
from xds.kube.namespace import LabelSelector, Requirement
from xds.kube.route_policy import RouteFeatures
from xds.kube.spelling import nearest

KGATEWAY_GROUP = "gateway.kgateway.dev"

_ATTACHING = frozenset(
    {"targetRef", "targetRefs", "targetSelectors", "selector", "workloadSelector", "mergeType"}
)
# By what the names have in common, so that a newer or a misspelt field is caught too.
_ACCESS_FIELD = re.compile(r"(?i)auth(?!ority)|jwt|oidc|rbac|csrf|^acl$")
_ACCESS_FILTER = re.compile(
    r"(?i)ext_?authz|\brbac\b|jwt_?authn|oauth2|(basic|api_?key)_?auth|require_?client_?cert"
)
_CUSTOM_CODE = ("extProc", "wasm", "lua", "dynamicModule")

Spec = Mapping[str, object]


class ForeignTarget(Fields, frozen=True, kw_only=True):
    kind: str
    name: str
    group: str = ""
    namespace: str = ""
    section_name: str = ""


class TargetNamespaces(Fields, frozen=True, kw_only=True):
    from_: Literal["Same", "All", "Selector"] = field(default="Same", name="from")
    selector: LabelSelector | None = None


class TargetSelector(Fields, frozen=True, kw_only=True):
    kind: str
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()
    namespaces: TargetNamespaces = TargetNamespaces()  # Envoy Gateway's only
    section_name: str = ""  # kgateway's only

    def selects(self, labels: Mapping[str, str]) -> bool:
        wanted = LabelSelector(
            match_labels=self.match_labels, match_expressions=self.match_expressions
        )
        return wanted.selects(labels)


class WorkloadSelector(Fields, frozen=True, kw_only=True):
    match_labels: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # an EnvoyFilter's spelling


class ForeignPolicySpec(Fields, frozen=True, kw_only=True):
    target_ref: ForeignTarget | None = None
    target_refs: tuple[ForeignTarget, ...] = ()
    target_selectors: tuple[TargetSelector, ...] = ()
    selector: WorkloadSelector = WorkloadSelector()
    workload_selector: WorkloadSelector = WorkloadSelector()
    # These are worked out from the rest of the spec, which is not kept.
    settings: tuple[str, ...] = ()
    restrictions: tuple[str, ...] = ()
    replacement: RouteFeatures | None = None
    adds_up: bool = False  # it allows source ranges, and others like it on its target add theirs

    @property
    def targets(self) -> tuple[ForeignTarget, ...]:
        return (*self.target_refs, *filter(None, [self.target_ref]))

    @property
    def pod_labels(self) -> dict[str, str]:
        return self.selector.match_labels | self.workload_selector.labels


class ForeignPolicy(Object, frozen=True, kw_only=True):
    # With no target it selects pods: those of its namespace, or of all from the root namespace.
    SELECTS_PODS: ClassVar[bool] = False
    MAY_RESTRICT: ClassVar[bool] = True

    spec: ForeignPolicySpec = ForeignPolicySpec()

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        """The fields by which a policy with this spec keeps some clients out."""
        return []

    @staticmethod
    def replacement(spec: Spec) -> RouteFeatures | None:
        """As much of this spec as a RoutePolicy can do."""
        return None

    @staticmethod
    def adds_up(spec: Spec) -> bool:
        """Whether the clients that it admits add to those of other policies on its target."""
        return False


def settings_of(spec: Spec) -> list[str]:
    """The fields that say what a policy does, and not where."""
    return [key for key in spec if key not in _ATTACHING]


def _fields(value: object, path: str = "", depth: int = 3) -> Iterator[tuple[str, str, object]]:
    """The path, name and value of each field in the first levels. Labels are not fields."""
    for each in value if isinstance(value, list) else [value]:
        for key, inner in each.items() if isinstance(each, Mapping) and depth else ():
            if key not in _ATTACHING:
                yield f"{path}{key}", key, inner
                yield from _fields(inner, f"{path}{key}.", depth - 1)


def _in_force(value: object) -> bool:
    """Whether a policy's field is neither disabled nor set to fail open.

    Whether a setting is on. One with no value is, since its content may be indented wrongly.
    """
    if isinstance(value, list):
        return any(map(_in_force, value))
    if not isinstance(value, Mapping):
        return True
    return "disable" not in value and str(value.get("failOpen")).lower() != "true"


def _access_fields(spec: Spec, depth: int) -> list[str]:
    """The paths of a spec's fields that restrict access.

    The fields that control access, and those of custom code, which may be a firewall.
    """
    return [
        path
        for path, key, value in _fields(spec, depth=depth)
        if (_ACCESS_FIELD.search(key) or key in _CUSTOM_CODE) and _in_force(value)
    ]


def _client_validation(spec: Spec) -> list[str]:
    def optional(value: object) -> bool:
        said = value if isinstance(value, Mapping) else {}
        if "mode" in said:
            return said["mode"] in ("Request", "VerifyIfGiven")
        return str(said.get("optional")).lower() == "true"

    names = ("clientValidation", "clientCertificateValidation")
    return [
        path
        for path, key, value in _fields(spec)
        if nearest(key, names, 0.85) and not optional(value)
    ]


def _patches(spec: Spec) -> list[str]:
    """The fields of raw Envoy configuration that name one of Envoy's access filters."""
    return [key for key in settings_of(spec) if _ACCESS_FILTER.search(str(spec[key]))]


def _kind(group: str, name: str, plural: str, *versions: str) -> Kind:
    return Kind(group, versions or ("v1alpha1",), name, plural)


class SecurityPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(ENVOY_GATEWAY_GROUP, "SecurityPolicy", "securitypolicies")

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        return [key for key in settings_of(spec) if key != "cors"]

    replacement = staticmethod(replacements.of_security_policy)


class ClientTrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(ENVOY_GATEWAY_GROUP, "ClientTrafficPolicy", "clienttrafficpolicies")

    restrictions = staticmethod(_client_validation)


class Present(Fields, frozen=True, kw_only=True):
    """A setting of which we read only whether it is there."""


class ZoneAware(Fields, frozen=True, kw_only=True):
    weighted_zones: tuple[Present, ...] = ()


class TheirBalancer(Fields, frozen=True, kw_only=True):
    type: str = ""
    endpoint_override: Present | None = None
    zone_aware: ZoneAware = ZoneAware()


class ActiveCheck(Fields, frozen=True, kw_only=True):
    overrides: Present | None = None


class TheirHealthCheck(Fields, frozen=True, kw_only=True):
    active: ActiveCheck = ActiveCheck()
    passive: Present | None = None


class BackendTrafficSpec(ForeignPolicySpec, frozen=True, kw_only=True):
    """With the settings that decide whether Envoy Gateway's clusters can take our endpoints."""

    merge_type: str = ""
    routing_type: str = ""
    load_balancer: TheirBalancer = TheirBalancer()
    health_check: TheirHealthCheck = TheirHealthCheck()


class BackendTrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(ENVOY_GATEWAY_GROUP, "BackendTrafficPolicy", "backendtrafficpolicies")
    MAY_RESTRICT = False

    spec: BackendTrafficSpec = BackendTrafficSpec()

    replacement = staticmethod(replacements.of_traffic_policy)


class EnvoyExtensionPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(ENVOY_GATEWAY_GROUP, "EnvoyExtensionPolicy", "envoyextensionpolicies")

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        return [key for key in settings_of(spec) if _in_force(spec[key])]


class PatchCondition(Fields, frozen=True, kw_only=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class PatchAncestor(Fields, frozen=True, kw_only=True):
    conditions: tuple[PatchCondition, ...] = ()


class PatchStatus(Fields, frozen=True, kw_only=True):
    ancestors: tuple[PatchAncestor, ...] = ()


class EnvoyPatchPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(ENVOY_GATEWAY_GROUP, "EnvoyPatchPolicy", "envoypatchpolicies")

    status: PatchStatus = PatchStatus()

    restrictions = staticmethod(_patches)


class IstioPolicy(ForeignPolicy, frozen=True, kw_only=True):
    SELECTS_PODS = True


class AuthorizationPolicy(IstioPolicy, frozen=True, kw_only=True):
    KIND = _kind(
        "security.istio.io", "AuthorizationPolicy", "authorizationpolicies", "v1", "v1beta1"
    )

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        """An empty spec allows nothing, and an empty rule matches everything."""
        action, rules = spec.get("action", "ALLOW"), spec.get("rules")
        plain = set(settings_of(spec)) <= {"action", "rules"}  # else `action` may be misspelt
        allows_all = plain and action == "ALLOW" and isinstance(rules, list) and {} in rules
        return [] if allows_all or action == "AUDIT" else ["rules"]

    @staticmethod
    def replacement(spec: Spec) -> RouteFeatures | None:
        return replacements.of_authorization_policy({key: spec[key] for key in settings_of(spec)})

    @staticmethod
    def adds_up(spec: Spec) -> bool:
        return spec.get("action", "ALLOW") == "ALLOW"


class RequestAuthentication(IstioPolicy, frozen=True, kw_only=True):
    KIND = _kind(
        "security.istio.io", "RequestAuthentication", "requestauthentications", "v1", "v1beta1"
    )

    # It lets in a request with no token, but backends trust the tokens that it has let through.
    restrictions = staticmethod(settings_of)


class IstioExtension(IstioPolicy, frozen=True, kw_only=True):
    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        return ["phase"] if spec.get("phase") in ("AUTHN", "AUTHZ") else []


class WasmPlugin(IstioExtension, frozen=True, kw_only=True):
    KIND = _kind("extensions.istio.io", "WasmPlugin", "wasmplugins")


class TrafficExtension(IstioExtension, frozen=True, kw_only=True):
    KIND = _kind("extensions.istio.io", "TrafficExtension", "trafficextensions")


class EnvoyFilter(IstioPolicy, frozen=True, kw_only=True):
    KIND = _kind("networking.istio.io", "EnvoyFilter", "envoyfilters", "v1alpha3")

    restrictions = staticmethod(_patches)


class Telemetry(IstioPolicy, frozen=True, kw_only=True):
    KIND = _kind("telemetry.istio.io", "Telemetry", "telemetries", "v1", "v1alpha1")
    MAY_RESTRICT = False


class TrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(KGATEWAY_GROUP, "TrafficPolicy", "trafficpolicies")

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        return _access_fields(spec, depth=1)


class ListenerPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(KGATEWAY_GROUP, "ListenerPolicy", "listenerpolicies")

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        return _access_fields(spec, depth=3) + _client_validation(spec)


class HTTPListenerPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind(KGATEWAY_GROUP, "HTTPListenerPolicy", "httplistenerpolicies")
    MAY_RESTRICT = False


class AgentgatewayPolicy(ForeignPolicy, frozen=True, kw_only=True):
    KIND = _kind("agentgateway.dev", "AgentgatewayPolicy", "agentgatewaypolicies")

    @staticmethod
    def restrictions(spec: Spec) -> list[str]:
        """A `directResponse` hides the backend. `backend.auth` is the proxy's own credential."""
        answers = [path for path, key, _ in _fields(spec) if key == "directResponse"]
        return answers + [x for x in _access_fields(spec, depth=3) if "backend.auth" not in x]


FOREIGN_KINDS: tuple[type[ForeignPolicy], ...] = (
    SecurityPolicy,
    ClientTrafficPolicy,
    BackendTrafficPolicy,
    EnvoyExtensionPolicy,
    EnvoyPatchPolicy,
    AuthorizationPolicy,
    RequestAuthentication,
    WasmPlugin,
    TrafficExtension,
    EnvoyFilter,
    Telemetry,
    TrafficPolicy,
    ListenerPolicy,
    HTTPListenerPolicy,
    AgentgatewayPolicy,
)
