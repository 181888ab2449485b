"""The status page in real Chromium. Measured traffic is in test_live_traffic.py."""

import signal
import time

import pytest
from playwright.sync_api import expect

from tests.admin.browser import choose, chromium, cut_off, row, visit
from tests.admin.scenes import NODES, fetch, pods
from tests.support.client import EDS, LDS, Client
from tests.support.objects import endpoint, endpoint_slice, gateway, manifest, node, route, service
from tests.support.server import Server, eventually
from xds.model.drain import timestamp

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
# Of a badge in each state, on a card and on the page's own background.
CONTRASTS = """(states) => states.flatMap((state) => ["#detail", "body"].map((parent) => {
    const ground = document.querySelector(parent), badge = document.createElement("span");
    badge.className = `badge ${state}`;
    ground.append(badge);
    const canvas = document.createElement("canvas").getContext("2d");
    const luminance = (...layers) => {
        for (const layer of layers) { canvas.fillStyle = layer; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const { color, backgroundColor } = getComputedStyle(badge);
    const back = luminance(getComputedStyle(ground).backgroundColor, backgroundColor);
    const text = luminance(color);
    badge.remove();
    return Math.max(text / back, back / text);
}))"""
WORST_FIRST = [f"shop/{name}:80" for name in ("gone", "checkout", "web", "a-fine", "a-idle")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def shop(*web):
    return [
        *NODES,
        gateway(),
        *pods("a-fine", 1, 1, 1),
        *pods("web", *web),
        *pods("checkout", 0, 0, 0),
        *pods("checkout-dr", 1, 1, 1),
        *pods("gone", 0, 0, 0),
        *pods("a-idle", 0, 0, 0),
        *(route(name, name) for name in ("a-fine", "web", "gone")),
        route("checkout", "checkout", backups=["checkout-dr"]),
    ]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("page")) as server:
        yield server


@pytest.fixture
def server(running):
    running.write(*shop(0, 1, 3))
    return running


@pytest.fixture
def page(browser, server):
    with visit(browser, server) as page:
        expect(page.locator("#rows b")).to_have_text(WORST_FIRST)
        yield page


def test_the_worst_comes_first_and_the_page_follows_the_server(server, page):
    expect(page.locator("#rows .badge")).to_have_text(
        ["no endpoints", "on backup", "widened", "preferred", "no endpoints"]
    )
    expect(page.locator("#summary")).to_contain_text("3 of 5 backends need attention")
    expect(page.locator("#detail h2")).to_have_text("shop/gone:80")

    choose(page, "web")
    expect(page.locator("#issues")).to_contain_text("In zone-a: same region: none is ready")
    expect(page.locator(".band.crossing title")).to_have_text(
        ["zone-a to shop/web:80 in zone-b: 25%", "zone-a to shop/web:80 in zone-c: 75%"]
    )

    server.write(*shop(2, 1, 3))
    expect(page.locator(".band.local")).to_have_count(3)
    expect(page.locator("#issues li")).to_have_count(0)


def test_a_route_whose_service_is_deleted_is_a_failing_row(server, page):
    choose(page, "web")
    server.write(*NODES, gateway(), *pods("a-fine", 1, 1, 1), route("web", "web"))
    first = page.locator("#rows li").first
    expect(first).to_contain_text("HTTPRoute shop/web")
    expect(first.locator(".badge")).to_have_text("failing")
    expect(first).to_contain_text("Service shop/web does not exist")
    expect(page.locator("#health.failing")).to_contain_text("1 of 2 backends need attention")
    expect(page.locator("#issues")).to_contain_text("every request fails")
    assert server.metric("zonewise_route_failing", route="HTTPRoute/shop/web", cause="rule") == 1


