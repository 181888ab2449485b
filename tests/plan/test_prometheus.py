"""`plan --prometheus`, against a real Prometheus that holds an hour of each source's metrics."""

import json
import subprocess
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import pytest
from pytest import approx

from tests.admin.scenes import require
from tests.plan.test_business_case import NODES, app
from tests.support.envoy import own_address
from tests.support.server import eventually
from xds.demo.process import fetch
from xds.model.usage import GB, SECONDS_A_MONTH


def istio(metric, name, gb, **labels):
    to = {"destination_service_namespace": "shop", "destination_service_name": name}
    return f"istio_{metric}", to | labels, gb


def flow(metric, name, gb, end="dst", **labels):
    owner = {f"k8s_{end}_namespace": "shop", f"k8s_{end}_owner_name": name}
    return f"{metric}_network_flow_bytes_total", owner | labels, gb


def ours(gb, **labels):
    return "zonewise_traffic_bytes_total", {"backend": "shop/ours:80", **labels}, gb


def sidecar(metric, pod, gb, reporter="source"):
    return istio(metric, "sidecar", gb, reporter=reporter, namespace="shop", pod=pod)


def on_node(pod, node):
    return "kube_pod_info", {"namespace": "shop", "pod": pod, "node": node}, None


def opencost(gb, **labels):
    return "kubecost_pod_network_egress_bytes_total", {"namespace": "shop", **labels}, gb


# In every source, zone a sends 300 GB a month and zone b 100.
SERIES = [
    ours(200, source_zone="a", destination_zone="a", instance="one"),
    ours(100, source_zone="a", destination_zone="b", instance="two"),
    ours(100, source_zone="b", destination_zone="b", instance="two"),
    *(
        istio(metric, "ambient", gb, reporter=reporter, source_zone=zone)
        for reporter in ("source", "destination")
        for metric, zone, gb in (
            ("tcp_sent_bytes_total", "a", 250),
            ("tcp_received_bytes_total", "a", 50),
            ("tcp_sent_bytes_total", "b", 100),
        )
    ),
    sidecar("request_bytes_sum", "client-0", 50),
    sidecar("response_bytes_sum", "client-0", 250),
    sidecar("response_bytes_sum", "client-1", 100),
    sidecar("response_bytes_sum", "server", 410, reporter="destination"),
    on_node("client-0", "node-a"),
    on_node("client-1", "node-b"),
    on_node("server", "node-c"),
    flow("obi", "obi", 50, k8s_dst_owner_type="Service", src_zone="a"),
    flow("obi", "obi", 250, "src", k8s_src_owner_type="Service", dst_zone="a"),
    flow("obi", "obi", 100, k8s_dst_owner_type="Service", src_zone="b"),
    flow("obi", "obi", 300, k8s_dst_owner_type="Deployment", src_zone="a"),
    flow("beyla", "beyla", 300, src_zone="a", dst_zone="b"),
    flow("beyla", "beyla", 100, "src", direction="response", src_zone="c", dst_zone="b"),
    opencost(9000, internet="false", same_zone="false"),
]
NAMES = ("ours", "ambient", "sidecar", "obi", "beyla")


