"""The demo's input: a Gateway, a route to web with the backup web-dr, and their pods."""

import json
from collections.abc import Mapping, Sequence

from xds.demo.pods import Pod
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.kube.gateway import Gateway
from xds.kube.meta import Object
from xds.kube.policy import LocalityPolicy
from xds.kube.route import HTTPRoute

GATEWAY = "shop/edge"


def manifests(port: int, web: Sequence[Pod], backup: Sequence[Pod], mode: str = "") -> str:
    listener = {"name": "http", "protocol": "HTTP", "port": port}
    backends = [
        {"name": "web", "port": 80},
        {"name": "web-dr", "port": 80, "weight": 0, "failover": True},
    ]
    route = {"parentRefs": [{"name": "edge"}], "rules": [{"backendRefs": backends}]}
    items = [
        _object(Gateway, "edge", spec={"gatewayClassName": "zonewise", "listeners": [listener]}),
        _object(HTTPRoute, "web", spec=route),
    ]
    if mode:
        policy = {"targetRefs": [{"group": "", "kind": "Service", "name": "web"}], "mode": mode}
        items.append(_object(LocalityPolicy, "web", spec=policy))
    for service, pods in (("web", web), ("web-dr", backup)):
        items.append(_object(Service, service, spec={"ports": [{"name": "http", "port": 80}]}))
        items += [_slice(service, pod) for pod in pods]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)


def _slice(service: str, pod: Pod) -> Mapping[str, object]:
    """One for each pod: they share 127.0.0.1, the only loopback address on macOS."""
    return _object(
        EndpointSlice,
        pod.name,
        {SERVICE_NAME_LABEL: service},
        addressType="IPv4",
        ports=[{"name": "http", "port": pod.port}],
        endpoints=[{"addresses": [pod.address], "zone": pod.zone}],
    )


def _object(
    kind: type[Object], name: str, labels: Mapping[str, str] | None = None, **body: object
) -> Mapping[str, object]:
    metadata = {"name": name, "namespace": "shop", "labels": labels}
    head = {"apiVersion": kind.KIND.api_version, "kind": kind.KIND.name, "metadata": metadata}
    return {**head, **body}
