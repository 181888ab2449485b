"""What ordinary clients send, and each setting of ClientPolicy, through one real Envoy."""

import json
import socket
import ssl
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest
import trustme

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import filter_, http, http_route, https, rule, tls_secret
from tests.support.objects import gateway, route
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.stage import client_policy, service_of
from tests.support.traffic import send

BALANCER = "127.99.0.1"  # the source address of a trusted proxy
POLICIES = {
    "plain": {},
    "proxied": {"proxyProtocol": "Required"},
    "either": {"proxyProtocol": "Optional"},
    "hops": {"forwardedFor": {"trustedHops": 1}},
    "ranges": {"forwardedFor": {"trustedRanges": ["127.99.0.0/24", "192.0.2.0/24"]}},
    "anyone": {"forwardedFor": {"trustedRanges": ["0.0.0.0/0", "127.99.0.0/16", "::/0"]}},
    "both": {"forwardedFor": {"trustedRanges": [BALANCER], "trustedHops": 2}},
    "lenient": {
        "headers": {"withUnderscores": "Allow", "maxCount": 200, "maxKiB": 96},
        "path": {"escapedSlashes": "Keep", "mergeSlashes": False},
        "bufferKiB": 64,
        "allowCustomMethods": True,
    },
    "strict": {
        "headers": {"withUnderscores": "Drop", "maxKiB": 1},
        "path": {"escapedSlashes": "Reject"},
        "timeouts": {"connectionIdle": "500ms", "streamIdle": "500ms"},
    },
    "text": {"accessLog": {"format": "Text"}},
    "json": {"accessLog": {"format": "JSON"}},
    "tls-new": {"tls": {"minVersion": "TLSv1.3"}},
    "tls-old": {"tls": {"minVersion": "TLSv1.0", "maxVersion": "TLSv1.2"}},
    "tls-proxied": {
        "proxyProtocol": "Required",
        "forwardedFor": {"trustedRanges": ["192.0.2.0/24"]},
    },
}
PORTS = {name: 10100 + number for number, name in enumerate(POLICIES)}
# What Envoy takes for the client's address.
SHOW_CLIENT = "x-envoy-external-address"
OF_A_PROXY = [
    *(f"x-forwarded-{what}" for what in ("host", "port", "prefix", "user", "ssl")),
    *("forwarded", "x-real-ip", "true-client-ip", "x-original-url"),
]
OF_ENVOY = [
    *(f"x-envoy-{what}" for what in ("original-path", "original-dst-host", "attempt-count", "new")),
    *("x-envoy-internal", "x-request-id", "x-forwarded-client-cert"),
]


@pytest.fixture(scope="module")
def edge(tmp_path_factory):
    authority = trustme.CA()
    with Pods() as pods:
        web, gone, dr = pods.add("web", "zone-a"), pods.add("gone"), pods.add("dr", "zone-b")
        gone.kill()
        failing = route("failing", "gone", backups=["dr"], hostnames=["failing.test"])
        objects = [
            gateway(listeners=[(https if "tls" in n else http)(n, p) for n, p in PORTS.items()]),
            tls_secret(authority.issue_cert("shop.test")),
            *(client_policy(name, name, **spec) for name, spec in POLICIES.items()),
            http_route(
                "web",
                rule("web"),
                rule("web", path="/patient", timeouts={"request": "20m"}),
                rule(
                    "web",
                    path="/ages",
                    timeouts={"backendRequest": "99999h"},
                    retry={"attempts": 32},
                ),
                rule("web", path="/endless", timeouts={"request": "0s"}),
                rule(path="/away", filters=[filter_("RequestRedirect", scheme="https")]),
            ),
            http_route("named", rule("dr"), hostnames=["named.test"]),
            failing,
            *service_of("web", [web]),
            *service_of("gone", [gone]),
            *service_of("dr", [dr]),
        ]
        with (
            Server(tmp_path_factory.mktemp("clients"), *objects) as server,
            Envoy(
                server.address,
                gateway="shop/edge",
                zone="zone-a",
                flags=["--file-flush-interval-msec", "20"],
            ) as envoy,
        ):
            assert not envoy.rejections(), envoy.log()[-3000:]
            yield SimpleNamespace(envoy=envoy, web=web, authority=authority)


def connect(edge, listener, source=None):
    where = (edge.envoy.address, PORTS[listener])
    return socket.create_connection(where, 30, (source or own_address(), 0))


