from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.guards import denying
from tests.support.objects import (
    changes,
    endpoint,
    endpoint_slice,
    gateway,
    manifest,
    node,
    policy,
    route,
    service,
    to_yaml,
)
from xds.cli import application
from xds.graph.graph import Graph
from xds.sources.files import Catalog
from xds.status.problems import all_problems

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.yaml"))


def check(*arguments, stdin=None):
    result = CliRunner().invoke(application("check"), ["check", *arguments], input=stdin)
    return result.exit_code, result.stdout.splitlines()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_is_clean(example):
    status, lines = check("--strict", "-f", str(example))
    assert status == 0, lines


def test_every_problem_is_listed_with_its_line():
    text = """\
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{port: 8080}]
endpoints:
- addresses: [10.0.0.1]
- addresses: [web.example.com]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    zonewise.dev/failover: web-dr
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
  annotations:
    zonewise.io/fail-over: web-dr
spec:
  parentRefs:
  - name: nowhere
---
apiVersion: zonewise.dev/v1alpha1
kind: LocalityPolicy
metadata: {name: web}
spec:
  targetRefs: [{kind: Service, name: web}]
  minEndpionts: 3
  mode: Prefer
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: dns}, addressType: FQDN}
"""
    expected = [
        ("warning: stdin:5", "is not used: it needs a port"),
        ("error: stdin:8", "'web.example.com' is not an IPv4 address"),
        ("error: stdin:15", "works on routes only"),
        ("error: stdin:23", "did you mean zonewise.dev/failover?"),
        ("stdin:26", "Gateway default/nowhere does not exist"),
        ("error: stdin:33", "did you mean minEndpoints?"),
        ("error: stdin:34", "did you mean PreferZone?"),
        ("warning: stdin:36", "an endpoint must be an IP address"),
        ("warning: stdin:36", "needs the label kubernetes.io/service-name"),
    ]
    status, lines = check("-f", "-", stdin=text)
    assert status == 1
    for (place, cause), line in zip(expected, lines[:-1], strict=True):
        assert f"{place}: " in line
        assert cause in line


def test_warnings_alone_fail_only_with_strict():
    text = to_yaml(service("web"), policy("Service", "wbe"))
    status, lines = check("-f", "-", stdin=text)
    assert (status, lines[-1]) == (0, "2 objects read: 0 errors, 1 warning")
    assert "Service shop/wbe does not exist" in lines[0]
    assert check("--strict", "-f", "-", stdin=text)[0] == 1


PODS = [endpoint("10.0.0.1", "zone-a")]
KNATIVE = [{"group": "serving.knative.dev", "kind": "Service", "name": "web"}]
ISTIO = [{"group": "networking.istio.io", "kind": "Gateway", "name": "edge"}]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([service("web"), endpoint_slice("wbe", PODS)], "no Service 'wbe'; did you mean web?"),
        ([service("web", ipFamilies=["IPv6"]), endpoint_slice("web", PODS)], "only IPv6"),
        ([service("web", trafficDistribution="PreferSameZoen")], "did you mean PreferSameZone?"),
        ([service("web", ports=[{"port": 80, "protocol": "tcp"}])], "did you mean TCP?"),
        ([endpoint_slice("web", [endpoint("10.0.0.1") | {"zoen": "a"}])], "did you mean zone?"),
        ([service("shop/web")], "no proxy can ask for it"),
        ([manifest("v1", "Endpoints", "web")], "not the older Endpoints"),
        ([service("web"), policy("Service", "web", targetRefs=KNATIVE)], "Service.serving.knative"),
        ([gateway(), policy("Gateway", "edge", targetRefs=ISTIO)], "Gateway.networking.istio.io"),
    ],
)
def test_a_slip_that_would_silently_do_nothing_is_reported(objects, message):
    status, lines = check("--strict", "-f", "-", stdin=to_yaml(*objects))
    assert status == 1
    assert message in lines[0]


def test_a_dump_that_lacks_some_services_has_no_slip():
    slices = [endpoint_slice(name, PODS) for name in ("web", "web-dr")]
    text = to_yaml(service("web"), *slices, policy("Service", "web-dr"))
    assert check("--strict", "-f", "-", stdin=text)[0] == 0


def test_closed_standard_input_holds_nothing(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert Catalog.of(["-"]).changes() == []


def test_demand_for_a_zone_that_does_not_exist_is_reported():
    pods = endpoint_slice("web", [endpoint("10.0.0.1", "zone-a")])
    demand = policy("Service", "web", balanced={"demand": {"zone-a": 1, "zone_b": 1}})
    _, lines = check("-f", "-", stdin=to_yaml(node("n", "zone-a"), service("web"), pods, demand))
    assert "zone_b" in lines[0]
    assert lines[1].endswith("0 errors, 1 warning")


def test_input_that_is_missing_or_holds_nothing_is_an_error_and_no_input_a_wrong_call(tmp_path):
    status, lines = check("-f", str(tmp_path / "a.yaml"))
    assert (status, lines[0]) == (1, f"error: {tmp_path}/a.yaml: no such file or directory")
    assert check("-f", str(tmp_path))[0] == 1
    assert check()[0] == 2


def test_a_name_cannot_command_the_terminal():
    _, lines = check("-f", "-", stdin=to_yaml(service("[red]\x1b[2J\nweb", ports=[{}])))
    assert r"Service shop/[red]\x1b[2J\nweb" in lines[0]


class Holder:
    def changed(self, tag):
        pass


def test_a_pod_coming_or_going_recomputes_no_problem():
    def pods(*addresses):
        return endpoint_slice("web", [endpoint(address, "zone-a") for address in addresses])

    objects = [gateway(), route("web", "web"), service("web"), policy("Service", "web")]
    graph = Graph(None, changes(*objects, pods("10.0.0.1")))
    held = graph.hold(Holder(), None, all_problems)

    assert not graph.apply(changes(pods("10.0.0.1", "10.0.0.2")))
    assert held.value == ()

    graph.apply(changes(pods("10.0.0.256")))
    graph.settle()
    assert [problem.field for problem in held.value] == ["endpoints[0].addresses[0]"]


def test_a_migration_is_checked_without_naming_the_other_class():
    theirs = gateway()
    theirs["metadata"]["name"], theirs["spec"]["gatewayClassName"] = "old", "eg"
    objects = [theirs, denying("Gateway", "old")]
    closing = "it is closed, since SecurityPolicy shop/theirs restricts access"

    def said(*flags):
        status, lines = check("-f", "-", *flags, stdin=to_yaml(*objects))
        return status, [line.partition(":")[0] for line in lines if closing in line]

    assert said() == (1, ["error"])
    assert said("--gateway-class=zonewise") == (0, [])
    objects.append(gateway())
    assert said() == (0, ["note"])
