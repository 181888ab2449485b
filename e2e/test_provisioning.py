"""The objects of a fleet and its tokens, against a real API server. No pod runs here."""

from contextlib import suppress

import grpc
import pytest

from e2e.api import ApiError, eventually
from e2e.fleets import Fleets, provisioning_server
from e2e.manifests import create, manifest, path, service
from tests.support.client import LDS
from tests.support.drains import zone_drain
from xds.kube.gateway import GATEWAY_NAME_LABEL
from xds.translate.gateway.fleets import PROVISION_ANNOTATION

USUAL = {"ServiceAccount", "Service", "ConfigMap", "Deployment", "PodDisruptionBudget"}
ALLOWING = {
    "allowedOverrides": ["workload", "tolerations"],
    "allowedKeyPrefixes": ["example.com/"],
    "serviceAnnotations": {"example.com/scheme": "internal"},
}


@pytest.fixture(scope="module")
def server(plane, tmp_path_factory):
    with provisioning_server(plane, tmp_path_factory.mktemp("server"), ALLOWING) as running:
        yield running


@pytest.fixture
def fleets(plane, server, namespace):
    return Fleets(plane.api, namespace)


def test_a_gateway_gets_a_fleet_that_follows_its_listeners_and_goes_with_it(fleets):
    fleets.add_gateway(addresses=[{"value": "192.0.2.80"}])
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    spec = fleets.get("Service")["spec"]
    assert (spec["type"], spec["externalTrafficPolicy"]) == ("LoadBalancer", "Local")
    assert (spec["loadBalancerIP"], spec.get("externalIPs")) == ("192.0.2.80", None)
    assert "No pod of edge-zonewise is ready" in fleets.await_reason("Pending")

    listeners = [{"name": f"p{n}", "protocol": "HTTP", "port": n} for n in (80, 81, 19001)]
    fleets.edit_gateway(spec={"listeners": listeners})
    eventually(lambda: fleets.ports() == [80, 81], "the ports")
    assert fleets.get("Deployment")["metadata"]["generation"] == 1

    fleets.api.delete(fleets.gateway_path())
    eventually(lambda: not fleets.kinds(), "the objects to go")


def test_udp_ports_get_a_load_balancer_of_their_own_unless_one_takes_both(fleets):
    def second():
        with suppress(ApiError):
            return fleets.api.get(fleets.path("Service") + "-udp")

    listeners = [
        {"name": "http", "protocol": "HTTP", "port": 80},
        {"name": "dns", "protocol": "UDP", "port": 53},
    ]
    fleets.add_gateway(listeners=listeners, parameters={})
    made = eventually(second, "the UDP Service")
    assert ([port["port"] for port in made["spec"]["ports"]], fleets.ports()) == ([53], [80])
    fleets.api.delete(fleets.path("Service") + "-udp")
    eventually(lambda: (again := second()) and again != made, "the UDP Service to be made again")
    fleets.edit_parameters(mixedProtocols=True)
    eventually(lambda: fleets.ports() == [53, 80] and not second(), "one Service")


