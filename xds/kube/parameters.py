"""GatewayParameters. An unset field is None, and is inherited."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from xds.kube.meta import Kind, Object
from xds.kube.policy import GROUP, Count, OurFields, doc
from xds.model.fleet import Stats

# Copied into a pod as it is. The API server checks it there.
PodPart = dict[str, Any]

Overridable = Literal[
    "image",
    "imagePullSecrets",
    "workload",
    "replicas",
    "autoscaling",
    "resources",
    "concurrency",
    "drainSeconds",
    "extraArgs",
    "stats",
    "nodeSelector",
    "affinity",
    "tolerations",
    "priorityClassName",
    "podAnnotations",
    "serviceType",
    "serviceAnnotations",
    "loadBalancerClass",
    "loadBalancerSourceRanges",
    "ipFamilies",
    "ipFamilyPolicy",
]


class Autoscaling(OurFields, frozen=True, kw_only=True):
    """A HorizontalPodAutoscaler sets the number of pods, in place of replicas."""

    min_replicas: Count
    max_replicas: Count
    cpu_percent: Annotated[Count, doc("The mean use of the CPU request to aim at.")] = 70


class GatewayParametersSpec(OurFields, frozen=True, kw_only=True):
    image: Annotated[str | None, doc("An image that has envoy and bash on its PATH.")] = None
    image_pull_secrets: Annotated[
        tuple[str, ...] | None, doc("Names of Secrets in the Gateway's namespace.")
    ] = None
    workload: Literal["Deployment", "DaemonSet"] | None = None
    replicas: Annotated[int, Meta(ge=0, le=1000)] | None = None
    autoscaling: Autoscaling | None = None
    resources: Annotated[PodPart | None, doc("As of a container.")] = None
    concurrency: Annotated[Count | None, doc("Envoy's worker threads.")] = None
    drain_seconds: Annotated[
        Annotated[int, Meta(ge=0, le=3600)] | None, doc("How long a stopping proxy keeps serving.")
    ] = None
    min_ready_seconds: Annotated[
        Annotated[int, Meta(ge=0, le=3600)] | None,
        doc("How long a new proxy is ready before an old one stops."),
    ] = None
    stats: Annotated[
        Stats | None, doc("What the status port shows. All but gateway name the backends.")
    ] = None
    extra_args: Annotated[tuple[str, ...] | None, doc("Further arguments of Envoy.")] = None

    node_selector: dict[str, str] | None = None
    affinity: Annotated[PodPart | None, doc("As of a pod.")] = None
    tolerations: Annotated[tuple[PodPart, ...] | None, doc("As of a pod.")] = None
    priority_class_name: str | None = None
    pod_annotations: dict[str, str] | None = None

    service_type: Literal["LoadBalancer", "NodePort", "ClusterIP"] | None = None
    traffic_distribution: Literal["PreferClose", "PreferSameZone", "PreferSameNode"] | None = None
    service_annotations: dict[str, str] | None = None
    mixed_protocols: Annotated[
        bool | None, doc("The load balancer takes TCP and UDP ports in one Service.")
    ] = None
    load_balancer_class: str | None = None
    load_balancer_source_ranges: tuple[str, ...] | None = None
    ip_families: Annotated[tuple[Literal["IPv4", "IPv6"], ...], Meta(max_length=2)] | None = None
    ip_family_policy: Literal["SingleStack", "PreferDualStack", "RequireDualStack"] | None = None

    allowed_overrides: Annotated[
        tuple[Overridable, ...] | None,
        doc("Of a class: further fields that a Gateway's own parameters may set."),
    ] = None
    allowed_key_prefixes: Annotated[
        tuple[str, ...] | None,
        doc(
            "Of a class: how the keys in a Gateway's spec.infrastructure may start, if they have"
            " a domain."
        ),
    ] = None


class GatewayParameters(Object, frozen=True, kw_only=True):
    """How the proxies of a Gateway, or of all Gateways of a class, are run."""

    KIND = Kind(GROUP, ("v1alpha1",), "GatewayParameters", "gatewayparameters")

    spec: GatewayParametersSpec
