"""TCP, TLS and UDP routes through a real Envoy in zone-a."""

import socket
import ssl
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from http.client import HTTPSConnection
from itertools import count

import pytest
import trustme

from tests.support.envoy import Envoy
from tests.support.gateways import backend, backup, http_route, https, rule, tls_secret
from tests.support.objects import backend_ref, gateway, manifest, policy
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.sockets import (
    Connection,
    TcpPod,
    UdpPod,
    count_connections,
    l4_route,
    listener,
    send_datagram,
    who_accepts,
)
from tests.support.stage import backend as listed_backend
from tests.support.stage import client_policy, fqdn, ip, names, tls_policy, to_backend

AUTHORITY = trustme.CA()
PORTS = count(11000)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("l4"), gateway()) as server,
        Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy,
    ):
        yield server, envoy


class Stage(ExitStack):
    """Each test has a port of its own, so that no earlier listener can answer for it."""

    def __init__(self, server, envoy):
        super().__init__()
        self.server, self.envoy, self.port = server, envoy, next(PORTS)
        self.where = (envoy.address, self.port)

    def pods(self, kind, zone, *pod_names, **options):
        return [self.enter_context(kind(name, zone, **options)) for name in pod_names]

    def serve(self, listeners, *objects):
        if isinstance(listeners, str):
            listeners = [listener(listeners, self.port)]
        self.server.write(gateway(listeners=listeners), *objects)

    def wait_for(self, wanted, **options):
        def reached():
            return set(count_connections(10, *self.where, **options)) <= wanted

        eventually(reached, message=lambda: str(count_connections(10, *self.where, **options)))

    def answers(self, number):
        sent = (send_datagram(*self.where, timeout=10) for _ in range(number))
        return Counter(answer and answer[0] for answer in sent)

    def wait_for_datagrams(self, wanted):
        eventually(lambda: (send_datagram(*self.where, timeout=0.1) or [None])[0] in wanted)


@pytest.fixture
def stage(running):
    with Stage(*running) as made:
        yield made
    assert not made.envoy.rejections(), made.envoy.log()


def udp_backend(name, *pods):
    service, slice_ = backend(name, *pods)
    service["spec"]["ports"][0]["protocol"] = slice_["ports"][0]["protocol"] = "UDP"
    return service, slice_


def client(certificate=None):
    context = ssl.create_default_context()
    AUTHORITY.configure_trust(context)
    if certificate:
        certificate.configure_cert(context)
    return context


def ca_config_map():
    return manifest("v1", "ConfigMap", "ca", data={"ca.crt": AUTHORITY.cert_pem.bytes().decode()})


def test_no_connection_fails_as_zone_after_zone_dies_unannounced_and_they_come_home(stage):
    near = stage.pods(TcpPod, "zone-a", *(f"a{i}" for i in range(10)))
    far = stage.pods(TcpPod, "zone-b", "b1", "b2", "b3")
    spare = stage.pods(TcpPod, "zone-a", "spare")
    route = l4_route("TCPRoute", "db", "db", backups=["spare"])
    stage.serve("TCP", *backend("db", *near, *far), *backend("spare", *spare), route)
    stage.wait_for(names(near))
    assert set(count_connections(30, *stage.where)) == names(near)
    for dead, alive in ((near, far + spare), (far, spare)):
        for pod in dead:
            pod.kill()
        assert set(count_connections(30, *stage.where)) <= names(alive)
    for pod in near:
        pod.start()
    stage.wait_for(names(near))


def test_weights_divide_connections_and_an_invalid_share_is_refused(stage):
    one, two = stage.pods(TcpPod, "zone-a", "one", "two")
    refs = [backend_ref("one", weight=6), backend_ref("two", weight=3), backend_ref("gone")]
    stage.serve("TCP", *backend("one", one), *backend("two", two), l4_route("TCPRoute", "w", *refs))
    eventually(lambda: who_accepts(*stage.where))
    seen = count_connections(400, *stage.where)
    assert [seen[pod] / 400 for pod in ("one", "two", None)] == pytest.approx(
        [0.6, 0.3, 0.1], abs=0.11
    )
    assert seen[None]


