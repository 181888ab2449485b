"""Guards and newer CRDs, from a real API server to a real Envoy."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from e2e.api import ROOT, eventually
from e2e.cluster import NAMESPACE, POD_PORT
from e2e.control_plane import ControlPlane
from e2e.manifests import (
    GATEWAY_PORT,
    as_yaml,
    create,
    gateway,
    gateway_class,
    manifest,
    path,
    route,
    written_service,
)
from e2e.test_credentials import grant, shipped_rules
from e2e.zonewise import ACCOUNT, ClusterServer, install_role, run
from tests.support.envoy import Envoy
from tests.support.guards import denying
from tests.support.pods import Pods
from tests.support.traffic import send, wait_for_answer
from xds.kube.foreign import SecurityPolicy

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Stock Gateway API CRDs, two routes to one pod, and an Envoy."""
    directory = tmp_path_factory.mktemp("guards")
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(directory))
        api = plane.api
        api.install_gateway_api()
        api.create(CRDS, definition(SecurityPolicy.KIND))
        api.install_crds(ROOT / "deploy/crds")
        install_role(api)
        create(api, gateway_class(), manifest("Namespace", NAMESPACE), gateway())
        service, slice_ = written_service("web", NAMESPACE)
        slice_["ports"][0]["port"] = POD_PORT
        create(api, service, slice_, route("web"), route("admin", "web"))
        stack.enter_context(Pods(POD_PORT)).add("web", "zone-a", "192.0.2.10")
        server = stack.enter_context(ClusterServer(directory, plane))
        envoy = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a"))
        yield SimpleNamespace(plane=plane, api=api, server=server, envoy=envoy)


def definition(kind):
    version = {"name": kind.versions[0], "served": True, "storage": True}
    spec = {
        "group": kind.group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [version | {"schema": {"openAPIV3Schema": ANYTHING}}],
    }
    return {"metadata": {"name": f"{kind.plural}.{kind.group}"}, "spec": spec}


def expect(site, name, status):
    wait_for_answer(site.envoy.url(GATEWAY_PORT, f"/{name}"), lambda a: a.status == status)


def condition(site, name, type_, holds):
    """Waits until a route has it, for its current generation."""

    def found():
        now = site.api.get(path("HTTPRoute", name))
        wanted = (type_, str(holds), now["metadata"]["generation"])
        for parent in now.get("status", {}).get("parents", ()):
            for each in parent["conditions"]:
                if (each["type"], each["status"], each["observedGeneration"]) == wanted:
                    return each
        return None

    return eventually(found, f"{type_}: {holds}")


def check(kubeconfig, *flags):
    return run("check", "--kubernetes", f"--kubeconfig={kubeconfig}", *flags)


def test_a_foreign_policy_closes_its_route_and_a_role_that_may_not_list_it_gets_no_routes(site):
    site.api.apply(as_yaml(denying("HTTPRoute", "admin")))
    expect(site, "admin", 403)
    expect(site, "web", 200)
    assert "SecurityPolicy shop/theirs" in condition(site, "admin", "Accepted", False)["message"]
    found = check(site.plane.kubeconfig_for(*ACCOUNT))
    assert (found.returncode, "SecurityPolicy shop/theirs" in found.stdout) == (1, True)

    eventually(lambda: site.api.get(path("ServiceAccount", "", "default"))["items"], "its account")
    older = grant(site.plane, "default", shipped_rules(without=["securitypolicies"]))
    with ClusterServer(site.plane.directory / "older", site.plane, kubeconfig=older) as server:
        assert "it may guard any route, so no listeners or routes are sent" in server.log
        eventually(lambda: server.metric("zonewise_route_failing", cause="withheld"), "the hold")
        found = check(older)
        assert (found.returncode, "error: no permission to list" in found.stdout) == (1, True)

    ignored = {"zonewise.dev/ignore-policies": "SecurityPolicy/theirs"}
    site.api.patch(path("HTTPRoute", "admin"), {"metadata": {"annotations": ignored}})
    expect(site, "admin", 200)
    condition(site, "admin", "Accepted", True)


def test_a_route_that_another_controllers_gateway_protects_is_closed_on_ours(site):
    old, theirs = gateway(class_name="other"), denying("Gateway", "old")
    old["metadata"]["name"] = theirs["metadata"]["name"] = "old"
    site.api.apply(as_yaml(old, theirs))
    found = check(site.plane.kubeconfig_for(*ACCOUNT))
    notes = [line for line in found.stdout.splitlines() if line.startswith("note:")]
    assert (found.returncode, "SecurityPolicy shop/old" in "".join(notes)) == (0, True)

    for parents, status in ((["old", "edge"], 403), (["edge"], 200)):
        spec = {"parentRefs": [{"name": name} for name in parents]}
        site.api.patch(path("HTTPRoute", "web"), {"spec": spec})
        expect(site, "web", status)
        condition(site, "web", "Accepted", status == 200)
    site.api.delete(path("Gateway", "old"))


def test_a_policy_whose_authorization_was_dropped_closes_its_route(site):
    spec = {"targetRefs": [{"kind": "HTTPRoute", "name": "admin"}], "authorization": None}
    site.api.kubectl("apply", "-f-", stdin=as_yaml(manifest("CalloutPolicy", "guard", spec=spec)))
    expect(site, "admin", 403)
    assert condition(site, "admin", "Accepted", False)["reason"] == "InvalidPolicy"
    site.api.delete(path("CalloutPolicy", "guard"))
    expect(site, "admin", 200)


def test_a_new_field_in_a_crd_costs_only_the_rule_that_sets_it(site):
    rules = "schema/openAPIV3Schema/properties/spec/properties/rules/items/properties"
    field = f"{rules}/backendRefs/items/properties/drain"
    new = {"type": "string", "default": "Never"}
    patch = [{"op": "add", "path": f"/spec/versions/{n}/{field}", "value": new} for n in (0, 1)]
    crd = "httproutes.gateway.networking.k8s.io"
    site.api.kubectl("patch", "crd", crd, "--type=json", "--patch", json.dumps(patch))
    eventually(lambda: "Never" in json.dumps(site.api.get(path("HTTPRoute", "web"))), "the default")

    # Strict, on CRDs with no failover patch, as a user who may not even read them.
    admin = json.loads(site.plane.kubeconfig.read_text())["users"][0]["user"]
    rights = [each for each in shipped_rules() if each["apiGroups"] != ["apiextensions.k8s.io"]]
    grant(site.plane, "kube-public", rights)
    reader = admin | {"as": "system:serviceaccount:kube-public:default"}
    kubeconfig = site.plane.write_kubeconfig("reader", reader)
    eventually(lambda: check(kubeconfig, "--strict").returncode == 0, "a clean check")

    site.server.kill()
    site.server.start()
    draining = route("admin", {"name": "web", "drain": "Soon"})["spec"]["rules"]
    kept = route("other", "web")["spec"]["rules"]
    site.api.patch(path("HTTPRoute", "admin"), {"spec": {"rules": draining + kept}})
    expect(site, "admin", 500)
    assert [send(site.envoy.url(GATEWAY_PORT, each)).status for each in ("/web", "/other")] == [
        200
    ] * 2
    message = condition(site, "admin", "PartiallyInvalid", True)["message"]
    assert "spec.rules[0].backendRefs[0].drain" in message
