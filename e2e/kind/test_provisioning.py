"""The README's way from an empty cluster to a request, and then the life of that Gateway."""

import json
import os
import re
import signal
import subprocess
from base64 import urlsafe_b64decode
from contextlib import suppress

import pytest

from e2e.api import ROOT, TOOLS, ApiError
from e2e.docker import run
from e2e.install.helm import CHART, NAMESPACE, await_rollout, helm, uninstall
from e2e.kind.pods import await_programmed, is_ready, losing_no_request, names, pods, slowly
from e2e.manifests import create, gateway, manifest, path
from xds.kube.core import ZONE_LABEL

HERE = "default"
FLEET = "hello-zonewise"
URL = f"http://{FLEET}.{HERE}.svc"


@pytest.fixture(scope="module")
def readme_output(kind):
    (script,) = re.findall(r"```sh\n(helm install.*?)```", (ROOT / "README.md").read_text(), re.S)
    kubeconfig = kind.api.kubeconfig
    uninstall(kind.api)
    env = {
        "PATH": f"{TOOLS}/bin:{os.environ['PATH']}",
        "KUBECONFIG": str(kubeconfig),
        "HOME": str(kubeconfig.parent),
    }
    log = kubeconfig.parent / "readme.log"
    with log.open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-ec", script], cwd=ROOT, env=env, **options)
        try:
            assert shell.wait(600) == 0, log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)  # its port-forward
    await_rollout(kind.api, HERE, FLEET)
    yield log.read_text()
    kind.api.kubectl("delete", "-f", ROOT / "examples/in-cluster.yaml")
    slowly(lambda: not kind.api.kubectl("get", "deployments", "-o", "name"), "the fleet to go")


@pytest.fixture
def api(kind, readme_output):
    return kind.api


def proxies(api):
    return pods(api, HERE, f"zonewise.dev/fleet={FLEET}")


def test_the_readme_ends_in_an_answer_through_a_proxy_in_each_zone(api, readme_output):
    assert "Hello from hello-" in readme_output
    nodes = (api.get(path("Node", pod["spec"]["nodeName"])) for pod in proxies(api))
    assert len({node["metadata"]["labels"][ZONE_LABEL] for node in nodes}) == 3


def test_a_new_listener_serves_from_the_same_pods(api):
    before = names(proxies(api))
    listeners = [{"name": f"p{port}", "protocol": "HTTP", "port": port} for port in (80, 81)]
    with losing_no_request(api, HERE, URL):
        api.patch(path("Gateway", "hello", HERE), {"spec": {"listeners": listeners}})
        await_programmed(api, HERE, "hello")
        with losing_no_request(api, HERE, f"{URL}:81"):
            assert names(proxies(api)) == before


def test_a_rolling_restart_loses_no_request(api):
    before = names(proxies(api))
    with losing_no_request(api, HERE, URL):
        api.kubectl("rollout", "restart", f"deployment/{FLEET}")
        slowly(lambda: not before & names(proxies(api)), "the old pods to go")


def test_a_proxy_takes_up_its_renewed_token_and_loses_no_request(kind, api):
    proxy = next(p for p in proxies(api) if p["spec"]["nodeName"] != kind.control_plane)

    def expiry():
        with suppress(ApiError):  # while the kubelet starts
            file = "/var/run/secrets/zonewise/token"
            token = api.kubectl("exec", proxy["metadata"]["name"], "--", "cat", file)
            return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]

    def admitted(expires_at):
        servers = (f"--namespace={NAMESPACE}", "--selector=app.kubernetes.io/name=zonewise")
        with suppress(ApiError):  # an old replica went meanwhile
            return f"expires at {expires_at}" in api.kubectl("logs", *servers, "--tail=-1")

    first, programmed = expiry(), await_programmed(api, HERE, "hello")
    with losing_no_request(api, HERE, URL):
        # A kubelet renews a token after 48 minutes, or when it starts.
        node = ("docker", "exec", proxy["spec"]["nodeName"])
        run(*node, "sh", "-c", 'kill "$0"', run(*node, "pidof", "kubelet").strip())
        renewed = slowly(lambda: (found := expiry()) != first and found, "a new token")
        # New replicas, to which the proxy has to show a token again.
        debug = "--set=extraArgs={--log-level=debug}"
        helm(api.kubeconfig, "upgrade", "zonewise", CHART, "--reuse-values", debug)
        await_rollout(api, NAMESPACE, "zonewise")
        slowly(lambda: admitted(renewed), "the proxy to use the new token")
    assert proxy["metadata"]["name"] in names(filter(is_ready, proxies(api)))
    assert await_programmed(api, HERE, "hello") == programmed


def test_the_token_of_one_gateway_is_refused_the_configuration_of_another(api):
    other = gateway("other", HERE)
    other["metadata"]["annotations"] = {"zonewise.dev/provision": "false"}
    spec = api.get(f"/apis/apps/v1/namespaces/{HERE}/deployments/{FLEET}")["spec"]["template"][
        "spec"
    ]
    spec["containers"][0]["args"] += ["--service-cluster", f"{HERE}/other"]
    create(api, other, manifest("Pod", "misplaced", HERE, spec=spec))

    def refused():
        with suppress(ApiError):  # it has not started
            return f"names the Gateway '{HERE}/other'" in api.kubectl("logs", "misplaced")

    slowly(refused, "the refusal")
    assert not is_ready(api.get(path("Pod", "misplaced", HERE)))
    api.kubectl("delete", "--grace-period=1", "--wait=false", "pod/misplaced", "gateway/other")
