"""Who we are to the API server, and what happens when that is not enough."""

import json
import sys

import pytest
import yaml
from aiohttp import web
from kubernetes.aio.config import incluster_config

from e2e.api import ROOT, eventually
from e2e.follower import Follower
from e2e.front import Front
from e2e.manifests import as_yaml, create, gateway, path, route, service, written_service
from e2e.zonewise import ACCOUNT, ClusterServer, run
from tests.support.client import Client, priorities
from xds.kube.core import Service
from xds.sources.kubernetes import credentials

RBAC = "rbac.authorization.k8s.io"

PLUGIN = """
import datetime, json, pathlib, sys
with open(sys.argv[1] + ".runs", "a") as runs:
    runs.write(".")
token, seconds = pathlib.Path(sys.argv[1]).read_text(), int(sys.argv[2])
expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
status = {"token": token, "expirationTimestamp": expiry.strftime("%Y-%m-%dT%H:%M:%SZ")}
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


def plugin(token_file, seconds):
    arguments = ["-c", PLUGIN, str(token_file), str(seconds)]
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": arguments}}


def shipped_rules(without=()):
    documents = yaml.safe_load_all((ROOT / "deploy/rbac.yaml").read_text())
    rules = next(each["rules"] for each in documents if each["kind"] == "ClusterRole")
    return [r | {"resources": [n for n in r["resources"] if n not in without]} for r in rules]


def grant(plane, namespace, rules, kind="ClusterRole"):
    """Returns the kubeconfig of the namespace's default account, which gets the rules."""
    metadata = {"name": namespace} | ({"namespace": namespace} if kind == "Role" else {})
    role = {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata}
    binding = {
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": namespace},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    }
    plane.api.apply(as_yaml(role | {"rules": [r for r in rules if r["resources"]]}, role | binding))
    return plane.kubeconfig_for(namespace, "default")


@pytest.mark.parametrize("kept_in", ["file", "plugin"])
async def test_a_token_that_is_withdrawn_is_replaced(plane, namespace, tmp_path, kept_in):
    token_file = tmp_path / "token"
    token_file.write_text(old := plane.token(*ACCOUNT))
    user = {"tokenFile": str(token_file)} if kept_in == "file" else plugin(token_file, 3600)
    async with (
        Front(plane) as front,
        Follower(plane.write_kubeconfig("rotating", user, front.url)) as follower,
    ):
        token_file.write_text(plane.token(*ACCOUNT) + "\n")
        front.intercept = lambda request: (
            web.Response(status=401) if old in request.headers["Authorization"] else None
        )
        front.cut()
        create(plane.api, service("new", namespace))
        await follower.until(lambda: follower.names(Service, namespace), "the new Service")
    assert any(seen.status == 401 for seen in front.seen)


async def test_a_plugin_is_run_again_before_its_token_expires(plane, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(plane.token(*ACCOUNT))
    async with (
        Front(plane) as front,
        Follower(plane.write_kubeconfig("expiring", plugin(token_file, 12), front.url)) as follower,
    ):
        token_file.write_text(new := plane.token(*ACCOUNT))
        await follower.until(lambda: front.seen[-1].token == new, "the new token")
    assert len(front.requests("services", watch=True)) == 1


def test_a_stream_outlives_the_forks_that_run_a_plugin(plane, namespace, tmp_path):
    token_file, runs = tmp_path / "token", tmp_path / "token.runs"
    token_file.write_text(plane.token(*ACCOUNT))
    kubeconfig = plane.write_kubeconfig("forking", plugin(token_file, 5))
    name = f"{namespace}/web:80"
    with (
        ClusterServer(tmp_path, plane, kubeconfig=kubeconfig) as server,
        Client(server.address, zone="zone-a") as client,
    ):
        assert client.priorities(name) == []
        before = len(runs.read_text())
        eventually(lambda: len(runs.read_text()) >= before + 2, "two more runs of the plugin")
        create(plane.api, *written_service("web", namespace))
        while not (tiers := priorities(client.receive().resources[name])):
            pass
    assert tiers == [["192.0.2.10:80"], ["192.0.2.20:80"]]


@pytest.mark.usefixtures("free_lease")
async def test_a_pod_uses_its_service_account_and_the_token_that_replaces_it(
    plane, tmp_path, monkeypatch
):
    (tmp_path / "token").write_text("withdrawn")
    (tmp_path / "namespace").write_text(ACCOUNT[0])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.ca_file))
    monkeypatch.setattr(credentials, "_POD_NAMESPACE", tmp_path / "namespace")
    async with Follower(None, wait=False) as follower:
        await follower.until(lambda: follower.problems("401"), "the refusal")
        assert not follower.synced
        (tmp_path / "token").write_text(plane.token(*ACCOUNT))
        await follower.until(lambda: follower.source.leading, "the Lease in the pod's namespace")


