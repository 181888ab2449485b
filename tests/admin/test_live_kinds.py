"""The page on routes that are not plain HTTP, and on faults that take real seconds to judge."""

import re
import socket
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.admin.browser import choose, chromium, row, visit
from tests.admin.scenes import NODES, ZONES
from tests.support.envoy import Envoy
from tests.support.objects import (
    backend_ref,
    endpoint,
    endpoint_slice,
    gateway,
    manifest,
    policy,
    route,
    service,
)
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.sockets import l4_route, listener
from tests.support.traffic import Traffic, send, wait_for_answer

pytestmark = pytest.mark.slow

HTTP, TCP, UDP, TLS = 10080, 10081, 10082, 10083


def imported(name, address):
    spec = {"type": "ClusterSetIP", "ports": service(name)["spec"]["ports"]}
    slice_ = endpoint_slice(name, [endpoint(address, "zone-a")])
    slice_["metadata"]["labels"] = {
        "multicluster.kubernetes.io/service-name": name,
        "multicluster.kubernetes.io/source-cluster": "west",
    }
    return manifest("multicluster.x-k8s.io/v1alpha1", "ServiceImport", name, spec=spec), slice_


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with ExitStack() as stack:
        host, pods = stack.enter_context(Pods()), {}
        through = listener("TLS", TLS, tls={"mode": "Passthrough"})
        listeners = [listener("HTTP", HTTP), listener("TCP", TCP), listener("UDP", UDP), through]
        objects = [*NODES, gateway(listeners=listeners)]
        for name in ("web", "hung", "db"):
            pods[name] = [host.add(name, zone) for zone in ZONES]
            endpoints = [endpoint(pod.address, pod.zone) for pod in pods[name]]
            objects += [service(name), endpoint_slice(name, endpoints)]
        dns = endpoint_slice("dns", endpoints)
        dns["ports"][0]["protocol"] = "UDP"
        far = backend_ref("far", group="multicluster.x-k8s.io", kind="ServiceImport")
        objects += [
            *(route(name, name, hostnames=[name]) for name in ("web", "hung")),
            policy("Service", "web", autoDrain={"mode": "Enabled"}),
            *(
                l4_route("TCPRoute", "db", "db"),
                l4_route("TLSRoute", "db", "db", hostnames=["db.test"]),
            ),
            service("dns", ports=[{"name": "http", "port": 80, "protocol": "UDP"}]),
            *(dns, l4_route("UDPRoute", "dns", "dns")),
            *imported("far", host.add("far").address),
            route("far", far, hostnames=["far"]),
        ]
        server = stack.enter_context(Server(tmp_path_factory.mktemp("kinds"), *objects))
        envoys = [
            stack.enter_context(Envoy(server.address, gateway="shop/edge", zone=zone, id=zone))
            for zone in ZONES
        ]
        for envoy in envoys:
            wait_for_answer(envoy.url(HTTP), headers={"Host": "web"})
        page = stack.enter_context(visit(stack.enter_context(chromium()), server))
        yield SimpleNamespace(server=server, envoys=envoys, host=host, pods=pods, page=page)


def test_every_kind_of_route_and_an_imported_service_have_a_healthy_row(shop):
    page = shop.page
    expect(page.locator("#rows .badge")).to_have_text(
        ["preferred", *["unmeasured"] * 3, *["preferred"] * 2]
    )
    expect(row(page, "TLSRoute shop/db")).to_contain_text("3 ready")
    expect(choose(page, "dns", "UDPRoute")).to_contain_text("Envoy reports none for UDP")
    with Traffic(shop.envoys[0].url(HTTP), 10, 1, headers={"Host": "far"}):
        expect(choose(page, "far").locator(".band.crossing title")).to_have_text(
            [re.compile("zone-a to serviceimport/shop/far:80 in west/zone-a: 100%, ")]
        )
    expect(page.locator("#health:not(.preferred)")).to_contain_text("3 unmeasured")


def test_a_tcp_route_shows_its_open_connections_and_is_not_green_in_an_outage(shop):
    page, envoy = shop.page, shop.envoys[0]
    url, detail = envoy.url(TCP), choose(page, "db", "TCPRoute")
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(closing(socket.create_connection((envoy.address, TCP))))
        expect(detail.locator(".band.local title")).to_have_text(
            ["zone-a to shop/db:80 in zone-a: 100%, 4 open"]
        )
        expect(row(page, "TCPRoute")).to_contain_text("4 open")
        expect(row(page, "TCPRoute").locator(".badge")).to_have_text("preferred")

    def calls_make_it(state):
        send(url)
        return row(page, "TCPRoute").locator(".badge").inner_text() == state

    shop.host.kill(shop.pods["db"][0])
    eventually(lambda: calls_make_it("unreachable"), 60, detail.inner_text)
    shop.host.kill(*shop.pods["db"])
    eventually(lambda: calls_make_it("failing"), 60, detail.inner_text)


def test_a_backend_that_hangs_until_its_clients_give_up_is_failing(shop):
    def call_fails():
        send(shop.envoys[1].url(HTTP), headers={"Host": "hung"}, timeout=0.2)
        return "failing in zone-b" in row(shop.page, "shop/hung:80").inner_text()

    shop.pods["hung"][1].stall(60, times=None)
    eventually(call_fails, 60)


def test_an_automatic_drain_shows_with_its_evidence(shop):
    page, server = shop.page, shop.server
    with ExitStack() as stack:
        for envoy in shop.envoys:
            stack.enter_context(Traffic(envoy.url(HTTP), 40, 1, headers={"Host": "web"}))
        shop.pods["web"][0].fail(503)
        told = re.compile(r"zone-a is drained [\d.]+% by autoDrain until it recovers: .*\d+%")
        expect(choose(page, "web").locator("#issues")).to_contain_text(told)
        expect(page.locator("#notices")).to_contain_text(told)
        assert told.search(server.log)
        labels = {"backend": "shop/web:80", "zone": "zone-a", "evidence": "errors"}
        assert server.metric("zonewise_zone_drain_ratio", mode="enforced", **labels) > 0
