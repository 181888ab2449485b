import json
from pathlib import Path

import pytest

from tests.support.objects import (
    endpoint,
    endpoint_slice,
    gateway,
    manifest,
    node,
    policy,
    route,
    service,
)

DUMP = (Path(__file__).parents[2] / "examples/cluster-dump.yaml").read_text()  # 1, 5 and 6 pods
NODES = [node(f"node-{zone}", zone, "r1") for zone in "abc"]


def web(zones, name="web", **spec):
    pods = [endpoint(f"192.0.{len(name)}.{n}", z, f"node-{z}") for n, z in enumerate(zones)]
    return service(name, **spec), endpoint_slice(name, pods)


@pytest.fixture
def plan(zonewise):
    def run(line, *objects):
        result = zonewise(f"plan -o json {line}", *objects)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def figures(backend):
    return {mode: tuple(forecast.values()) for mode, forecast in backend["modes"].items()}


def test_a_thin_zone_under_each_mode(plan):
    (backend,) = plan("", DUMP)["backends"]
    assert backend["name"] == "shop/web:80"
    assert backend["modes"] == {
        "disabled": {"cross_zone_share": 0.667, "hottest_pod": 1.0},
        "prefer-zone": {"cross_zone_share": 0.0, "hottest_pod": 4.0},
        "balanced": {"cross_zone_share": 0.242, "hottest_pod": 1.1},
    }
    (guarded,) = plan("--min-endpoints 3", DUMP)["backends"]
    assert figures(guarded)["prefer-zone"] == (0.306, 1.13)


def test_the_policy_in_the_json_puts_the_recommended_mode_into_effect(zonewise, plan):
    unrelated = policy("Service", "web", "web", minEndpoints=1)
    table = zonewise("plan", DUMP, unrelated).stdout
    assert "use balanced: staying in each zone runs a pod at 4.0x the mean" in table
    assert "Demand is equal among the zones that have Nodes" in table
    printed = plan("", DUMP, unrelated)["advice"][0]["policy"]
    assert printed["metadata"]["name"] == "web-mode"
    after = plan("", DUMP, unrelated, printed)
    assert (after["backends"][0]["mode"], after["advice"][0]["needed"]) == ("balanced", False)


def test_it_names_the_policy_that_a_new_one_would_lose_to(zonewise, plan):
    objects = (*NODES, *web("aabc"), policy("Service", "web", "old", mode="Disabled"))
    table = zonewise("plan", *objects).stdout
    assert "LocalityPolicy shop/old needs mode: Balanced" in table
    assert "kind:" not in table
    assert plan("", *objects)["advice"][0]["edit"] == "LocalityPolicy shop/old"


@pytest.mark.parametrize("zones", ["abc", "ab", "aab", "aabc", "aaaabbbbccc", "abbbbbcccccc"])
@pytest.mark.parametrize("demand", ["a=1,b=1,c=1", "a=7,b=2,c=1", "a=1,c=3"])
def test_the_mode_for_a_proxy_follows_the_advice_for_the_service(plan, zones, demand):
    result = plan(f"--demand {demand}", *NODES, *web(zones))
    action, mode = result["services"][0]["action"], result["backends"][0]["recommended"]
    assert result["advice"][0]["mode"] == mode
    assert mode == {"traffic-distribution": "prefer-zone", "balanced": "balanced"}.get(action, mode)


def test_even_pods_need_no_policy_until_demand_is_uneven(plan):
    objects = (*NODES, *web("aabbcc"))
    assert not plan("", *objects)["advice"][0]["needed"]
    (backend,) = plan("--demand a=700,b=200,c=100", *objects)["backends"]
    assert figures(backend)["prefer-zone"] == (0, 2.1)
    assert figures(backend)["balanced"] == (0.333, 1.1)
    assert backend["recommended"] == "balanced"


def test_a_capacity_is_held_against_the_given_rates(plan):
    limit = policy("Service", "web", mode="Balanced", balanced={"maxRequestsPerEndpoint": 200})
    objects = (*NODES, *web("aabbcc"), limit)
    assert figures(plan("--demand a=400", *objects)["backends"][0])["balanced"] == (0, 3)
    assert figures(plan("--demand a=600", *objects)["backends"][0])["balanced"] == (0.333, 2)


def test_a_lost_zone_takes_its_pods_and_passes_on_its_demand(plan):
    (backend,) = plan("--fail-zone zone-c", DUMP)["backends"]
    assert backend["pods"] == {"zone-a": 1, "zone-b": 5}
    assert backend["demand"] == {"zone-a": 0.5, "zone-b": 0.5}
    assert figures(backend)["prefer-zone"] == (0, 3)
    assert figures(backend)["balanced"] == (0.317, 1.1)
    assert "the mean load is 2.00 times" in backend["notes"][0]


def test_the_loss_of_its_only_zone_fails_a_service_but_not_a_route_with_a_backup(plan):
    objects = (
        *NODES,
        *web("a"),
        *web("b", "spare"),
        gateway(),
        route("r", "web", backups=["spare"]),
    )
    (alone,) = plan("web --fail-zone a", *objects)["backends"]
    (backed,) = plan("r --fail-zone a", *objects)["backends"]
    assert alone["modes"]["balanced"]["unserved_share"] == 1
    assert backed["modes"]["balanced"] == {"cross_zone_share": 0.5, "hottest_pod": 1}


