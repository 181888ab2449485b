"""Which Gateways get proxies, with what parameters, and what status says of them."""

import json
import re

import pytest

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import EDGE, PROXY, graph, http, problems, status
from tests.support.objects import GATEWAY_API, gateway, manifest
from xds.controller.provisioning import manifests
from xds.controller.provisioning.kinds import Deployment
from xds.graph.view import Change
from xds.kube.secret import ConfigMap
from xds.model.address import Address as HostPort
from xds.model.fleet import Acceptance, AcceptanceKnown, FleetState
from xds.model.status import Address
from xds.resources.gateways import listener_names
from xds.translate.gateway.fleets import dismissed, fleet, fleet_name, udp_service_name

REFERENCE = {"group": "zonewise.dev", "kind": "GatewayParameters"}
RUNNING = FleetState(True, (Address("IPAddress", "192.0.2.1"),))
BOTH = Acceptance(frozenset({"shop/edge/80", "shop/edge/81"}))


def parameters(name, namespace, spec):
    return manifest("zonewise.dev/v1alpha1", "GatewayParameters", name, namespace, spec=spec)


def cluster(*more, of_class=None, own=None, provision=True, **infrastructure):
    spec = {
        "controllerName": "zonewise.dev/gateway-controller",
        "parametersRef": REFERENCE | {"name": "all", "namespace": "admin"},
    }
    edge = gateway(listeners=[http("a", 80), http("b", 81)])
    edge["spec"]["infrastructure"] = {"parametersRef": REFERENCE | {"name": "own"}} | infrastructure
    return graph(
        manifest(GATEWAY_API, "GatewayClass", "zonewise", None, spec=spec),
        parameters("all", "admin", of_class or {}),
        parameters("own", "shop", own or {}),
        edge,
        *more,
        provision=provision,
    )


def programmed(view):
    found = status(view, "Gateway", "edge")
    conditions = [c for each in (found, *found["listeners"]) for c in each["conditions"]]
    return [c["reason"] for c in conditions if c["type"] == "Programmed"]


def test_nothing_is_provisioned_or_dismissed_unless_the_server_is_told_to():
    view = cluster(provision=False)
    assert fleet(view, EDGE) is None and not dismissed(view, EDGE)
    assert listener_names(view, PROXY)


def test_a_gateways_parameters_go_over_those_of_its_class():
    of_class = {"image": "mine", "autoscaling": {"minReplicas": 2, "maxReplicas": 4}}
    merged = fleet(cluster(of_class=of_class, own={"replicas": 0}), EDGE).parameters
    assert (merged.image, merged.replicas, merged.autoscaling) == ("mine", 0, None)


@pytest.mark.parametrize(
    "own",
    [
        {"image": "other"},
        {"extraArgs": ["--config-yaml", "{}"]},
        {"workload": "DaemonSet"},
        {"tolerations": [{"operator": "Exists"}]},
        {"priorityClassName": "system-node-critical"},
        {"podAnnotations": {"sidecar.example.com/image": "other"}},
        {"serviceType": "NodePort"},
        {"loadBalancerSourceRanges": []},
    ],
    ids=lambda own: next(iter(own)),
)
def test_what_takes_rights_needs_the_classes_leave_and_a_refusal_stops_no_listener(own):
    (field,) = own
    view = cluster(own=own)
    assert fleet(view, EDGE) is None
    assert f"sets {field}, which is not in" in str(problems(view))
    assert len(listener_names(view, PROXY)) == 2
    assert fleet(cluster(own=own, of_class={"allowedOverrides": [field]}), EDGE)


@pytest.mark.parametrize(
    ("given", "requests", "limit"),
    [
        (None, {"cpu": "100m", "memory": "128Mi"}, "1024Mi"),
        ({"requests": {"memory": "1.5Gi"}}, {"cpu": "100m", "memory": "1.5Gi"}, "3072Mi"),
        ({"requests": {"memory": 2**30}}, {"cpu": "100m", "memory": 2**30}, "2048Mi"),
        ({"requests": {"cpu": 2, "memory": "4G"}}, {"cpu": 2, "memory": "4G"}, "7628Mi"),
        ({"limits": {"cpu": "50m", "memory": "96Mi"}}, {}, "96Mi"),
    ],
)
def test_resources_always_have_cpu_for_the_autoscaler_and_a_memory_limit(given, requests, limit):
    resources = fleet(cluster(own={"resources": given}), EDGE).parameters.resources
    assert (resources["requests"], resources["limits"]["memory"]) == (requests, limit)


