import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import pytest
from envoy_data_plane.envoy.config.core.v3 import Locality, Node
from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment

from examples.hook.server import Request, Response, prefer
from tests.support.certificates import Files, authority
from tests.support.client import EDS, Client, priorities
from tests.support.envoy import Envoy
from tests.support.objects import endpoint, endpoint_slice, gateway, route, service
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import count_answers, wait_for_answer
from tests.support.wire import Plane
from xds.demo.process import free_ports
from xds.protocol.hook import WrongAnswer, check_assignment

WEB = "shop/web:80"
A_FIRST = [["127.0.1.1:8080"], ["127.0.2.1:8080"]]


def b_first(request):
    return Response(prefer(request.load_assignment, "b"))


@contextmanager
def hook(modify, port=0, credentials=None):
    handler = grpc.unary_unary_rpc_method_handler(lambda r, _: modify(r), Request.parse, bytes)
    name = "zonewise.extension.v1alpha1.EndpointHook"
    generic = grpc.method_handlers_generic_handler(name, {"PostEndpointModify": handler})
    server, address = grpc.server(ThreadPoolExecutor(4), [generic]), f"127.0.0.1:{port}"
    port = (
        server.add_secure_port(address, credentials)
        if credentials
        else server.add_insecure_port(address)
    )
    server.start()
    try:
        yield f"--hook=127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def test_proxies_equal_in_the_declared_fields_share_one_call(tmp_path, shop):
    nodes = []

    def modify(request):
        nodes.append(request.node)
        return b_first(request) if request.node.metadata else Response()

    flags = [
        "--hook-timeout=10",
        "--hook-node-field=locality.zone",
        "--hook-node-field=metadata.tier",
    ]
    with (
        hook(modify) as flag,
        Server(tmp_path, *shop, flags=[flag, *flags]) as server,
        ExitStack() as stack,
    ):
        for number, tier in enumerate(["", "gold", "", "gold"]):
            client = Client(
                server.address, number < 2, id=f"p{number}", zone="a", tier=tier, rack="7"
            )
            assert stack.enter_context(client).priorities(WEB) == A_FIRST[:: -1 if tier else 1]
    assert nodes[0] == Node(locality=Locality(zone="a"))
    assert [node.metadata.to_dict() for node in nodes[1:]] == [{"tier": "gold"}]


def test_a_slow_hook_leaves_our_assignment_and_is_asked_again(tmp_path, shop):
    recovered = threading.Event()

    def modify(request):
        recovered.wait(30)
        return b_first(request)

    with (
        hook(modify) as flag,
        Server(tmp_path, *shop, flags=[flag]) as server,
        Client(server.address, zone="a") as client,
    ):
        assert client.priorities(WEB) == A_FIRST
        eventually(lambda: server.metric("zonewise_hook_calls_total", outcome="timeout"))
        recovered.set()
        assert priorities(client.receive().resources[WEB]) == A_FIRST[::-1]


def test_a_dead_hook_leaves_our_assignment_and_a_restarted_one_is_asked_again(tmp_path, shop):
    (port,) = free_ports(1)
    with (
        Server(tmp_path, *shop, flags=[f"--hook=127.0.0.1:{port}"]) as server,
        Client(server.address, zone="a") as client,
    ):
        assert client.priorities(WEB) == A_FIRST
        eventually(lambda: server.metric("zonewise_hook_calls_total", outcome="error"))
        for modify, expected in ((b_first, A_FIRST[::-1]), (lambda _: Response(), A_FIRST)):
            with hook(modify, port):
                assert priorities(client.receive(60).resources[WEB]) == expected


def test_a_wrong_answer_over_tls_leaves_our_assignment_and_is_counted(tmp_path, shop):
    def leave_a_gap(request):
        request.load_assignment.endpoints[1].priority = 5
        return Response(request.load_assignment)

    files = Files(tmp_path / "tls", authority())
    pair = (files.key.read_bytes(), files.cert.read_bytes())
    credentials = grpc.ssl_server_credentials([pair], files.ca.read_bytes(), True)
    flags = [f"--hook-ca={files.ca}", f"--hook-cert={files.cert}", f"--hook-key={files.key}"]
    with (
        hook(leave_a_gap, credentials=credentials) as flag,
        Server(tmp_path, *shop, flags=[flag, *flags, "--hook-timeout=10"]) as server,
        Client(server.address, zone="a") as client,
    ):
        assert client.priorities(WEB) == A_FIRST
        assert server.metric("zonewise_hook_calls_total", outcome="invalid") == 1
        assert "priorities must run 0, 1, 2" in server.log


def socket_of(group):
    return group.lb_endpoints[0].endpoint.address.socket_address


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda a, g: setattr(a, "cluster_name", "other"), "cluster_name"),
        (lambda a, g: setattr(g, "priority", 2), "priorities"),
        (lambda a, g: setattr(socket_of(g), "address", "127.0.1.1"), "address appears twice"),
        (lambda a, g: a.endpoints.append(g), "locality appears twice"),
        (lambda a, g: setattr(g, "load_balancing_weight", None), "needs a weight"),
        (lambda a, g: setattr(g.lb_endpoints[0], "load_balancing_weight", 0), "may be 0"),
        (lambda a, g: vars(g).update(priority=0, load_balancing_weight=2**32 - 1), "32 bits"),
        (lambda a, g: setattr(socket_of(g), "address", "web.example"), "not an IP address"),
        (lambda a, g: setattr(socket_of(g), "port_value", 70000), "not a port"),
    ],
)
def test_each_rule_for_an_assignment_is_checked(shop, damage, cause):
    wire = Plane(*shop).connect(True, zone="a")
    wire.subscribe(EDS, WEB)
    assignment: ClusterLoadAssignment = wire.reply(EDS).resources[WEB]
    check_assignment(WEB, bytes(assignment))
    damage(assignment, assignment.endpoints[1])
    with pytest.raises(WrongAnswer, match=cause):
        check_assignment(WEB, bytes(assignment))


def test_the_example_hook_reorders_one_zones_priorities_in_a_real_envoy(tmp_path):
    script = Path(__file__).parents[2] / "examples/hook/server.py"
    command = [sys.executable, script, "--listen=127.0.0.1:0", "--zone=a", "--prefer=c"]
    with ExitStack() as stack:
        example = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(example.kill)
        flags = [f"--hook=127.0.0.1:{example.stdout.readline().split()[-1]}", "--hook-timeout=10"]
        pods = stack.enter_context(Pods())
        members = [endpoint(pods.add(zone, zone).address, zone) for zone in "abc"]
        objects = gateway(), route("site", "web"), service("web"), endpoint_slice("web", members)
        server = stack.enter_context(Server(tmp_path, *objects, flags=flags))
        for zone, answering in (("a", "c"), ("b", "b")):
            envoy = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone=zone))
            wait_for_answer(envoy.url(10080))
            assert count_answers(envoy.url(10080), 30) == {answering: 30}