def exchange(connection, *lines):
    """The status, or 0 if the connection is closed."""
    with connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        response = HTTPResponse(connection)
        try:
            response.begin()
        except ConnectionError:
            return 0
        return response.status


def get(edge, listener, path="/", **options):
    return send(edge.envoy.url(PORTS[listener], path), **options)


def logged(edge, mark):
    return eventually(lambda: [line for line in edge.envoy.log().splitlines() if mark in line])[0]


@pytest.mark.parametrize(
    "lines",
    [
        ["GET / HTTP/1.0", "Host: shop.test"],
        ["OPTIONS / HTTP/1.0"],
        ["GET http://shop.test/ HTTP/1.1", "Host: shop.test"],
        *(
            ["GET / HTTP/1.1", "Host: a", "Connection: Upgrade", f"Upgrade: {offer}"]
            for offer in ("TLS/1.2", "TLS/1.3, TLS/1.2", "h2c", "HTTP/2.0", "whatever")
        ),
    ],
    ids=lambda lines: lines[-1],
)
def test_a_harmless_request_is_served_by_default(edge, lines):
    assert exchange(connect(edge, "plain"), *lines) == 200
    assert "upgrade" not in edge.web.seen[-1].headers


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (["POST / HTTP/1.1", "Content-Length: 0", "Expect: 100-continue"], 200),
        (["POST / HTTP/1.1", "Content-Length: 1", "Transfer-Encoding: chunked"], 400),
        (["GET /a#b HTTP/1.1"], 400),
        (["GET /é HTTP/1.1"], 400),
    ],
)
def test_the_other_requests_that_the_manual_lists(edge, lines, status):
    assert exchange(connect(edge, "plain"), *lines, "Host: a") == status


def test_a_method_that_envoy_does_not_know_is_routed_only_if_allowed(edge):
    assert exchange(connect(edge, "plain"), "BAN /away HTTP/1.1", "Host: a") == 400
    assert exchange(connect(edge, "lenient"), "BAN /away HTTP/1.1", "Host: a") == 302
    for known in ("PURGE", "PROPFIND"):
        assert exchange(connect(edge, "plain"), f"{known} /away HTTP/1.1", "Host: a") == 302


def test_a_host_with_a_final_dot_is_the_same_host(edge):
    assert get(edge, "plain", headers={"Host": "named.test.:8080"}).pod == "dr"


def test_proxy_protocol_gives_the_clients_address(edge):
    header = "PROXY TCP4 192.0.2.7 192.0.2.8 5000 80"
    for listener in ("proxied", "either"):
        assert exchange(connect(edge, listener), header, "GET / HTTP/1.1", "Host: a") == 200
        assert edge.web.seen[-1].headers["x-forwarded-for"] == "192.0.2.7"
    assert exchange(connect(edge, "proxied"), "GET / HTTP/1.1", "Host: a") == 0
    assert exchange(connect(edge, "either"), "GET / HTTP/1.1", "Host: a") == 200
    assert exchange(connect(edge, "plain"), header, "GET / HTTP/1.1", "Host: a") == 400


def test_proxy_protocol_comes_before_tls(edge):
    connection = connect(edge, "tls-proxied")
    addresses = socket.inet_aton("192.0.2.7") * 2 + bytes(4)
    connection.sendall(b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + addresses)
    context = ssl.create_default_context()
    edge.authority.configure_trust(context)
    secured = context.wrap_socket(connection, server_hostname="shop.test")
    assert exchange(secured, "GET / HTTP/1.1", "Host: a", "X-Forwarded-For: 198.51.100.1") == 200
    assert edge.web.seen[-1].headers["x-forwarded-for"] == "198.51.100.1,192.0.2.7"


@pytest.mark.parametrize(
    ("listener", "source", "client"),
    [
        ("plain", BALANCER, None),
        ("hops", BALANCER, "192.0.2.9"),
        ("ranges", BALANCER, "198.51.100.2"),
        ("ranges", "127.98.0.1", None),
        ("anyone", "127.98.0.1", "198.51.100.1"),
        ("both", BALANCER, "198.51.100.2"),
        ("both", "127.98.0.1", None),
    ],
)
def test_forwarded_headers_are_believed_only_of_trusted_proxies(edge, listener, source, client):
    claims = {
        "X-Forwarded-For": "198.51.100.1, 198.51.100.2, 192.0.2.9",
        "X-Forwarded-Proto": "https",
        "X-Envoy-External-Address": "203.0.113.1",
        **dict.fromkeys(OF_A_PROXY + OF_ENVOY, "claimed"),
        "X-Envoy-Upstream-Rq-Timeout-Ms": "9999",
    }
    assert get(edge, listener, headers=claims, source=source).ok
    seen = edge.web.seen[-1].headers
    assert seen["x-forwarded-proto"] == ("https" if client else "http")
    before = f"{claims['X-Forwarded-For']}," if client else ""
    assert seen.getall("x-forwarded-for") == [before + source]
    assert seen.get(SHOW_CLIENT) == (client or source)
    passed = {name.lower() for name, value in seen.items() if "claimed" in value}
    assert passed == set(OF_A_PROXY if client else ())
    assert seen.get("x-envoy-expected-rq-timeout-ms") != "9999"


