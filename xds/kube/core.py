"""Services, their EndpointSlices, and Nodes."""

from typing import Annotated, Literal

from msgspec import Meta, field

from xds.kube.meta import Fields, Kind, Object

Port = Annotated[int, Meta(ge=1, le=65535)]
Protocol = Literal["TCP", "UDP", "SCTP"]

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"


class NodeInfo(Fields, frozen=True, kw_only=True):
    kubelet_version: str = ""


class NodeStatus(Fields, frozen=True, kw_only=True):
    node_info: NodeInfo = NodeInfo()


class Node(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "Node", "nodes", namespaced=False)

    status: NodeStatus = NodeStatus()  # only in a dump: of a cluster's Nodes we read the metadata


class ServicePort(Fields, frozen=True, kw_only=True):
    port: Port
    name: str = ""
    protocol: Protocol = "TCP"
    app_protocol: str = ""


class ServiceSpec(Fields, frozen=True, kw_only=True):
    type: str = "ClusterIP"
    ports: tuple[ServicePort, ...] = ()
    cluster_ip: str = field(default="", name="clusterIP")
    external_name: str = ""
    ip_families: tuple[Literal["IPv4", "IPv6"], ...] = ()
    internal_traffic_policy: Literal["Cluster", "Local"] = "Cluster"
    external_traffic_policy: str = ""
    traffic_distribution: str = ""
    session_affinity: Literal["None", "ClientIP"] = "None"
    selector: dict[str, str] | None = None


class Ingress(Fields, frozen=True, kw_only=True):
    ip: str = ""
    hostname: str = ""


class LoadBalancerStatus(Fields, frozen=True, kw_only=True):
    ingress: tuple[Ingress, ...] = ()


class ServiceStatus(Fields, frozen=True, kw_only=True):
    load_balancer: LoadBalancerStatus = LoadBalancerStatus()


class Service(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "Service", "services")

    spec: ServiceSpec = ServiceSpec()
    status: ServiceStatus = ServiceStatus()


class Conditions(Fields, frozen=True, kw_only=True, gc=False):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


class ZoneHint(Fields, frozen=True, kw_only=True, gc=False):
    name: str


class Hints(Fields, frozen=True, kw_only=True, gc=False):
    for_zones: tuple[ZoneHint, ...] = ()
    for_nodes: tuple[ZoneHint, ...] = ()


class TargetRef(Fields, frozen=True, kw_only=True, gc=False):
    name: str = ""


class SliceEndpoint(Fields, frozen=True, kw_only=True, gc=False):
    addresses: tuple[str, ...]
    conditions: Conditions = Conditions()
    zone: str = ""
    node_name: str = ""
    hints: Hints = Hints()
    target_ref: TargetRef | None = None


class SlicePort(Fields, frozen=True, kw_only=True):
    name: str = ""
    port: Port | None = None
    protocol: Protocol = "TCP"


class EndpointSlice(Object, frozen=True, kw_only=True):
    KIND = Kind("discovery.k8s.io", ("v1",), "EndpointSlice", "endpointslices")

    address_type: Literal["IPv4", "IPv6", "FQDN"]
    # The API server writes null for an empty list here.
    endpoints: tuple[SliceEndpoint, ...] | None = None
    ports: tuple[SlicePort, ...] | None = None