@pytest.mark.parametrize("openshift", [False, True])
def test_pods_wait_for_the_load_balancer_take_no_sidecar_and_suit_openshift(openshift):
    context = manifests.Context(
        gateway_uid="1", server=HostPort("a", 1), ca="", openshift=openshift
    )
    spec = manifests.manifest(Deployment, fleet(cluster(), EDGE), context)[1]["spec"]
    assert spec["minReadySeconds"] == 30
    assert spec["template"]["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    security = spec["template"]["spec"]["securityContext"]
    assert (security["runAsNonRoot"], "runAsUser" in security) == (True, not openshift)


def test_envoy_guards_its_heap_by_the_limit_of_its_pod():
    context = manifests.Context(gateway_uid="1", server=HostPort("127.0.0.1", 1), ca="")
    plan, bind = fleet(cluster(), EDGE), own_address()
    text = manifests.manifest(ConfigMap, plan, context)[1]["data"]["bootstrap.json"]
    bootstrap = json.loads(text)
    bootstrap["admin"]["address"]["socket_address"]["port_value"] = 0
    spec = manifests.manifest(Deployment, plan, context)[1]["spec"]["template"]["spec"]
    args = spec["containers"][0]["args"]
    of_pod = args[args.index("--config-yaml") + 1]
    of_pod = of_pod.replace("$(POD_IP)", bind).replace("$(MEMORY_LIMIT)", str(1 << 20))
    with Envoy(bootstrap=bootstrap, flags=["--config-yaml", of_pod], wait=False) as envoy:
        shedding = "overload.envoy.overload_actions.stop_accepting_requests.active"
        envoy.wait_until(lambda: envoy.admin("/stats") and envoy.stat(shedding), "the heap guard")


def test_the_address_of_a_second_service_for_udp_is_not_the_gateways():
    def service(protocol, address):
        made = manifest("v1", "Service", protocol.lower())
        made["metadata"]["labels"] = {"gateway.networking.k8s.io/gateway-name": "edge"}
        return made | {
            "spec": {"clusterIP": address, "ports": [{"port": 53, "protocol": protocol}]}
        }

    udp, tcp = service("UDP", "192.0.2.1"), service("TCP", "192.0.2.2")
    for services, wanted in (([udp], "192.0.2.1"), ([udp, tcp], "192.0.2.2")):
        found = status(cluster(*services), "Gateway", "edge")["addresses"]
        assert [each["value"] for each in found] == [wanted]


def test_a_gateway_cannot_give_itself_leave():
    assert fleet(cluster(own={"allowedOverrides": ["image"], "image": "other"}), EDGE) is None


def test_a_key_with_a_domain_needs_the_classes_leave():
    keys = {"team": "shop", "dns.example.com/hostname": "bank.example.com"}
    assert fleet(cluster(annotations=keys), EDGE) is None
    allowing = {"allowedKeyPrefixes": ["dns.example.com/"]}
    assert fleet(cluster(annotations=keys, of_class=allowing), EDGE).annotations == keys


def test_a_label_cannot_put_the_proxies_behind_another_service():
    web = manifest("v1", "Service", "web", spec={"selector": {"app": "web"}})
    view = cluster(web, labels={"app": "web", "team": "shop"})
    assert fleet(view, EDGE).pod_labels == {"team": "shop"}
    assert "'app' is left off the pods" in str(problems(view))


def test_every_gateway_name_gives_a_distinct_name_that_a_service_can_have():
    names = ["edge", "a.b", "a-b", "1st", "x" * 54, "x" * 55, "x" * 253, "x" * 37 + ".y" * 20]
    made = {fleet_name(name) for name in names}
    made |= {udp_service_name(name) for name in made}
    assert len(made) == 2 * len(names)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,61}[a-z0-9]", name) for name in made)


@pytest.mark.parametrize(
    ("state", "acceptance", "reasons"),
    [
        (None, None, ["Pending", "Pending", "Pending"]),
        (FleetState(True), BOTH, ["AddressNotAssigned", "Programmed", "Programmed"]),
        (RUNNING, Acceptance(frozenset({"shop/edge/80"})), ["Pending", "Programmed", "Pending"]),
        (RUNNING, BOTH, ["Programmed", "Programmed", "Programmed"]),
        (
            RUNNING,
            BOTH | Acceptance(rejected={"shop/edge/81": "cannot bind"}),
            ["Invalid", "Programmed", "Invalid"],
        ),
    ],
)
def test_programmed_follows_the_pods_and_what_the_proxies_accepted(state, acceptance, reasons):
    view, key = cluster(), ("shop", "edge")
    known = Change(AcceptanceKnown, (), AcceptanceKnown())
    view.apply([known, Change(FleetState, key, state), Change(Acceptance, key, acceptance)])
    assert programmed(view) == reasons