def test_a_drain_deletes_the_fleets_pods_in_its_zone_and_no_other_pod(fleets):
    api, namespace = fleets.api, fleets.namespace
    fleets.add_gateway()
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    selector = fleets.get("Service")["spec"]["selector"]
    labels = fleets.get("Deployment")["spec"]["template"]["metadata"]["labels"]
    placed = {"0-stranger": ("a1", selector), "a": ("a2", labels), "b": ("b1", labels)}
    for number, (name, (node, its_labels)) in enumerate(placed.items(), 1):
        spec = {"nodeName": node, "containers": [{"name": "envoy", "image": "none"}]}
        create(api, manifest("Pod", f"edge-zonewise-{name}", namespace, its_labels, spec=spec))
        status = {
            "podIP": f"198.18.2.{number}",
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        api.patch(path("Pod", f"edge-zonewise-{name}/status", namespace), {"status": status})

    def terminating():
        found = (each["metadata"] for each in api.get(path("Pod", namespace=namespace))["items"])
        return [each["name"] for each in found if "deletionTimestamp" in each]

    api.create(path("ZoneDrain"), zone_drain("zone-a"))
    try:
        assert eventually(terminating, "a pod to be deleted") == ["edge-zonewise-a"]
    finally:
        api.delete(path("ZoneDrain"))


def test_edits_are_undone_and_deleted_objects_made_again(fleets):
    fleets.add_gateway()
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    restarted = {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}
    fleets.api.patch(fleets.path("Deployment"), {"spec": {"replicas": 9, **restarted}})
    fleets.api.patch(fleets.path("Service"), {"metadata": {"labels": None}})
    fleets.api.delete(fleets.path("ConfigMap"))
    eventually(lambda: fleets.get("Deployment")["spec"]["replicas"] == 3, "the replicas")
    eventually(lambda: fleets.get("Service")["metadata"].get("labels"), "the labels")
    eventually(lambda: fleets.kinds() == USUAL, "the ConfigMap")
    assert "restartedAt" in fleets.get("Deployment")["spec"]["template"]["metadata"]["annotations"]


def test_an_object_of_somebody_elses_is_never_taken_even_with_our_labels(fleets):
    labels = {"zonewise.dev/fleet": "edge-zonewise", "app.kubernetes.io/managed-by": "zonewise"}
    create(fleets.api, manifest("ConfigMap", "edge-zonewise", fleets.namespace, labels))
    before = fleets.get("ConfigMap")
    fleets.add_gateway()
    assert "ConfigMap edge-zonewise exists, and is not ours" in fleets.await_reason("NoResources")
    assert fleets.kinds() == {"ConfigMap"}
    assert fleets.get("ConfigMap") == before

    # One that is deleted while it waits for another try must not hold up the next.
    fleets.api.delete(fleets.gateway_path())
    fleets.add_gateway("next")
    eventually(lambda: fleets.kinds("next") == USUAL, "the next Gateway's objects")

    fleets.add_gateway()
    fleets.await_reason("NoResources")
    fleets.api.delete(fleets.path("ConfigMap"))
    eventually(lambda: fleets.kinds() == USUAL, "the objects")


def test_a_gateway_with_proxies_of_its_own_gets_a_fleet_only_while_it_asks(fleets):
    create(fleets.api, service("own", fleets.namespace, {GATEWAY_NAME_LABEL: "edge"}))
    fleets.add_gateway()
    assert fleets.await_reason("Pending") == "No proxy is connected"
    assert not fleets.kinds()
    fleets.edit_gateway(metadata={"annotations": {PROVISION_ANNOTATION: "true"}})
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    fleets.edit_gateway(metadata={"annotations": {PROVISION_ANNOTATION: "false"}})
    eventually(lambda: not fleets.kinds(), "the objects to go")
    assert fleets.api.get(path("Service", "own", fleets.namespace))


def test_parameters_change_the_fleet_without_taking_its_capacity(fleets):
    fleets.add_gateway(parameters={"replicas": 5})
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    scaling = {"minReplicas": 2, "maxReplicas": 20}
    fleets.edit_parameters(replicas=None, autoscaling=scaling, serviceType="ClusterIP")
    eventually(lambda: "HorizontalPodAutoscaler" in fleets.kinds(), "the autoscaler")
    assert fleets.get("Deployment")["spec"]["replicas"] == 5
    assert fleets.get("Service")["spec"]["trafficDistribution"] == "PreferClose"

    fleets.api.patch(fleets.path("Deployment") + "/scale", {"spec": {"replicas": 11}})
    fleets.edit_parameters(concurrency=7)
    eventually(lambda: "7" in fleets.container()["args"], "the new arguments")
    assert fleets.get("Deployment")["spec"]["replicas"] == 11

    fleets.edit_parameters(autoscaling=None, workload="DaemonSet")
    both = USUAL - {"PodDisruptionBudget"} | {"DaemonSet"}
    eventually(lambda: fleets.kinds() == both, "both workloads")
    counts = ("numberReady", "numberAvailable", "desiredNumberScheduled", "observedGeneration")
    fleets.api.patch(fleets.path("DaemonSet") + "/status", {"status": dict.fromkeys(counts, 1)})
    eventually(lambda: fleets.kinds() == both - {"Deployment"}, "the old workload to go")


def test_bad_parameters_are_reported_and_leave_the_fleet_as_it_is(fleets):
    annotations = {"example.com/scheme": "public", "example.com/note": "hello"}
    fleets.add_gateway(parameters={}, infrastructure={"annotations": annotations})
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    written = fleets.get("Service")["metadata"]["annotations"]
    assert written == annotations | ALLOWING["serviceAnnotations"]
    before = fleets.get("Deployment")["spec"]

    fleets.edit_parameters(image="example.com/other", replicas=1)
    assert "sets image" in fleets.await_reason("InvalidParameters", "Accepted")
    fleets.edit_parameters(image=None, tolerations=[{"operater": "Exists"}])
    assert "operater" in fleets.await_reason("NoResources")
    fleets.api.delete(path("GatewayParameters", "edge", fleets.namespace))
    assert "does not exist" in fleets.await_reason("InvalidParameters", "Accepted")
    assert fleets.get("Deployment")["spec"] == before


def test_the_pods_meet_the_restricted_standard(fleets):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    fleets.api.patch(path("Namespace", fleets.namespace), {"metadata": {"labels": level}})
    fleets.add_gateway()
    eventually(lambda: fleets.kinds() == USUAL, "the objects")
    spec = fleets.get("Deployment")["spec"]["template"]["spec"]
    pods = path("Pod", namespace=fleets.namespace) + "?dryRun=All"
    fleets.api.create(pods, {"metadata": {"name": "one"}, "spec": spec})
    with pytest.raises(ApiError, match="violates PodSecurity"):
        fleets.api.create(pods, {"metadata": {"name": "one"}, "spec": spec | {"hostPID": True}})


def test_a_token_reads_its_own_gateway_and_nothing_else(server, fleets):
    def listeners(token, gateway_name):
        with server.client(token, f"{fleets.namespace}/{gateway_name}") as client:
            try:
                return len(client.fetch(LDS))
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.PERMISSION_DENIED
                return error.details()

    create(fleets.api, manifest("ServiceAccount", "taken-zonewise", fleets.namespace))
    for name in ("edge", "other", "taken"):
        fleets.add_gateway(name)
    eventually(lambda: fleets.kinds() == fleets.kinds("other") == USUAL, "the objects")
    token = fleets.token("edge-zonewise")
    assert listeners(token, "edge") == 1
    assert "names the Gateway" in listeners(token, "other")
    assert "takes a service-account token" in listeners("", "edge")
    assert "not the account of a fleet" in listeners(fleets.token("default"), "edge")
    assert "did not make the account" in listeners(fleets.token("taken-zonewise"), "taken")
    assert "audience" in listeners(fleets.token("edge-zonewise", "elsewhere"), "edge")
    unsigned = token.rpartition(".")[0] + "." + fleets.token("default").rpartition(".")[2]
    assert "the API server refuses" in listeners(unsigned, "edge")
