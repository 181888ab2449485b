"""GRPCRoute, by real calls through a real Envoy."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import PORT, backend, backup, grpc_route, rule
from tests.support.objects import gateway, policy
from tests.support.server import Server


class Named(grpc.GenericRpcHandler):
    """Answers every method with its name."""

    def __init__(self, name):
        self.name = name

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(lambda request, context: self.name.encode())


@pytest.fixture
def pod():
    with ExitStack() as stack:

        def start(name, zone=""):
            server, address = grpc.server(ThreadPoolExecutor(2), [Named(name)]), own_address()
            server.add_insecure_port(f"{address}:8080")
            server.start()
            stack.callback(server.stop, 0)
            return SimpleNamespace(address=address, port=8080, zone=zone, server=server)

        yield start


def call(channel, path="/shop.Cart/Add", **metadata):
    try:
        method = channel.unary_unary(path)
        return method(
            b"", timeout=30, metadata=list(metadata.items()), wait_for_ready=True
        ).decode()
    except grpc.RpcError as error:
        return error.code().name


def channel_to(envoy):
    target = envoy.url(PORT, "").removeprefix("http://")
    return grpc.insecure_channel(
        target, [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
    )


def test_calls_are_matched_balanced_and_walk_down_the_four_tiers(tmp_path, pod):
    names = ["a", "b", "dr-a", "dr-b"]
    tiers = [pod(name, f"zone-{name[-1]}") for name in names]
    objects = [
        gateway(),
        *backend("cart", *tiers[:2]),
        *backend("cart-dr", *tiers[2:]),
        *backend("other", pod("other")),
        *backend("busy", pod("thin", "zone-a"), *(pod("wide", "zone-b") for _ in range(3))),
        grpc_route("busy", rule("busy", match={"method": {"service": "shop.Busy"}})),
        policy(
            "GRPCRoute", "busy", mode="Balanced", balanced={"demand": {"zone-a": 1, "zone-b": 1}}
        ),
        grpc_route(
            "cart",
            rule("other", match={"method": {"method": "Add"}}),
            rule("cart", backup("cart-dr"), match={"method": {"service": "shop.Cart"}}),
            rule("other", match={"method": {"service": "shop.Cart", "method": "List"}}),
            rule(
                "other",
                match={
                    "method": {"service": "shop.Cart"},
                    "headers": [{"name": "beta", "value": "1"}],
                },
            ),
            rule("other", match={"method": {"type": "RegularExpression", "service": "^v[12]$"}}),
            rule("missing", match={"method": {"service": "shop.Missing"}}),
            rule(match={"method": {"service": "shop.Empty"}}),
        ),
    ]
    with (
        Server(tmp_path, *objects) as server,
        Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy,
        channel_to(envoy) as channel,
    ):
        assert call(channel, "/shop.Cart/List") == "other"
        assert call(channel, "/shop.Carts/Add") == "other"
        assert call(channel, beta="1") == "other"
        assert call(channel, "/v2/Get") == "other"
        assert call(channel, "/v22/Get") == "UNIMPLEMENTED"
        assert call(channel, "/shop.Missing/Get") == "UNAVAILABLE"
        assert call(channel, "/shop.Empty/Get") == "UNIMPLEMENTED"

        # A quarter of the pods, and 10% more, take 55% of their zone's half of the demand.
        assert 90 < Counter(call(channel, "/shop.Busy/Get") for _ in range(200))["thin"] < 135

        stats = (re.fullmatch(r"(cluster.grpc/shop/cart_80~\w+).version", s) for s in envoy.stats())
        (cluster,) = (found[1] for found in stats if found)
        for name, tier in zip(names, tiers, strict=True):
            assert {call(channel) for _ in range(20)} == {name}
            tier.server.stop(0).wait(30)
            # A call written to a connection that is closing is lost, whatever the tiers.
            envoy.wait_until(
                lambda: envoy.stats()[f"{cluster}.upstream_cx_active"] == 0, "the close"
            )
        assert call(channel) == "UNAVAILABLE"
        assert not envoy.rejections()
