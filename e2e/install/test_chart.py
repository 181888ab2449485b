"""`helm install` on a real control plane. The pods run this checkout and a real Envoy."""

import base64
import time
from pathlib import Path

import pytest
from cryptography import x509

from e2e.api import ROOT, ApiError, eventually
from e2e.install.balancer import Balancer
from e2e.install.helm import NAMESPACE, await_rollout, helm, install
from e2e.node.cluster import ZONES, Cluster
from e2e.node.images import checkout_image, envoy_image
from e2e.zonewise import run
from tests.support.traffic import Traffic, send, wait_for_answer

pytestmark = pytest.mark.timeout(600)

FLEET = {"gateway": "edge", "namespace": "shop", "concurrency": 1, "drainSeconds": 2}
FLEET["minReadySeconds"] = 0
CLIENT = {"secret": "own", "namespace": "shop", "identities": ["shop.namespace.zonewise.internal"]}
VALUES = {"fleets": [FLEET], "tls": {"clients": [CLIENT]}}
SERVERS = (NAMESPACE, "app.kubernetes.io/name=zonewise")
PROXIES = ("shop", "app.kubernetes.io/name=envoy")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    images = {"zonewise": checkout_image(), "envoyproxy/envoy": envoy_image()}
    with Cluster(tmp_path_factory.mktemp("cluster"), images) as cluster:
        api = cluster.api
        api.install_gateway_api()
        api.kubectl("create", "namespace", "shop")
        backend = f"--from-file={ROOT / 'deploy/compose/backend.yaml'}"
        api.kubectl("create", "configmap", "backend", "--namespace=shop", backend)
        api.apply((Path(__file__).parent / "shop.yaml").read_text())
        install(api, VALUES)
        for deployment in ((NAMESPACE, "zonewise"), ("shop", "web"), ("shop", "envoy-edge")):
            await_rollout(api, *deployment, cluster.failures)
        yield cluster
    assert not cluster.failures


def pods(cluster, namespace, selector):
    found = cluster.api.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")
    return [pod for pod in found["items"] if "deletionTimestamp" not in pod["metadata"]]


def by_zone(found):
    return {pod["spec"]["nodeName"].rpartition("-")[0]: pod for pod in found}


def url_of(pod, port=80, path="/"):
    return f"http://{pod['status']['podIP']}:{port}{path}"


def certificates(cluster):
    found = cluster.api.get("/api/v1/secrets?fieldSelector=type=kubernetes.io/tls")["items"]
    return {secret["metadata"]["name"]: secret["data"] for secret in found}


def test_replicas_and_proxies_are_spread_over_zones(cluster):
    assert len(by_zone(pods(cluster, *SERVERS))) == 2
    assert by_zone(pods(cluster, *PROXIES)).keys() == set(ZONES)


def test_each_proxy_sends_requests_to_its_own_zone(cluster):
    backends = by_zone(pods(cluster, "shop", "app=web"))
    for zone, proxy in by_zone(pods(cluster, *PROXIES)).items():
        local = backends[zone]["metadata"]["name"] + "\n"
        wait_for_answer(url_of(proxy), lambda answer, local=local: answer.body == local)
        assert {send(url_of(proxy)).body for _ in range(20)} == {local}


def test_the_gateway_status_has_the_load_balancer_addresses(cluster):
    def addresses():
        path = "/apis/gateway.networking.k8s.io/v1/namespaces/shop/gateways/edge"
        return {each["value"] for each in cluster.api.get(path)["status"].get("addresses", ())}

    wanted = {pod["status"]["podIP"] for pod in pods(cluster, *PROXIES)}
    eventually(lambda: addresses() == wanted, "the Gateway's addresses")


def test_the_role_grants_all_that_the_server_asks_for(cluster):
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
    eventually(lambda: cluster.api.get(lease)["items"], "the Lease")
    events = cluster.plane.audit_events()
    assert events
    assert [e["requestURI"] for e in events if e.get("responseStatus", {}).get("code") == 403] == []


def test_a_proxy_shows_its_metrics_and_hides_its_admin_port(cluster):
    proxy = pods(cluster, *PROXIES)[0]
    metrics = send(url_of(proxy, 19001, "/stats/prometheus")).body
    assert 'envoy_cluster_ssl_handshake{envoy_cluster_name="zonewise"}' in metrics
    assert send(url_of(proxy, 19001, "/config_dump")).status == 404
    assert "ConnectionRefused" in send(url_of(proxy, 19000, "/ready")).body


