import json

import pytest

from tests.support.manifests import changes_of, parse_problems
from tests.support.objects import endpoint, endpoint_slice, policy, route, service, to_yaml
from xds.kube.core import EndpointSlice, Service
from xds.kube.decode.parse import parse, parse_json
from xds.model.ref import Ref

SLICE = """\
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, namespace: shop}
addressType: IPv4
"""


def only(text):
    [change] = changes_of(text)
    return change.value


def causes(raw):
    return {problem.field: problem.cause for problem in parse(raw).problems}


@pytest.mark.parametrize(
    "zone", ["1", "010", "1.10", "no", "off", "y", "1e3", "0x1F", "1_000", "12:30", "2024-01-02"]
)
def test_an_unquoted_zone_stays_as_written(zone):
    found = only(SLICE + f"endpoints:\n- addresses: [10.0.0.1]\n  zone: {zone}\n")
    assert found.endpoints[0].zone == zone
    assert type(found.endpoints[0].zone) is str


def test_unquoted_labels_stay_as_written():
    node = only("{apiVersion: v1, kind: Node, metadata: {name: 7, labels: {a: 1.10, on: , 3: no}}}")
    assert node.metadata.name == "7"
    assert node.metadata.labels == {"a": "1.10", "on": "", "3": "no"}


@pytest.mark.parametrize(("text", "ready"), [("no", False), ("False", False), ("yes", True)])
def test_a_boolean_field_takes_yaml_spellings(text, ready):
    found = only(SLICE + f"endpoints: [{{addresses: [10.0.0.1], conditions: {{ready: {text}}}}}]")
    assert found.endpoints[0].conditions.ready is ready


@pytest.mark.parametrize(
    ("port", "cause"),
    [
        ("010", "010 is octal to some tools and decimal to others; drop the leading 0"),
        ('"80"', "expected a whole number, got the text '80'; remove the quotes"),
        ("http", "expected a whole number, got 'http'"),
        ("70000", "must be at most 65535, not 70000"),
        ("[80]", "expected a whole number, got a list"),
    ],
)
def test_a_bad_number_is_named_with_its_line(port, cause):
    assert parse_problems(SLICE + f"ports:\n- name: http\n  port: {port}\n") == [
        f"test.yaml:7: EndpointSlice shop/web-1: ports[0].port: {cause}"
    ]


def test_a_null_field_is_an_absent_one():
    nulls = "endpoints: [{addresses: [10.0.0.1], zone: null, conditions: ~, hints: }]\nports:"
    assert only(SLICE + nulls) == only(SLICE + "endpoints: [{addresses: [10.0.0.1]}]")


def test_a_missing_namespace_is_default_and_a_node_has_none():
    assert parse(service("web", namespace=None)).value.key == ("default", "web")
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "namespace": "shop"}}
    assert parse(node).value.key == ("", "n")


def test_every_problem_of_an_object_is_listed():
    raw = policy("Service", "web", mode="balanced", minEndpoint=2, minReadyPercent=101)
    raw["spec"]["failover"] = {"backendRefs": [{"nmae": "web-dr"}]}
    assert causes(raw) == {
        "spec.mode": "'balanced' is not allowed; did you mean Balanced?",
        "spec.minEndpoint": "unknown field; did you mean minEndpoints?",
        "spec.minReadyPercent": "must be at most 100, not 101",
        "spec.failover.backendRefs[0].nmae": "unknown field; did you mean name?",
        "spec.failover.backendRefs[0].name": "is required",
    }
    subjects = {problem.subject for problem in parse(raw).problems}
    assert subjects == {Ref("LocalityPolicy", "shop", "service-web")}


@pytest.mark.parametrize("spelling", ["failOver", "fail_over", "failovr", "fallover"])
def test_a_misspelt_failover_is_an_error_and_never_a_second_primary(spelling):
    raw = route("web", "web", {"name": "web-dr", "port": 80, spelling: True})
    assert parse(raw).value is None
    assert causes(raw) == {
        f"spec.rules[0].backendRefs[1].{spelling}": "unknown field; did you mean failover?"
    }


def test_a_near_miss_in_a_kubernetes_kind_is_a_warning():
    parsed = parse(service("web", trafficDistributon="PreferSameZone"))
    [problem] = parsed.problems
    assert parsed.value
    assert problem.severity == "warning"
    assert problem.cause == "unknown field; did you mean trafficDistribution?"


