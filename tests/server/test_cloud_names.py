"""Drains in zones with real clouds' names, under traffic through a real Envoy."""

import pytest

from tests.support import objects
from tests.support.clouds import CLOUDS
from tests.support.envoy import Envoy
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.stage import service_of
from tests.support.traffic import Traffic, count_answers, wait_for_answer


@pytest.mark.slow
@pytest.mark.parametrize("cloud", ["gcp", "azure"])
def test_updates_go_on_while_a_zone_is_drained_automatically(tmp_path, cloud, delta):
    region, zones = CLOUDS[cloud]
    with Pods() as pods:
        web = [pods.add(f"web-{number}", zone) for number, zone in enumerate(zones * 2)]
        old, new = pods.add("old", zones[0]), pods.add("new", zones[0])
        other = objects.route("other", "other")
        other["spec"]["rules"][0]["matches"] = [{"path": {"value": "/other"}}]
        site = [
            *(objects.node(f"node-{zone}", zone, region) for zone in zones),
            objects.gateway(),
            objects.route("web", "web"),
            *service_of("web", web),
            other,
        ]
        for pod in web[::3]:
            pod.fail()
        place = {"gateway": "shop/edge", "sotw": not delta}
        with (
            Server(tmp_path, *site, *service_of("other", [old])) as server,
            Envoy(server.address, zone=zones[0], **place) as sick,
            Envoy(server.address, zone=zones[1], **place) as healthy,
            Traffic(sick.url(10080), rate=100),
            Traffic(healthy.url(10080), rate=100),
        ):
            eventually(lambda: count_answers(sick.url(10080), 20).keys() & {"web-1", "web-2"}, 90)
            server.write(*site, *service_of("other", [new]))
            wait_for_answer(sick.url(10080, "/other"), lambda answer: answer.pod == "new", 30)
            assert server.metric("zonewise_proxies_reconnecting") == 0