def test_underscores_do_not_bring_a_forwarded_header_in(edge):
    claims = dict.fromkeys(["X_Forwarded_For", "x-real_ip", "x_envoy_internal", "x_own"], "claimed")
    assert get(edge, "lenient", headers=claims).ok
    assert [name for name, value in edge.web.seen[-1].headers.items() if value == "claimed"] == [
        "x_own"
    ]


def test_a_trusted_proxy_that_forwards_nobody_is_the_client(edge):
    assert get(edge, "ranges", source=BALANCER).ok
    assert edge.web.seen[-1].headers[SHOW_CLIENT] == BALANCER


def test_underscores_in_header_names(edge):
    assert get(edge, "plain", headers={"user_id": "1"}).status == 400
    for listener, arrives in (("lenient", True), ("strict", False)):
        assert get(edge, listener, headers={"user_id": "1"}).ok
        assert ("user_id" in edge.web.seen[-1].headers) == arrives


def test_slashes(edge):
    assert get(edge, "plain", "/a%2Fb").headers["location"] == "/a/b"
    assert get(edge, "strict", "/a%2Fb").status == 400
    assert get(edge, "lenient", "/a%2Fb//c").ok
    assert edge.web.seen[-1].path == "/a%2Fb//c"


@pytest.mark.parametrize(
    "headers", [{"x-large": "x" * 70_000}, {f"x-{n}": "x" for n in range(150)}], ids=len
)
def test_header_limits(edge, headers):
    assert get(edge, "plain", "/away", headers=headers).status in (400, 431)
    assert get(edge, "lenient", "/away", headers=headers).status == 302


def test_an_idle_connection_is_closed(edge):
    with connect(edge, "strict") as connection:
        assert connection.recv(1) == b""


@pytest.mark.parametrize(("path", "status"), [("/", 504), ("/patient", 200), ("/endless", 200)])
def test_a_rules_own_timeout_outlasts_the_idle_limit(edge, path, status):
    edge.web.stall(1 if status == 200 else 10)
    assert get(edge, "strict", path).status == status


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize(
    ("listener", "accepted"), [("tls-new", {"TLSv1_3"}), ("tls-old", {"TLSv1", "TLSv1_2"})]
)
def test_tls_versions(edge, listener, accepted):
    def shakes_hands(version):
        context = ssl.create_default_context()
        edge.authority.configure_trust(context)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
        try:
            context.wrap_socket(connect(edge, listener), server_hostname="shop.test").close()
        except ssl.SSLError:
            return False
        return True

    assert set(filter(shakes_hands, ("TLSv1", "TLSv1_2", "TLSv1_3"))) == accepted


def test_a_json_line_says_where_a_request_went_and_why(edge):
    headers = {"Host": "failing.test", "User-Agent": '"}, %DURATION%'}
    assert get(edge, "json", "/why?token=secret", headers=headers).pod == "dr"
    line = json.loads(logged(edge, "/why"))
    expected = {"backend": "shop/dr:80", "zone": "zone-b", "tier": "backup-1", "priority": "1"}
    expected |= {"path": "/why", "status": 200, "user_agent": headers["User-Agent"]}
    assert {key: line[key] for key in expected} == expected
    assert line["attempts"] > 1


def test_a_text_line_has_the_same_and_other_listeners_log_nothing(edge):
    assert get(edge, "plain", "/unlogged").ok
    assert get(edge, "text", "/as-text", source="127.98.0.2").ok
    line = dict(field.split("=", 1) for field in logged(edge, "/as-text").split(" "))
    expected = {"backend": "shop/web:80", "zone": "zone-a", "tier": "primary", "attempts": "1"}
    assert line.items() >= (expected | {"client": "127.98.0.2"}).items()
    assert "/unlogged" not in edge.envoy.log()
