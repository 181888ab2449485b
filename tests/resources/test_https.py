"""HTTPS listeners through a real Envoy, and who is sent a key."""

import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.support.envoy import Envoy
from tests.support.gateways import (
    PROXY,
    backend,
    grant,
    graph,
    http_route,
    https,
    pem_secret,
    problems,
    rule,
    tls_secret,
)
from tests.support.objects import gateway, manifest
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.resources import gateways

PORT = 10443


@pytest.fixture(scope="module")
def ca():
    return trustme.CA()


def connect(envoy, ca, server_name, client=None, port=PORT):
    envoy.url(port)
    context = ssl.create_default_context()
    ca.configure_trust(context)
    if client:
        client.configure_cert(context)
    connection = HTTPConnection(server_name)
    connection.auto_open = False  # a dropped connection must fail, not come back
    plain = socket.create_connection((envoy.address, port), timeout=30)
    connection.sock = context.wrap_socket(plain, server_hostname=server_name)
    return closing(connection)


def get(connection, host=None):
    connection.request("GET", "/", headers={"Host": host or connection.host})
    response = connection.getresponse()
    response.read()
    return response.status


@pytest.mark.parametrize("sotw", [False, True], ids=["delta", "sotw"])
def test_a_certificate_rotates_and_no_connection_drops(tmp_path, ca, sotw):
    with Pods() as pods:
        rest = [gateway(listeners=[https()]), *backend("web", pods.add("a"))]
        rest.append(http_route("web", rule("web")))
        with (
            Server(tmp_path, *rest, tls_secret(ca.issue_cert("shop.test"))) as server,
            Envoy(server.address, gateway="shop/edge", sotw=sotw) as envoy,
            connect(envoy, ca, "shop.test") as old,
        ):
            assert get(old) == 200
            renewed = ca.issue_cert("shop.test", "new.test", key_type=trustme.KeyType.RSA)
            server.write(*rest, tls_secret(renewed))

            def rotated():
                assert get(old) == 200
                with connect(envoy, ca, "shop.test") as new:
                    assert get(new) == 200
                    return ("DNS", "new.test") in new.sock.getpeercert()["subjectAltName"]

            eventually(rotated)
            assert get(old) == 200
            assert envoy.stats()["listener_manager.listener_modified"] == 0
            assert not envoy.rejections()
            assert "PRIVATE KEY" not in server.log


def test_names_choose_the_listener_and_clients_can_be_made_to_prove_theirs(tmp_path, ca):
    clients = trustme.CA()
    edge = gateway(
        listeners=[
            https("wild", hostname="*.shop.test", secret="wild"),
            https("pay", hostname="pay.shop.test", secret="pay"),
            https("broken", hostname="broken.shop.test", secret="broken"),
            https("mutual", PORT + 1, secret="wild"),
        ]
    )
    validation = {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "clients"}]}
    edge["spec"]["tls"] = {
        "frontend": {"perPort": [{"port": PORT + 1, "tls": {"validation": validation}}]}
    }
    wild, pay = ca.issue_cert("*.shop.test"), ca.issue_cert("pay.shop.test")
    with Pods() as pods:
        objects = [
            edge,
            tls_secret(wild, "wild"),
            tls_secret(pay, "pay"),
            tls_secret(wild, "broken", key=pay),
            manifest(
                "v1", "ConfigMap", "clients", data={"ca.crt": clients.cert_pem.bytes().decode()}
            ),
            *backend("web", pods.add("a")),
            http_route("web", rule("web")),
        ]
        with (
            Server(tmp_path, *objects) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            with connect(envoy, ca, "pay.shop.test") as connection:
                assert connection.sock.getpeercert()["subjectAltName"] == (
                    ("DNS", "pay.shop.test"),
                )
                assert (get(connection), get(connection, "www.shop.test")) == (200, 421)
            with connect(envoy, ca, "www.shop.test") as connection:
                assert (get(connection), get(connection, "img.shop.test")) == (200, 200)
                assert get(connection, "pay.shop.test") == 421
                assert get(connection, "broken.shop.test") == 421

            def as_client(certificate):
                with connect(envoy, ca, "www.shop.test", certificate, PORT + 1) as connection:
                    return get(connection)

            assert as_client(clients.issue_cert("client")) == 200
            for stranger in (None, ca.issue_cert("client")):
                with pytest.raises(OSError):
                    as_client(stranger)
            assert not envoy.rejections()


def test_a_key_goes_only_to_a_gateway_that_uses_it_with_consent(ca):
    certificate = ca.issue_cert("shop.test")
    objects = [
        gateway(listeners=[https(namespace="vault")]),
        gateway("other"),
        tls_secret(certificate, namespace="vault"),
        tls_secret(certificate, "unused"),
    ]
    name = "secret/vault/certificate"
    for refused in (
        [],
        [grant("vault", "HTTPRoute", "Secret")],
        [grant("vault", "Gateway", "Secret", "x")],
    ):
        view = graph(*objects, *refused)
        assert gateways.secret(view, PROXY, name) is None
        assert not gateways.listener_names(view, PROXY)

    view = graph(*objects, grant("vault", "Gateway", "Secret"))
    assert b"PRIVATE KEY" in gateways.secret(view, PROXY, name).body
    assert gateways.secret(view, Audience(Ref("Gateway", "shop", "other")), name) is None
    assert gateways.secret(view, Audience(), name) is None
    assert gateways.secret(view, PROXY, "secret/shop/unused") is None


def test_renaming_and_reordering_listeners_changes_nothing_for_a_proxy(ca):
    secret = tls_secret(ca.issue_cert("shop.test"))

    def served(*listeners):
        return gateways.listener(
            graph(gateway(listeners=list(listeners)), secret), PROXY, f"shop/edge/{PORT}"
        )

    assert served(https("a"), https("b", hostname="b.test")) == served(
        https("y", hostname="b.test"), https("z")
    )


def self_signed(key, *extensions, attribute=x509.NameOID.COMMON_NAME):
    name, now = x509.Name([x509.NameAttribute(attribute, "shop.test")]), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    pem = serialization.Encoding.PEM
    return (
        builder.sign(key, digest).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def p256():
    return ec.generate_private_key(ec.SECP256R1())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: (b"hello", self_signed(p256())[1]), "not a certificate chain"),
        (lambda: (self_signed(p256())[0], b"hello"), "not an unencrypted private key"),
        (lambda: (self_signed(p256())[0], self_signed(p256())[1]), "does not belong"),
        (lambda: self_signed(rsa.generate_private_key(65537, 1024)), "must be RSA of 2048"),
        (lambda: self_signed(ec.generate_private_key(ec.SECP256K1())), "or ECDSA P-256"),
        (lambda: self_signed(ed25519.Ed25519PrivateKey.generate()), "or ECDSA P-256"),
        (lambda: self_signed(p256(), attribute=x509.NameOID.TITLE), "neither a common name"),
        (
            lambda: self_signed(p256(), x509.TLSFeature([x509.TLSFeatureType.status_request])),
            "OCSP",
        ),
        (lambda: self_signed(p256(), x509.KeyUsage(False, True, *[False] * 7)), "key usage"),
    ],
)
def test_a_certificate_that_envoy_cannot_use_is_reported_and_not_sent(make, cause):
    view = graph(gateway(listeners=[https()]), pem_secret(*make()))
    (problem,) = problems(view)
    assert "spec.listeners[0].tls.certificateRefs[0]" in problem
    assert cause in problem
    assert gateways.secret(view, PROXY, "secret/shop/certificate") is None
