"""What ordinary backends and authorizers do and expect, through a real Envoy."""

import socket
import ssl
from contextlib import suppress
from itertools import count
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
import trustme
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from tests.support.envoy import Envoy
from tests.support.gateways import https, tls_secret
from tests.support.objects import backend_ref, gateway, manifest, route
from tests.support.server import Server, eventually
from tests.support.sockets import TcpPod, UdpPod, l4_route, listener, send_datagram
from tests.support.stage import callout_policy, client_policy, service_of, tls_policy

AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("web.test")
PORTS = count(12000)
H2C = [{"name": "http", "port": 80, "appProtocol": "kubernetes.io/h2c"}]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("servers"), gateway()) as server,
        Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy,
    ):
        yield server, envoy


class Edge:
    """A Gateway with one listener, on a port that no earlier test has used."""

    def __init__(self, server, envoy):
        self._server, self.port = server, next(PORTS)
        self.where = (envoy.address, self.port)

    def serve(self, protocol, *objects, **fields):
        spec = https(port=self.port) if protocol == "HTTPS" else listener(protocol, self.port)
        self._server.write(gateway(listeners=[spec | fields]), tls_secret(CERTIFICATE), *objects)

    def connect(self, alpn=None):
        connection = socket.create_connection(self.where, timeout=30)
        if alpn is None:
            return connection
        context = ssl.create_default_context()
        AUTHORITY.configure_trust(context)
        context.set_alpn_protocols(alpn)
        return context.wrap_socket(connection, server_hostname="web.test")

    def head(self, headers="", alpn=None):
        """The head of the first answer that a route gives."""

        def answer():
            with suppress(OSError), self.connect(alpn) as client, client.makefile("rb") as lines:
                client.sendall(f"GET / HTTP/1.1\r\nHost: web.test\r\n{headers}\r\n".encode())
                head = ""
                while line := lines.readline().strip():
                    head += f"{line.decode()}\n"
                return " 404 " not in head and head

        return eventually(answer)


@pytest.fixture
def edge(running):
    yield Edge(*running)
    assert not running[1].rejections(), running[1].log()[-3000:]


class ScriptedPod(TcpPod):
    """Calls `talk` with each connection."""

    def __init__(self, talk):
        self._talk = talk
        super().__init__("web")

    def _listen(self):
        talk = self._talk

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    talk(self.request)

        server = ThreadingTCPServer((self.address, self.port), Handler)
        server.daemon_threads = True
        return server


def answering(*headers):
    def talk(peer):
        while peer.recv(65536):
            lines = ("HTTP/1.1 200 OK", "content-length: 0", *headers, "", "")
            peer.sendall("\r\n".join(lines).encode())

    return talk


def test_an_h2c_backend_is_told_the_scheme_of_its_own_connection(edge):
    seen = {}

    def talk(peer):
        connection = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
        connection.initiate_connection()
        while data := peer.recv(65536):
            for event in connection.receive_data(data):
                if isinstance(event, RequestReceived):
                    seen.update(event.headers)
                    connection.send_headers(event.stream_id, [(":status", "200")], True)
            peer.sendall(connection.data_to_send())

    with ScriptedPod(talk) as pod:
        edge.serve("HTTPS", route("web", "web"), *service_of("web", [pod], ports=H2C))
        eventually(lambda: " 200 " in edge.head(alpn=["http/1.1"]))
    assert (seen[":scheme"], seen["x-forwarded-proto"]) == ("http", "https")


@pytest.mark.parametrize(("number", "size"), [(120, 10), (25, 4096)])
def test_a_response_may_have_many_headers_or_large_ones(edge, number, size):
    with ScriptedPod(answering(*(f"set-cookie: c{n}={'x' * size}" for n in range(number)))) as pod:
        edge.serve("HTTP", route("web", "web"), *service_of("web", [pod]))
        assert edge.head().count("set-cookie") == number


def test_the_cookies_that_an_authorizer_renews_reach_the_client_beside_the_backends(edge):
    renewing = answering("set-cookie: part0=new", "set-cookie: part1=new", "x-private: 1")
    with ScriptedPod(answering("set-cookie: own=1")) as pod, ScriptedPod(renewing) as login:
        guard = {"backendRefs": [backend_ref("login")], "http": {}}
        edge.serve(
            "HTTP",
            route("web", "web"),
            callout_policy("HTTPRoute", "web", authorization=guard),
            *service_of("web", [pod]),
            *service_of("login", [login]),
        )
        head = edge.head()
    assert all(f"set-cookie: {each}\n" in head for each in ("part0=new", "part1=new", "own=1"))
    assert "x-private" not in head