def test_node_local_is_not_overridden_and_shows_the_nodes_that_it_fails(plan):
    result = plan("", *NODES, *web("ab", internalTrafficPolicy="Local"))
    assert set(figures(result["backends"][0]).values()) == {(0, 1, 0.333)}
    assert result["advice"] == []


def test_volume_and_price_give_the_monthly_cost(plan):
    (backend,) = plan("--gb-per-month 30000 --price-per-gb 0.02", DUMP)["backends"]
    assert [mode["monthly_cost"] for mode in backend["modes"].values()] == [400, 0, 145]


def test_it_warns_of_missing_and_inconsistent_labels(zonewise):
    nodes = (
        node("node-a", "b", "r1"),
        manifest("v1", "Node", "bare", None),
        node("far", "b", "r2"),
        node("loud", "B", "r1"),
        node("old", "b", "r1", **{"failure-domain.beta.kubernetes.io/zone": "c"}),
    )
    misspelt = policy("Service", "web", balanced={"demand": {"b": 1, "bb": 1}})
    warnings = zonewise("plan", *nodes, *web("a"), misspelt).stderr
    for expected in (
        "no topology.kubernetes.io/zone label, whose pods are near no proxy: bare\n",
        "no topology.kubernetes.io/region label, while others have one: bare\n",
        "says another zone: old\n",
        "state another zone than the Node's label: node-a\n",
        "b counts as a zone of its own in each of these regions: r1, r2\n",
        "count as different zones: B, b\n",
        "spec.balanced.demand: no Node is in the zone 'bb'",
    ):
        assert expected in warnings
    assert zonewise("plan", DUMP).stderr == ""


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--demand zone-a", 2, "not ZONE=RPS"),
        ("--demand zone-a=nan", 2, "not ZONE=RPS"),
        ("--demand zone-a=-1", 2, "not ZONE=RPS"),
        ("--demand zone-a=0", 2, "a rate above 0"),
        ("--demand zone-a=1,zone-a=2", 2, "given twice"),
        ("--demand zone-a=1 --fail-zone zone-a", 2, "other than the one that fails"),
        ("--demand a=1", 1, "no zone 'a'; there are: zone-a, zone-b, zone-c"),
        ("--fail-zone zone-d", 1, "no zone 'zone-d'"),
        ("--price-per-gb 1", 2, "go together"),
        ("--price-per-pod 1", 2, "go together"),
        ("--peak 0.5", 2, "not between 1 and"),
        ("--peak nan", 2, "not between 1 and"),
        ("--gb-per-month 1 --traffic x.csv", 2, "only one of"),
        ("--demand zone-a=1 --traffic x.csv", 2, "says where it comes from"),
        ("--traffic missing.csv", 1, "missing.csv: No such file"),
        ("--prometheus ftp://x", 2, "not an HTTP address"),
        ("--prometheus http://127.0.0.1:9 --window soon", 2, "such as 6h"),
        ("--gb-per-month inf --price-per-gb 1", 2, "not between"),
        ("api", 1, "no backend or route 'api'"),
    ],
)
def test_a_slip_gets_a_helpful_message(zonewise, line, status, message):
    result = zonewise(f"plan {line}", DUMP)
    assert (result.exit_code, message in result.stderr) == (status, True), result.output


def test_a_repeated_flag_is_not_dropped(zonewise):
    def run(line):
        return zonewise(f"plan {line}", *NODES, *web("abc"))

    assert run("--demand a=1 --demand b=3").stdout == run("--demand a=1,b=3").stdout
    assert run("--fail-zone a --fail-zone b").exit_code == 2


def test_losing_the_only_zone_with_fixed_demand_spreads_it_over_the_rest(zonewise):
    fixed = policy("Service", "web", balanced={"demand": {"a": 1}})
    result = zonewise("plan -o json --fail-zone a", *NODES, *web("abc"), fixed)
    [backend] = json.loads(result.stdout)["backends"]
    assert backend["demand"] == {"b": 0.5, "c": 0.5}
    assert backend["modes"]["prefer-zone"]["cross_zone_share"] == 0


def test_it_says_which_policies_it_leaves_out(zonewise):
    policies = policy("HTTPRoute", "front", mode="Disabled"), policy("Gateway", "edge")
    objects = (*NODES, *web("abc"), gateway(), route("front", "web"), *policies)
    printed = zonewise("plan", *objects).stdout
    assert "Policies on routes are left out" in printed
    assert "Policies on Gateways are left out" in printed
    assert "left out" not in zonewise("plan httproute/front", *objects).stdout


def test_a_hot_pod_that_no_mode_cools_is_not_denied(zonewise):
    pods = [endpoint(f"192.0.2.{n}", "a", name) for n, name in enumerate(["n1", "n2", "n2", "n2"])]
    objects = (service("web", trafficDistribution="PreferSameNode"), endpoint_slice("web", pods))
    result = zonewise("plan -o json", node("n1", "a"), node("n2", "a"), *objects)
    [backend] = json.loads(result.stdout)["backends"]
    assert backend["modes"]["prefer-zone"]["hottest_pod"] == 2
    assert "2.0x the mean" in json.loads(result.stdout)["services"][0]["advice"]
