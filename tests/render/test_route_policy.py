"""RoutePolicy, by requests through real Envoys on both variants of the protocol."""

import gzip
import socket
import ssl
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from types import SimpleNamespace

import pytest
import trustme
from aiohttp import ClientSession, web

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import backend, http, http_route, rule
from tests.support.guards import foreign, target
from tests.support.objects import backend_ref, gateway
from tests.support.pods import FaultyPod, Pods
from tests.support.route_policies import allowing, route_policy
from tests.support.server import Server, eventually
from tests.support.sockets import TcpPod, UdpPod, l4_route, listener, who_accepts
from tests.support.stage import PORT, client_policy
from tests.support.traffic import send, wait_for_answer

OFFICE, GUEST, INTRUDER, OUTSIDE = "127.77.1.1", "127.77.2.1", "127.77.1.7", "127.78.0.1"
BEHIND_BALANCER, TCP, TLS, UDP = 10081, 11001, 11002, 11003
EDGE = gateway(
    listeners=[
        http(),
        http("staff", hostname="staff.test"),
        http("balanced", BEHIND_BALANCER),
        listener("TCP", TCP, "db"),
        listener("TLS", TLS, "sni", tls={"mode": "Passthrough"}),
        listener("UDP", UDP, "dns"),
    ]
)
TRUSTING = client_policy(listener="balanced", forwardedFor={"trustedRanges": [OUTSIDE]})
TEXT = "a line that says nothing new\n" * 200


class TextPod(FaultyPod):
    """Answers /text with the type that X-Type names, and echoes on /socket."""

    received = 0  # bytes of uploads, as they arrive

    async def answer(self, request):
        if request.path == "/text":
            headers = {"content-type": request.headers["x-type"], "etag": '"1"'}
            return web.Response(body=TEXT.encode(), headers=headers)
        if request.path == "/upload":
            async for chunk in request.content.iter_any():
                self.received += len(chunk)
            return web.Response()
        if request.path == "/socket":
            echo = web.WebSocketResponse()
            await echo.prepare(request)
            async for message in echo:
                await echo.send_bytes(message.data)
            return echo
        return await super().answer(request)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        pod = TextPod(stack.enter_context(Pods()), "web", "zone-a", own_address(), 8080)
        server = Server(tmp_path_factory.mktemp("route-policy"), EDGE, TRUSTING)
        server.write(http_route("web", rule("web")), *backend("web", pod), file="web.yaml")
        stack.enter_context(server)
        envoys = [
            stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a", sotw=x))
            for x in (False, True)
        ]
        marks = count()

        def serve(*objects):
            """Returns once both proxies have them. The mark has no backend, so it answers 500."""
            path = f"/mark{next(marks)}"
            mark = http_route("mark", rule(path=path))
            server.write(EDGE, TRUSTING, mark, *objects)
            for envoy in envoys:
                for port in (PORT, BEHIND_BALANCER):
                    url = envoy.url(port, path)
                    wait_for_answer(url, lambda answer: answer.status == 500, source=OFFICE)

        yield SimpleNamespace(serve=serve, envoys=envoys, envoy=envoys[0], pod=pod)
        assert not any(envoy.rejections() for envoy in envoys), envoys[0].log()[-3000:]


def admitted(envoy, path, port=PORT, **options):
    clients = (OFFICE, GUEST, INTRUDER, OUTSIDE)
    statuses = {x: send(envoy.url(port, path), source=x, **options).status for x in clients}
    assert set(statuses.values()) <= {200, 403}
    return {client for client, status in statuses.items() if status == 200}


def test_source_ranges_add_up_from_the_gateway_to_the_rule(site):
    site.serve(
        http_route("admin", rule("web", path="/admin"), rule("web", path="/keys", name="keys")),
        route_policy("Gateway/edge", sources={"allow": ["127.77.0.0/16"], "deny": [INTRUDER]}),
        allowing("Gateway/edge/staff", "127.77.1.0/24", OUTSIDE),
        allowing("HTTPRoute/admin", "0.0.0.0/0"),
        allowing("HTTPRoute/admin/keys", GUEST, INTRUDER),
    )
    for envoy in site.envoys:
        assert admitted(envoy, "/") == admitted(envoy, "/admin") == {OFFICE, GUEST}
        assert admitted(envoy, "/keys") == {GUEST}
        assert admitted(envoy, "/", headers={"host": "staff.test"}) == {OFFICE}
        assert admitted(envoy, "/keys", headers={"host": "staff.test"}) == set()


