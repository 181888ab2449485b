"""The page in Chromium, while a real Envoy has traffic for each of a thousand backends."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.admin.browser import chromium, visit
from tests.admin.scenes import NODES, ZONES, read
from tests.support.envoy import Envoy
from tests.support.objects import gateway, route
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.stage import service_of
from tests.support.traffic import Traffic, send, wait_for_answer

pytestmark = pytest.mark.slow

NAMES = [f"s{n}" for n in range(1000)]


def call_each(url, stop):
    for name in islice(cycle(NAMES), 100 * len(NAMES)):
        send(url, headers={"Host": name})
        if stop.wait(0.003):
            return


def test_one_failing_backend_of_a_thousand_comes_first_and_leaves_a_trace(tmp_path):
    with Pods() as pods:
        well, own = pods.add("well", ZONES[0]), pods.add("own", ZONES[0])
        objects = [*NODES, gateway()]
        for name in NAMES:
            objects.append(route(name, name, hostnames=[name]))
            objects += service_of(name, [own if name == "s777" else well])
        with (
            Server(tmp_path, *objects) as server,
            Envoy(server.address, gateway="shop/edge", zone=ZONES[0]) as envoy,
            chromium() as browser,
            visit(browser, server) as page,
            ThreadPoolExecutor(1) as pool,
        ):
            url, stop = envoy.url(10080), Event()
            wait_for_answer(url, headers={"Host": NAMES[-1]})
            calls = pool.submit(call_each, url, stop)
            try:
                with Traffic(url, rate=20, seconds=300, headers={"Host": "s777"}):
                    watch(server, page, own)
            finally:
                stop.set()
            calls.result()


def watch(server, page, pod):
    def with_bytes():
        return read(server, "/page/overview")["backends"]["locality"]["priced"]

    eventually(lambda: with_bytes() == len(NAMES), 120)
    expect(page.locator("#rows li")).to_have_count(50)
    pod.fail(500)
    expect(page.locator("#summary")).to_contain_text("1 of 1,000 backends", timeout=60_000)
    expect(page.locator("#rows b").first).to_have_text("shop/s777:80")
    expect(page.locator("#rows .badge").first).to_have_text("failing")

    pod.recover()
    expect(page.locator("#rows b").first).to_have_text("shop/s0:80", timeout=60_000)
    expect(page.locator("#history")).to_contain_text("shop/s777:80")
    page.get_by_label("Filter backends").fill("shop/s4")
    page.get_by_label("Filter backends").press("Enter")
    expect(page.locator("#detail h2")).to_have_text("shop/s4:80")
