"""The kinds of object that a fleet is made of."""

from xds.kube.core import Service
from xds.kube.meta import Kind, Object
from xds.kube.secret import ConfigMap
from xds.translate.gateway.fleets import udp_service_name

TOKEN_REVIEW = Kind("authentication.k8s.io", ("v1",), "TokenReview", "tokenreviews", False)


class ServiceAccount(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "ServiceAccount", "serviceaccounts")


class UdpService(Service, frozen=True, kw_only=True):
    """A fleet's second Service, for its UDP ports."""


class Deployment(Object, frozen=True, kw_only=True):
    KIND = Kind("apps", ("v1",), "Deployment", "deployments")


class DaemonSet(Object, frozen=True, kw_only=True):
    KIND = Kind("apps", ("v1",), "DaemonSet", "daemonsets")


class PodDisruptionBudget(Object, frozen=True, kw_only=True):
    KIND = Kind("policy", ("v1",), "PodDisruptionBudget", "poddisruptionbudgets")


class HorizontalPodAutoscaler(Object, frozen=True, kw_only=True):
    KIND = Kind("autoscaling", ("v2",), "HorizontalPodAutoscaler", "horizontalpodautoscalers")


WORKLOADS: tuple[type[Object], ...] = (Deployment, DaemonSet)
# In the order of making: the Service's IP families go into the bootstrap, which the pods need.
FLEET_KINDS: tuple[type[Object], ...] = (
    ServiceAccount,
    Service,
    UdpService,
    ConfigMap,
    *WORKLOADS,
    PodDisruptionBudget,
    HorizontalPodAutoscaler,
)


def object_name(kind: type[Object], fleet_name: str) -> str:
    return udp_service_name(fleet_name) if kind is UdpService else fleet_name
