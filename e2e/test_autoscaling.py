"""examples/autoscale-by-zone.yaml, with a real API server, Prometheus, Envoys and two replicas.

`Autoscaler` stands in for KEDA and its HorizontalPodAutoscaler, with none of their damping, and
for the controllers that turn a Deployment's replicas into pods.
"""

import json
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from math import ceil

import pytest
import yaml

from e2e.api import ROOT, eventually
from e2e.cluster import GATEWAY, NAMESPACE
from e2e.kubelet import Kubelet
from e2e.manifests import GATEWAY_PORT, gateway, route
from e2e.zonewise import ClusterServer
from tests.admin.scenes import require
from tests.support.envoy import Envoy
from tests.support.traffic import Traffic, wait_for_answer
from xds.demo.process import free_ports

EXAMPLE = list(yaml.safe_load_all((ROOT / "examples/autoscale-by-zone.yaml").read_text()))
NODES = {"zone-a": "a1", "zone-b": "b1", "zone-c": "c1"}
TICK = 0.4  # in place of 5 s
HURRIED = f"import xds.monitor.placement as p, xds.cli as c; p.TICK = {TICK}; c.main()"


class Replica(ClusterServer):
    def __init__(self, directory, plane, address, peer):
        super().__init__(directory, plane, f"--peers={peer}")
        self.address, self._command = address, [sys.executable, "-c", HURRIED]

    def desired(self):
        return [self.metric("zonewise_desired_endpoints", zone=zone) for zone in NODES]


class Autoscaler:
    def __init__(self, api, kubelet, prometheus):
        self._api, self._kubelet, self._prometheus = api, kubelet, prometheus
        self.pods = defaultdict(list)
        self.history = defaultdict(list)

    def step(self):
        for scaled in (each["spec"] for each in EXAMPLE if each["kind"] == "ScaledObject"):
            trigger = scaled["triggers"][0]["metadata"]
            if (value := self._query(trigger["query"])) is not None:
                wanted = ceil(value / float(trigger["threshold"]))
                wanted = min(max(wanted, scaled["minReplicaCount"]), scaled["maxReplicaCount"])
                self.scale(scaled["scaleTargetRef"]["name"], wanted)
        time.sleep(TICK)

    def scale(self, name, replicas):
        deployment = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{name}"
        self._api.patch(f"{deployment}/scale", {"spec": {"replicas": replicas}})
        spec = self._api.get(deployment)["spec"]
        (zone,) = spec["template"]["spec"]["nodeSelector"].values()
        pods = self.pods[zone]
        if len(pods) != spec["replicas"]:
            self.history[zone].append(spec["replicas"])
        new = [f"{zone}.{time.monotonic_ns()}" for _ in range(spec["replicas"] - len(pods))]
        self._kubelet.start_pods("web", dict.fromkeys(new, NODES[zone]))
        pods += new
        if surplus := pods[spec["replicas"] :]:
            self._kubelet.delete_pods(*surplus)
            del pods[spec["replicas"] :]

    def _query(self, query):
        url = f"{self._prometheus}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with suppress(OSError), urllib.request.urlopen(url, timeout=30) as reply:
            return next((float(x["value"][1]) for x in json.load(reply)["data"]["result"]), None)


@contextmanager
def prometheus(directory, replicas):
    targets = [each.admin.removeprefix("http://") for each in replicas]
    job = {
        "job_name": "zonewise",
        "scrape_interval": "1s",
        "static_configs": [{"targets": targets}],
    }
    (directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [require("prometheus"), "--log.level=error", f"--web.listen-address={address}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            yield f"http://{address}"
        finally:
            process.kill()


def crossing(traffic, last=300):
    """The share of the latest requests that another zone answered."""
    since = sorted(a.sent for each in traffic.values() for a in each.answers)[-last:][0]
    answers = [(z, a) for z, each in traffic.items() for a in list(each.answers) if a.sent >= since]
    return sum(not answer.pod.startswith(zone) for zone, answer in answers) / len(answers)


@pytest.mark.timeout(600)
def test_pods_follow_the_demand_and_do_not_oscillate(plane, tmp_path):
    api = plane.api
    objects = [each for each in EXAMPLE if each["kind"] != "ScaledObject"]
    objects += [gateway(), route("web")]
    with ExitStack() as stack:
        api.apply(yaml.safe_dump_all(objects))
        for each in objects:
            stack.callback(
                api.kubectl, "delete", each["kind"], each["metadata"]["name"], "-n", NAMESPACE
            )
        kubelet = stack.enter_context(Kubelet(api))
        one, other = (f"127.0.0.1:{port}" for port in free_ports(2))
        replicas = [
            stack.enter_context(Replica(tmp_path / name, plane, *addresses))
            for name, addresses in {"one": (one, other), "other": (other, one)}.items()
        ]
        scaler = Autoscaler(api, kubelet, stack.enter_context(prometheus(tmp_path, replicas)))
        stack.callback(lambda: kubelet.delete_pods(*(p for ps in scaler.pods.values() for p in ps)))
        for zone, count in zip(NODES, (1, 5, 6), strict=True):
            scaler.scale(f"web-{zone}", count)
        urls = {}
        for (zone, node), server in zip(NODES.items(), (one, other, other), strict=True):
            envoy = stack.enter_context(Envoy(server, node=node, gateway=f"{NAMESPACE}/{GATEWAY}"))
            urls[zone] = envoy.url(GATEWAY_PORT, "/web")
            wait_for_answer(urls[zone])

        @contextmanager
        def demand(*rates):
            with ExitStack() as running:
                by_zone = zip(NODES, rates, strict=True)
                traffic = {
                    z: running.enter_context(Traffic(urls[z], x, 8, 300)) for z, x in by_zone
                }
                eventually(lambda: sum(len(t.answers) for t in traffic.values()) > 300, "traffic")
                yield traffic
            assert not any(each.failures for each in traffic.values())

        def settled(traffic, hot, cold):
            scaler.step()
            pods = [len(scaler.pods[zone]) for zone in NODES]
            agreed = replicas[0].desired() == replicas[1].desired() == pods
            return (
                agreed
                and len(scaler.pods[hot]) > len(scaler.pods[cold])
                and crossing(traffic) < 0.1
            )

        with demand(84, 24, 12) as traffic:
            before = eventually(lambda: (x := crossing(traffic)) > 0.57 and x, "zone-a to spill")
            eventually(
                lambda: settled(traffic, "zone-a", "zone-c"), "the loop to close", timeout=120
            )
            print(f"cross-zone: {before:.0%}, then {crossing(traffic):.0%}", dict(scaler.history))
        scaler.history = defaultdict(list, {z: [len(pods)] for z, pods in scaler.pods.items()})
        with demand(12, 24, 84) as traffic:
            eventually(lambda: settled(traffic, "zone-c", "zone-a"), "pods to move", timeout=120)
            for _ in range(10):
                scaler.step()
            print(f"after the move: {crossing(traffic):.0%}", dict(scaler.history))
            assert crossing(traffic) < 0.1
        # On a busy machine the demand itself wavers, by about a pod's worth.
        for counts in scaler.history.values():
            for index, low in enumerate(counts):
                dip = min(max(counts[: index + 1]), max(counts[index:])) - low
                assert dip <= 2, f"pods were removed, and then added again: {counts}"