def test_an_open_connection_in_another_zone_ends_at_its_maximum_age(stage):
    (near,), (far,) = stage.pods(TcpPod, "zone-a", "near"), stage.pods(TcpPod, "zone-b", "far")
    objects = [
        l4_route("TCPRoute", "aged", "db"),
        policy("TCPRoute", "aged", maxConnectionAge="2s"),
    ]
    stage.serve("TCP", *backend("db", far), *objects)
    stage.wait_for({"far"})
    opened = time.monotonic()
    with closing(Connection(*stage.where)) as pooled:
        stage.serve("TCP", *backend("db", near, far), *objects)
        stage.wait_for({"near"})
        assert pooled.pod == "far"
        eventually(lambda: pooled.ask() is None)
    assert time.monotonic() - opened >= 2


@pytest.mark.slow
def test_balanced_goes_by_the_connections_that_are_open(stage):
    """By its proxies zone-a has half the demand, and by its connections a fifth, which fits."""
    pods = stage.pods(TcpPod, "zone-a", "a1") + stage.pods(TcpPod, "zone-b", "b1", "b2", "b3")
    balanced = policy("Service", "pooled", mode="Balanced")
    stage.serve(
        "TCP", *backend("pooled", *pods), l4_route("TCPRoute", "pooled", "pooled"), balanced
    )
    other = stage.enter_context(Envoy(stage.server.address, gateway="shop/edge", zone="zone-b"))

    def priorities():
        return stage.envoy.priorities("tcproute/shop/pooled/shop/pooled:80")

    eventually(lambda: [len(each) for each in priorities()] == [4])
    count_connections(100, *stage.where)  # so that zone-a also opens most of them
    for envoy, held in ((stage.envoy, 20), (other, 80)):
        eventually(partial(envoy.listens_on, stage.port))
        for _ in range(held):
            stage.enter_context(closing(Connection(envoy.address, stage.port)))
    eventually(lambda: [len(each) for each in priorities()] == [1, 3], 90, priorities)
    assert count_connections(10, *stage.where) == {"a1": 10}


def test_client_affinity_keeps_a_client_on_one_pod_and_survives_its_death(stage):
    pods = stage.pods(TcpPod, "zone-a", "a1", "a2", "a3")
    objects = backend("sticky", *pods, sessionAffinity="ClientIP")
    stage.serve("TCP", *objects, l4_route("TCPRoute", "sticky", "sticky"))
    stage.wait_for(names(pods))
    (chosen,) = count_connections(20, *stage.where)
    next(pod for pod in pods if pod.name == chosen).kill()
    assert set(count_connections(20, *stage.where)) <= names(pods) - {chosen}


def test_a_gateways_http_check_does_not_condemn_a_database(stage):
    (main,), (spare,) = stage.pods(TcpPod, "zone-a", "main"), stage.pods(TcpPod, "zone-a", "spare")
    checks = policy("Gateway", "edge", healthCheck={"active": {"type": "HTTP"}})
    route = l4_route("TCPRoute", "checked", "main", backup("spare"))
    stage.serve("TCP", *backend("main", main), *backend("spare", spare), route, checks)
    eventually(lambda: who_accepts(*stage.where))
    assert count_connections(20, *stage.where) == {"main": 20}


def test_a_client_policy_applies_to_a_tcp_listener(stage):
    (pod,) = stage.pods(TcpPod, "zone-a", "logged")
    spec = {"proxyProtocol": "Required", "accessLog": {}, "timeouts": {"connectionIdle": "1s"}}
    spec["targetRefs"] = [{"kind": "Gateway", "name": "edge"}]
    clients = manifest("zonewise.dev/v1alpha1", "ClientPolicy", "clients", spec=spec)
    stage.serve("TCP", *backend("logged", pod), l4_route("TCPRoute", "logged", "logged"), clients)
    eventually(lambda: stage.envoy.listens_on(stage.port))
    with socket.create_connection(stage.where, 30) as connection:
        connection.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 5432\r\n")
        assert connection.makefile().read() == "logged\n"  # and then it is idle, and is closed
    dumps = stage.envoy.config_dump()["configs"]  # HTTP and network filters each have their own
    filters = [each for dump in dumps for each in dump.get("ecds_filters", ())]
    (ours,) = (
        each["ecds_filter"]
        for each in filters
        if f"tcp-{stage.port}" in each["ecds_filter"]["name"]
    )
    assert ours["typed_config"]["access_log"]