def test_only_a_trusted_load_balancer_can_name_the_client(site):
    ranges = {"allow": ["127.77.1.0/24", "2001:db8::/32"], "deny": [INTRUDER]}
    site.serve(route_policy("HTTPRoute/web", sources=ranges))

    def naming(client, port):
        return admitted(site.envoy, "/", port, headers={"x-forwarded-for": client})

    assert naming(OFFICE, PORT) == {OFFICE}
    for client in (OFFICE, f"::ffff:{OFFICE}", "2001:db8::1"):
        assert naming(client, BEHIND_BALANCER) == {OFFICE, OUTSIDE}
    for client in (INTRUDER, f"::ffff:{INTRUDER}", f"{OFFICE}, {GUEST}"):
        assert naming(client, BEHIND_BALANCER) == {OFFICE}


def test_a_foreign_allow_list_stays_closed_until_ours_is_as_narrow(site):
    rules = [{"action": "Allow", "principal": {"clientCIDRs": ["127.77.1.0/24"]}}]
    admin = http_route("admin", rule("web", path="/admin"))
    aim = [target("HTTPRoute", "admin")]
    theirs = foreign("SecurityPolicy", targetRefs=aim, authorization={"rules": rules})
    site.serve(admin, theirs, allowing("HTTPRoute/admin", "127.77.0.0/16"))
    assert admitted(site.envoy, "/admin") == set()
    site.serve(admin, theirs, allowing("HTTPRoute/admin", "127.77.1.0/24"))
    assert admitted(site.envoy, "/admin") == {OFFICE, INTRUDER}


def answers_datagram(address, source):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.bind((source, 0))
        client.settimeout(0.3)
        client.sendto(b"?", (address, UDP))
        try:
            return bool(client.recv(100))
        except TimeoutError:
            return False


def test_source_ranges_guard_tcp_tls_and_udp(site):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    with (
        TcpPod("db") as db,
        TcpPod("vault", certificate=authority.issue_cert("vault.test")) as vault,
        UdpPod("dns") as dns,
    ):
        service, slice_ = backend("dns", dns)
        service["spec"]["ports"][0]["protocol"] = slice_["ports"][0]["protocol"] = "UDP"
        site.serve(
            *(*backend("db", db), *backend("vault", vault), service, slice_),
            l4_route("TCPRoute", "db", backend_ref("db")),
            l4_route("TLSRoute", "vault", backend_ref("vault"), hostnames=["vault.test"]),
            l4_route("TLSRoute", "rest", backend_ref("vault"), hostnames=["*.test"]),
            l4_route("UDPRoute", "dns", backend_ref("dns")),
            route_policy("Gateway/edge", sources={"deny": [INTRUDER]}),
            allowing("Gateway/edge/db", "127.77.1.0/24"),
            allowing("TLSRoute/vault", "127.77.1.0/24"),
            allowing("UDPRoute/dns", "127.77.1.0/24"),
        )
        tls = {"context": context, "server_name": "vault.test"}
        for address in (envoy.address for envoy in site.envoys):
            for reaches in (
                lambda source, at=address: who_accepts(at, TCP, source=source) == "db",
                lambda source, at=address: who_accepts(at, TLS, source=source, **tls) == "vault",
                lambda source, at=address: answers_datagram(at, source),
            ):
                eventually(lambda reaches=reaches: reaches(OFFICE))
                assert not reaches(GUEST)
                assert not reaches(INTRUDER)


def statuses(envoy, path="/", times=6, **options):
    return Counter(send(envoy.url(PORT, path), **options).status for _ in range(times))


def wait_for_limit(site, name):
    for envoy in site.envoys:
        eventually(lambda e=envoy: name in str(e.config_dump("resource=ecds_filters")))


def test_a_rate_limit_counts_all_of_a_route_and_outlasts_other_edits(site):
    paths = [rule("web", path="/a"), rule("web", path="/b")]
    api = http_route("api", *paths, hostnames=["one.test", "two.test"])
    limit = route_policy("HTTPRoute/api", rateLimit={"requests": 4, "per": "2h"})
    site.serve(api, limit)
    wait_for_limit(site, "httproute/shop/api")
    for envoy in site.envoys:
        before = site.pod.requests
        assert statuses(envoy, "/a", 3, headers={"host": "one.test"}) == {200: 3}
        assert statuses(envoy, "/b", 20, headers={"host": "two.test"}) == {200: 1, 429: 19}
        assert site.pod.requests - before == 4
    site.serve(api, limit, http_route("other", rule("web", path="/other")))
    for envoy in site.envoys:
        refused = send(envoy.url(PORT, "/a"), headers={"host": "one.test"})
        assert (refused.status, refused.headers["retry-after"]) == (429, "1800")
        assert statuses(envoy, "/other") == {200: 6}
        # Load reports, and so automatic drains, know only the requests that went to a pod.
        assert not [name for name in envoy.stats() if name.endswith(".upstream_rq_429")]


