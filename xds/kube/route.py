"""The five kinds of route. Lists are as long as the CRDs allow, in files too."""

from typing import Annotated, ClassVar

from msgspec import Meta

from xds.kube.core import Port
from xds.kube.duration import Duration
from xds.kube.gateway import ObjectRef, SpecFields, Unsupported
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Kind, Object
from xds.kube.policy import Percent
from xds.model.ref import Ref

FAILOVER_ANNOTATION = "zonewise.dev/failover"

_UP_TO_16, _UP_TO_64 = Meta(max_length=16), Meta(max_length=64)
_Int32 = Annotated[int, Meta(ge=0, lt=2**31)]
_Name = Annotated[str, Meta(max_length=256)]
_Path = Annotated[str, Meta(max_length=1024)]
_Weight = Annotated[int, Meta(ge=0, le=1_000_000)]
_Value = Annotated[str, Meta(max_length=4096)]


class ParentRef(ObjectRef, frozen=True, kw_only=True):
    group: str = GATEWAY_GROUP
    kind: str = "Gateway"
    section_name: str = ""
    port: Port | None = None


class BackendObjectRef(ObjectRef, frozen=True, kw_only=True):
    kind: str = "Service"
    port: Port | None = None


class Header(SpecFields, frozen=True, kw_only=True):
    name: _Name
    value: _Value


class HeaderModifier(SpecFields, frozen=True, kw_only=True):
    set: Annotated[tuple[Header, ...], _UP_TO_16] = ()
    add: Annotated[tuple[Header, ...], _UP_TO_16] = ()
    remove: Annotated[tuple[_Name, ...], _UP_TO_16] = ()


class PathModifier(SpecFields, frozen=True, kw_only=True):
    type: str
    replace_full_path: _Path | None = None
    replace_prefix_match: _Path | None = None


class RequestRedirect(SpecFields, frozen=True, kw_only=True):
    scheme: str = ""
    hostname: str = ""
    path: PathModifier | None = None
    port: Port | None = None
    status_code: int = 302


class UrlRewrite(SpecFields, frozen=True, kw_only=True):
    hostname: str = ""
    path: PathModifier | None = None


class Fraction(SpecFields, frozen=True, kw_only=True):
    numerator: _Int32
    denominator: Annotated[int, Meta(ge=1, lt=2**31)] = 100


class RequestMirror(SpecFields, frozen=True, kw_only=True):
    backend_ref: BackendObjectRef
    percent: Percent | None = None
    fraction: Fraction | None = None


class CorsFilter(SpecFields, frozen=True, kw_only=True):
    allow_origins: Annotated[tuple[_Name, ...], _UP_TO_64] = ()
    allow_methods: Annotated[tuple[_Name, ...], _UP_TO_16] = ()
    allow_headers: Annotated[tuple[_Name, ...], _UP_TO_64] = ()
    expose_headers: Annotated[tuple[_Name, ...], _UP_TO_64] = ()
    allow_credentials: bool = False
    max_age: _Int32 = 5


class Filter(SpecFields, frozen=True, kw_only=True):
    type: str
    request_header_modifier: HeaderModifier | None = None
    response_header_modifier: HeaderModifier | None = None
    request_redirect: RequestRedirect | None = None
    url_rewrite: UrlRewrite | None = None
    request_mirror: RequestMirror | None = None
    cors: CorsFilter | None = None
    extension_ref: ObjectRef | None = None
    external_auth: Unsupported | None = None


class BackendRef(BackendObjectRef, frozen=True, kw_only=True):
    weight: _Weight = 1
    failover: bool = False
    filters: Annotated[tuple[Filter, ...], _UP_TO_16] = ()


class PathMatch(SpecFields, frozen=True, kw_only=True):
    type: str = "PathPrefix"
    value: _Path = "/"


class ValueMatch(SpecFields, frozen=True, kw_only=True):
    name: _Name
    value: _Value
    type: str = "Exact"


class HttpMatch(SpecFields, frozen=True, kw_only=True):
    path: PathMatch = PathMatch()
    headers: Annotated[tuple[ValueMatch, ...], _UP_TO_16] = ()
    query_params: Annotated[tuple[ValueMatch, ...], _UP_TO_16] = ()
    method: str = ""


class MethodMatch(SpecFields, frozen=True, kw_only=True):
    type: str = "Exact"
    service: _Path = ""
    method: _Path = ""


class GrpcMatch(SpecFields, frozen=True, kw_only=True):
    method: MethodMatch = MethodMatch()
    headers: Annotated[tuple[ValueMatch, ...], _UP_TO_16] = ()