def test_a_drain_moves_new_connections_and_leaves_open_ones(stage):
    (near,), (far,) = stage.pods(TcpPod, "zone-a", "near"), stage.pods(TcpPod, "zone-b", "far")
    objects = [*backend("drained", near, far), l4_route("TCPRoute", "drained", "drained")]
    stage.serve("TCP", *objects)
    stage.wait_for({"near"})
    spec = {"zone": "zone-a", "expiresAt": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}
    with closing(Connection(*stage.where)) as pooled:
        drain = manifest("zonewise.dev/v1alpha1", "ZoneDrain", "a", None, spec=spec)
        stage.serve("TCP", *objects, drain)
        stage.wait_for({"far"})
        assert pooled.ask() == "near"


def test_a_tcp_route_originates_tls_by_policy(stage):
    (pod,) = stage.pods(TcpPod, "zone-a", "secure", certificate=AUTHORITY.issue_cert("db.test"))
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    wrap = tls_policy("secure", hostname="db.test", caCertificateRefs=trust)
    route = l4_route("TCPRoute", "secure", "secure")
    stage.serve("TCP", *backend("secure", pod), route, wrap, ca_config_map())
    stage.wait_for({"secure"})


@pytest.mark.parametrize(
    ("declared", "offered"),
    [("", None), ("postgresql", "postgresql"), ("kubernetes.io/h2c", "h2")],
)
def test_a_tcp_route_offers_only_the_protocol_that_its_backend_declares(stage, declared, offered):
    certificate, name = AUTHORITY.issue_cert("db.test"), f"alpn-{stage.port}"
    alpn = ["http/1.1", "h2", "postgresql"]
    (pod,) = stage.pods(TcpPod, "zone-a", name, certificate=certificate, alpn=alpn)
    service, slice_ = backend(name, pod)
    service["spec"]["ports"][0]["appProtocol"] = declared
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    wrap = tls_policy(name, hostname="db.test", caCertificateRefs=trust)
    stage.serve("TCP", service, slice_, l4_route("TCPRoute", name, name), wrap, ca_config_map())
    stage.wait_for({name})
    assert pod.negotiated == {offered}


def test_with_an_optional_proxy_header_a_server_may_speak_first(stage):
    (pod,) = stage.pods(TcpPod, "zone-a", "greeter")
    route = l4_route("TCPRoute", "greeter", "greeter")
    stage.serve("TCP", *backend("greeter", pod), route, client_policy(proxyProtocol="Optional"))
    eventually(lambda: stage.envoy.listens_on(stage.port))
    assert who_accepts(*stage.where) == "greeter"
    with socket.create_connection(stage.where, 30) as connection:
        connection.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 3306\r\n")
        assert connection.makefile().readline() == "greeter\n"


def test_an_http_connection_that_sends_nothing_is_closed(stage):
    stage.serve("HTTP", client_policy(timeouts={"requestHeaders": "200ms"}))
    eventually(lambda: stage.envoy.listens_on(stage.port))
    with socket.create_connection(stage.where, 30) as connection:
        assert connection.recv(1) == b""


