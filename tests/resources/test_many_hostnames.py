"""Many hostnames beside routes for any hostname, through a real Envoy."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import PORT, PROXY, graph, http_route, rule
from tests.support.objects import gateway
from tests.support.server import Server
from xds.resources import gateways


def answering(name, paths, hostnames=(), padding=0):
    """A route that redirects to its own name, so that the answer says which route matched."""
    redirect = {"type": "RequestRedirect", "requestRedirect": {"hostname": f"{name}.won"}}
    pad = {"set": [{"name": "x-pad", "value": "x" * padding}]}
    padded = [{"type": "ResponseHeaderModifier", "responseHeaderModifier": pad}] if padding else []
    rules = (rule(path=path, filters=[redirect, *padded]) for path in paths)
    return http_route(name, *rules, hostnames=list(hostnames))


def crowd(paths):
    """Each hostname would get a copy of 60 kB of routes, which is 15 MB in all."""
    own = [answering(f"h{n}", paths, [f"h{n}.shop.test"]) for n in range(250)]
    anywhere = answering("any", ["/any", *(f"/any{n}" for n in range(14))], padding=4000)
    return gateway(), anywhere, *own


@pytest.mark.parametrize(("paths", "most_bytes"), [(["/"], 150_000), (["/own"], 4_500_000)])
def test_a_route_for_any_hostname_neither_multiplies_nor_brings_expressions(paths, most_bytes):
    body = gateways.routes(graph(*crowd(paths)), PROXY, f"shop/edge/{PORT}").body
    assert len(body) < most_bytes
    assert b"(?i)" not in body


def test_hostnames_that_share_a_virtual_host_keep_their_routes_apart(tmp_path):
    # Whatever the shard of h1.shop.test, some of these begin with it and share that shard.
    longer = [f"h1.shop.test{n}" for n in range(400)]
    objects = [
        *crowd(["/own"]),
        *(answering(f"long{n}", ["/long"], longer[n : n + 16]) for n in range(0, 400, 16)),
        answering("shop", ["/shop", "/own"], ["*.shop.test"]),
        answering("deep", ["/deep"], ["*.deep.shop.test"]),
        answering("whole", ["/"], ["whole.shop.test"]),
    ]
    with Server(tmp_path, *objects) as server, Envoy(server.address, gateway="shop/edge") as envoy:

        def winner(host, path):
            with closing(HTTPConnection(envoy.address, PORT, timeout=30)) as connection:
                connection.request("GET", path, headers={"Host": host})
                location = connection.getresponse().getheader("location")
            return location and urlsplit(location).hostname.removesuffix(".won")

        envoy.url(PORT)
        assert [winner(f"h{n}.shop.test", "/own") for n in range(250)] == [
            f"h{n}" for n in range(250)
        ]
        assert {winner(host, "/own") for host in longer} == {None}
        paths = ("/own", "/deep", "/shop", "/any", "/long")
        assert {
            host: [winner(host, path) for path in paths]
            for host in ("H7.Shop.test:80", "a.deep.shop.test", "whole.shop.test", "other.test")
        } == {
            "H7.Shop.test:80": ["h7", None, "shop", "any", None],
            "a.deep.shop.test": ["shop", "deep", "shop", "any", None],
            "whole.shop.test": ["whole"] * 5,
            "other.test": [None, None, None, "any", None],
        }
