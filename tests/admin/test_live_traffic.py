"""One shop with several things wrong, behind a real Envoy in each zone, seen through the metrics,
the page and a real Prometheus. Set ZONEWISE_SCREENSHOT=FILE to keep pictures of the page.
"""

import asyncio
import json
import os
import re
import subprocess
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from string import Template
from urllib.parse import urlencode

import pytest
import yaml
from aiohttp import web
from playwright.sync_api import expect

from tests.admin.browser import choose, chromium, cut_off, row, visit
from tests.admin.scenes import NODES, ZONES, read, require
from tests.support.envoy import Envoy, own_address
from tests.support.objects import (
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
from tests.support.traffic import Traffic, wait_for_answer
from xds.model.drain import timestamp

pytestmark = pytest.mark.slow

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"
PODS = {
    "web": (0, 3, 4),
    "search": (1, 5, 6),
    "cart": (1, 4, 4),
    "checkout": (0, 0, 0),
    "checkout-dr": (0, 1, 1),
    "images": (1, 0, 0),
    "images-dr": (1, 0, 0),
    "thumbs": (1, 0, 0),
    "login": (2, 2, 2),
    "promo": (1, 0, 0),
    "stock": (1, 1, 1),
    "mail": (1, 1, 0),
    "orders": (1, 1, 1),
}
# Ready by their slices, but they refuse connections.
STOPPED = {"images": ZONES, "promo": ZONES, "mail": ZONES, "stock": ["zone-a"]}
BACKUPS = {
    "checkout": "checkout-dr",
    "images": "images-dr",
    "thumbs": "images-dr",
    "promo": "login",
}
# Requests a second from each zone.
ROUTES = {
    "web": (5, 5, 5),
    "search": (12, 12, 12),
    "cart": (12, 12, 12),
    "checkout": (5, 5, 5),
    "images": (5, 0, 0),
    "thumbs": (2, 0, 0),
    "login": (5, 0, 0),
    "promo": (0.4, 0, 0),
    "stock": (3, 3, 0),
    "mail": (2, 0, 0),
    "orders": (3, 3, 0),
}
BODY = 40_000  # bytes in each answer of web


def shop(pods):
    objects = [*NODES, gateway(), policy("Service", "search", mode="Balanced")]
    objects.append(policy("Service", "login", balanced={"maxRequestsPerEndpoint": 100}))
    for name, counts in PODS.items():
        zones = [zone for zone, count in zip(ZONES, counts, strict=True) for _ in range(count)]
        started = [pods.add(name, zone) for zone in zones]
        pods.kill(*(pod for pod in started if pod.zone in STOPPED.get(name, ())))
        for pod in started:
            if name == "orders":
                pod.fail(500)
            elif name == "web":
                pod.answer = large_answer
        objects += [
            service(name),
            endpoint_slice(name, [endpoint(p.address, p.zone) for p in started]),
        ]
    for name in ROUTES:
        backups = [BACKUPS[name]] if name in BACKUPS else []
        objects.append(route(name, name, backups=backups, hostnames=[name]))
    return objects


async def large_answer(request):
    await asyncio.sleep(0.02)
    return web.Response(body=bytes(BODY))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ExitStack() as stack:
        objects = shop(stack.enter_context(Pods()))
        server = stack.enter_context(Server(tmp_path_factory.mktemp("shop"), *objects))
        for number, zone in enumerate(ZONES):
            envoy = Envoy(server.address, gateway="shop/edge", zone=zone, id=f"edge-{zone[-1]}")
            url = stack.enter_context(envoy).url(10080)
            wait_for_answer(url, headers={"Host": "web"})
            for name, rates in ROUTES.items():
                if rate := rates[number]:
                    stack.enter_context(Traffic(url, rate, 1, seconds=600, headers={"Host": name}))
        yield server


@pytest.fixture(scope="module")
def page(server):
    with chromium() as browser, visit(browser, server) as page:
        yield page


def issues(server):
    rows = read(server, "/page/overview")["backends"]["rows"]
    return {row["backend"]: {c["kind"]: c["zones"] for c in row["issues"]} for row in rows}


def test_requests_are_counted_from_zone_to_zone(server):
    def requests(backend, source, destination):
        labels = {"source_zone": source, "destination_zone": destination}
        return server.metric("zonewise_requests_total", backend=backend, **labels)

    eventually(lambda: requests("shop/web:80", "zone-a", "zone-b"))
    eventually(lambda: requests("shop/web:80", "zone-c", "zone-c"))
    eventually(lambda: requests("shop/checkout-dr:80", "zone-b", "zone-b"))
    eventually(lambda: server.metric("zonewise_request_errors_total", backend="shop/images:80"))
    assert not requests("shop/web:80", "zone-c", "zone-b")
    assert server.metric("zonewise_proxies_reporting") == 3


def test_real_envoys_are_in_sync(server):
    eventually(lambda: [p["in_sync"] for p in read(server, "/proxies")["proxies"]] == [True] * 3)


def test_measured_traffic_shows_an_overload_and_a_failover_by_the_proxies(server):
    eventually(lambda: issues(server)["shop/cart:80"] == {"overloaded": ["zone-a"]})
    eventually(lambda: issues(server)["shop/images:80"].get("backup") == ["zone-a"])
    eventually(lambda: issues(server)["shop/search:80"] == {})
    eventually(lambda: issues(server)["shop/promo:80"].get("backup") == ["zone-a"])
    assert issues(server)["shop/login:80"] == {}


def test_backends_that_fail_come_first_with_errors_and_latency_by_zone(page):
    expect(page.locator("#rows li:has(.failing) b")).to_have_text(
        ["shop/mail:80", "shop/orders:80"]
    )
    expect(page.locator("#rows b").first).to_have_text("shop/mail:80")
    expect(page.locator("#clients.failing")).to_contain_text(re.compile(r"\d+% of requests fail"))

    detail = choose(page, "orders")
    outcomes = [re.compile(rf"{zone}[\d.]+/s(9\d|100)%[\d.]+/s[<\d.]+ ms") for zone in ZONES[:2]]
    expect(detail.locator("#outcomes tbody tr")).to_have_text(outcomes)
    expect(choose(page, "mail")).to_contain_text("In zone-a: every request fails")
    expect(detail.locator("#outcomes td.failing")).to_have_text(["100%"])


def test_a_zone_that_cannot_reach_its_pods_is_flagged_and_not_called_failing(page):
    expect(row(page, "shop/stock:80").locator(".badge")).to_have_text("unreachable")
    expect(choose(page, "stock").locator("#issues li").first).to_have_text(
        re.compile("In zone-a: proxies cannot reach their pods.*, and priority 1 serves$")
    )
    expect(page.locator("#priorities .badge")).to_have_text(["unreachable", *["preferred"] * 2])
    expect(page.locator("#outcomes [data-title=Failed]")).to_have_text(["0%", "0%"])
    expect(choose(page, "images").locator("#issues")).to_contain_text(
        re.compile("proxies cannot reach their pods.*, and the backup shop/images-dr:80 serves")
    )


def test_a_shared_backup_is_counted_by_route(server, page):
    expect(row(page, "shop/images:80").locator(".badge")).to_have_text("on backup")
    expect(choose(page, "thumbs").locator(".band title")).to_have_text(
        [re.compile(r"zone-a to shop/thumbs:80 in zone-a: 100%, (1\.\d|2|2\.\d)/s")]
    )
    assert "backup" not in issues(server)["shop/thumbs:80"]


def test_a_trickle_to_a_backup_that_is_also_a_primary_shows_steadily(server):
    eventually(lambda: issues(server)["shop/promo:80"].get("backup"))
    until = time.monotonic() + 5.5  # two gaps between its requests
    while time.monotonic() < until:
        found = issues(server)
        assert (found["shop/promo:80"].get("backup"), found["shop/login:80"]) == (["zone-a"], {})
        time.sleep(0.2)


def test_the_page_draws_what_was_measured(page):
    choose(page, "checkout")
    expect(page.locator("#detail h3")).to_have_text("Traffic, as proxies report it")
    expect(page.locator(".band.on-backup")).to_have_count(4)
    choose(page, "web")
    expect(page.locator(".band.local")).to_have_count(2)
    expect(page.locator(".band.crossing title")).to_have_text(
        [re.compile(rf"zone-a to shop/web:80 in {zone}: \d+%, [\d.]+/s") for zone in ZONES[1:]]
    )
    expect(page.locator("#locality")).to_contain_text(re.compile(r"\d+% stay in their zone"))
    expect(page.locator("#desired")).to_contain_text(re.compile(r"[1-9] in zone-a \(0 ready\)"))


def test_the_page_prices_what_crosses_zones_against_no_preference(page):
    """Of three equal zones one has no pod. With no preference the others keep 3/7 and 4/7."""

    def bills():
        text = page.locator("#crossing").inner_text()
        return [float(each.replace(",", "")) for each in re.findall(r"for ([\d,]+\.\d\d)", text)]

    choose(page, "web")
    page.get_by_label("A GB across zones costs").fill("0.1")
    one_zone = 5 * BODY * 730 * 3600 / 1e9 * 0.1
    eventually(lambda: bills() == pytest.approx([one_zone, 2 * one_zone], rel=0.1), 90, bills)
    page.get_by_label("A GB across zones costs").fill("0.02")


def test_nothing_is_cut_off_at_any_width(page):
    expect(choose(page, "stock").locator("#issues")).to_contain_text("priority 1 serves")
    for width in (390, 700, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert cut_off(page) == []
    if path := os.environ.get("ZONEWISE_SCREENSHOT"):
        page.mouse.move(0, 0)
        page.locator("#rows").evaluate("list => list.scrollTo(0, 0)")
        page.screenshot(path=path, full_page=True)
        page.set_viewport_size({"width": 390, "height": 800})
        page.screenshot(path=Path(path).with_suffix(".phone.png"), full_page=True)


@pytest.fixture(scope="module")
def query(server, tmp_path_factory):
    """Asks a Prometheus that scrapes the server and runs our rules."""
    directory, address = tmp_path_factory.mktemp("prometheus"), f"{own_address()}:9090"
    targets = [{"targets": [server.admin.removeprefix("http://")]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [{"job_name": "zonewise", "static_configs": targets}],
    }
    (directory / "config.yaml").write_text(yaml.dump(config))
    flags = ["--config.file=config.yaml", "--storage.tsdb.path=data", "--log.level=warn"]
    command = [require("prometheus"), *flags, f"--web.listen-address={address}"]

    def query(expression):
        url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]["result"]

    def scraped():
        try:
            return query("up == 1")
        except OSError:
            return False

    with subprocess.Popen(command, cwd=directory) as process:
        try:
            eventually(scraped, 90)
            yield query
        finally:
            process.kill()


def filled(expression, backend=".*"):
    """As Grafana sends it."""
    values = {"job": ".*", "backend": backend, "__rate_interval": "1m", "price": "0.1"}
    return Template(expression).safe_substitute(values)


def test_every_query_of_the_dashboard_finds_series(server, query):
    spec = {"zone": "zone-c", "expiresAt": timestamp(time.time() + 3600), "namespaces": ["other"]}
    drain = manifest("zonewise.dev/v1alpha1", "ZoneDrain", "other", None, spec=spec)
    server.write(drain, file="drain.yaml")
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:3]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        expressions.append(f'label_replace({series}, "x", "$1", "{label}", "(.+)")')
    assert len(expressions) > 20
    for expression in expressions:
        real = filled(expression)
        # Nothing is empty here, and the fallback would hide a query that finds nothing.
        real = real.replace("empty|terminating", "backup").removesuffix(" or vector(0)")
        eventually(lambda real=real: query(real), message=lambda real=real: real)


def shown(query, title, backend):
    """The values of a panel's series."""
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    [targets] = (panel["targets"] for panel in panels if panel["title"].startswith(title))
    found = (each for target in targets for each in query(filled(target["expr"], backend)))
    return [float(each["value"][1]) for each in found]


def test_the_dashboard_tells_local_requests_from_the_rest(query):
    title = "Requests that stay"
    eventually(lambda: shown(query, title, "shop/cart:80") == [pytest.approx(1)])
    eventually(lambda: shown(query, title, "shop/web:80") == [pytest.approx(2 / 3, abs=0.1)])


def test_the_dashboard_prices_what_crosses_zones_against_no_preference(query):
    def ratio(backend):
        bills = shown(query, "Its cost", backend)
        return bills[0] / bills[1] if len(bills) == 2 and bills[1] else None

    eventually(lambda: ratio("shop/web:80") == pytest.approx(1 / 2, rel=0.1))
    eventually(lambda: ratio("shop/cart:80") == 0)


def test_the_dashboard_shows_a_backend_that_refuses_every_connection(query):
    eventually(lambda: shown(query, "Failed requests", "shop/mail:80") == [1])


def test_the_rules_read_metrics_that_the_server_has(server, query):
    names = set(re.findall(r"(?<![:\w])zonewise_\w+", (MONITORING / "alerts.yaml").read_text()))
    declared = set(re.findall(r"# TYPE (\w+)", server.get("/metrics")[1]))
    assert len(names) > 8
    assert names <= declared

    def alerting():
        labels = [found["metric"] for found in query("ALERTS")]
        return {(each["alertname"], each.get("backend")) for each in labels}

    # Over the two minutes of its window a young counter's rate looks low, so only these are due.
    due = {("ZonewiseBackupInUse", f"shop/{name}:80") for name in ("checkout", "images-dr")}
    eventually(lambda: due <= alerting())