def test_passthrough_termination_and_https_share_a_port_by_name(stage):
    certificate = AUTHORITY.issue_cert(
        *(f"{n}.test" for n in ("any", "exact", "ended", "web", "a.closed"))
    )
    wide, exact = stage.pods(TcpPod, "zone-a", "wide", "exact", certificate=certificate)
    (plain,) = stage.pods(TcpPod, "zone-a", "plain")
    web = stage.enter_context(Pods()).add("web")
    through, ended = {"mode": "Passthrough"}, {"certificateRefs": [{"name": "certificate"}]}
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    stage.serve(
        [
            listener("TLS", stage.port, "wide", hostname="*.test", tls=through),
            listener("TLS", stage.port, "closed", hostname="*.closed.test", tls=through),
            listener("TLS", stage.port, "ended", hostname="ended.test", tls=ended),
            https(port=stage.port, hostname="web.test"),
        ],
        tls_secret(certificate),
        *backend("wide", wide),
        *backend("exact", exact),
        *backend("plain", plain),
        *backend("web", web),
        l4_route("TLSRoute", "wide", "wide", section="wide", hostnames=["*.test", "a.closed.test"]),
        l4_route("TLSRoute", "exact", "exact", section="wide", hostnames=["exact.test"]),
        l4_route("TLSRoute", "ended", "plain", section="ended", hostnames=["ended.test"]),
        http_route("web", rule("web")),
        # It must not wrap TLS that passes through in a second layer.
        tls_policy("exact", hostname="exact.test", caCertificateRefs=trust),
        ca_config_map(),
    )

    def reached(name):
        return who_accepts(*stage.where, client(), name)

    eventually(lambda: reached("any.test") == "wide")
    assert [reached(f"{name}.test") for name in ("exact", "ended")] == ["exact", "plain"]
    assert [reached(name) for name in ("a.closed.test", "other.example")] == [None, None]

    def status(host):
        with closing(HTTPSConnection("web.test", context=client())) as connection:
            connection._create_connection = lambda *_: socket.create_connection(stage.where, 30)
            connection.request("GET", "/", headers={"Host": host})
            return connection.getresponse().status

    assert (status("web.test"), status("exact.test")) == (200, 421)


def test_a_later_tls_listener_may_use_the_secret_of_an_https_listener(stage):
    (pod,) = stage.pods(TcpPod, "zone-a", "later")
    secret, first = tls_secret(AUTHORITY.issue_cert("db.test")), https(port=next(PORTS))
    stage.serve([first], secret)
    eventually(lambda: stage.envoy.listens_on(first["port"]))
    later = listener("TLS", stage.port, tls={"certificateRefs": [{"name": "certificate"}]})
    route = l4_route("TLSRoute", "later", "later", hostnames=["db.test"])
    stage.serve([first, later], secret, route, *backend("later", pod))
    stage.wait_for({"later"}, context=client(), server_name="db.test")


def test_a_terminating_listener_checks_client_certificates(stage):
    (pod,) = stage.pods(TcpPod, "zone-a", "plain")
    edge = gateway(
        listeners=[listener("TLS", stage.port, tls={"certificateRefs": [{"name": "certificate"}]})]
    )
    trust = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
    edge["spec"]["tls"] = {"frontend": {"default": {"validation": {"caCertificateRefs": trust}}}}
    stage.server.write(
        edge,
        tls_secret(AUTHORITY.issue_cert("db.test")),
        ca_config_map(),
        *backend("plain", pod),
        l4_route("TLSRoute", "mutual", "plain", hostnames=["db.test"]),
    )
    stage.wait_for({"plain"}, context=client(AUTHORITY.issue_cert("me")), server_name="db.test")
    assert who_accepts(*stage.where, client(), "db.test") is None


def test_datagrams_stay_in_their_zone_and_follow_readiness_to_the_backup(stage):
    (near,), (far,) = stage.pods(UdpPod, "zone-a", "near"), stage.pods(UdpPod, "zone-b", "far")
    (spare,) = stage.pods(UdpPod, "zone-a", "spare")
    # A Backend's default check is over TCP, which this one would fail.
    rest = [
        listed_backend("spare", ip(spare.address)),
        l4_route("UDPRoute", "dns", "dns", to_backend("spare", weight=0, failover=True)),
    ]
    for ready, wanted in (([near, far], "near"), ([far], "far"), ([], "spare")):
        service, slice_ = udp_backend("dns", near, far)
        for pod, entry in zip((near, far), slice_["endpoints"], strict=True):
            entry["conditions"] = {"ready": pod in ready}
        stage.serve("UDP", service, slice_, *rest)
        stage.wait_for_datagrams({wanted})
        assert stage.answers(20) == {wanted: 20}
    large = bytes(4000)
    assert send_datagram(*stage.where, large, timeout=10) == ("spare", large)


