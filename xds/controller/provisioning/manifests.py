"""A fleet as Kubernetes objects. Nothing here does I/O."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from msgspec import Struct

from xds.controller.provisioning.kinds import (
    DaemonSet,
    Deployment,
    HorizontalPodAutoscaler,
    PodDisruptionBudget,
    ServiceAccount,
    UdpService,
    object_name,
)
from xds.kube.core import ZONE_LABEL, Service
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway
from xds.kube.meta import Object
from xds.kube.secret import ConfigMap
from xds.model.address import Address
from xds.model.fleet import ADMIN_PORT, STATUS_PORT
from xds.model.proxy import Binding
from xds.render.bootstrap import (
    HEAP_SHARE_OF_LIMIT,
    Client,
    ClientTls,
    Json,
    envoy_bootstrap,
    overload_manager,
    sds_files,
    status_resources,
)
from xds.translate.gateway.fleets import FLEET_LABEL, Fleet

_CONFIG = "/etc/envoy"
_TOKEN = "/var/run/secrets/zonewise"
_TOKEN_SECONDS = 3600
_ADMIN = Address("127.0.0.1", ADMIN_PORT)
_LONGEST_LABEL = 63
_USER = 65532
_INJECT = "sidecar.istio.io/inject"

# Envoy drops its connections on SIGTERM, so it is first told to close each one after a response.
# It stays ready meanwhile: kube-proxy would otherwise drop what a load balancer still sends.
# The image has no HTTP client but bash.
_DRAIN = rf"""exec 3<>/dev/tcp/{_ADMIN.host}/{_ADMIN.port}
printf 'POST /drain_listeners?graceful&skip_exit HTTP/1.1\r\nHost: admin\r\n\r\n' >&3
sleep "$0"
"""


class Context(Struct, frozen=True, kw_only=True):
    """What a fleet's objects depend on, beside the Fleet itself."""

    gateway_uid: str
    server: Address
    ca: str  # empty without TLS
    openshift: bool = False  # which gives each pod a user, and rejects one that names its own
    # Of the objects as they are now:
    service: Service | None = None
    replicas: int | None = None


def wanted_kinds(fleet: Fleet) -> set[type[Object]]:
    kinds: set[type[Object]] = {ServiceAccount, Service, ConfigMap}
    if fleet.has_udp_service:
        kinds.add(UdpService)
    if fleet.parameters.workload == "DaemonSet":
        return kinds | {DaemonSet}  # a node's drain does not evict these, so they need no budget
    scaled = {HorizontalPodAutoscaler} if fleet.parameters.autoscaling else set()
    return kinds | {Deployment, PodDisruptionBudget} | scaled


def manifest(kind: type[Object], fleet: Fleet, context: Context) -> tuple[Json, Json]:
    """One object of a fleet: its metadata, and its other fields."""
    annotations = fleet.annotations
    if issubclass(kind, Service):
        annotations = annotations | (fleet.parameters.service_annotations or {})
    owner = {
        "apiVersion": Gateway.KIND.api_version,
        "kind": Gateway.KIND.name,
        "name": fleet.gateway.name,
        "uid": context.gateway_uid,
        "controller": True,
    }
    metadata: Json = {
        "name": object_name(kind, fleet.name),
        "labels": fleet.labels | _labels(fleet),
        "annotations": annotations,
        "ownerReferences": [owner],
    }
    return metadata, _FIELDS[kind](fleet, context)


def _selector(fleet: Fleet) -> dict[str, str]:
    return {FLEET_LABEL: fleet.name}


def _labels(fleet: Fleet) -> dict[str, str]:
    name = fleet.gateway.name
    return _selector(fleet) | {
        "app.kubernetes.io/name": "envoy",
        "app.kubernetes.io/managed-by": "zonewise",
        GATEWAY_NAME_LABEL: name if len(name) <= _LONGEST_LABEL else fleet.name,
    }


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _account(fleet: Fleet, context: Context) -> Json:
    return {"automountServiceAccountToken": False}


def _udp_service(fleet: Fleet, context: Context) -> Json:
    return _service(fleet, context, "UDP")


