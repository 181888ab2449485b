"""What a drain does to a Gateway's proxies, and what it says of them."""

import time

import pytest
import yaml

from tests.support.client import CDS, Client
from tests.support.drains import zone_drain
from tests.support.objects import changes, endpoint, endpoint_slice, gateway, node, route, service
from tests.support.server import Server, eventually
from xds.explain.impact import proxy_impacts
from xds.explain.impact_model import Proposal
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.drain import ZoneDrain
from xds.kube.gateway import GATEWAY_NAME_LABEL
from xds.load.zone_drains import ZoneDrains
from xds.model.demand import ServicesInUse
from xds.model.location import Location
from xds.model.ref import Ref
from xds.status.drains import drain_status
from xds.translate.backends.drained_proxies import DRAINABLE_LABEL, held_back, leaving_proxies
from xds.translate.gateway.fleets import FLEET_LABEL

EDGE = Ref("Gateway", "shop", "edge")


def pods(name, zones, namespace="shop", labels=None):
    """A zone in upper case has a pod that is not ready."""
    members = [
        endpoint(f"192.0.2.{n}", zone.lower())
        | {"targetRef": {"name": f"{name}-{n}"}}
        | {"conditions": {"ready": zone.islower(), "serving": zone.islower()}}
        for n, zone in enumerate(zones)
    ]
    made = service(name, namespace)
    made["metadata"]["labels"] = labels or {}
    return made, endpoint_slice(name, members, namespace=namespace)


def shop(proxies, label=DRAINABLE_LABEL):
    return (
        *(node(f"node-{zone}", zone, "r1") for zone in "abc"),
        gateway(),
        route("web", "web"),
        *pods("web", "abc"),
        *pods("envoy", proxies, labels={GATEWAY_NAME_LABEL: "edge", label: "true"}),
    )


def drained(*objects):
    graph = Graph(changes=changes(*objects))
    graph.apply(ZoneDrains(graph).advance(time.time()))
    return graph


def status(graph):
    return drain_status(graph, graph.get(ZoneDrain, "", "a"))


@pytest.mark.parametrize("label", [DRAINABLE_LABEL, FLEET_LABEL])
def test_the_zones_proxies_leave_and_only_those_that_do_not_serve_are_held_back(label):
    graph = drained(*shop("aAbB", label), zone_drain("a"))
    assert [pod.name for pod in leaving_proxies(graph, EDGE)] == ["envoy-0"]
    assert status(graph).proxies == ("shop/edge: 1 still in service",)
    zones = {"envoy-0.shop": "a", "envoy-1.shop": "a", "envoy-3.shop": "b", "envoy-new.shop": "a"}
    zones |= {"own.shop": "a", "envoy-by-hand": "a"}
    held = {
        id_ for id_, z in zones.items() if held_back(graph, EDGE, id_, Location(node=f"node-{z}"))
    }
    assert held == {"envoy-1.shop", "envoy-new.shop"}


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ((*shop("aBC"), zone_drain("a")), "they are the Gateway's last"),
        ((*shop("ab"), zone_drain("a"), zone_drain("b")), "they are the Gateway's last"),
        ((*shop("abc"), zone_drain("a", proxies=False)), "the drain keeps them"),
        ((*shop("abc"), zone_drain("a", percent=99)), "only a whole drain"),
        ((*shop("abc"), zone_drain("a", namespaces=["shop"])), "only a whole drain"),
        ((*shop("abc", "other"), zone_drain("a")), "neither zonewise nor its chart runs them"),
    ],
)
def test_status_says_why_proxies_stay(objects, why):
    graph = drained(*objects)
    assert not leaving_proxies(graph, EDGE)
    assert not held_back(graph, EDGE, "envoy-new.shop", Location(zone="a"))
    assert why in status(graph).proxies[0]


def test_a_proxy_that_is_held_back_is_served_once_the_others_fail(tmp_path):
    with (
        Server(tmp_path, *shop("Abc"), zone_drain("a")) as server,
        Client(server.address, id="envoy-0.shop", cluster="shop/edge", zone="a") as client,
    ):
        client.send(CDS, [])
        shown = eventually(
            lambda: (
                (got := server.get("/proxy-config?proxy=envoy-0.shop&type=cds"))[0] == 200
                and "cluster" in got[1]
                and got[1]
            )
        )
        assert ("its zone is drained" in shown, '"not sent yet"' in shown) == (True, True)
        server.write(*shop("ABC"), zone_drain("a"))
        assert client.receive().resources


def test_the_command_refuses_to_leave_too_few_proxies(zonewise):
    refused = zonewise("drain a --for 1h", *shop("aaab"))
    assert (refused.exit_code, "a proxy would get 4.0 times" in refused.stderr) == (1, True)
    kept = zonewise("drain a --for 1h --keep-proxies", *shop("aaab"))
    assert yaml.safe_load(kept.stdout)["spec"]["proxies"] is False
    assert (
        "proxies" not in yaml.safe_load(zonewise("drain a --for 1h", *shop("abc")).stdout)["spec"]
    )


def test_measured_requests_decide_whether_the_other_proxies_can_carry_them():
    rates = {EDGE: {Location("r1", "a"): 30, Location("r1", "b"): 90}}
    (found,) = proxy_impacts(drained(*shop("aaab")), Proposal(zone="a"), rates)
    assert (found.growth, found.requests_per_second, found.objection) == (1.33, 120, "")


def test_only_what_is_served_is_judged_and_what_cannot_move_is_no_objection(zonewise):
    others = (*pods("kube-dns", "aaab", "kube-system"), *pods("unused", "aaab"))
    objects = (*shop("abc"), *others, route("lone", "lone"), *pods("lone", "a"))
    result = zonewise("drain a --for 1h", *objects)
    assert result.exit_code == 0, result.output
    assert "not moved: none is ready elsewhere" in result.stderr
    assert not any(name in result.stderr for name in ("kube-dns", "unused", "envoy"))

    graph = drained(*objects, zone_drain("a"))
    assert (status(graph).moved, status(graph).stranded) == (("shop/web:80",), ("shop/lone:80",))
    taken = ServicesInUse(frozenset({Ref("Service", "shop", "unused")}))
    graph.apply([Change(ServicesInUse, (), taken)])
    assert status(graph).moved == ("shop/unused:80", "shop/web:80")