@pytest.mark.parametrize("backup_is", ["pods", "a name", "a name behind checked pods"])
def test_a_udp_session_leaves_a_removed_pod_whatever_its_backup(stage, backup_is):
    old, new, spare = stage.pods(UdpPod, "zone-a", "old", "new", "spare")
    if backup_is != "pods":
        spare.kill()
        spare.address, spare.port = "127.0.0.1", 0
        spare.start()
        rest = [listed_backend("spare", fqdn("localhost", spare.port))]
        reference = to_backend("spare", weight=0, failover=True)
    else:
        rest, reference = udp_backend("spare", spare), backup("spare")
    rest = [*rest, l4_route("UDPRoute", "game", "game", reference)]
    if "checked" in backup_is:
        rest.append(policy("Service", "game", healthCheck={"active": {"type": "TCP"}}))
        for pod in (old, new):
            stage.enter_context(socket.create_server((pod.address, pod.port)))
    with socket.socket(type=socket.SOCK_DGRAM) as session:
        session.settimeout(0.2)

        def answered_by(name):
            session.sendto(b"?", stage.where)
            with suppress(TimeoutError):
                return session.recv(64).startswith(name.encode())

        for pod in (old, new, spare):
            service, slice_ = udp_backend("game", pod)
            service["spec"]["sessionAffinity"] = "ClientIP"
            if pod is spare:
                slice_ |= {"endpoints": [], "ports": []}
            stage.serve("UDP", service, slice_, *rest)
            eventually(partial(answered_by, pod.name))


@pytest.mark.parametrize(("port", "idle"), [(53, "5s"), (80, None)])
def test_a_dns_query_holds_a_port_of_the_proxy_for_five_seconds(stage, port, idle):
    (pod,) = stage.pods(UdpPod, "zone-a", f"udp-{port}")
    service, slice_ = udp_backend(pod.name, pod)
    service["spec"]["ports"][0]["port"] = port
    route = l4_route("UDPRoute", pod.name, backend_ref(pod.name) | {"port": port})
    stage.serve("UDP", service, slice_, route)
    stage.wait_for_datagrams({pod.name})
    (proxy,) = (
        each["active_state"]["listener"]["listener_filters"][0]["typed_config"]
        for each in stage.envoy.config_dump("resource=dynamic_listeners")["configs"]
        if str(stage.port) in each["name"]
    )
    assert proxy.get("idle_timeout") == idle


def test_weights_divide_udp_sessions_beside_tcp_on_the_same_port(stage):
    pods = stage.pods(UdpPod, "zone-a", "one", "two", "three")
    (stream,) = stage.pods(TcpPod, "zone-a", "stream")
    refs = [backend_ref(pod.name, weight=w) for pod, w in zip(pods, (6, 3, 1), strict=True)]
    stage.serve(
        [listener("UDP", stage.port), listener("TCP", stage.port)],
        *(each for pod in pods for each in udp_backend(pod.name, pod)),
        *backend("stream", stream),
        l4_route("UDPRoute", "shares", *refs),
        l4_route("TCPRoute", "stream", "stream"),
    )
    stage.wait_for({"stream"})
    stage.wait_for_datagrams(names(pods))
    seen = stage.answers(400)
    assert [seen[pod.name] / 400 for pod in pods] == pytest.approx([0.6, 0.3, 0.1], abs=0.11)
    assert set(seen) == names(pods)


def test_listeners_with_no_route_are_valid_and_refuse(stage):
    through = {"mode": "Passthrough"}
    others = [listener("UDP", stage.port), listener("TLS", next(PORTS), tls=through)]
    stage.serve([listener("TCP", stage.port), *others])
    eventually(lambda: stage.envoy.listens_on(others[1]["port"]))
    eventually(lambda: stage.envoy.listens_on(stage.port))
    assert who_accepts(*stage.where) is None
    assert send_datagram(*stage.where, timeout=0.1) is None
