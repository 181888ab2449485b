"""Matches, filters, timeouts and edge settings, by requests through one real Envoy."""

import socket
from types import SimpleNamespace

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import (
    PORT,
    backend,
    backup,
    filter_,
    http,
    http_route,
    rule,
    set_header,
)
from tests.support.objects import backend_ref, gateway
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import count_answers, send, wait_for_answer

PERCENTS = ["100%", "%REQ(cookie)%", "%%", "%NO_SUCH_COMMAND%", '%UPSTREAM_METADATA(["a", "b"])%']
PERCENTS += ["%PER_REQUEST_STATE(a)%", "%DYNAMIC_METADATA([a)%", "é", ""]
UUID = "-".join(f"[0-9a-fA-F]{{{n}}}" for n in (8, 4, 4, 4, 12))
ISOLATED_PORT = 10081


def regex(value):
    return {"type": "RegularExpression", "value": value}


def on(host, *rules):
    return http_route(host, *rules, hostnames=[f"{host}.test"])


def prefix(value):
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": value}


def full(value):
    return {"type": "ReplaceFullPath", "replaceFullPath": value}


def mirror(name, **share):
    return filter_("RequestMirror", backendRef=backend_ref(name), **share)


def redirect(path, /, **fields):
    return rule(path=path, filters=[filter_("RequestRedirect", **fields)])


