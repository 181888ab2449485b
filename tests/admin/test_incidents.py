"""What clients got, on the pages of two replicas. Zone-a's Envoy is on one, zone-b's on the other.

The faults of the first tests all happen before any page is open.
"""

import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.admin.browser import choose, chromium, cut_off, row, visit
from tests.admin.scenes import NODES, read
from tests.support.envoy import Envoy, own_address
from tests.support.objects import endpoint, endpoint_slice, gateway, policy, route, service
from tests.support.pods import FaultyPod, Pods
from tests.support.server import Server, eventually
from tests.support.sockets import l4_route, listener
from tests.support.traffic import Traffic, count_answers, send, wait_for_answer

pytestmark = pytest.mark.slow

HTTP, TCP = 10080, 10081
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"


class CuttingPod(FaultyPod):
    async def answer(self, request):
        response = web.StreamResponse(headers={"Content-Length": "1000"})
        await response.prepare(request)
        await response.write(b"only the beginning")
        request.transport.close()
        return response


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with ExitStack() as stack:
        host = stack.enter_context(Pods())
        names = ("quiet", "limited", "retried", "slow", "db", "cut")
        pods = {name: [host.add(f"{name}-{n}", "zone-a") for n in range(2)] for name in names}
        pods["cut"].append(CuttingPod(host, "cut-bad", "zone-a", own_address(), host.port))
        objects = [*NODES, gateway(listeners=[listener("HTTP", HTTP), listener("TCP", TCP)])]
        for name, members in (pods | {"empty": []}).items():
            endpoints = [
                endpoint(pod.address, pod.zone) | {"targetRef": {"kind": "Pod", "name": pod.name}}
                for pod in members
            ]
            objects += [service(name), endpoint_slice(name, endpoints)]
        objects += [route(n, n, hostnames=[n]) for n in (*names, "empty", "absent") if n != "db"]
        objects += [l4_route("TCPRoute", "db", "db")]
        objects += [policy("Service", "retried", autoDrain={"mode": "Disabled"})]
        hosts, servers, envoys = [own_address(), own_address()], [], []
        for own, other, zone in zip(hosts, hosts[::-1], ("zone-a", "zone-b"), strict=True):
            server = Server(tmp_path_factory.mktemp(zone), *objects, flags=["--peers", other])
            server.address = f"{own}:18000"
            servers.append(stack.enter_context(server))
            envoy = Envoy(server.address, gateway="shop/edge", zone=zone, id=f"envoy-{zone}")
            envoys.append(stack.enter_context(envoy))
            wait_for_answer(envoy.url(HTTP), headers={"Host": "slow"})
        for server in servers:
            eventually(lambda server=server: server.metric("zonewise_peers") == 1)

        def ask(name, count):
            return count_answers(envoys[0].url(HTTP), count, headers={"Host": name})

        browser = stack.enter_context(chromium())
        host.kill(*pods["db"])
        for pod in pods["limited"]:
            pod.fail(429)
        for pod in pods["quiet"]:
            pod.fail(503)
        for name, count in {"quiet": 1, "limited": 10, "empty": 20, "absent": 30}.items():
            ask(name, count)
        for _ in range(5):
            send(envoys[0].url(TCP))
        # The second replica hears of all this only from the first.
        page = stack.enter_context(visit(browser, servers[1]))
        yield SimpleNamespace(servers=servers, envoys=envoys, pods=pods, page=page, ask=ask)


