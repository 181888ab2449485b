"""Past a limit comes a refusal, from a server with capped memory that goes on serving others."""

import resource
from contextlib import ExitStack

import grpc
import pytest

from tests.support.client import EDS, Client, encode_request
from tests.support.objects import endpoint, endpoint_slice, node, service
from tests.support.server import Server, eventually
from tests.support.wire import Plane
from xds.model.limits import Limits, OverLimit
from xds.render.wire import text

WEB = "shop/web:80"
LIMITS = Limits()
pytestmark = pytest.mark.timeout(120)


@pytest.fixture(scope="module")
def server(tmp_path_factory, shop):
    flags = ["--max-streams=8", "--max-locations=3"]
    limits = [f"--data={1 << 30}", "--nofile=256:2048"]
    directory = tmp_path_factory.mktemp("limits")
    with Server(directory, *shop, node("n1", "a"), flags=flags, limits=limits) as running:
        yield running


@pytest.fixture(autouse=True)
def bystander(server):
    eventually(lambda: server.metric("zonewise_proxies") == 0)
    with Client(server.address, zone="a") as client:
        before = client.priorities(WEB)
        yield
        assert client.priorities(WEB) == before


def refusal(client):
    with pytest.raises(grpc.RpcError) as caught:
        for _ in range(10):
            client.receive()
    return caught.value.code().name, caught.value.details()


def names(count, first=0):
    """The names of a request of either variant, quicker than the Envoy classes encode them."""
    return b"".join(text(3, f"made/up{number}:80") for number in range(first, first + count))


def test_the_server_allows_itself_all_the_sockets_that_it_may(server):
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (2048, 2048)


def test_a_request_may_pass_grpcs_default_size_but_not_ours(server):
    with Client(server.address) as client:
        client.send_bytes(encode_request(True, EDS, [WEB]) + text(99, "x" * (8 << 20)))
        assert WEB in client.receive().resources
        client.send_bytes(text(99, "x" * LIMITS.request_bytes))
        code, message = refusal(client)
    assert code == "RESOURCE_EXHAUSTED"
    assert str(LIMITS.request_bytes) in message


def test_too_many_names_are_refused(server, delta):
    with Client(server.address, delta) as client:
        client.send_bytes(encode_request(delta, EDS) + names(10 * LIMITS.names))
        assert refusal(client) == (
            "RESOURCE_EXHAUSTED",
            "300000 resource names of one type; the limit is 30000",
        )


def test_names_added_bit_by_bit_count_together():
    wire = Plane(limits=Limits(names=3)).connect(True)
    wire.subscribe(EDS, "a", "b")
    with pytest.raises(OverLimit, match="4 resource names"):
        wire.subscribe(EDS, "c", "d")


def test_a_full_cache_takes_no_new_list_but_serves_the_known_ones():
    plane = Plane(limits=Limits(cache_entries=10))
    wanted = [f"made/up{number}:80" for number in range(10)]
    plane.connect(True).subscribe(EDS, *wanted)
    twin = plane.connect(True)
    twin.subscribe(EDS, *wanted)
    assert len(twin.reply(EDS).resources) == 10
    with pytest.raises(OverLimit, match="limit of 10 entries"):
        plane.connect(True).subscribe(EDS, "another")


def test_an_overlong_name_or_zone_is_refused(server):
    for where, name in (({}, "x" * 2000), ({"zone": "z" * 2000}, WEB)):
        with Client(server.address, **where) as client:
            client.send(EDS, [name])
            assert "over 1024 characters" in refusal(client)[1]


def test_bytes_that_are_no_request_are_refused(server, delta):
    with Client(server.address, delta) as client:
        client.send_bytes(b"\x1a\xff\xff\xff")
        assert refusal(client)[0] == "INVALID_ARGUMENT"


def test_one_stream_too_many_is_refused(server):
    with ExitStack() as stack:
        for _ in range(7):
            assert stack.enter_context(Client(server.address)).priorities(WEB)
        with Client(server.address) as client:
            client.send(EDS, [WEB])
            assert refusal(client) == ("RESOURCE_EXHAUSTED", "the limit of 8 streams is reached")


def test_made_up_zones_are_limited_and_lock_out_no_real_one(server):
    with ExitStack() as stack:
        for zone in "xyz":
            assert stack.enter_context(Client(server.address, zone=zone)).priorities(WEB)
        with Client(server.address, zone="one-more") as client:
            client.send(EDS, [WEB])
            assert "3 zones that have no Node" in refusal(client)[1]
        with Client(server.address, node="n1") as client:
            assert len(client.priorities(WEB)) == 2


def test_made_up_zones_leave_nothing_in_the_cache_or_the_metrics(server):
    def traces():
        metrics = server.get("/metrics")[1]
        return server.metric("zonewise_cache_entries"), metrics.count("made-up")

    traces()  # a first scrape may itself add entries
    entries, _ = traces()
    for number in range(20):
        with Client(server.address, zone=f"made-up-{number}") as client:
            assert client.priorities(WEB)
        eventually(lambda: server.metric("zonewise_proxies") == 1)
    eventually(
        lambda: (now := traces())[0] <= entries and now[1] == 0, message=lambda: str(traces())
    )


def test_a_flood_of_requests_is_refused(server):
    with Client(server.address) as client:
        assert client.priorities(WEB)
        ack = encode_request(True, EDS, nonce="1")
        for _ in range(100_000):
            client.send_bytes(ack)
        with pytest.raises(grpc.RpcError, match="over 500 requests a second"):
            client.receive(100)
    assert server.metric("zonewise_refusals_total", reason="rate") == 1


def test_ten_times_the_names_cost_ten_times_the_work_and_the_entries():
    def cost(size):
        pods = [endpoint(f"127.0.0.{number}", "a") for number in range(1, 4)]
        services = [f"s{number}" for number in range(size)]
        plane = Plane(
            *(o for name in services for o in (service(name), endpoint_slice(name, pods)))
        )
        plane.connect(True, zone="a").subscribe(EDS, *(f"shop/{name}:80" for name in services))
        return plane.graph.computed.total(), len(plane.graph)

    for small, large in zip(cost(30), cost(300), strict=True):
        assert 9 * small < large <= 10 * small