class Timeouts(SpecFields, frozen=True, kw_only=True):
    request: Duration | None = None
    backend_request: Duration | None = None


class HttpRouteRetry(SpecFields, frozen=True, kw_only=True):
    codes: Annotated[tuple[Annotated[int, Meta(ge=400, le=599)], ...], Meta(max_length=200)] = ()
    attempts: _Int32 | None = None
    backoff: Duration | None = None


class SessionCookie(SpecFields, frozen=True, kw_only=True):
    name: Annotated[str, Meta(max_length=256)] = ""
    path: Annotated[str, Meta(max_length=1024)] = "/"
    lifetime_type: str = "Session"


class SessionHeader(SpecFields, frozen=True, kw_only=True):
    name: _Name


class SessionPersistence(SpecFields, frozen=True, kw_only=True):
    type: str = "Cookie"
    absolute_timeout: Duration | None = None
    cookie: SessionCookie | None = None
    header: SessionHeader | None = None
    # As earlier releases of Gateway API have it.
    session_name: Annotated[str, Meta(max_length=128)] = ""
    cookie_config: SessionCookie | None = None
    idle_timeout: Duration | None = None


class RuleSpec(SpecFields, frozen=True, kw_only=True):
    name: str = ""
    filters: Annotated[tuple[Filter, ...], _UP_TO_16] = ()
    backend_refs: Annotated[tuple[BackendRef, ...], _UP_TO_16] = ()
    session_persistence: SessionPersistence | None = None


class HttpRule(RuleSpec, frozen=True, kw_only=True):
    matches: Annotated[tuple[HttpMatch, ...], _UP_TO_64] = ()
    timeouts: Timeouts = Timeouts()
    retry: HttpRouteRetry | None = None


class GrpcRule(RuleSpec, frozen=True, kw_only=True):
    matches: Annotated[tuple[GrpcMatch, ...], _UP_TO_64] = ()


class RouteSpec(SpecFields, frozen=True, kw_only=True):
    parent_refs: Annotated[tuple[ParentRef, ...], Meta(max_length=32)] = ()
    hostnames: Annotated[tuple[str, ...], _UP_TO_16] = ()
    use_default_gateways: str = "None"


class HttpRouteSpec(RouteSpec, frozen=True, kw_only=True):
    rules: Annotated[tuple[HttpRule, ...], _UP_TO_16] = (HttpRule(),)


class GrpcRouteSpec(RouteSpec, frozen=True, kw_only=True):
    rules: Annotated[tuple[GrpcRule, ...], _UP_TO_16] = ()


class HTTPRoute(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1beta1"), "HTTPRoute", "httproutes")

    spec: HttpRouteSpec


class GRPCRoute(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1",), "GRPCRoute", "grpcroutes")

    spec: GrpcRouteSpec


class L4BackendRef(BackendObjectRef, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter, ...]] = ()

    weight: _Weight = 1
    failover: bool = False


class L4Rule(SpecFields, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter, ...]] = ()

    name: str = ""
    backend_refs: Annotated[tuple[L4BackendRef, ...], _UP_TO_16] = ()


class L4RouteSpec(SpecFields, frozen=True, kw_only=True):
    rules: Annotated[tuple[L4Rule, ...], _UP_TO_16]
    parent_refs: Annotated[tuple[ParentRef, ...], Meta(max_length=32)] = ()
    use_default_gateways: str = "None"


class TlsRouteSpec(L4RouteSpec, frozen=True, kw_only=True):
    hostnames: Annotated[tuple[str, ...], Meta(max_length=1024)] = ()


class TCPRoute(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1alpha2"), "TCPRoute", "tcproutes")

    spec: L4RouteSpec


class TLSRoute(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1alpha3", "v1alpha2"), "TLSRoute", "tlsroutes")

    spec: TlsRouteSpec


class UDPRoute(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1alpha2"), "UDPRoute", "udproutes")

    spec: L4RouteSpec


# These carry connections or datagrams, and do not look inside them.
L4Route = TCPRoute | TLSRoute | UDPRoute
AnyRoute = HTTPRoute | GRPCRoute | L4Route
AnyBackendRef = BackendRef | L4BackendRef

ROUTE_TYPES: dict[str, type[AnyRoute]] = {
    kind.KIND.name: kind for kind in (HTTPRoute, GRPCRoute, TCPRoute, TLSRoute, UDPRoute)
}
L4_KINDS = ("TCPRoute", "TLSRoute", "UDPRoute")


def is_l4(ref: Ref | None) -> bool:
    return ref is not None and ref.kind in L4_KINDS
