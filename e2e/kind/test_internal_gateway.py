"""Client pods in three zones call one Service in three ways, through the real kube-proxy."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from e2e.api import ROOT, eventually
from e2e.cluster import POD_PORT, ZONES
from e2e.docker import IMAGE
from e2e.manifests import create, manifest, path, service
from tests.support.optimum import least_cross_zone

PROGRAM = (Path(__file__).parent / "hop_pod.py").read_text()
PODS = {"a1": 1, "b1": 5, "c1": 6}  # by node
RATES = {"a1": 70, "b1": 20, "c1": 10}  # requests a second
NAMESPACE = "hops"


class Result(NamedTuple):
    first_hop: float  # hops across zones, as a share of the requests
    second_hop: float
    hottest: float  # the busiest pod's load over the mean


@pytest.fixture(scope="module")
def scene(request):
    if request.config.getoption("cluster") != "kind":
        pytest.fail("this needs kube-proxy: run it with e2e/kind/run")
    return Scene(request.getfixturevalue("cluster"))


class Scene:
    def __init__(self, cluster):
        self._api = api = cluster.api
        self._zones = {cluster.node_name(node): zone for node, zone in ZONES.items()}
        create(api, manifest("Namespace", NAMESPACE))
        eventually(lambda: self._list("ServiceAccount"), "the default service account")
        example = (ROOT / "examples/internal-gateway.yaml").read_text()
        api.apply(example.replace("namespace: shop", f"namespace: {NAMESPACE}"))
        preferring = {"selector": {"app": "web"}, "trafficDistribution": "PreferSameZone"}
        create(api, service("web-same-zone", NAMESPACE, **preferring))
        for node, count in PODS.items():
            for name, app in [(f"client-{node}", "client")] + [
                (f"web-{node}-{i}", "web") for i in range(count)
            ]:
                create(api, _pod(name, app, cluster.node_name(node)))
        eventually(self._all_ready, "the pods, and a proxy in each zone", timeout=300)

    def measure(self, service_name, warm_up, seconds):
        address = self._api.get(path("Service", service_name, NAMESPACE))["spec"]["clusterIP"]
        self._call(address, warm_up)
        pods = self._list("Pod")
        zone_of = {
            key: self._zones[pod["spec"]["nodeName"]]
            for pod in pods
            for key in (pod["metadata"]["name"], pod["status"]["podIP"])
        }
        first = second = 0
        load = Counter()
        for node, paths in self._call(address, seconds).items():
            assert "failed" not in paths, paths
            for taken, count in paths.items():
                caller, pod = taken.split()
                first += count * (ZONES[node] != zone_of[caller])
                second += count * (zone_of[caller] != zone_of[pod])
                load[pod] += count
        total = load.total()
        result = Result(
            first / total, second / total, max(load.values()) * sum(PODS.values()) / total
        )
        print(f"{service_name}: {total} requests, {result}")
        return result

    def _call(self, address, seconds):
        def from_node(node):
            command = ["python", "-c", PROGRAM, "call", address, str(RATES[node]), str(seconds)]
            output = self._api.kubectl("exec", "-n", NAMESPACE, f"client-{node}", "--", *command)
            return json.loads(output)

        with ThreadPoolExecutor() as pool:
            return dict(zip(RATES, pool.map(from_node, RATES), strict=True))

    def _list(self, kind):
        return self._api.get(path(kind, namespace=NAMESPACE))["items"]

    def _all_ready(self):
        pods = self._list("Pod")
        proxies = [pod for pod in pods if pod["metadata"]["name"].startswith("internal-")]
        zones = {self._zones.get(pod["spec"].get("nodeName")) for pod in proxies}
        return zones == set(ZONES.values()) and all(
            any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)
            for conditions in (pod["status"].get("conditions", ()) for pod in pods)
        )


def _pod(name, app, node):
    container = {
        "name": "app",
        "image": IMAGE,
        "command": ["python", "-c", PROGRAM, "serve", str(POD_PORT)],
        "readinessProbe": {"httpGet": {"port": POD_PORT}, "periodSeconds": 2, "timeoutSeconds": 10},
    }
    spec = {"nodeName": node, "containers": [container]}
    return manifest("Pod", name, NAMESPACE, {"app": app}, spec=spec)


def test_a_plain_service_sends_most_requests_across_zones(scene):
    local = (
        sum(RATES[node] * PODS[node] for node in PODS) / sum(RATES.values()) / sum(PODS.values())
    )
    assert scene.measure("web", 3, 20).second_hop == pytest.approx(1 - local, abs=0.04)


def test_prefer_same_zone_overloads_the_thin_zone(scene):
    result = scene.measure("web-same-zone", 1, 10)
    assert result.second_hop == 0
    assert result.hottest > 8


def test_an_internal_gateway_is_near_the_optimum_over_both_hops(scene):
    result = scene.measure("internal-zonewise", 15, 30)
    optimum = least_cross_zone(list(PODS.values()), list(RATES.values()))
    assert result.first_hop + result.second_hop <= optimum + 0.02
    assert result.hottest <= 1.15
