"""Mutual TLS, and what a certificate's names let its holder read."""

import grpc
import pytest

from tests.support.certificates import EDGE, Files, authority, credentials
from tests.support.client import CDS, EDS, LDS, Client, priorities
from tests.support.objects import endpoint, endpoint_slice
from tests.support.server import Server
from xds.app import App, Config
from xds.model.address import Address
from xds.model.identity import Identity
from xds.model.ref import Ref

WEB, VAULT = "shop/web:80", "bank/vault:80"


@pytest.fixture(scope="module")
def ca():
    return authority()


@pytest.fixture(scope="module")
def server(tmp_path_factory, ca, shop):
    directory = tmp_path_factory.mktemp("access")
    with Server(directory, *shop, flags=Files(directory / "tls", ca).server_flags) as running:
        yield running


def outcome(server, path, channel_credentials):
    with Client(server.address, credentials=channel_credentials, path=path) as client:
        client.send_bytes(b"")
        try:
            client.receive()
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


async def test_every_registered_method_is_behind_the_gate(server, ca):
    anywhere = Address("127.0.0.1", 0)
    paths = App(Config(listen=anywhere, admin=anywhere), []).transport.rpcs
    assert len({path.split("/")[1] for path in paths}) >= 5
    strangers = [None, credentials(ca), credentials(authority(), EDGE, trusting=ca)]
    nameless = credentials(ca, "someone.example")
    for path in paths:
        for stranger in strangers:
            assert outcome(server, path, stranger) == grpc.StatusCode.UNAVAILABLE, path
        if not path.startswith("/grpc.health."):
            assert outcome(server, path, nameless) == grpc.StatusCode.PERMISSION_DENIED, path
    exchanges = [path for path in paths if path.startswith("/zonewise.")]
    outcomes = {outcome(server, path, credentials(ca, EDGE)) for path in exchanges}
    assert outcomes == {grpc.StatusCode.PERMISSION_DENIED}


def test_a_proxy_reads_the_gateway_that_its_certificate_names(server, ca, delta):
    with Client(server.address, delta, credentials(ca, EDGE)) as client:
        assert len(client.fetch(LDS)) == 1


def test_a_proxy_that_claims_another_gateway_is_refused_logged_and_counted(server, ca):
    before = server.metric("zonewise_refusals_total", reason="gateway")
    other = credentials(ca, "other.shop.gateway.zonewise.internal")
    with Client(server.address, credentials=other, cluster="shop/edge") as client:
        with pytest.raises(grpc.RpcError) as caught:
            client.fetch(LDS)
        assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert server.metric("zonewise_refusals_total", reason="gateway") == before + 1
    assert "names the Gateway 'shop/edge'" in server.log


def test_a_routes_cluster_is_closed_to_a_proxy_of_no_gateway(server, ca):
    with Client(server.address, credentials=credentials(ca, EDGE)) as client:
        (cluster,) = client.fetch(CDS)
        assert client.priorities(cluster)
    outsider = credentials(ca, "bank.namespace.zonewise.internal")
    with Client(server.address, credentials=outsider, cluster="app") as client:
        assert client.priorities(cluster) == []
        assert client.fetch(CDS, [cluster, WEB]) == client.fetch(LDS, [WEB]) == {}


@pytest.mark.parametrize(
    ("name", "readable"),
    [
        (EDGE, {WEB}),
        ("bank.namespace.zonewise.internal", {VAULT}),
        ("all-namespaces.zonewise.internal", {WEB, VAULT}),
    ],
)
def test_services_are_served_by_name_only_in_the_certificates_namespaces(
    server, ca, name, readable
):
    before = server.metric("zonewise_refusals_total", reason="namespace")
    with Client(server.address, credentials=credentials(ca, name), cluster="app") as client:
        served = client.fetch(EDS, [WEB, VAULT])
    assert {name for name, assignment in served.items() if priorities(assignment)} == readable
    refused = server.metric("zonewise_refusals_total", reason="namespace") - before
    assert refused == 2 - len(readable)


def test_only_exact_names_in_our_domain_grant_anything():
    nothing = [
        "*.shop.gateway.zonewise.internal",
        "shop.gateway.zonewise.internal",
        "edge.shop.gateway.zonewise.internal.example",
        "a.b.namespace.zonewise.internal",
        "peer.notzonewise.internal",
    ]
    assert Identity.of_names(nothing) == Identity()
    dotted = Identity.of_names(["v1.edge.shop.gateway.zonewise.internal"])
    assert dotted.gateways == {Ref("Gateway", "shop", "v1.edge")}


def test_certificates_and_the_ca_reload_with_no_dropped_stream(tmp_path, shop):
    old, new = authority(), authority()
    files = Files(tmp_path / "tls", old)
    with (
        Server(tmp_path, *shop, flags=files.server_flags) as server,
        Client(server.address, credentials=credentials(old, EDGE)) as stayer,
    ):
        assert stayer.priorities(WEB)
        files.rotate(new)
        with Client(server.address, credentials=credentials(new, EDGE)) as newcomer:
            assert newcomer.priorities(WEB)
        expired = credentials(old, EDGE, trusting=new)
        assert outcome(server, None, expired) == grpc.StatusCode.UNAVAILABLE

        files.key.write_text("half a key")
        with Client(server.address, credentials=credentials(new, EDGE)) as newcomer:
            assert newcomer.priorities(WEB)
        assert "tls.key: not an unencrypted PEM private key" in server.log

        server.write(shop[2], endpoint_slice("web", [endpoint("127.0.9.9")]))
        assert priorities(stayer.receive().resources[WEB]) == [["127.0.9.9:8080"]]
