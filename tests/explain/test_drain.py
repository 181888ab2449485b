"""`drain` and `undrain` on files, and drains in `explain` and `check`."""

import json
import time

import pytest
import yaml

from tests.support.drains import zone_drain
from tests.support.envoy import own_address
from tests.support.objects import changes, endpoint, endpoint_slice, node, policy, service
from xds.explain.explanation_model import Question
from xds.explain.explanations import explain
from xds.explain.impact import concerned, impact
from xds.explain.impact_model import Proposal
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.drain import epoch
from xds.model.backend import BackendName
from xds.model.drain import AutoDrains, Drain
from xds.model.location import Location
from xds.model.ref import Ref

NODES = [node(f"node-{zone}", zone, "r1") for zone in "abc"]


def pods(zones, name="web", namespace="shop"):
    members = [endpoint(f"192.0.2.{n}", zone) for n, zone in enumerate(zones)]
    return service(name, namespace), endpoint_slice(name, members, namespace=namespace)


def test_what_it_prints_drains_the_zone(zonewise):
    result = zonewise("drain a --for 1h30m --percent 60 --reason flaky", *NODES, *pods("abc"))
    assert result.exit_code == 0, result.output
    until = yaml.safe_load(result.stdout)["spec"]["expiresAt"]
    assert epoch(until) == pytest.approx(time.time() + 5400, abs=60)
    shown = zonewise("explain --zone a", *NODES, *pods("abc"), result.stdout).stdout
    assert f"a is drained 60% by ZoneDrain a until {until}: flaky" in shown
    assert "40.0%" in shown


@pytest.mark.parametrize(
    ("zones", "more", "why"),
    [
        ("aaaaabc", (), "3.5 times the load"),
        ("abc", (zone_drain("b"),), "3.0 times the load"),
        ("ab", (zone_drain("b"),), "its other zones are drained"),
    ],
)
def test_it_needs_force_where_the_other_zones_cannot_carry_a_backend(zonewise, zones, more, why):
    objects = (*NODES, *pods(zones), *pods("abcabc", "fine"), *more)
    refused = zonewise("drain a --for 1h", *objects)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert why in " ".join(refused.stderr.split())
    forced = zonewise("drain a --for 1h --force", *objects)
    assert (forced.exit_code, yaml.safe_load(forced.stdout)["spec"]["zone"]) == (0, "a")


def test_a_smaller_or_narrower_drain_needs_no_force(zonewise):
    objects = (*NODES, *pods("aaaaabc"), *pods("abc", namespace="pay"))
    assert zonewise("drain a --for 1h --percent 30", *objects).exit_code == 0
    narrow = yaml.safe_load(zonewise("drain a --for 1h --namespace pay", *objects).stdout)
    assert narrow["spec"]["namespaces"] == ["pay"]
    assert narrow["metadata"]["name"] != "a"


def test_measured_demand_and_a_capacity_decide_where_they_are_known():
    def objection(rates, *more):
        graph, proposal = (
            Graph(changes=changes(*NODES, *pods("aaaaabc"), *more)),
            Proposal(zone="a"),
        )
        (uses,) = concerned(graph, proposal)
        located = {Location("r1", zone): rate for zone, rate in rates.items()}
        return impact(graph, uses, proposal, located).objection

    limit = policy("Service", "web", balanced={"maxRequestsPerEndpoint": 100})
    assert objection({"a": 10, "b": 10, "c": 10}) == ""
    assert objection({"a": 50, "b": 10, "c": 10}) == "a pod would get 3.5 times the load"
    assert objection({"a": 50, "b": 10, "c": 10}, limit) == ""
    assert objection({"a": 90, "b": 90}, limit).startswith("135 requests a second on a pod")


def test_an_unreachable_server_leaves_the_objects_to_judge_by(zonewise):
    line = f"drain a --for 1h --server {own_address()}:9"
    result = zonewise(line, *NODES, *pods("abc"))
    assert (result.exit_code, "without measured demand" in result.stderr) == (0, True)
    assert zonewise(line).exit_code == 1


def test_with_nothing_to_judge_by_it_says_so_and_any_zone_gets_a_valid_name(zonewise):
    result = zonewise("drain West_1 --for 5m")
    assert "nothing was checked" in result.stderr
    assert yaml.safe_load(result.stdout)["metadata"]["name"].startswith("west-1-")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("a --for 73h", 2, "not between 1s and 72h"),
        ("a --for 0s", 2, "not between 1s and 72h"),
        ("a --for 1d", 2, "such as 30m"),
        ("a", 2, "--for"),
        ("a --for 1h --percent 0", 2, "--percent"),
        ("a --for 1h --selector app=web", 2, "--namespace only"),
        ("a --for 1h --region r2", 1, "no zone a in the region 'r2'; there are: r1"),
        ("a --for 1h --namespace shp", 1, "no backend in the namespace 'shp'"),
        ("d --for 1h", 1, "no zone 'd'; there are: a, b, c"),
    ],
)
def test_a_slip_gets_a_helpful_message(zonewise, line, status, message):
    result = zonewise(f"drain {line}", *NODES, *pods("abc"))
    assert (result.exit_code, message in result.stderr) == (status, True), result.output


def test_undrain_edits_no_file_and_says_where_the_drain_is(zonewise):
    result = zonewise("undrain a", zone_drain("a"))
    assert result.exit_code == 1
    assert "objects.yaml:1: ZoneDrain a: remove it" in result.stderr


@pytest.mark.parametrize(
    ("drain", "message"),
    [
        (zone_drain("a", 80 * 3600), "error: "),
        (zone_drain("a", -5), "has passed, so it can be deleted"),
        (zone_drain("aa"), "no Node or endpoint is in the zone 'aa'; did you mean a?"),
    ],
)
def test_check_tells_of_a_drain_that_does_nothing(zonewise, drain, message):
    result = zonewise("check --strict", *NODES, *pods("abc"), drain)
    assert (result.exit_code, message in result.stdout) == (1, True), result.output


def test_explain_says_when_a_drain_cannot_move_a_backend(zonewise):
    result = zonewise("explain --zone a -o json", *pods("a"), zone_drain("a"))
    (shown,) = json.loads(result.stdout)["backends"][0]["drains"]
    assert (shown["moves"], "its traffic stays" in shown["described"]) == (False, True)


def test_explain_gives_the_evidence_of_an_automatic_drain_that_is_only_observed():
    name = BackendName(Ref("Service", "shop", "web"), 80)
    found = AutoDrains(
        (Drain(Location(zone="a"), 95, "48% fail, against 1%", enforced=False),), name
    )
    graph = Graph(changes=[*changes(*pods("ab")), Change(AutoDrains, (name,), found)])
    (backend,) = explain(graph, Question(zone="a")).backends
    assert backend.drains[0].described.startswith(
        "a would be drained 95% by autoDrain until it recovers: 48% fail, against 1%"
    )
    assert [group.share for group in backend.priorities[0].groups] == [1]