ROUTES = [
    on(
        "match",
        rule("a"),
        rule("b", path="/api/"),
        rule("c", match={"path": {"type": "Exact", "value": "/api"}}),
        rule("c", path="/api", match={"headers": [{"name": "X-Tier", "value": "gold"}]}),
        rule("a", path="/api", match={"method": "POST"}),
        rule("a", path="/api", match={"queryParams": [{"name": "v", **regex("[0-9]+")}]}),
        rule("c", match={"path": regex(f"/users/{UUID}/files/{UUID}")}),
    ),
    http_route("wild", rule("b"), hostnames=["*.wild.test"]),
    http_route("narrow", rule("c", path="/own"), hostnames=["x.wild.test"]),
    http_route("isolated", rule("a"), parentRefs=[{"name": "edge", "sectionName": "open"}]),
    on("weights", rule(backend_ref("a", weight=3), "b", backend_ref("c", weight=0))),
    on("half-missing", rule("a", "missing")),
    on(
        "per-backend",
        rule(
            backend_ref("a", weight=3, filters=[filter_("URLRewrite", path=full("/for-a"))]),
            backend_ref("b", filters=[set_header("x-who", "b"), mirror("c", percent=50)]),
            filters=[set_header("x-who", "rule")],
        ),
    ),
    on(
        "headers",
        rule(
            "a",
            filters=[
                filter_(
                    "RequestHeaderModifier",
                    set=[{"name": f"x-{i}", "value": value} for i, value in enumerate(PERCENTS)],
                    add=[{"name": "X-Add", "value": "two"}],
                    remove=["X-Secret"],
                ),
                filter_("ResponseHeaderModifier", set=[{"name": "x-load", "value": "50%"}]),
            ],
        ),
    ),
    on(
        "rewrite",
        rule("a", filters=[filter_("URLRewrite", path=prefix("/base"))]),
        rule("a", path="/strip.me", filters=[filter_("URLRewrite", path=prefix("/"))]),
        rule("a", path="/swap", filters=[filter_("URLRewrite", path=prefix("/new/"))]),
        rule(
            "a", path="/full", filters=[filter_("URLRewrite", path=full("/a%20b"), hostname="in")]
        ),
    ),
    on(
        "redirect",
        redirect("/secure", scheme="https", hostname="shop.test", statusCode=301),
        redirect("/host", hostname="shop.test"),
        redirect("/scheme", scheme="https"),
        redirect("/strip", path=prefix("/"), port=8443, statusCode=308),
        redirect("/full", path=full("/a%20b")),
    ),
    on("mirror", rule("a", filters=[mirror("c"), mirror("missing")])),
    on(
        "cors",
        rule("a", filters=[filter_("CORS", allowOrigins=["https://*.shop.test"], maxAge=60)]),
    ),
    on(
        "limits",
        rule("a", path="/request", timeouts={"request": "200ms"}),
        rule("a", path="/backend", timeouts={"backendRequest": "200ms"}),
        rule("a", path="/retry", retry={"codes": [502], "attempts": 2, "backoff": "1ms"}),
        rule("a", path="/slow", retry={"attempts": 1}, timeouts={"backendRequest": "2s"}),
    ),
    on(
        "dead",
        rule("dead", "dead-too", backup("b"), path="/weighted"),
        rule("dead", backup("b"), path="/retry", retry={"codes": [502], "attempts": 1}),
        rule(backend_ref("dead", filters=[set_header("x-who", "dead")]), backup("b"), path="/edit"),
        rule("gone", backup("b"), path="/missing"),
        rule("dead-again", backup("b"), path="/upload"),
    ),
    on(
        "bad",
        rule("a"),
        rule("b", match={"path": regex("/(unclosed")}),
        rule("b", match={"path": regex("/(?=ahead)")}),
        rule("b", match={"path": regex("/(.{1,999}){1,999}")}),
        rule("b", match={"headers": [{"name": "no\nname", "value": "x"}]}),
        rule("b", path="/query?x"),
        rule("b", path="/newline", filters=[set_header("x", "a\r\nb: c")]),
        rule("b", path="/host", filters=[set_header("Host", "x")]),
        rule("b", path="/pseudo", filters=[set_header(":path", "/")]),
        rule("b", path="/sticky", sessionPersistence={"sessionName": "a;b"}),
        rule("b", path="/auth", filters=[filter_("ExtensionRef", kind="Auth", name="x")]),
    ),
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Pods() as pods:
        live = {name: pods.add(name) for name in "abc"}
        dead = {name: pods.add(name) for name in ("dead", "dead-too", "dead-again")}
        pods.kill(*dead.values())
        listeners = [
            http(),
            http("open", ISOLATED_PORT),
            http("closed", ISOLATED_PORT, hostname="*.closed.example"),
        ]
        objects = [
            gateway(listeners=listeners),
            *(each for name, pod in (live | dead).items() for each in backend(name, pod)),
            *ROUTES,
        ]
        with (
            Server(tmp_path_factory.mktemp("requests"), *objects) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            wait_for_answer(envoy.url(PORT), headers={"Host": "match.test"})
            yield SimpleNamespace(envoy=envoy, **live)


@pytest.fixture
def edge(running):
    def ask(host, path="/", count=None, headers=None, **options):
        url = f"http://{running.envoy.address}:{PORT}{path}"
        options["headers"] = {"Host": host if "." in host else f"{host}.test", **(headers or {})}
        return count_answers(url, count, **options) if count else send(url, **options)

    for pod in (running.a, running.b, running.c):
        pod.seen.clear()
        pod.recover()
    return SimpleNamespace(ask=ask, **vars(running))


@pytest.mark.parametrize(
    ("path", "options", "pod"),
    [
        ("/", {}, "a"),
        ("/apis", {}, "a"),
        ("/api/x", {}, "b"),
        ("/api", {"method": "POST"}, "c"),
        ("/api/x", {"headers": {"x-tier": "gold"}}, "c"),
        ("/api/x", {"headers": {"x-tier": "gold"}, "method": "POST"}, "a"),
        ("/api/x?v=12", {}, "a"),
        ("/api/x?v=1x", {}, "b"),
        ("/api/x?v=12", {"headers": {"x-tier": "gold"}}, "c"),
        ("/users/{0}/files/{0}".format("123e4567-e89b-12d3-a456-426614174000"), {}, "c"),
        ("/x/..//api/./y", {}, "b"),
    ],
)
def test_the_most_specific_match_wins(edge, path, options, pod):
    assert edge.ask("match", path, **options).pod == pod


def test_a_hostname_falls_back_to_the_wildcard_over_it(edge):
    assert edge.ask("x.wild.test", "/own").pod == "c"
    assert edge.ask("X.Wild.Test:1234", "/own").pod == "c"
    assert edge.ask("x.wild.test", "/other").pod == "b"
    assert edge.ask("y.x.wild.test", "/own").pod == "b"
    assert edge.ask("wild.test").status == 404


def test_a_listener_keeps_its_hostnames_from_the_routes_of_a_wider_one(edge):
    url = edge.envoy.url(ISOLATED_PORT)
    assert send(url, headers={"Host": "x.open.example"}).pod == "a"
    assert send(url, headers={"Host": "x.closed.example"}).status == 404


def test_weights_split_the_requests(edge):
    seen = edge.ask("weights", count=400)
    assert seen.keys() == {"a", "b"}
    assert 250 < seen["a"] < 350


def test_a_missing_backend_fails_only_its_own_share(edge):
    seen = edge.ask("half-missing", count=200)
    assert seen.keys() == {"a", "failed 500"}
    assert 60 < seen["a"] < 140


def test_filters_on_a_backend_apply_to_its_share_alone(edge):
    seen = edge.ask("per-backend", "/x", count=600)
    assert 390 < seen["a"] < 510
    assert {(r.path, r.headers["x-who"]) for r in edge.a.seen} == {("/for-a", "rule")}
    assert {(r.path, r.headers["x-who"]) for r in edge.b.seen} == {("/x", "b")}
    eventually(lambda: len(edge.c.seen) > 0.25 * seen["b"])
    assert len(edge.c.seen) < 0.75 * seen["b"]


def test_headers_are_edited_and_a_percent_sign_stays_text(edge):
    answer = edge.ask("headers", headers={"x-0": "old", "x-add": "one", "x-secret": "s"})
    headers = edge.a.seen[-1].headers
    assert [value for i in range(len(PERCENTS)) for value in headers.getall(f"x-{i}")] == PERCENTS
    assert ",".join(headers.getall("x-add")) == "one,two"
    assert "x-secret" not in headers
    assert answer.headers["x-load"] == "50%"


@pytest.mark.parametrize(
    ("path", "rewritten"),
    [
        ("/x?q=1", "/base/x?q=1"),
        ("/strip.me", "/"),
        ("/strip.me/", "/"),
        ("/strip.me/x?q=1", "/x?q=1"),
        ("/swap", "/new"),
        ("/swap/x", "/new/x"),
        ("/full/x?q=1", "/a%20b?q=1"),
    ],
)
def test_paths_are_rewritten(edge, path, rewritten):
    edge.ask("rewrite", path)
    host = "in" if path.startswith("/full") else "rewrite.test"
    assert (edge.a.seen[-1].path, edge.a.seen[-1].headers["host"]) == (rewritten, host)


@pytest.mark.parametrize(
    ("path", "status", "location"),
    [
        ("/secure?q=1", 301, "https://shop.test/secure?q=1"),
        ("/host", 302, f"http://shop.test:{PORT}/host"),
        ("/scheme", 302, "https://redirect.test/scheme"),
        ("/strip/x", 308, "http://redirect.test:8443/x"),
        ("/full/x?q=1", 302, f"http://redirect.test:{PORT}/a%20b?q=1"),
    ],
)
def test_redirects_name_the_right_port(edge, path, status, location):
    answer = edge.ask(f"redirect.test:{PORT}", path)
    assert (answer.status, answer.headers["location"]) == (status, location)


def test_a_mirror_gets_a_copy_and_a_missing_one_does_no_harm(edge):
    assert edge.ask("mirror", "/copy", method="POST", body=b"order").pod == "a"
    copy = eventually(lambda: [seen for seen in list(edge.c.seen) if seen.path == "/copy"])[0]
    assert (copy.body, copy.headers["host"]) == (b"order", "mirror.test")


def test_preflights_are_answered_for_allowed_origins_only(edge):
    def preflight(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "GET"}
        return edge.ask("cors", method="OPTIONS", headers=headers).headers

    assert preflight("https://a.b.shop.test")["access-control-max-age"] == "60"
    assert "access-control-allow-origin" not in preflight("https://a.shop.test.example")
    assert "access-control-allow-origin" not in preflight("https://ashop.test")
    assert not edge.a.seen


@pytest.mark.parametrize("path", ["/request", "/backend"])
def test_a_timeout_ends_a_request(edge, path):
    edge.a.stall(10, times=None)
    assert edge.ask("limits", path).status == 504


def test_a_rule_retries_its_own_codes_as_often_as_it_says(edge):
    for status, times, outcome, tries in [(502, 2, 200, 3), (502, 3, 502, 3), (500, 1, 500, 1)]:
        edge.a.seen.clear()
        edge.a.fail(status, times)
        assert (edge.ask("limits", "/retry").status, len(edge.a.seen)) == (outcome, tries)


def test_a_try_that_times_out_is_retried(edge):
    edge.a.stall(10, times=1)
    assert edge.ask("limits", "/slow").ok
    assert len(edge.a.seen) == 2


@pytest.mark.parametrize("path", ["/weighted", "/retry", "/edit", "/missing"])
def test_a_backup_takes_over_from_a_dead_primary_with_no_failure(edge, path):
    assert edge.ask("dead", path, count=20) == {"b": 20}
    assert {seen.headers.get("x-who") for seen in edge.b.seen} == {
        "dead" if path == "/edit" else None
    }


def test_a_large_upload_fails_over_too(edge):
    assert edge.ask("dead", "/upload", method="POST", body=bytes(500_000)).pod == "b"
    assert len(edge.b.seen[-1].body) == 500_000


def test_bad_rules_spare_the_rest_and_never_serve_without_their_filters(edge):
    assert not edge.envoy.rejections()
    assert edge.ask("bad").pod == "a"
    for path in ("/newline", "/host", "/pseudo", "/sticky", "/auth"):
        assert edge.ask("bad", path).status == 500


def test_the_edge_does_not_trust_its_clients(edge):
    forged = {"X-Forwarded-For": "192.0.2.1", "x-envoy-retry-on": "5xx"}
    assert edge.ask("match", headers=forged, source="127.0.0.9").ok
    headers = edge.a.seen[-1].headers
    assert headers["x-forwarded-for"] == "127.0.0.9"
    assert "x-envoy-retry-on" not in headers
    assert edge.ask("match", headers={"x_forwarded_for": "x"}).status == 400
    assert edge.ask("match", headers={"x-big": "x" * 62_000}).status == 431
    assert edge.ask("match", "/x%2F..%2Fapi/y").headers["location"] == "/api/y"


def test_a_websocket_upgrade_reaches_the_backend(edge):
    with socket.create_connection((edge.envoy.address, PORT), timeout=30) as connection:
        connection.sendall(
            b"GET / HTTP/1.1\r\nHost: match.test\r\n"
            b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        eventually(lambda: edge.a.seen)
    assert edge.a.seen[-1].headers["upgrade"] == "websocket"
