"""What the admin port says of connected proxies: /proxies, /explain and /metrics."""

import json
import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.admin.scenes import NODES, fetch, pods, read, require
from tests.support.client import EDS, Client
from tests.support.objects import policy
from tests.support.server import Server, eventually

WEB = "shop/web:80"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    many = [each for number in range(100) for each in pods(f"s{number}", 1, 1, 1)]
    backup = policy("Service", "api", failover={"backendRefs": [{"name": "dr", "port": 80}]})
    objects = [*NODES, *pods("web", 0, 2, 3), *pods("api", 0, 0, 0), *pods("dr", 1, 0, 0), backup]
    with Server(tmp_path_factory.mktemp("proxies"), *objects, *many) as server:
        yield server


def proxy(server, id):
    return next((p for p in read(server, "/proxies")["proxies"] if p["id"] == id), None)


@pytest.mark.parametrize(
    ("stated", "location", "origins"),
    [
        (
            {"zone": "zone-a"},
            ("east", "zone-a"),
            {"zone": "node.locality", "region": "the Nodes in its zone"},
        ),
        (
            {"node": "node-b"},
            ("east", "zone-b"),
            {"zone": "Node node-b", "region": "Node node-b", "node": "node.metadata.node_name"},
        ),
        ({"node": "no-such-node"}, ("", ""), {"node": "node.metadata.node_name"}),
    ],
)
def test_a_location_comes_with_its_origins(server, stated, location, origins):
    with Client(server.address, id="located", **stated) as client:
        client.fetch(EDS, [WEB])
        found = proxy(server, "located")
        assert server.metric("zonewise_proxies_without_zone") == (not location[1])
    assert (found["location"]["region"], found["location"]["zone"]) == location
    assert found["location_from"] == origins
    eventually(lambda: not proxy(server, "located"))


def test_a_proxy_is_in_sync_once_it_accepts(server, delta):
    def answer(id, **details):
        client.send(EDS, [WEB])
        reply = client.receive()
        assert not proxy(server, id)["in_sync"]
        client.send(EDS, () if delta else [WEB], nonce=reply.nonce, **details)
        return reply

    with Client(server.address, delta, id="good", zone="zone-a") as client:
        answer("good")
        eventually(lambda: proxy(server, "good")["in_sync"])
        assert proxy(server, "good")["last_rejection"] is None

    rejections = server.metric("zonewise_rejections_total", type="eds")
    with Client(server.address, delta, id=f"bad-{delta}", zone="zone-a") as client:
        reply = answer(f"bad-{delta}", error="no\nthanks")
        rejection = eventually(lambda: proxy(server, f"bad-{delta}")["last_rejection"])
        assert not proxy(server, f"bad-{delta}")["in_sync"]
        assert server.metric("zonewise_proxies", state="rejected") == 1
    assert (rejection["type"], rejection["version"]) == ("eds", reply.version)
    assert rejection["message"] == "no\nthanks"
    assert server.metric("zonewise_rejections_total", type="eds") == rejections + 1
    eventually(lambda: not server.metric("zonewise_proxies"))


def test_a_connected_proxy_is_explained_by_its_id(server):
    with Client(server.address, id="a b&c", node="node-b") as client:
        sent = client.priorities(WEB)
        [web] = read(server, f"/explain?backend={WEB}&proxy=a+b%26c")["backends"]
    told = [
        ["{address}:{port}".format(**e) for group in tier["groups"] for e in group["endpoints"]]
        for tier in web["priorities"]
    ]
    assert told == sent
    [by_zone] = read(server, f"/explain?backend={WEB}&zone=zone-b")["backends"]
    assert by_zone["priorities"] == web["priorities"]
    for query in ("proxy=nobody", "backend=nothing&zone=zone-a"):
        status, _, body = fetch(server, f"/explain?{query}")
        assert status == 404
        assert json.loads(body)["error"].startswith("no ")
    assert fetch(server, "/drain?zone=nowhere")[0] == 404
    assert not server.metric("zonewise_computation_failures_total")


def test_metrics_give_the_tier_and_the_endpoints_of_each_zone(server):
    def series(name, label, **labels):
        families = text_string_to_metric_families(server.get("/metrics")[1])
        samples = [s for family in families for s in family.samples if s.name == name]
        return {s.labels[label]: s.value for s in samples if labels.items() <= s.labels.items()}

    with Client(server.address, zone="zone-a") as client:
        client.fetch(EDS, [WEB, "shop/api:80"])
        eventually(lambda: series("zonewise_backend_tier", "tier", backend=WEB) == {"widened": 1})
        eventually(lambda: series("zonewise_backend_standby", "backend") == {"shop/dr:80": 1})
        assert series("zonewise_backend_tier", "zone", tier="backup") == {"zone-a": 1}
        ready = series("zonewise_ready_endpoints", "zone", backend=WEB)
        assert ready == {"zone-a": 0, "zone-b": 2, "zone-c": 3}
        eventually(lambda: len(series("zonewise_backend_unused", "backend")) == 100)


def test_metrics_are_well_formed_and_name_no_address_or_proxy(server):
    with Client(server.address, id="pod-7f9c", zone='q"\\\n{}') as client:
        client.fetch(EDS, [WEB])
        eventually(lambda: server.metric("zonewise_backend_tier", zone='q"\\\n{}'))
        text = server.get("/metrics")[1]
    assert not re.search(r"pod-7f9c|127\.\d+\.\d+\.\d+|node-[abc]", text)
    assert text.count("\nzonewise_ready_endpoints{") > 300
    subprocess.run([require("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_a_scrape_can_ask_for_some_metrics_only(server):
    text = server.get("/metrics?name[]=zonewise_responses_total&name[]=zonewise_peers")[1]
    assert re.findall(r"^\w+", text, re.MULTILINE) == ["zonewise_responses_total", "zonewise_peers"]