def test_a_route_closed_by_a_policy_is_named_and_never_green(server, page):
    target = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "a-fine"}
    spec = {"targetRefs": [target], "authorization": {"defaultAction": "Deny"}}
    foreign = manifest("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "staff", spec=spec)
    server.write(*shop(0, 1, 3), foreign)
    first = page.locator("#rows li").first
    expect(first.locator(".badge")).to_have_text("closed")
    expect(first).to_contain_text("SecurityPolicy shop/staff restricts access")
    expect(page.locator("#priorities .badge")).to_have_text(["closed"] * 3)
    assert server.metric("zonewise_route_failing", cause="closed") == 1

    server.write("apiVersion: zonewise.dev/v1alpha1\nkind: CalloutPolicy\nspec: 1", file="cut.yaml")
    try:
        expect(page.locator("body")).to_contain_text("cut.yaml: until this file is mended")
    finally:
        (server.directory / "cut.yaml").unlink()


def test_the_headline_is_green_only_while_nothing_is_wrong(server, page):
    healthy = [*NODES, gateway(), *pods("web", 1, 1, 1)]
    server.write(*healthy, route("web", "web"))
    expect(page.locator("#health.preferred")).to_contain_text("none needs attention")
    server.write(*healthy, route("web", "web", backups=["deleted"]))
    expect(page.locator("#health.error")).to_contain_text("1 error below")
    expect(page).to_have_title("(!) zonewise")


def test_whatever_a_row_shows_finds_it(page):
    shown = row(page, "shop/checkout:80").locator("b, .badge, small").all_inner_texts()
    assert len(shown) == 4
    for words, names in {
        "on backup": ["checkout"],
        "shop/edge": ["gone", "checkout", "web", "a-fine"],
        "  WIDENED  web ": ["web"],
        "no route or proxy": ["a-idle"],
        " ".join(shown): ["checkout"],
        "4 ready zone-a": ["web"],
    }.items():
        page.get_by_label("Filter backends").fill(words)
        expect(page.locator("#rows b")).to_have_text([f"shop/{name}:80" for name in names])


def test_the_address_holds_the_backend_and_the_filter(browser, server, page):
    choose(page, "gone")
    page.get_by_label("Filter backends").fill("preferred edge")
    page.keyboard.press("Enter")
    expect(page.locator("#detail h2")).to_have_text("shop/a-fine:80")
    with visit(browser, server, page.url.removeprefix(f"{server.admin}/")) as copy:
        expect(copy.get_by_label("Filter backends")).to_have_value("preferred edge")
        expect(copy.locator("#rows b")).to_have_text(["shop/a-fine:80"])
        copy.get_by_label("Filter backends").fill("")
        expect(copy.locator("#rows b")).to_have_text(WORST_FIRST)
        expect(copy.locator("#detail h2")).to_have_text("shop/a-fine:80")


def test_focus_stays_on_its_row_when_the_list_reorders(server, page):
    row(page, "shop/web:80").get_by_role("link").focus()
    for counts, place in [((1, 1, 1), 3), ((0, 0, 0), 1)]:
        server.write(*shop(*counts))
        expect(page.locator("#rows b").nth(place)).to_have_text("shop/web:80")
        expect(row(page, "shop/web:80").get_by_role("link")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#detail h2")).to_have_text("shop/web:80")


def test_long_zone_names_are_readable_on_a_phone(browser, server):
    zones = [f"northamerica-northeast1-{letter}" for letter in "ab"]
    endpoints = [endpoint(f"127.1.0.{n + 1}", zone) for n, zone in enumerate(zones)]
    name = "a-service-with-a-name-that-is-as-long-as-kubernetes-would-allow"
    nodes = [node(zone, zone, "northamerica-northeast1") for zone in zones]
    server.write(
        *nodes, gateway(), service(name), endpoint_slice(name, endpoints), route(name, name)
    )
    with (
        Client(server.address, id=name, zone=zones[0]) as client,
        visit(browser, server, width=390) as page,
    ):
        client.fetch(EDS, ["shop/missing:80"])
        expect(page.locator(".box .name")).to_have_text(zones * 2)
        expect(page.locator("#proxies")).to_contain_text("shop/missing:80")
        assert cut_off(page) == []


def test_a_frozen_server_is_called_stale_wherever_one_has_scrolled(server, page):
    page.set_viewport_size({"width": 390, "height": 400})
    # The page's own clock is run forward, so that a busy machine does not count against it.
    page.clock.install()
    page.reload()
    expect(page.locator("#rows b")).to_have_text(WORST_FIRST)
    page.locator("#proxies").scroll_into_view_if_needed()
    page.clock.pause_at(time.time() + 5)
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.wait_for_timeout(200)  # for an answer that was on its way
        page.clock.run_for(5000)
        alert = page.get_by_role("alert")
        expect(alert).to_contain_text("Stale. The server does not answer. What follows is from")
        expect(alert).to_be_in_viewport()
        expect(page.locator("header")).not_to_be_in_viewport()
    finally:
        server.process.send_signal(signal.SIGCONT)
    page.clock.resume()
    expect(page.get_by_role("alert")).to_be_hidden()


def accept(client, kind, names=(), **details):
    client.send(kind, names)
    client.send(kind, nonce=client.receive().nonce, **details)


def test_proxies_in_trouble_come_first_with_the_cause(server, page):
    def client(id, zone="zone-a", **node):
        return Client(server.address, id=id, zone=zone, **node)

    with (
        client("a-well") as well,
        client("b-nowhere", zone="", node="node-x") as nowhere,
        client("c-typo", cluster="shop/egde") as typo,
        client("d-refusing") as refusing,
    ):
        accept(well, EDS, ["shop/web:80"])
        accept(nowhere, EDS, ["shop/web:80"])
        accept(typo, LDS)
        accept(refusing, LDS, error="cannot bind <b>:80")
        proxies = page.locator("#proxies tbody")
        expect(proxies.locator(".badge")).to_have_text(
            ["rejected", "no Gateway", "no zone", "in sync"]
        )
        expect(proxies.locator(".why")).to_have_text(
            [
                "It rejected its listeners, and keeps what it had: cannot bind <b>:80",
                "Gateway shop/egde does not exist, so it gets no listeners.",
                "Its Node node-x is not known, so it gets no zone preference.",
                "",
            ]
        )
        expect(page.locator("#fleet")).to_contain_text("3 of 4 proxies in trouble")
        page.locator("#fleet").get_by_role("button").click()
        expect(page.locator("#proxies")).to_be_focused()
        page.get_by_label("Filter proxies").fill("no gateway egde")
        expect(proxies.locator("th div")).to_have_text(["c-typo"])


def test_a_proxy_that_leaves_an_update_unanswered_is_stuck(server, page):
    with (
        Client(server.address, id="a-idle", zone="zone-a") as idle,
        Client(server.address, id="frozen", zone="zone-a") as frozen,
    ):
        accept(idle, EDS, ["shop/web:80"])
        frozen.fetch(EDS, ["shop/web:80"])
        expect(page.locator("#proxies .badge")).to_have_text(["in sync", "updating"])
        expect(page.locator("#proxies .badge")).to_have_text(["stuck", "in sync"])
        expect(page.locator("#proxies")).to_contain_text("not answered an update of its endpoints")
        assert server.metric("zonewise_proxies_stuck") == 1


def test_the_page_the_log_and_the_metrics_tell_of_a_drain(server, page):
    end = int(time.time()) + 3600
    spec = {"zone": "zone-b", "expiresAt": timestamp(end), "reason": "new switches"}
    drain = manifest("zonewise.dev/v1alpha1", "ZoneDrain", "works", None, spec=spec)
    told = f"zone-b is drained 100% by ZoneDrain works until {timestamp(end)}: new switches"
    server.write(*shop(1, 1, 1), drain)
    expect(page.locator("#notices")).to_contain_text(told)
    expect(row(page, "shop/web:80")).to_contain_text("drained in zone-b")
    expect(choose(page, "web").locator("#issues")).to_contain_text(told)
    expect(page.locator(".box.drained .name")).to_have_text(["zone-b"])
    assert server.log.count(told) == 1
    labels = {"zone": "zone-b", "by": "ZoneDrain works", "evidence": "new switches"}
    assert server.metric("zonewise_zone_drain_ratio", mode="enforced", **labels) == 1
    assert server.metric("zonewise_zone_drain_end_timestamp_seconds", **labels) == end

    server.write(*shop(1, 1, 1))
    expect(row(page, "shop/web:80").locator(".badge")).to_have_text("preferred")
    eventually(lambda: "zone-b is no longer drained by ZoneDrain works" in server.log)
    assert not server.metric("zonewise_zone_drain_ratio")


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"zone": "zone-bb"}, "It moves nothing, as no backend has a ready endpoint in that zone"),
        ({"zone": "zone-b", "namespaces": ["lab"]}, "It moves nothing, as no backend of lab has"),
        ({"zone": "zone-b"}, "the traffic of 1 backend, and cannot move that of shop/web:80."),
    ],
)
def test_a_drain_says_what_it_really_moves(server, page, spec, told):
    spec |= {"expiresAt": timestamp(time.time() + 3600)}
    server.write(
        *shop(0, 1, 0), manifest("zonewise.dev/v1alpha1", "ZoneDrain", "x", None, spec=spec)
    )
    expect(page.locator("#notices")).to_contain_text(told)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_badge_has_a_contrast_of_4_5(page, scheme):
    page.emulate_media(color_scheme=scheme)
    states = ["preferred", "widened", "slow", "on-backup", "drained", "failing", "unmeasured"]
    assert min(page.evaluate(CONTRASTS, states)) >= 4.5