def _service(fleet: Fleet, context: Context, if_split: str = "TCP") -> Json:
    parameters = fleet.parameters
    spec = _given(
        type=parameters.service_type,
        selector=_selector(fleet),
        ports=[
            {"name": f"{protocol.lower()}-{port}", "port": port, "protocol": protocol}
            for port, protocol in fleet.ports
            if protocol == if_split or not fleet.has_udp_service
        ],
        # These two keep kube-proxy from crossing a zone on the way to a proxy.
        externalTrafficPolicy=parameters.service_type != "ClusterIP" and "Local",
        trafficDistribution=parameters.traffic_distribution,
        ipFamilies=parameters.ip_families,
        ipFamilyPolicy=parameters.ip_family_policy,
    )
    # Never externalIPs, with which a Gateway's author could capture traffic to any address.
    if parameters.service_type == "LoadBalancer":
        spec |= _given(
            loadBalancerIP=fleet.address,
            loadBalancerClass=parameters.load_balancer_class,
            loadBalancerSourceRanges=parameters.load_balancer_source_ranges,
        )
    elif context.service is None or context.service.spec.cluster_ip == fleet.address:
        spec |= _given(clusterIP=fleet.address)  # it cannot be changed
    return {"spec": spec}


def _files(fleet: Fleet, context: Context) -> dict[str, str]:
    """The bootstrap and SDS files, which Envoy reads only as it starts."""
    tls = None
    if context.ca:
        ca, token = f"{_CONFIG}/ca.crt", f"{_TOKEN}/token"
        tls = ClientTls("", "", ca, context.server.host, _CONFIG, token)
    families = context.service.spec.ip_families if context.service else ()
    client = Client(
        server=context.server,
        gateway=fleet.gateway.path,
        binding=Binding("::" if "IPv6" in families else ""),
        admin=_ADMIN,
        tls=tls,
        stats=fleet.parameters.stats or "gateway",
        max_heap_bytes=0,  # each pod derives it from its own limit
    )
    files = {"bootstrap.json": envoy_bootstrap(client)} | (sds_files(tls) if tls else {})
    return {PurePosixPath(path).name: json.dumps(each, indent=2) for path, each in files.items()}


def _config_map(fleet: Fleet, context: Context) -> Json:
    return {"data": _files(fleet, context) | ({"ca.crt": context.ca} if context.ca else {})}


def _deployment(fleet: Fleet, context: Context) -> Json:
    replicas = fleet.parameters.replicas
    if scaling := fleet.parameters.autoscaling:
        # Leaving the field out would reset it to 1, until the autoscaler next looks.
        replicas = context.replicas or scaling.min_replicas
    spread = {
        "topologyKey": ZONE_LABEL,
        "maxSkew": 1,
        # Not DoNotSchedule: the pods of a lost zone have to start in the others.
        "whenUnsatisfiable": "ScheduleAnyway",
        "matchLabelKeys": ["pod-template-hash"],
        "labelSelector": {"matchLabels": _selector(fleet)},
    }
    spec = _workload(fleet, context, "strategy", {"topologySpreadConstraints": [spread]})
    return {"spec": spec | {"replicas": replicas}}


def _daemon_set(fleet: Fleet, context: Context) -> Json:
    return {"spec": _workload(fleet, context, "updateStrategy", {})}