@pytest.mark.parametrize("ports", [[{"name": "http", "port": 80}], H2C], ids=["http1", "h2c"])
def test_the_upgrades_that_a_policy_lists_are_passed_on(edge, ports):
    def talk(peer):
        request = peer.recv(65536)
        if request.startswith(b"PRI "):  # the health check
            peer.sendall(bytes.fromhex("000000040000000000 000000040100000000"))
            peer.recv(65536)
            return
        status = "101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: x"
        status = status if b"upgrade:" in request else "400 Bad Request\r\nconnection: close"
        peer.sendall(f"HTTP/1.1 {status}\r\n\r\n".encode())

    def status(name):
        return edge.head(f"Connection: Upgrade\r\nUpgrade: {name}\r\n").split()[1]

    listed = ["SPDY/3.1", "tailscale-control-protocol", "WebSocket"]
    with ScriptedPod(talk) as pod:
        web = service_of("web", [pod], ports=ports)
        edge.serve("HTTP", route("web", "web"), *web, client_policy(upgrades=[*listed, "h2c"]))
        assert [status(name) for name in listed] == ["101"] * 3
        if ports is not H2C:
            assert [status(name) for name in ("h2c", "TLS/1.2", "stomp")] == ["400"] * 3


def test_a_terminating_listener_offers_the_protocols_that_a_policy_lists(edge):
    def negotiated():
        with suppress(OSError), edge.connect(["postgresql"]) as client:
            return client.selected_alpn_protocol()

    with TcpPod("db") as pod:
        edge.serve(
            "TLS",
            l4_route("TLSRoute", "db", "db", hostnames=["web.test"]),
            *service_of("db", [pod]),
            client_policy(tls={"alpn": ["h2", "postgresql"]}),
            tls_secret(CERTIFICATE, name="db"),
            tls={"certificateRefs": [{"name": "db"}]},
        )
        assert eventually(negotiated) == "postgresql"


def test_a_backend_may_insist_on_a_larger_curve(edge):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CERTIFICATE.configure_cert(context)
    context.set_ecdh_curve("secp384r1")
    bundle = manifest("v1", "ConfigMap", "ca", data={"ca.crt": AUTHORITY.cert_pem.bytes().decode()})
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    with ScriptedPod(lambda peer: answering()(context.wrap_socket(peer, server_side=True))) as pod:
        tls = tls_policy("web", hostname="web.test", caCertificateRefs=trust)
        edge.serve("HTTP", route("web", "web"), *service_of("web", [pod]), bundle, tls)
        assert " 200 " in edge.head()


@pytest.mark.parametrize("zone", ["zone-a", "zone-b"])
def test_a_udp_session_stays_on_a_terminating_pod_for_as_long_as_that_serves(edge, zone):
    def serve(*pods, **conditions):
        service, slice_ = service_of("game", pods)
        service["spec"]["ports"][0]["protocol"] = slice_["ports"][0]["protocol"] = "UDP"
        slice_["endpoints"][0]["conditions"] = conditions
        edge.serve("UDP", l4_route("UDPRoute", "game", "game"), service, slice_)

    def newcomer():
        return (send_datagram(*edge.where, timeout=0.2) or [None])[0]

    def answered_by():
        session.sendto(b"?", edge.where)
        with suppress(TimeoutError):
            return session.recv(64).split()[0].decode()

    with (
        UdpPod("old") as old,
        UdpPod("new", zone) as new,
        socket.socket(type=socket.SOCK_DGRAM) as session,
    ):
        session.settimeout(10)
        serve(old)
        eventually(newcomer)
        assert answered_by() == "old"
        serve(old, new, ready=False, serving=True, terminating=True)
        eventually(lambda: {newcomer() for _ in range(20)} == {"new"})
        assert answered_by() == "old"
        serve(old, new, ready=False, serving=False, terminating=True)
        eventually(lambda: answered_by() == "new")
