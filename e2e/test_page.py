"""The status page in Chromium, on two replicas that each have the proxies of one zone."""

import re
from contextlib import ExitStack

from playwright.sync_api import expect

from e2e.cluster import GATEWAY
from e2e.kubelet import Kubelet
from e2e.manifests import GATEWAY_PORT, create, gateway, path, policy, route, service
from e2e.zonewise import ClusterServer
from tests.admin.browser import chromium, row, visit
from tests.support.envoy import Envoy, own_address
from tests.support.traffic import Traffic, wait_for_answer


def test_either_replica_shows_what_the_clients_of_both_get(plane, namespace, tmp_path):
    web = service("web", namespace), route("web", namespace=namespace)
    stays = policy("web", namespace, autoDrain={"mode": "Disabled"})  # so that the failures last
    create(plane.api, gateway(namespace=namespace), stays, *web)
    hosts = {"a1": own_address(), "b1": own_address()}
    with ExitStack() as stack:
        kubelet = stack.enter_context(Kubelet(plane.api, namespace))
        kubelet.start_pods("web", {"web-a": "a1", "web-b": "b1"})
        pods = {pod.name: pod for pod in kubelet.pods}
        browser, pages = stack.enter_context(chromium()), []
        for (node, host), peer in zip(hosts.items(), reversed(hosts.values()), strict=True):
            server = ClusterServer(
                tmp_path / node, plane, "--peers", peer, "--namespace", namespace
            )
            server.address = f"{host}:18000"
            stack.enter_context(server)
            envoy = Envoy(server.address, node=node, gateway=f"{namespace}/{GATEWAY}")
            url = stack.enter_context(envoy).url(GATEWAY_PORT, "/web")
            wait_for_answer(url)
            stack.enter_context(Traffic(url, 20, 1))
            pages.append(stack.enter_context(visit(browser, server)))

        for page in pages:
            expect(page.locator("#outcomes tbody th")).to_have_text(["zone-a", "zone-b"])
            expect(page.locator("#clients")).to_contain_text(
                re.compile(r"(3[6-9]|4[0-4]) a second")
            )
            expect(page.locator("#health.preferred")).to_be_visible()
            expect(page.locator("#fleet")).to_contain_text("1 of 1 proxies in sync")

        pods["web-b"].fail(500)
        for page in pages:
            expect(row(page, "HTTPRoute")).to_contain_text("failing in zone-b")
            expect(page.locator("#priorities .badge")).to_have_text(["preferred", "failing"])

        pods["web-b"].stop()
        for page in pages:
            expect(page.locator("#issues")).to_contain_text(
                re.compile("In zone-b: proxies cannot reach their pods.*priority 1 serves")
            )

        plane.api.delete(path("Service", "web", namespace))
        for page in pages:
            expect(row(page, "does not exist").locator(".badge")).to_have_text("failing")
