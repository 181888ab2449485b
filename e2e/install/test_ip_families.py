"""The chart's own arguments, with clients of each IP family."""

import os

import yaml

from e2e.install.helm import CHART, helm
from e2e.zonewise import run
from tests.support.envoy import Envoy
from tests.support.objects import endpoint, endpoint_slice, gateway, route, service
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import send, wait_for_answer

VALUES = {"tls": {"enabled": False}, "fleets": [{"gateway": "edge", "namespace": "shop"}]}


def test_probes_and_listeners_answer_on_ipv4_and_ipv6(tmp_path):
    assert os.environ.get("ZONEWISE_ISOLATED"), "it binds every address: start it with e2e/run"
    (tmp_path / "kubeconfig").touch(0o600)
    rendered = yaml.safe_load_all(helm(tmp_path / "kubeconfig", "template", CHART, values=VALUES))
    fleet, server = (
        each["spec"]["template"]["spec"] for each in rendered if each["kind"] == "Deployment"
    )
    ports = [a for a in server["containers"][0]["args"] if a.startswith(("--listen", "--admin"))]
    arguments = [
        each.replace("$(POD_IPS)", "192.0.2.7,2001:db8::7").replace("$(MEMORY_LIMIT)", str(1 << 30))
        for each in fleet["initContainers"][0]["args"]
    ]
    bootstrap = run(*arguments, "--server=[::1]:18000", "--output-file=-").stdout

    with Pods() as pods:
        endpoints = endpoint_slice("web", [endpoint(pods.add("a").address)])
        objects = (gateway(port=10080), route("web", "web"), service("web"), endpoints)
        with (
            Server(tmp_path, *objects, flags=[*ports, "--insecure"]),
            Envoy(bootstrap=bootstrap),
        ):
            for host in ("127.0.0.1", "[::1]"):
                assert wait_for_answer(f"http://{host}:10080/").pod == "a"
                assert send(f"http://{host}:19001/ready").ok
                assert send(f"http://{host}:18001/readyz").ok