def test_kubernetes_fields_that_we_do_not_read_are_no_problem():
    raw = service("web", externalTrafficPolicy="Local", clusterIPs=[], ipFamilyPolicy="SingleStack")
    assert parse(raw).problems == ()


@pytest.mark.parametrize(
    ("api_version", "kind", "ending"),
    [
        ("zonewise.dev/v1alpha1", "LocalityPolicies", "did you mean LocalityPolicy?"),
        ("gateway.networking.k8s.io/v1", "HttpRoute", "did you mean HTTPRoute?"),
        ("v1", " Node ", "did you mean Node?"),
        ("v1", "\uff2e\uff4f\uff44\uff45", "did you mean Node?"),
        ("v1", "service", "did you mean Service?"),
        ("zonewise.dev/v1", "LocalityPolicy", "use zonewise.dev/v1alpha1"),
        ("zonewise.io/v1alpha1", "LocalityPolicy", "use zonewise.dev/v1alpha1"),
        ("discovery.k8s.io/v1beta1", "EndpointSlice", "use discovery.k8s.io/v1"),
        ("v1", "EndpointSlice", "use discovery.k8s.io/v1"),
        ("gateway.networking.k8s.io/v1", "Mesh", "does not serve the kind 'Mesh'"),
    ],
)
def test_a_wrong_kind_or_version_is_told_the_right_one(api_version, kind, ending):
    [cause] = causes({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}).values()
    assert cause.endswith(ending)


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("apps/v1", "Deployment"),
        ("v1", "ServiceAccount"),
        ("networking.istio.io/v1", "Gateway"),
        ("serving.knative.dev/v1", "Service"),
        ("policy.linkerd.io/v1alpha1", "AuthorizationPolicy"),
        ("crd.nsx.vmware.com/v1alpha1", "SecurityPolicy"),
        ("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy"),
        ("gateway.kgateway.dev/v1alpha1", "Backend"),
        ("gateway.networking.x-k8s.io/v1alpha1", "XBackendTrafficPolicy"),
    ],
)
def test_the_kinds_of_other_projects_are_passed_over(api_version, kind):
    parsed = parse({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}})
    assert (parsed.value, parsed.problems) == (None, ())


def test_an_older_version_with_the_same_schema_is_read():
    raw = route("web", "web")
    older = raw | {"apiVersion": "gateway.networking.k8s.io/v1beta1"}
    assert parse(older).value == only(to_yaml(raw))


def test_a_message_never_shows_the_content_of_a_secret():
    text = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: aHVudGVyMg==}"
    assert parse_problems(text) == [
        "test.yaml:1: Secret default/s: data: expected a mapping, got a single value"
    ]


def test_json_bytes_give_the_same_object_and_the_same_problems():
    raw = endpoint_slice("web", [endpoint("10.0.0.1", "zone-a", ready=True)])
    assert parse_json(EndpointSlice, json.dumps(raw).encode()).value == only(to_yaml(raw))
    bad = service("web", ports=[{"port": 0}, {}])
    assert len(parse(bad).problems) == 2
    assert parse_json(Service, json.dumps(bad).encode()) == parse(bad)


def test_a_pattern_allows_no_final_newline():
    check = {"active": {"type": "HTTP", "path": "/healthz\n", "host": "web\n"}}
    found = causes(policy("Service", "web", healthCheck=check, rampUp="1s\n"))
    assert {field.rpartition(".")[2] for field in found} == {"path", "host", "rampUp"}


@pytest.mark.parametrize("duration", [30, "1.5s", "1d"])
def test_a_wrong_duration_gets_examples(duration):
    assert "such as 30s" in causes(policy("Service", "web", rampUp=duration))["spec.rampUp"]


def test_a_field_one_level_too_high_is_sent_to_its_place():
    pod = endpoint("10.0.0.1") | {"ready": False}
    assert causes(endpoint_slice("web", [pod])) == {
        "endpoints[0].ready": "unknown field; it belongs under conditions"
    }
    assert causes(policy("Service", "web", tolerancePercent=5)) == {
        "spec.tolerancePercent": "unknown field; it belongs under balanced"
    }
