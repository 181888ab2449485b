"""A cluster that runs pods: the real control plane and scheduler, over stand-in nodes."""

import contextlib
import json
import subprocess

from e2e.api import TOOLS
from e2e.control_plane import ControlPlane
from e2e.node.logs import serving_logs
from e2e.node.network import Network
from e2e.node.pod import Pod
from e2e.node.services import Services
from e2e.node.watch import watching
from xds.kube.core import ZONE_LABEL

ZONES = ("zone-a", "zone-b", "zone-c")
# Two nodes a zone, so that spreading over nodes does not pass for spreading over zones.
NODES = {f"{zone}-{index}": {ZONE_LABEL: zone} for zone in ZONES for index in (1, 2)}
CONTROLLERS = ("deployment-controller", "replicaset-controller", "disruption-controller")
API_ADDRESS = "192.0.2.1"


class Cluster(contextlib.ExitStack):
    """`images` maps an image's name, without its tag, to the Image that runs in its place."""

    def __init__(self, directory, images):
        super().__init__()
        self.directory = directory
        self.images = images
        self.failures = []
        self.network = Network("10.244.0.0/16", directory)
        self.plane = ControlPlane(directory, CONTROLLERS, ["--bind-address=0.0.0.0"])
        self.api = self.plane.api
        self._pods = {}

    def __enter__(self):
        try:
            self.enter_context(self.network)
            self.enter_context(self.plane)
            self._start_scheduler()
            self._add_nodes(self.enter_context(serving_logs(self)))
            self.callback(self._stop_pods)
            self.enter_context(watching(self.api, "/api/v1/pods", self._changed, self._deleted))
            self.enter_context(Services(self.api, self.network).watching())
        except BaseException:
            self.close()
            raise
        return self

    def container(self, namespace, name, container):
        pod = self.api.get(f"/api/v1/namespaces/{namespace}/pods/{name}")
        return self._pods[pod["metadata"]["uid"]].containers[container]

    def credentials(self, namespace, account):
        """The files with which a pod reaches the API server as its service account."""
        config = json.loads(self.plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": self.plane.token(namespace, account)}
        config["clusters"][0]["cluster"] = {
            "server": f"https://{API_ADDRESS}:{self.plane.port}",
            "certificate-authority": "ca.crt",
        }
        return {
            "kubeconfig": json.dumps(config).encode(),
            "ca.crt": self.plane.ca_file.read_bytes(),
        }

    def _start_scheduler(self):
        command = [TOOLS / "bin/kube-scheduler", f"--kubeconfig={self.plane.kubeconfig}"]
        command += ["--leader-elect=false", "--secure-port=0"]
        with open(self.directory / "kube-scheduler.log", "ab") as log:
            scheduler = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(scheduler.kill)

    def _add_nodes(self, log_port):
        status = {
            "allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": self.network.gateway}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": log_port}},
        }
        for name, labels in NODES.items():
            metadata = {"name": name, "labels": labels | {"kubernetes.io/hostname": name}}
            self.api.create("/api/v1/nodes", {"metadata": metadata, "status": status})

    def _changed(self, manifest):
        metadata = manifest["metadata"]
        if metadata["uid"] not in self._pods and manifest["spec"].get("nodeName"):
            self._pods[metadata["uid"]] = pod = Pod(self, manifest)
            pod.start()
        if metadata["uid"] in self._pods and "deletionTimestamp" in metadata:
            self._pods[metadata["uid"]].stop(metadata["deletionGracePeriodSeconds"])

    def _deleted(self, manifest):
        if pod := self._pods.get(manifest["metadata"]["uid"]):
            pod.stop(0)

    def _stop_pods(self):
        for pod in self._pods.values():
            pod.stop(0)
        for pod in self._pods.values():
            pod.join(60)
