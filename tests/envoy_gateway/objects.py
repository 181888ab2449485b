"""A Gateway of Envoy Gateway with one proxy, and a Service that has opted in."""

import msgspec

from tests.support import objects
from tests.support.objects import manifest
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.envoy_gateway import EnvoyProxy, ProxyPod
from xds.model.envoy_gateway import OPT_IN_LABEL, SOURCE_CLUSTER
from xds.model.ref import Ref
from xds.model.settings import Settings
from xds.translate.envoy_gateway.patches import policy_ref

THEIRS, API = "envoy-gateway-system", "gateway.envoyproxy.io/v1alpha1"
EDGE, WEB = Ref("Gateway", "shop", "edge"), Ref("Service", "shop", "web")
CLUSTER = "service/shop/web/80/http"


def pod(name="envoy", gateway="edge", version="v1.9.1", bootstrap=SOURCE_CLUSTER):
    owner = "gateway.envoyproxy.io/owning-gateway"
    labels = {f"{owner}-namespace": "shop", f"{owner}-name": gateway}
    containers = [
        {"name": "envoy", "args": ["--config-yaml", bootstrap]},
        {"name": "shutdown-manager", "image": f"envoyproxy/gateway:{version}"},
    ]
    spec = {"serviceAccountName": f"envoy-{gateway}", "containers": containers}
    return _change(ProxyPod, manifest("v1", "Pod", name, THEIRS, labels, spec=spec))


def envoy_proxy(name, **spec):
    return _change(EnvoyProxy, manifest(API, "EnvoyProxy", name, spec=spec))


def gateway(name="edge", listeners=None, **spec):
    found = objects.gateway(name, listeners=listeners)
    return found | {"spec": found["spec"] | {"gatewayClassName": "eg", **spec}}


def service(name="web", label="enabled", **spec):
    found = objects.service(name, **spec)
    found["metadata"]["labels"] = {OPT_IN_LABEL: label} if label else {}
    return found


def traffic_policy(kind="Gateway", name="edge", section=None, **spec):
    target = {"group": "gateway.networking.k8s.io", "kind": kind, "name": name}
    target |= {"sectionName": section} if section else {}
    return manifest(API, "BackendTrafficPolicy", "theirs", spec={"targetRefs": [target], **spec})


def verdict(service=None, type="Programmed", status="True", reason="", message=""):
    """Our patch policy, with what Envoy Gateway has said of it."""
    condition = {"type": type, "status": status, "reason": reason, "message": message}
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}
    spec = {"type": "JSONPatch", "targetRef": target}
    name, said = policy_ref(EDGE, service).name, {"ancestors": [{"conditions": [condition]}]}
    return manifest(API, "EnvoyPatchPolicy", name, spec=spec, status=said)


def graph(*more, flag=THEIRS):
    """An object takes the place of the usual one of its kind and name."""
    pods = [objects.endpoint("127.0.0.11", "zone-a"), objects.endpoint("127.0.0.12", "zone-b")]
    usual = (gateway(), service(), objects.endpoint_slice("web", pods), objects.route("web", "web"))
    every = [pod(), *usual, verdict(), *more]
    changes = [c for x in every for c in ([x] if isinstance(x, Change) else objects.changes(x))]
    last = {(each.kind, each.key): each for each in changes}
    return Graph(Settings(envoy_gateway=flag, live_cluster=True), last.values())


def _change(kind, raw):
    value = msgspec.convert(raw, kind)
    return Change(kind, value.key, value)
