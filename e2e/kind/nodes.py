"""A kind cluster with four nodes in three zones, the image, and the Gateway API's CRDs."""

import contextlib
import json
import secrets

from e2e.api import Api
from e2e.cluster import REGION, ZONES
from e2e.docker import IMAGE, build_image, run
from xds.kube.core import REGION_LABEL, ZONE_LABEL

NODE_LABEL = "zonewise.dev/scenario-node"


class Kind:
    """`nodes` has each Node by the scenarios' name. Its own name is that of its container."""

    def __init__(self, name, kubeconfig):
        self.api = Api(kubeconfig)
        self.control_plane = f"{name}-control-plane"
        found = self.api.get("/api/v1/nodes")["items"]
        self.nodes = {node["metadata"]["labels"][NODE_LABEL]: node for node in found}
        self._name = name

    def node_name(self, node):
        return self.nodes[node]["metadata"]["name"]

    def load(self, image, *nodes):
        chosen = ",".join(map(self.node_name, nodes or self.nodes))
        run("kind", "load", "docker-image", "--name", self._name, "--nodes", chosen, image)


@contextlib.contextmanager
def running_kind(directory):
    name = f"zonewise-{secrets.token_hex(3)}"
    kubeconfig, config = directory / "kubeconfig", directory / "kind.json"
    config.write_text(json.dumps(_config()))
    ours = ("--name", name, "--kubeconfig", kubeconfig)
    build_image()
    try:
        run("kind", "create", "cluster", *ours, "--config", config, "--wait=5m")
        kind = Kind(name, kubeconfig)
        kind.api.patch(f"/api/v1/nodes/{kind.control_plane}", {"spec": {"taints": None}})
        kind.load(IMAGE)
        kind.api.install_gateway_api()
        yield kind
    finally:
        run("kind", "delete", "cluster", *ours)


def _config():
    # With an election the controllers would exit when the API server stops, and return late.
    no_election = {"extraArgs": {"leader-elect": "false"}}
    patch = {
        "kind": "ClusterConfiguration",
        "controllerManager": no_election,
        "scheduler": no_election,
    }
    nodes = [
        {"role": "worker", "labels": {NODE_LABEL: node, ZONE_LABEL: zone, REGION_LABEL: REGION}}
        for node, zone in ZONES.items()
    ]
    nodes[1]["role"] = "control-plane"  # in the zone that has two nodes
    return {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "kubeadmConfigPatches": [json.dumps(patch)],
        "nodes": nodes,
    }
