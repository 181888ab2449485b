"""The scenarios' cluster on kind. Needs Linux, whose host can reach the nodes' addresses."""

import contextlib
from pathlib import Path

import urllib3

from e2e.api import ApiError, eventually
from e2e.cluster import GATEWAY, NAMESPACE, POD_PORT
from e2e.docker import IMAGE, REPOSITORY, run
from e2e.install import helm
from e2e.kind.pods import await_programmed, is_ready
from e2e.manifests import as_yaml, create, gateway, manifest, path
from e2e.zonewise import install_crds

MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"
PARKED = "/etc/kubernetes/kube-apiserver.yaml"
SIGNAL_SCRIPT = """
for id in $(crictl ps --quiet --name '^zonewise$'); do
    kill -s "$0" "$(crictl inspect --output go-template --template '{{.info.pid}}' "$id")"
done
"""
VALUES = {
    "image": {"repository": REPOSITORY},
    "provisioning": {
        "enabled": True,
        "parameters": {"allowedOverrides": ["workload", "serviceType"], "minReadySeconds": 0},
    },
}


class KindCluster:
    """An e2e.cluster.Cluster, whose Envoys are a provisioned DaemonSet."""

    def __init__(self, kind):
        self.api = api = kind.api
        self.node_name = kind.node_name
        self._kind = kind
        install_crds(api)
        helm.install(api, VALUES)
        helm.await_rollout(api, helm.NAMESPACE, "zonewise")
        api.apply(as_yaml(manifest("Namespace", NAMESPACE), *_gateway()))
        await_programmed(api, NAMESPACE, GATEWAY)
        fleet = f"{GATEWAY}-zonewise"
        api.kubectl("rollout", "status", f"--namespace={NAMESPACE}", f"daemonset/{fleet}")
        (port,) = api.get(path("Service", fleet))["spec"]["ports"]
        self._node_port = port["nodePort"]

    def url(self, node, path):
        # With externalTrafficPolicy: Local, a node port leads to that node's Envoy only.
        addresses = {a["type"]: a["address"] for a in self._kind.nodes[node]["status"]["addresses"]}
        return f"http://{addresses['InternalIP']}:{self._node_port}{path}"

    def start_pods(self, app, nodes):
        for name, node in nodes.items():
            spec = {"nodeName": self.node_name(node), "containers": [_container()]}
            create(self.api, manifest("Pod", name, labels={"app": app}, spec=spec))
        self._await_readiness(True, nodes)

    def set_ready(self, ready, *pods):
        status = 200 if ready else 503
        for name in pods:
            self.api.request("PUT", f"{path('Pod', name)}:{POD_PORT}/proxy/ready/{status}")
        self._await_readiness(ready, pods)

    def delete_pods(self, *pods):
        self.api.kubectl("delete", "pod", "--namespace", NAMESPACE, *pods)

    def stop_api_server(self):
        run("docker", "exec", self._kind.control_plane, "mv", MANIFEST, PARKED)
        eventually(lambda: not self._api_is_ready(), "the API server to stop", timeout=180)

    def start_api_server(self):
        run("docker", "exec", self._kind.control_plane, "mv", PARKED, MANIFEST)
        eventually(self._api_is_ready, "the API server", timeout=180)

    def pause_zonewise(self):
        self._signal_zonewise("STOP")

    def resume_zonewise(self):
        self._signal_zonewise("CONT")

    def _signal_zonewise(self, name):
        for node in self._kind.nodes:
            run("docker", "exec", self.node_name(node), "sh", "-euc", SIGNAL_SCRIPT, name)

    def _api_is_ready(self):
        with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
            return self.api.get("/readyz")

    def _await_readiness(self, ready, pods):
        def reported():
            return all(is_ready(self.api.get(path("Pod", name))) == ready for name in pods)

        eventually(reported, f"ready={ready} on {list(pods)}", timeout=180)


def _gateway():
    spec = {"workload": "DaemonSet", "serviceType": "NodePort", "concurrency": 1}
    edge = gateway()
    reference = {"group": "zonewise.dev", "kind": "GatewayParameters", "name": GATEWAY}
    edge["spec"]["infrastructure"] = {"parametersRef": reference}
    return manifest("GatewayParameters", GATEWAY, spec=spec), edge


def _container():
    program = (Path(__file__).parent / "pod_server.py").read_text()
    probe = {"httpGet": {"path": "/ready", "port": POD_PORT}}
    return {
        "name": "app",
        "image": IMAGE,
        "command": ["python", "-c", program, str(POD_PORT)],
        "readinessProbe": probe | {"periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "2"]}}},
    }
