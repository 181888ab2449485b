"""GatewayClass, Gateway and ListenerSet.

Choices are plain strings, since Gateway API wants an unknown one reported in status.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from xds.kube.core import Port
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Fields, Kind, Object
from xds.kube.namespace import LabelSelector
from xds.model.ref import Ref

CONTROLLER_NAME = "zonewise.dev/gateway-controller"
GATEWAY_NAME_LABEL = "gateway.networking.k8s.io/gateway-name"


class SpecFields(Fields, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of a Gateway API spec, where an unknown field is refused and not ignored."""


class ObjectRef(SpecFields, frozen=True, kw_only=True):
    name: str
    namespace: str = ""
    group: str = ""
    kind: str = "Secret"

    def target(self, source: Ref) -> Ref:
        return Ref(self.kind, self.namespace or source.namespace, self.name)


class GatewayClassSpec(Fields, frozen=True, kw_only=True):
    controller_name: str
    parameters_ref: ObjectRef | None = None


class GatewayClass(Object, frozen=True, kw_only=True):
    KIND = Kind(
        GATEWAY_GROUP, ("v1", "v1beta1"), "GatewayClass", "gatewayclasses", namespaced=False
    )

    spec: GatewayClassSpec


class RouteKind(SpecFields, frozen=True, kw_only=True):
    kind: str
    group: str = GATEWAY_GROUP


class AllowedNamespaces(SpecFields, frozen=True, kw_only=True):
    from_: Literal["Same", "All", "Selector", "None"] = field(default="Same", name="from")
    selector: LabelSelector | None = None


class AllowedRoutes(SpecFields, frozen=True, kw_only=True):
    namespaces: AllowedNamespaces = AllowedNamespaces()
    kinds: tuple[RouteKind, ...] = ()


class ListenerTls(SpecFields, frozen=True, kw_only=True):
    mode: str = "Terminate"
    certificate_refs: Annotated[tuple[ObjectRef, ...], Meta(max_length=64)] = ()
    options: dict[str, str] | None = None


class Unsupported(Fields, frozen=True, kw_only=True):
    """A field that we do not support, and read only in order to report it."""


class ListenerFilters(SpecFields, frozen=True, kw_only=True):
    requests: Annotated[tuple[Unsupported, ...], Meta(max_length=16)] = ()


class ListenerSpec(SpecFields, frozen=True, kw_only=True):
    name: str
    port: Port
    protocol: str
    hostname: str = ""
    tls: ListenerTls | None = None
    allowed_routes: AllowedRoutes = AllowedRoutes()
    filters: ListenerFilters = ListenerFilters()


class AddressSpec(SpecFields, frozen=True, kw_only=True):
    type: str = "IPAddress"
    value: str = ""
    routability: str = ""


class Infrastructure(Fields, frozen=True, kw_only=True):
    parameters_ref: ObjectRef | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class ClientValidation(SpecFields, frozen=True, kw_only=True):
    ca_certificate_refs: Annotated[tuple[ObjectRef, ...], Meta(max_length=16)]
    mode: Literal["AllowValidOnly", "AllowInsecureFallback"] = "AllowValidOnly"


class PortTls(SpecFields, frozen=True, kw_only=True):
    validation: ClientValidation | None = None


class PerPortTls(SpecFields, frozen=True, kw_only=True):
    port: Port
    tls: PortTls


class FrontendTls(SpecFields, frozen=True, kw_only=True):
    default: PortTls = PortTls()
    per_port: tuple[PerPortTls, ...] = ()

    def validation(self, port: int) -> ClientValidation | None:
        return next((p.tls for p in self.per_port if p.port == port), self.default).validation


class BackendTls(SpecFields, frozen=True, kw_only=True):
    client_certificate_ref: ObjectRef | None = None


class GatewayTls(SpecFields, frozen=True, kw_only=True):
    frontend: FrontendTls = FrontendTls()
    backend: BackendTls = BackendTls()


class AllowedListeners(SpecFields, frozen=True, kw_only=True):
    namespaces: AllowedNamespaces = AllowedNamespaces(from_="None")


class GatewaySpec(SpecFields, frozen=True, kw_only=True):
    gateway_class_name: str
    listeners: Annotated[tuple[ListenerSpec, ...], Meta(max_length=64)]
    addresses: Annotated[tuple[AddressSpec, ...], Meta(max_length=16)] = ()
    infrastructure: Infrastructure = Infrastructure()
    tls: GatewayTls = GatewayTls()
    allowed_listeners: AllowedListeners = AllowedListeners()
    default_scope: str = "None"


class Gateway(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1", "v1beta1"), "Gateway", "gateways")

    spec: GatewaySpec


class ParentGateway(ObjectRef, frozen=True, kw_only=True):
    group: str = GATEWAY_GROUP
    kind: str = "Gateway"


class ListenerSetSpec(SpecFields, frozen=True, kw_only=True):
    parent_ref: ParentGateway
    listeners: Annotated[tuple[ListenerSpec, ...], Meta(max_length=64)]


class ListenerSet(Object, frozen=True, kw_only=True):
    KIND = Kind(GATEWAY_GROUP, ("v1",), "ListenerSet", "listenersets")

    spec: ListenerSetSpec

    @property
    def gateway(self) -> Ref | None:
        parent = self.spec.parent_ref
        is_gateway = (parent.group, parent.kind) == (GATEWAY_GROUP, "Gateway")
        return parent.target(self.ref) if is_gateway else None
