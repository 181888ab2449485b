"""The golden pairs. What matters most is also asserted here, so a regenerated mistake fails."""

import pytest
import yaml

from tests.golden.pairs import CASES, objects, output_file, translate
from tests.support.envoy import Envoy
from tests.support.server import Server


def output(case):
    return yaml.safe_load(output_file(case).read_text())


def hosts(case, index=0):
    found = output(case)["routes"][index]["virtualHosts"]
    return {host["name"]: host.get("routes", []) for host in found}


@pytest.mark.parametrize("case", CASES)
def test_the_output_is_as_recorded(case):
    assert translate(case) == output_file(case).read_text(), "see tests/golden/__main__.py"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """No input has an endpoint, so Envoy dials nothing."""
    everything = (each for case in CASES for each in objects(case))
    with Server(tmp_path_factory.mktemp("golden"), *everything) as running:
        yield running


@pytest.mark.parametrize("case", CASES)
def test_envoy_accepts_the_output(server, case):
    def names(routes, hosts_key):
        return {
            (each["name"], host["name"], position, route.get("name"))
            for each in routes
            for host in each[hosts_key]
            for position, route in enumerate(host.get("routes", ()))
        }

    with Envoy(server.address, gateway=f"{case}/edge") as envoy:
        assert not envoy.rejections()
        assert envoy.stat("listener_manager.total_listeners_active") == len(
            output(case)["listeners"]
        )
        dumps = envoy.config_dump("resource=dynamic_route_configs")["configs"]
        loaded = names([dump["route_config"] for dump in dumps], "virtual_hosts")
        assert loaded == names(output(case)["routes"], "virtualHosts")


def test_matches_are_in_order_of_precedence():
    routes = hosts("matches")["*"]
    api = {"pathSeparatedPrefix": "/api"}
    assert [route["match"] for route in routes] == [
        {"path": "/"},
        {"safeRegex": {"regex": "/users/[0-9]+"}},
        {**api, "headers": [{"name": ":method", "stringMatch": {"exact": "POST"}}]},
        {**api, "headers": [{"name": "x-beta", "stringMatch": {"exact": "yes"}}]},
        {**api, "queryParameters": [{"name": "v", "stringMatch": {"exact": "2"}}]},
        api,
        api,
        {"prefix": "/"},
    ]
    assert [route["name"] for route in routes[5:7]] == [
        "httproute/matches/old",
        "httproute/matches/young",
    ]


def test_hostnames_stay_with_their_listener():
    assert {
        name: [route["name"].rpartition("/")[2] for route in routes]
        for name, routes in hosts("hostnames").items()
    } == {
        "*": [],
        "blog.test": ["outer"],
        "*.shop.test": ["wide"],
        "pay.shop.test": ["pay", "wide"],
    }


def test_backups_are_in_their_tiers():
    both, sorry = [["backups/dr:80"], ["backups/sorry:80"]], [["backups/sorry:80"]]
    found = [
        (name.rpartition("/")[2][:7], tiers) for name, tiers in output("backups")["backups"].items()
    ]
    assert found == [("canary:", both), ("retired", sorry), ("web:80", []), ("web:80~", both)]


def test_a_backend_with_filters_has_its_share():
    canary, rest = hosts("filters")["*"][-2:]
    assert canary["match"]["runtimeFraction"]["defaultValue"]["numerator"] == 250_000
    assert (rest["match"], "requestHeadersToAdd" in rest) == ({"prefix": "/"}, False)


def test_grpc_matches_go_from_the_method_to_the_catch_all():
    paths = [next(iter(route["match"].values())) for route in hosts("grpc")["*"]]
    assert paths == ["/shop.Cart/Add", "/shop.Cart", {"regex": "/[^/]+/Ping"}, "/"]


def test_each_https_listener_turns_away_the_hostnames_of_the_other():
    assert hosts("https", 0)["pay.shop.test"][0]["directResponse"] == {"status": 421}
    assert hosts("https", 1)["*"][0]["directResponse"] == {"status": 421}


def test_faults_answer_500_and_spare_the_rest():
    answers = [route.get("directResponse") for route in hosts("faults")["*"]]
    assert answers == [{"status": 500}, {"status": 500}, None]
    assert [listener["name"] for listener in output("faults")["listeners"]] == ["faults/edge/10080"]