def test_a_rate_limit_can_count_each_client_or_header_value(site):
    hourly = {"requests": 1, "per": "1h", "burst": 2}
    site.serve(
        http_route("keyed", rule("web", path="/keyed")),
        http_route("own", rule("web", path="/own", name="own")),
        route_policy("HTTPRoute/keyed", rateLimit=hourly | {"byHeader": "X-Key"}),
        route_policy("HTTPRoute/own", rateLimit=hourly | {"burst": 5}),
        route_policy("HTTPRoute/own/own", rateLimit=hourly | {"byClient": True}),
    )
    wait_for_limit(site, "httproute/shop/keyed")
    for client in (OFFICE, GUEST):
        assert statuses(site.envoy, "/own", source=client) == {200: 2, 429: 4}
    for headers in ({"x-key": "a"}, {"x-key": "b"}, {}):
        assert statuses(site.envoy, "/keyed", headers=headers) == {200: 2, 429: 4}
    assert statuses(site.envoy, "/keyed", headers={"x-key": "c" * 5000}) == {200: 2, 429: 4}
    assert statuses(site.envoy, "/keyed", headers={"x-key": "d" * 5000}) == {429: 6}


def is_old(envoy):
    return "/1.3" in envoy.admin("/server_info")


def connect(envoy):
    return closing(HTTPConnection(envoy.address, PORT, timeout=30))


def upload(envoy, path, size, chunked):
    with connect(envoy) as connection:
        body = b"x" * size
        connection.request("POST", path, iter([body[:100], body[100:]]) if chunked else body)
        return connection.getresponse().status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_gets_413(site, chunked):
    site.serve(
        http_route("big", rule("web", path="/big"), rule("web", path="/any", name="any")),
        route_policy("Gateway/edge", maxRequestBody="1Ki"),
        route_policy("HTTPRoute/big", maxRequestBody=2000),
        route_policy("HTTPRoute/big/any", maxRequestBody=0),
    )
    for path, limit in (("/", 1024), ("/big", 2000)):
        assert upload(site.envoy, path, limit, chunked) == 200
        assert upload(site.envoy, path, limit + 1, chunked) == 413
    assert upload(site.envoy, "/any", 100_000, chunked) == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_under_the_limit_is_not_held(site, chunked):
    if chunked and is_old(site.envoy):
        pytest.skip("Envoy before 1.40 has to hold a body whose length is not declared")
    site.serve(route_policy("HTTPRoute/web", maxRequestBody="1Gi"))
    site.pod.received = 0

    def halves():
        yield b"x" * 1000
        eventually(lambda: site.pod.received == 1000)
        yield b"x" * 1000

    with connect(site.envoy) as connection:
        length = {} if chunked else {"content-length": "2000"}
        connection.request("POST", "/upload", halves(), length)
        assert connection.getresponse().status == 200


async def test_a_websocket_is_neither_a_body_nor_compressed(site):
    site.serve(route_policy("Gateway/edge", maxRequestBody=100, compression={}))
    url = site.envoy.url(PORT, "/socket")
    async with ClientSession() as session, session.ws_connect(url) as echo:
        for _ in range(3):
            await echo.send_bytes(b"x" * 1000)
            assert await echo.receive_bytes(timeout=30) == b"x" * 1000


def fetch(envoy, content_type, accepted, host="shop.test"):
    with connect(envoy) as connection:
        headers = {"x-type": content_type, "accept-encoding": accepted, "host": host}
        connection.request("GET", "/text", headers=headers)
        response = connection.getresponse()
        return response.getheader("content-encoding"), response.read()


def test_text_is_compressed_as_the_client_accepts_and_streams_are_not(site):
    site.serve(
        route_policy("Gateway/edge", compression={}),
        route_policy("Gateway/edge/staff", compression={"encodings": []}),
    )
    encoding, body = fetch(site.envoy, "application/json; charset=utf-8", "gzip, deflate")
    assert (encoding, gzip.decompress(body).decode()) == ("gzip", TEXT)
    for accepted in ("br", "zstd"):
        encoding, body = fetch(site.envoy, "text/html", f"gzip;q=0.5, {accepted}")
        assert (encoding, len(body) < len(TEXT) / 10) == (accepted, True)
    if not is_old(site.envoy):
        assert fetch(site.envoy, "application/problem+json", "gzip")[0] == "gzip"
        assert fetch(site.envoy, "application/grpc-web", "gzip")[0] is None
    plain = (None, TEXT.encode())
    for kind in ("text/event-stream", "application/grpc", "application/grpc+proto", "image/png"):
        assert fetch(site.envoy, kind, "gzip, br, zstd") == plain
    assert fetch(site.envoy, "text/html", "identity") == plain
    assert fetch(site.envoy, "text/html", "gzip", host="staff.test") == plain