def test_markup_in_names_stays_text(browser, tmp_path):
    objects = [service("web"), endpoint_slice("web", [endpoint("127.1.0.1", MARKUP)])]
    with (
        Server(tmp_path, *objects, service(MARKUP)) as server,
        Client(server.address, id=MARKUP, zone=f"<script>{MARKUP}") as client,
        visit(browser, server) as page,
    ):
        client.fetch(EDS, ["shop/web:80"])
        server.write("{", file=f"{MARKUP}.yaml")
        expect(page.locator("#notices")).to_contain_text(MARKUP)
        expect(page.locator("#issues b")).to_have_text(f"In <script>{MARKUP}:")
        expect(page.locator(".box .name").last).to_have_text(f"<script>{MARKUP}")
        expect(page.locator("#priorities")).to_contain_text(f"1 in {MARKUP}")
        expect(page.locator("#proxies th div")).to_have_text(MARKUP)

        page.get_by_label("Filter backends").fill(MARKUP + "?")
        expect(page.locator("#rows")).to_have_text("Nothing matches the filter.")
        page.goto(f"{server.admin}/#name={MARKUP}")
        expect(page.locator("#detail")).to_have_text("This backend does not exist now.")
        assert page.locator("img").count() == page.locator("script").count() == 1
        assert "default-src 'none'" in fetch(server, "/")[1]["Content-Security-Policy"]

        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")


def test_of_a_thousand_backends_the_page_loads_the_first_few(browser, tmp_path):
    many = [each for n in range(1000) for each in pods(f"s{n}", int(n != 777), 1, 1)]
    with (
        Server(tmp_path, *NODES, *many) as server,
        visit(browser, server, color_scheme="dark") as page,
    ):
        expect(page.locator("#summary")).to_contain_text("1 of 1,000 backends need attention")
        expect(page.locator("#rows b").first).to_have_text("shop/s777:80")
        expect(page.locator("#rows li")).to_have_count(50)
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")

        page.get_by_role("button", name="Show more (950 left)").click()
        expect(page.locator("#rows li")).to_have_count(200)
        page.get_by_label("Filter backends").fill("S999")
        expect(page.locator("#rows b")).to_have_text(["shop/s999:80"])

        page.get_by_label("Filter backends").fill("shop/s77")
        page.get_by_label("Filter backends").press("Enter")
        expect(page.locator("#detail h2")).to_have_text("shop/s77:80")
        eventually(lambda: page.evaluate("history.state.following") is False)
        page.go_back()
        assert page.url.startswith(server.admin)
        expect(page.locator("#rows b").first).to_be_visible()