async def test_a_missing_permission_is_named_and_holds_back_the_sync_until_granted(
    plane, namespace
):
    kubeconfig = grant(plane, namespace, shipped_rules(without=["httproutes"]))
    async with Follower(kubeconfig, wait=False) as follower:
        wanted = "no permission to list httproutes.gateway.networking.k8s.io"
        await follower.until(lambda: follower.problems(wanted), "the problem")
        await follower.until(lambda: follower.graph.all(Service), "the other kinds")
        assert not follower.synced

        grant(plane, namespace, shipped_rules())
        await follower.until(lambda: follower.synced, "the sync")
        lease = f"no permission to get leases.coordination.k8s.io zonewise in namespace {namespace}"
        await follower.until(lambda: follower.problems(lease), "the next problem")
        await follower.until(lambda: not follower.problems(wanted), "the first to go")


async def test_a_missing_permission_to_write_status_is_named(plane, namespace):
    leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}
    create(plane.api, gateway(namespace=namespace), route("web", namespace=namespace))
    kubeconfig = grant(plane, namespace, [*shipped_rules(without=["httproutes/status"]), leases])
    async with Follower(kubeconfig, namespaces=[namespace]) as follower:
        wanted = "no permission to patch httproutes.gateway.networking.k8s.io/status"
        await follower.until(lambda: follower.problems(wanted), "the problem")

        grant(plane, namespace, [*shipped_rules(), leases])
        web = path("HTTPRoute", "web", namespace)
        await follower.until(lambda: "status" in plane.api.get(web), "the write")
        await follower.until(lambda: not follower.problems(wanted), "the problem to go")


async def test_with_namespace_a_role_in_it_is_enough(plane, namespace):
    create(plane.api, service("web", namespace))
    kubeconfig = grant(plane, namespace, shipped_rules(without=["secrets"]), "Role")
    async with Follower(kubeconfig, namespaces=[namespace]) as follower:
        await follower.in_step()
        assert [each.key for each in follower.graph.all(Service)] == [(namespace, "web")]
        unread = {p.cause.split(":")[0]: p.severity for p in follower.source.problems()}
        assert unread["no permission to list nodes"] == "warning"
        assert unread[f"no permission to list secrets in namespace {namespace}"] == "warning"


def test_explain_needs_no_more_than_a_reader_of_one_namespace(plane, namespace):
    create(plane.api, *written_service("web", namespace), route("web", namespace=namespace))
    rule = {
        "apiGroups": ["", "discovery.k8s.io"],
        "resources": ["services", "endpointslices"],
        "verbs": ["list"],
    }
    kubeconfig = grant(plane, namespace, [rule], "Role")
    command = ["explain", f"{namespace}/web:80", "--kubernetes", f"--kubeconfig={kubeconfig}"]
    command += ["--zone=zone-b", "-o", "json"]

    explained = run(*command, "--namespace", namespace)
    assert explained.returncode == 0, explained.stderr
    text = json.dumps(json.loads(explained.stdout))
    assert text.index("192.0.2.20") < text.index("192.0.2.10")
    assert "no permission to list nodes" in explained.stderr
    assert "envoyproxy" not in explained.stderr  # forbidden too, but not installed

    refused = run(*command)
    assert refused.returncode == 1
    assert "no permission to list services" in refused.stderr
    assert "--namespace" in refused.stderr