def test_retries_that_save_every_request_are_no_failure_and_the_pod_is_named(shop):
    detail, asked = choose(shop.page, "retried"), []

    def names_the_pod():
        asked.append(20)
        assert shop.ask("retried", 20) == {"retried-1": 20}
        told = "In zone-a: connections are refused or time out, at retried-0"
        time.sleep(0.5)
        return told in detail.inner_text()

    shop.pods["retried"][0].kill()
    eventually(names_the_pod, 60)
    expect(detail.locator("#outcomes [data-title=Failed]")).to_have_text(["0%"])
    metric, backend = shop.servers[0].metric, "shop/retried:80"
    eventually(lambda: metric("zonewise_client_requests_total", backend=backend) == sum(asked))
    assert metric("zonewise_client_failures_total", backend=backend) == 0


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        ("quiet", "HTTPRoute", r"the answer is 503, at quiet-\d"),
        ("limited", "HTTPRoute", r"the answer is 429, at limited-\d"),
        ("empty", "HTTPRoute", "no endpoint is ready"),
        ("db", "TCPRoute", r"connections are refused or time out, at db-\d"),
    ],
)
def test_a_failing_backend_is_shown_with_the_cause(shop, name, kind, reason):
    detail = choose(shop.page, name, kind)
    expect(detail.locator("#issues")).to_contain_text(re.compile(f"every request fails: {reason}"))
    expect(detail.locator("#outcomes td.failing")).to_have_text(["100%"])


def test_requests_with_no_endpoint_or_no_service_are_counted(shop):
    def failures(backend):
        return shop.servers[0].metric("zonewise_client_failures_total", backend=backend)

    eventually(lambda: (failures("shop/empty:80"), failures("")) == (20, 30))
    expect(shop.page.locator("#clients.failing")).to_be_visible()


def test_a_backend_that_hangs_is_slow_before_any_request_ends(shop):
    shop.ask("slow", 30)
    for pod in shop.pods["slow"]:
        pod.stall(60, times=None)
    with Traffic(shop.envoys[0].url(HTTP), 10, 10, headers={"Host": "slow"}):
        expect(row(shop.page, "shop/slow:80")).to_contain_text("slow in zone-a")
        for pod in shop.pods["slow"]:
            pod.kill()


def test_a_pod_that_cuts_its_responses_short_is_left(shop):
    bad = shop.pods["cut"][2]
    with Traffic(shop.envoys[0].url(HTTP), 60, 2, headers={"Host": "cut"}):
        for server in shop.servers:
            eventually(lambda s=server: "pod cut-bad in east/zone-a is drained" in s.log, 60)
        eventually(lambda: bad.requests == _after(shop, bad), 60)
    assert "pod cut-0" not in shop.servers[0].log


def _after(shop, pod):
    shop.ask("cut", 20)
    return pod.requests


def test_both_replicas_tell_the_same_history_and_log_it(shop):
    def history(server):
        return read(server, "/page/history?q=quiet+failing")["rows"]

    def ended():
        shop.ask("quiet", 10)
        return any(episode["ended"] for episode in history(shop.servers[1]))

    for pod in shop.pods["quiet"]:
        pod.recover()
    eventually(ended, 60)
    assert history(shop.servers[0]) == history(shop.servers[1])
    told = rf"shop/quiet:80: failing in zone-a from {TIME} to {TIME}: every request fails"
    assert all(re.search(told, server.log) for server in shop.servers)
    shop.page.get_by_label("Filter the last day").fill("quiet")
    told = f"shop/quiet:80zone-afailing{TIME}{TIME}every request fails: the answer is 503"
    expect(shop.page.locator("#episodes tr:has(.failing)")).to_have_text([re.compile(told)])
    expect(choose(shop.page, "quiet").locator("#outcomes [data-title=Failed]")).to_have_text(["0%"])
    expect(shop.page.locator("#charts figcaption").first).to_contain_text(
        re.compile("highest [1-9]")
    )
    shop.page.set_viewport_size({"width": 390, "height": 800})
    assert not cut_off(shop.page)


def test_a_zone_s_lost_proxies_are_named_first_also_after_their_replica_has_gone(shop):
    shop.envoys[0].stop()
    shop.servers[0].kill()
    expect(shop.page.locator("#notices li").first).to_have_text(
        "Proxies of shop/edge in zone-a: 'envoy-zone-a' disconnected, and none is left."
    )
    expect(shop.page.locator("#fleet.error")).to_be_visible()
    assert read(shop.servers[1], "/page/history?q=quiet")["rows"]
