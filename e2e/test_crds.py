"""CRDs that are absent, come later, are patched, overwritten and removed."""

import asyncio
import signal

import pytest

from e2e.api import ROOT, TOOLS, ApiError, eventually
from e2e.control_plane import ControlPlane
from e2e.follower import Follower
from e2e.manifests import as_yaml, create, path, policy, route, service, written_service
from e2e.zonewise import ACCOUNT, ClusterServer, install_role, run
from tests.support.client import Client
from xds.kube.core import Service
from xds.kube.failover_patch import has_flags
from xds.kube.policy import LocalityPolicy
from xds.kube.route import HTTPRoute
from xds.sources.kubernetes.read import read_cluster
from xds.sources.kubernetes.scope import Scope

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
STOCK = TOOLS / "gateway-api/standard/gateway.networking.k8s.io_httproutes.yaml"
FLAGGED = route("web", "web", {"name": "dr", "failover": True}, namespace="default")


@pytest.fixture
def bare(tmp_path):
    """A cluster with nothing of ours but the role."""
    with ControlPlane(tmp_path) as plane:
        install_role(plane.api)
        yield plane


def applied(api, manifest):
    try:
        return api.kubectl("apply", "-f-", stdin=as_yaml(manifest))
    except ApiError:
        return None


def test_services_are_served_with_no_crds_and_through_an_outage(bare, tmp_path):
    def served():
        with Client(server.address, zone="zone-b") as client:
            return client.priorities("default/web:80")

    def staleness():
        return server.metric("zonewise_source_staleness_seconds")

    create(bare.api, *written_service("web", "default"))
    with ClusterServer(tmp_path, bare) as server:
        assert served() == [["192.0.2.20:80"], ["192.0.2.10:80"]]

        bare.stop_apiserver()
        eventually(lambda: staleness() > 1, "the metric to rise")
        assert served() == [["192.0.2.20:80"], ["192.0.2.10:80"]]
        assert server.get("/readyz")[0] == 200
        assert server.log.count(bare.url) == 1

        bare.start_apiserver()
        eventually(lambda: staleness() == 0, "the metric to fall")
        assert server.kill(signal.SIGTERM) == 0


async def test_crds_are_followed_from_absent_to_patched_to_overwritten(bare, caplog):
    caplog.set_level("INFO")

    def flagged():
        found = follower.graph.get(HTTPRoute, "default", "web")
        return found and has_flags(found)

    def route_requests():
        return [e for e in bare.audit_events() if "/httproutes?" in e["requestURI"]]

    async def patch_crds(*flags):
        return await asyncio.to_thread(run, "patch-crds", "--kubeconfig", bare.kubeconfig, *flags)

    create(bare.api, service("web", "default"))
    kubeconfig = bare.kubeconfig_for(*ACCOUNT)
    async with Follower(kubeconfig) as follower:
        await follower.in_step()
        assert "web" in follower.names(Service, "default")
        await asyncio.sleep(1.5)
        asked = route_requests()
        refused = await patch_crds()
        assert (refused.returncode, "install them first" in refused.stderr) == (1, True)
        await asyncio.sleep(2)
        assert route_requests() == asked, "it polls for the CRD"
        assert not follower.problems()

        await asyncio.to_thread(bare.api.install_gateway_api)
        await follower.until(lambda: "patch is absent" in caplog.text, "the hint")
        assert not applied(bare.api, FLAGGED)
        assert not follower.problems("patch")

        assert (await patch_crds()).stdout.count(": patched") == 5
        await follower.until(lambda: applied(bare.api, FLAGGED), "the field to be accepted")
        await follower.until(flagged, "the route")
        await follower.until(lambda: not follower.problems(), "the notice to go")

        bare.api.install_crds(STOCK)
        await follower.until(lambda: follower.problems("has been overwritten"), "the notice")
        await follower.until(lambda: follower.problems("default/web"), "the route's own notice")
        assert flagged()
        changes, problems = await asyncio.to_thread(read_cluster, kubeconfig, Scope())
        assert [has_flags(each.value) for each in changes if each.kind is HTTPRoute] == [True]
        assert any("what `kubectl apply` recorded" in problem.cause for problem in problems)

        patch_file = ROOT / "deploy/failover-patch/httproutes.yaml"
        name = "httproutes.gateway.networking.k8s.io"
        bare.api.kubectl("patch", "crd", name, "--type=json", "--patch-file", patch_file)
        await follower.until(lambda: not follower.problems(), "both notices to go")
        assert flagged()

        bare.api.install_crds(ROOT / "deploy/crds")
        create(bare.api, policy("web", "default"))
        await follower.until(lambda: follower.graph.all(LocalityPolicy), "our own kind")
        bare.api.delete(f"{CRDS}/localitypolicies.zonewise.dev")
        await follower.until(lambda: not follower.graph.all(LocalityPolicy), "its objects to go")
        await follower.in_step()


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"mode": "Nearest"}, "spec.mode: Unsupported value"),
        ({"minEndpoints": 0}, "spec.minEndpoints"),
        ({"minReadyPercent": 101}, "spec.minReadyPercent"),
        ({"rampUp": "soon"}, "spec.rampUp"),
        ({"levels": ["Planet"]}, r"spec.levels\[0\]"),
        ({"balanced": {"maxRequestsPerEndpoint": 0}}, "spec.balanced.maxRequestsPerEndpoint"),
        ({"targetRefs": []}, "spec.targetRefs"),
        ({"minEndponts": 2}, "unknown field"),
    ],
)
def test_the_api_server_refuses_a_bad_policy(plane, spec, complaint):
    with pytest.raises(ApiError, match=complaint):
        plane.api.create(f"{path('LocalityPolicy')}?fieldValidation=Strict", policy("x", **spec))


def test_a_policy_is_stored_with_no_defaults(plane):
    sparse = policy("sparse", balanced={}, failover={})
    stored = plane.api.create(f"{path('LocalityPolicy')}?dryRun=All", sparse)
    assert stored["spec"] == sparse["spec"]