def test_a_drain_takes_the_zones_proxy_out_of_its_service_and_loses_no_request(cluster):
    api, access = cluster.api, ("--kubeconfig", cluster.api.kubeconfig)
    with Balancer(api, "shop", "envoy-edge") as balancer:
        eventually(lambda: balancer.zones() == set(ZONES), "requests to every zone")
        others = {z: p["metadata"]["uid"] for z, p in by_zone(pods(cluster, *PROXIES)).items()}
        del others["zone-a"]
        drained = run("drain", "zone-a", "--for=1h", "--kubernetes", *access)
        assert drained.returncode == 0, drained.stderr
        eventually(lambda: balancer.zones() == others.keys(), "zone-a to get no request")

        def replacement_waits():
            pod = by_zone(pods(cluster, *PROXIES)).get("zone-a", {})
            return pod.get("status", {}).get("phase") == "Running" and pod

        waiting = eventually(replacement_waits, "the pod that replaces it")
        status = api.get("/apis/zonewise.dev/v1alpha1/zonedrains/zone-a")["status"]
        assert (status["moved"], status["proxies"]) == (
            ["shop/web:80"],
            ["shop/edge: none in service"],
        )
        time.sleep(3)  # in which it would have become ready
        assert balancer.zones() == others.keys()

        assert run("undrain", "zone-a", *access).returncode == 0
        eventually(lambda: balancer.zones() == set(ZONES), "zone-a to come back")
    assert not balancer.failures
    after = {zone: pod["metadata"]["uid"] for zone, pod in by_zone(pods(cluster, *PROXIES)).items()}
    assert after == others | {"zone-a": waiting["metadata"]["uid"]}


def test_every_pod_meets_the_restricted_security_standard(cluster):
    cluster.api.kubectl("create", "namespace", "strict")
    label = "pod-security.kubernetes.io/enforce=restricted"
    cluster.api.kubectl("label", "namespace", "strict", label)
    account = "/api/v1/namespaces/strict/serviceaccounts"
    cluster.api.create(account, {"metadata": {"name": "any"}})

    def admit(pod):
        spec = pod["spec"] | {"serviceAccountName": "any"}
        copy = {"metadata": {"name": "copy"}, "spec": spec}
        cluster.api.create("/api/v1/namespaces/strict/pods?dryRun=All", copy)

    admit(pods(cluster, *SERVERS)[0])
    admit(pods(cluster, *PROXIES)[0])
    with pytest.raises(ApiError, match="violates PodSecurity"):
        admit(pods(cluster, "shop", "app=web")[0])


def test_one_replica_may_be_evicted_and_not_both(cluster):
    budget = f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets/zonewise"
    eventually(lambda: cluster.api.get(budget)["status"]["disruptionsAllowed"], "the budget")

    def evict(pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        cluster.api.create(f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction", eviction)

    first, second = pods(cluster, *SERVERS)
    evict(first)
    with pytest.raises(ApiError, match="disruption budget"):
        evict(second)


def test_an_upgrade_and_a_rollback_keep_the_certificates_and_lose_no_request(cluster):
    def server_arguments():
        await_rollout(cluster.api, NAMESPACE, "zonewise", cluster.failures)
        return [pod["spec"]["containers"][0]["args"][-1] for pod in pods(cluster, *SERVERS)]

    before = certificates(cluster)
    assert before.keys() == {"zonewise-ca", "envoy-edge-tls", "own"}
    url = url_of(pods(cluster, *PROXIES)[0])
    wait_for_answer(url)
    with Traffic(url, rate=20, seconds=600) as traffic:
        install(cluster.api, VALUES | {"extraArgs": ["--default-mode=disabled"]})
        assert server_arguments() == ["--default-mode=disabled"] * 2
        assert certificates(cluster) == before
        eventually(lambda: len({a.body for a in traffic.answers[-9:]}) == 3, "traffic to spread")
        helm(cluster.api.kubeconfig, "rollback", "zonewise")
        assert "--default-mode=disabled" not in server_arguments()
        eventually(lambda: len({a.body for a in traffic.answers[-30:]}) == 1, "local traffic")
    assert certificates(cluster) == before
    assert not traffic.failures


def test_an_upgrade_issues_only_the_certificates_that_are_missing_or_renamed(cluster):
    before = certificates(cluster)
    cluster.api.delete("/api/v1/namespaces/shop/secrets/envoy-edge-tls")
    identities = ["all-namespaces.zonewise.internal"]
    install(cluster.api, VALUES | {"tls": {"clients": [CLIENT | {"identities": identities}]}})
    await_rollout(cluster.api, NAMESPACE, "zonewise", cluster.failures)
    eventually(lambda: certificates(cluster)["own"] != before["own"], "the new certificate")
    after = certificates(cluster)
    assert {name for name in before if before[name] != after[name]} == {"envoy-edge-tls", "own"}
    issued, authority = (
        x509.load_pem_x509_certificate(base64.b64decode(after[name]["tls.crt"]))
        for name in ("own", "zonewise-ca")
    )
    issued.verify_directly_issued_by(authority)
    names = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == identities


def test_a_stopping_proxy_keeps_serving_and_asks_its_clients_to_leave(cluster):
    proxy = pods(cluster, *PROXIES)[0]
    assert "connection" not in wait_for_answer(url_of(proxy)).headers
    cluster.api.delete(f"/api/v1/namespaces/shop/pods/{proxy['metadata']['name']}")
    closing = wait_for_answer(url_of(proxy), lambda answer: "connection" in answer.headers)
    assert (closing.status, closing.headers["connection"]) == (200, "close")
    assert send(url_of(proxy, 19001, "/ready")).ok