def _workload(fleet: Fleet, context: Context, strategy: str, placement: Json) -> Json:
    digest = hashlib.sha256(json.dumps(_files(fleet, context)).encode()).hexdigest()[:16]
    scrape = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(STATUS_PORT),
        "prometheus.io/path": "/stats/prometheus",
    }
    annotations = scrape | fleet.annotations | (fleet.parameters.pod_annotations or {})
    metadata = {
        # A sidecar would choose the endpoints in our place.
        "labels": {_INJECT: annotations.get(_INJECT, "false")} | fleet.pod_labels | _labels(fleet),
        "annotations": annotations | {"zonewise.dev/bootstrap": digest},  # a new one, new pods
    }
    return {
        strategy: {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        # A cloud's load balancer takes a while to send a new pod traffic.
        "minReadySeconds": fleet.parameters.min_ready_seconds,
        "selector": {"matchLabels": _selector(fleet)},
        "template": {"metadata": metadata, "spec": _pod(fleet, context) | placement},
    }


def _pod(fleet: Fleet, context: Context) -> Json:
    parameters = fleet.parameters
    volumes: dict[str, Json] = {_CONFIG: {"name": "config", "configMap": {"name": fleet.name}}}
    if context.ca:
        token = {
            "path": "token",
            "audience": context.server.host,
            "expirationSeconds": _TOKEN_SECONDS,
        }
        volumes[_TOKEN] = {
            "name": "token",
            "projected": {"sources": [{"serviceAccountToken": token}]},
        }
    return {
        "serviceAccountName": fleet.name,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": (parameters.drain_seconds or 0) + 10,
        "securityContext": {
            "runAsNonRoot": True,
            **({} if context.openshift else {"runAsUser": _USER, "runAsGroup": _USER}),
            "seccompProfile": {"type": "RuntimeDefault"},
            "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
        },
        "containers": [_container(fleet, volumes)],
        "volumes": list(volumes.values()),
    } | _given(
        imagePullSecrets=[{"name": name} for name in parameters.image_pull_secrets or ()],
        nodeSelector=parameters.node_selector,
        affinity=parameters.affinity,
        tolerations=parameters.tolerations,
        priorityClassName=parameters.priority_class_name,
    )


def _container(fleet: Fleet, volumes: Mapping[str, Json]) -> Json:
    """Envoy's container. Without the Gateway's ports in it, a new listener replaces no pod."""
    parameters = fleet.parameters
    of_this_pod = {
        "node": {
            "id": f"$(POD_NAME).{fleet.gateway.namespace}",
            "metadata": {"node_name": "$(NODE_NAME)"},
        },
        "static_resources": status_resources(
            Address("$(POD_IP)", STATUS_PORT), _ADMIN, parameters.stats or "gateway"
        ),
        "overload_manager": overload_manager("$(MEMORY_LIMIT)", HEAP_SHARE_OF_LIMIT),
    }
    fields = {"POD_NAME": "metadata.name", "NODE_NAME": "spec.nodeName", "POD_IP": "status.podIP"}
    sources: dict[str, Json] = {
        name: {"fieldRef": {"apiVersion": "v1", "fieldPath": path}} for name, path in fields.items()
    }
    sources["MEMORY_LIMIT"] = {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}}
    drain = ["bash", "-c", _DRAIN, str(parameters.drain_seconds)]
    return {
        "name": "envoy",
        "image": parameters.image,
        "command": ["envoy"],
        "args": [
            *("--config-path", f"{_CONFIG}/bootstrap.json"),
            *("--config-yaml", json.dumps(of_this_pod)),
            *("--concurrency", str(parameters.concurrency)),
            *("--drain-strategy", "immediate"),
            *("--file-flush-interval-msec", "1000"),  # or access logs lag by ten seconds
            "--disable-hot-restart",
            *(parameters.extra_args or ()),
        ],
        "env": [{"name": name, "valueFrom": source} for name, source in sources.items()],
        "ports": [{"name": "status", "containerPort": STATUS_PORT, "protocol": "TCP"}],
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": "status"},
            "periodSeconds": 2,
            "timeoutSeconds": 5,
        },
        "lifecycle": {"preStop": {"exec": {"command": drain}}},
        "resources": parameters.resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": volume["name"], "mountPath": path, "readOnly": True}
            for path, volume in volumes.items()
        ],
    }


def _budget(fleet: Fleet, context: Context) -> Json:
    spec = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    return {"spec": spec | {"selector": {"matchLabels": _selector(fleet)}}}


def _autoscaler(fleet: Fleet, context: Context) -> Json:
    scaling = fleet.parameters.autoscaling
    assert scaling
    target = {"type": "Utilization", "averageUtilization": scaling.cpu_percent}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": fleet.name},
        "minReplicas": scaling.min_replicas,
        "maxReplicas": scaling.max_replicas,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }
    return {"spec": spec}


_FIELDS: dict[type[Object], Callable[[Fleet, Context], Json]] = {
    ServiceAccount: _account,
    Service: _service,
    UdpService: _udp_service,
    ConfigMap: _config_map,
    Deployment: _deployment,
    DaemonSet: _daemon_set,
    PodDisruptionBudget: _budget,
    HorizontalPodAutoscaler: _autoscaler,
}
