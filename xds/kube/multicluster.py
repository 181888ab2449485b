"""ServiceImport, of the multi-cluster Services API: a Service whose pods are in any cluster."""

from typing import Literal

from xds.kube.core import ServicePort
from xds.kube.meta import Fields, Kind, Object

MULTICLUSTER_GROUP = "multicluster.x-k8s.io"
# Labels of the EndpointSlices that belong to one.
IMPORT_NAME_LABEL = "multicluster.kubernetes.io/service-name"
SOURCE_CLUSTER_LABEL = "multicluster.kubernetes.io/source-cluster"


class ServiceImportSpec(Fields, frozen=True, kw_only=True):
    ports: tuple[ServicePort, ...] = ()
    ip_families: tuple[Literal["IPv4", "IPv6"], ...] = ()
    session_affinity: Literal["None", "ClientIP"] = "None"


class ServiceImport(Object, frozen=True, kw_only=True):
    KIND = Kind(
        MULTICLUSTER_GROUP,
        ("v1beta1", "v1alpha1"),
        "ServiceImport",
        "serviceimports",
    )

    spec: ServiceImportSpec = ServiceImportSpec()
