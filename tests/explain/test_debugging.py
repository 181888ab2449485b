"""Finding out why requests fail, through a replica that the proxy is not connected to."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.support.envoy import Envoy, own_address
from tests.support.objects import endpoint, endpoint_slice, gateway, node, route, service
from tests.support.server import Server, eventually
from tests.support.traffic import Traffic, wait_for_answer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Nothing listens on the port of `web`, and no pod of `named` has the port's name."""
    here, there = f"{own_address()}:18000", f"{own_address()}:18010"
    members = [endpoint(own_address(), "a")]
    objects = [
        node("node-a", "a"),
        gateway(),
        route("web", "web"),
        service("web"),
        service("named"),
    ]
    objects += [endpoint_slice("web", members), endpoint_slice("named", members) | {"ports": None}]
    servers = [
        Server(
            tmp_path_factory.mktemp("replica"),
            *objects,
            flags=[f"--peers={peer}", "--gateway-class=zonewise", "--gateway-class=mine"],
        )
        for peer in (there, here)
    ]
    servers[0].address, servers[1].address = here, there
    with (
        servers[0] as asked,
        servers[1],
        Envoy(there, zone="a", gateway="shop/edge", id="edge-a") as envoy,
    ):
        url = envoy.url(gateway()["spec"]["listeners"][0]["port"], "/web")
        wait_for_answer(url, lambda answer: answer.status == 503)
        yield SimpleNamespace(server=f"--server {asked.admin}", url=url, directory=asked.directory)


def test_explain_says_what_clients_get_and_points_at_the_target_port(scene, zonewise):
    def explained():
        shown = zonewise(f"explain httproute/shop/web --proxy edge-a {scene.server}").stdout
        told = ("100% fail", "accepts a connection", "every request fails")
        return all(each in shown for each in told) and shown

    with Traffic(scene.url, rate=20):
        shown = eventually(explained, 90)
    assert "A proxy in zone a" in shown
    assert "Likely cause: no endpoint of shop/web:80 accepts a connection on port" in shown
    assert "its targetPort names" in zonewise(f"explain named --zone a {scene.server}").stdout


def test_check_points_at_the_target_port_too(scene, zonewise):
    def warned():
        shown = zonewise(f"check -f {scene.directory} {scene.server}").stdout
        return [line for line in shown.splitlines() if "Check that its targetPort" in line]

    with Traffic(scene.url, rate=20):
        (line,) = eventually(warned, 90)
    assert line.startswith("warning: ")
    assert "Service shop/web: 100% of its requests fail now" in line


def test_proxy_config_has_what_the_proxy_acknowledged(scene, zonewise):
    def acknowledged():
        found = json.loads(zonewise(f"proxy-config edge-a -o json {scene.server}").stdout)
        states = {each["state"] for each in found["resources"]}
        return states == {"acknowledged"} and {x["type"]: x["resource"] for x in found["resources"]}

    by_type = eventually(acknowledged)
    assert by_type.keys() >= {"cds", "eds", "lds", "rds"}
    assert by_type["eds"]["clusterName"] == by_type["cds"]["name"]
    assert "routeConfigName" in json.dumps(by_type["lds"])
    rows = zonewise(f"proxy-config edge-a --type eds {scene.server}").stdout.splitlines()[2:]
    assert [row.split()[::3] for row in rows] == [["eds", "acknowledged"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("proxy-config edge-b", "no connected proxy 'edge-b'; there are: edge-a"),
        ("proxy-config edge-a --type pods", "is not one of cds"),
        ("explain wbe --proxy edge-a", "no backend or route 'wbe'"),
    ],
)
def test_a_slip_gets_a_helpful_message(scene, zonewise, line, message):
    result = zonewise(f"{line} {scene.server}")
    assert (result.exit_code > 0, message in result.stderr) == (True, True), result.output


def test_check_judges_by_the_servers_settings(scene, zonewise):
    mine = gateway("other")
    mine["spec"]["gatewayClassName"] = "mine"
    broken = route("lost", "absent")
    broken["spec"]["parentRefs"] = [{"name": "other"}]
    objects = (gateway(), mine, broken)
    assert "not served" in zonewise("check", *objects).stdout
    judged = zonewise(f"check {scene.server}", *objects)
    assert "not served" not in judged.stdout
    assert re.search("^(error|warning): .*shop/absent does not exist", judged.stdout, re.MULTILINE)
