"""Every kind that we read."""

from xds.kube.backend import Backend, EnvoyGatewayBackend
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.client_policy import ClientPolicy
from xds.kube.core import EndpointSlice, Node, Service
from xds.kube.drain import ZoneDrain
from xds.kube.foreign import FOREIGN_KINDS
from xds.kube.gateway import Gateway, GatewayClass, ListenerSet
from xds.kube.grant import ReferenceGrant
from xds.kube.meta import Object
from xds.kube.multicluster import ServiceImport
from xds.kube.namespace import Namespace
from xds.kube.parameters import GatewayParameters
from xds.kube.policy import LocalityPolicy
from xds.kube.route import GRPCRoute, HTTPRoute, TCPRoute, TLSRoute, UDPRoute
from xds.kube.route_policy import RoutePolicy
from xds.kube.secret import ConfigMap, Secret

KINDS: tuple[type[Object], ...] = (
    Node,
    Service,
    EndpointSlice,
    ReferenceGrant,
    LocalityPolicy,
    Namespace,
    Secret,
    ConfigMap,
    GatewayClass,
    Gateway,
    HTTPRoute,
    GRPCRoute,
    TCPRoute,
    TLSRoute,
    UDPRoute,
    ListenerSet,
    ServiceImport,
    BackendTLSPolicy,
    Backend,
    EnvoyGatewayBackend,
    *FOREIGN_KINDS,
    CalloutPolicy,
    ClientPolicy,
    RoutePolicy,
    ZoneDrain,
    GatewayParameters,
)