@contextmanager
def prometheus(directory, series):
    now, lines = int(time.time()), []
    for metric, labels, gb in series:
        name = metric + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
        for age in range(3600, -1, -30):
            value = 1 if gb is None else (9000 - age) * gb * GB / SECONDS_A_MONTH
            lines.append(f"{name} {value} {now - age}\n")
    (directory / "samples").write_text("".join(lines) + "# EOF\n")
    (directory / "prometheus.yml").write_text("{}")
    backfill = ["tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run([require("promtool"), *backfill], cwd=directory, check=True, capture_output=True)
    address = f"{own_address()}:9090"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    command = [require("prometheus"), *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            eventually(lambda: fetch(address, "/-/ready") is not None, 60)
            yield address
        finally:
            process.kill()


@pytest.mark.slow
def test_each_source_gives_volume_and_demand_and_no_byte_counts_twice(zonewise, tmp_path):
    objects = [each for name in (*NAMES, "silent") for each in app("abc", name)]
    with prometheus(tmp_path, SERIES) as address:
        result = zonewise(f"plan -o json --prometheus {address}", *NODES, *objects)
        misplaced = zonewise(f"plan --prometheus {address}/graph/x", *NODES, *objects)
    assert result.exit_code == 0, result.output
    plan = json.loads(result.stdout)
    volumes = {case["name"]: case["gb_per_month"] for case in plan["services"]}
    demand = {backend["name"]: backend["demand"] for backend in plan["backends"]}
    for name in NAMES:
        assert volumes[f"shop/{name}"] == approx(400, rel=0.02), name
        assert demand[f"shop/{name}:80"] == approx({"a": 0.75, "b": 0.25}, abs=0.01), name
    assert plan["no_data"] == ["shop/silent"]
    assert (misplaced.exit_code, "answered 404" in misplaced.stderr) == (1, True)


@pytest.mark.slow
def test_opencost_gives_a_namespaces_volume_and_the_share_that_crosses(zonewise, tmp_path):
    series = [
        opencost(90, internet="false", same_zone="false", same_region="true"),
        opencost(810, internet="false", same_zone="true", same_region="true"),
        opencost(7000, internet="false", same_zone="false", same_region="false"),
        opencost(5000, internet="true", same_zone="false"),
    ]
    with prometheus(tmp_path, series) as address:
        line = f"plan -o json --prometheus {address}"
        plan = json.loads(zonewise(line, *NODES, *app("aabbcc"), *app("abc", "api")).stdout)
    assert [case["gb_per_month"] for case in plan["services"]] == approx([600, 300], rel=0.02)
    assert plan["total"]["cross_zone_today"] == 0.1
    assert plan["total"]["saving"] == approx(90 * 0.02, rel=0.02)
    assert any("OpenCost names no destination" in line for line in plan["assumptions"])


@contextmanager
def managed_prometheus(**more):
    """Has one of Istio's metrics and, like Google's, refuses a pattern for a metric's name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = dict(parse_qsl(urlsplit(self.path).query))
            _, labels, _ = istio("request_bytes_sum", "web", 0, source_zone="a")
            ends = [[float(asked.get(end, 0)), "1"] for end in ("start", "end")]
            found = [{"metric": labels, "value": [0, "1000"], "values": ends}]
            found *= "istio_request_bytes_sum" in asked["query"]
            reply = {"status": "success", "data": {"result": found}, **more}
            if "__name__=~" in asked["query"]:
                reply = {"status": "error", "error": "=~ is an unsupported matchtype for __name__"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("warnings", [None, ["PromQL info: metric might not be a counter"]])
def test_a_prometheus_that_takes_no_pattern_for_a_name_is_read(zonewise, warnings):
    with managed_prometheus(warnings=warnings) as address:
        result = zonewise(f"plan -o json --prometheus {address}", *NODES, *app("abc"))
    assert json.loads(result.stdout)["services"][0]["gb_per_month"] == 1000 * SECONDS_A_MONTH / GB


@pytest.mark.parametrize("more", [{"warnings": ["store eu-1 timed out"]}, {"isPartial": True}])
def test_a_partial_answer_is_not_priced(zonewise, more):
    with managed_prometheus(**more) as address:
        result = zonewise(f"plan --prometheus {address}", *NODES, *app("abc"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"may have left out some traffic: {more.get('warnings', [''])[0]}" in result.stderr


@pytest.mark.parametrize("credentials", ["", "me:secret@"])
def test_a_prometheus_that_cannot_be_reached_is_named_without_its_password(zonewise, credentials):
    address = f"{own_address()}:9"
    result = zonewise(f"plan --prometheus http://{credentials}{address}", *app("abc"))
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: cannot reach http://{address}:")
