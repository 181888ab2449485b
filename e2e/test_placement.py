"""The commands that `plan` prints to place pods, against a real API server and scheduler."""

import json
import os
import subprocess
from collections import Counter

import pytest

from e2e.api import TOOLS, eventually
from e2e.control_plane import ControlPlane
from e2e.manifests import create, node, path
from e2e.zonewise import run
from tests.support.objects import endpoint, endpoint_slice, service, to_yaml

# So uneven that a scheduler left to itself would not give the layouts below.
ZONES = {f"node-{n}": f"us-east-1{zone}" for n, zone in enumerate("abbbbccccccc")}


@pytest.fixture(scope="module")
def scheduling(tmp_path_factory):
    """A control plane that makes a Deployment's pods and binds them to Nodes, where none runs."""
    controllers = ("deployment-controller", "replicaset-controller")
    with ControlPlane(tmp_path_factory.mktemp("scheduling"), controllers) as plane:
        room = {"status": {"capacity": {"pods": "110", "cpu": "8", "memory": "8Gi"}}}
        create(plane.api, *(node(name, zone) | room for name, zone in ZONES.items()))
        flags = (f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        with subprocess.Popen([TOOLS / "bin/kube-scheduler", *flags]) as scheduler:
            try:
                yield plane
            finally:
                scheduler.kill()


@pytest.mark.parametrize(
    ("name", "pods", "demand", "expected"),
    [
        ("even", "abbbbbcccccc", (1, 1, 1), (4, 4, 4)),
        ("uneven", "aaabbbccc", (70, 20, 10), (6, 3, 2)),
    ],
)
def test_the_printed_commands_give_the_advised_layout(
    scheduling, tmp_path, name, pods, demand, expected
):
    zones = sorted(set(ZONES.values()))
    members = [endpoint(f"192.0.2.{n}", f"us-east-1{zone}") for n, zone in enumerate(pods)]
    dump = tmp_path / "dump.yaml"
    dump.write_text(
        to_yaml(service(name, "default"), endpoint_slice(name, members, namespace="default"))
    )
    rates = ",".join(f"{zone}={rate}" for zone, rate in zip(zones, demand, strict=True))
    (case,) = json.loads(run("plan", f"-f{dump}", "--demand", rates, "-ojson").stdout)["services"]
    assert case["pods_recommended"] == dict(zip(zones, expected, strict=True))

    api = scheduling.api
    api.kubectl("create", "deployment", name, "--image=example.test/app", "--replicas=0")
    environment = {
        "KUBECONFIG": str(scheduling.kubeconfig),
        "PATH": f"{TOOLS / 'bin'}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
    }
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", case["place_pods"]], env=environment, check=True
    )

    def placed():
        listed = api.get(f"{path('Pod', namespace='default')}?labelSelector=app={name}")["items"]
        return Counter(ZONES.get(pod["spec"].get("nodeName")) for pod in listed)

    eventually(lambda: placed() == case["pods_recommended"], "the pods to be placed")
