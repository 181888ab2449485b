"""TLS towards backends, through a real Envoy."""

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.backends import TlsPod
from tests.support.objects import backend_ref, manifest, route
from tests.support.stage import (
    GATEWAY,
    foreign_backend,
    ip,
    service_of,
    tls_policy,
    to_backend,
)
from tests.support.traffic import count_answers, send, wait_for_answer

NAME = "web.example.com"


@pytest.fixture
def ca():
    return trustme.CA()


def with_uri(ca, uri):
    """A certificate for NAME and a URI, which trustme cannot issue."""
    leaf = ca.issue_cert(NAME)
    model = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    names = x509.SubjectAlternativeName([x509.DNSName(NAME), x509.UniformResourceIdentifier(uri)])
    builder = x509.CertificateBuilder(
        model.issuer,
        model.subject,
        model.public_key(),
        model.serial_number,
        model.not_valid_before_utc,
        model.not_valid_after_utc,
    ).add_extension(names, critical=False)
    key = serialization.load_pem_private_key(ca.private_key_pem.bytes(), None)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return trustme.LeafCert(leaf.private_key_pem.bytes(), pem, [])


def bundle(ca, name="ca"):
    return manifest("v1", "ConfigMap", name, data={"ca.crt": ca.cert_pem.bytes().decode()})


def trusting(*names):
    return {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": n} for n in names]}


@pytest.mark.parametrize(
    ("validation", "status"),
    [
        ({}, 200),
        ({"hostname": "other.example.com"}, 503),
        (trusting("stranger"), 503),
        (trusting("stranger", "ca"), 200),
        ({"subjectAltNames": [{"type": "URI", "uri": "spiffe://shop/web"}]}, 200),
        ({"subjectAltNames": [{"type": "Hostname", "hostname": "other.example.com"}]}, 503),
        (trusting("ca", "missing"), 503),
        ({"wellKnownCACertificates": "System", "caCertificateRefs": None}, 503),
    ],
)
def test_a_backend_is_reached_only_if_its_certificate_is_as_the_policy_says(
    stage, pods, ca, validation, status
):
    pod = TlsPod(pods, "web", with_uri(ca, "spiffe://shop/web"))
    policy = tls_policy("web", **{"hostname": NAME, **trusting("ca"), **validation})
    objects = [*service_of("web", [pod]), bundle(ca), bundle(trustme.CA(), "stranger"), policy]
    assert stage.serve(route("web", "web"), *objects).status == status
    assert pod.requests == (status == 200)
    assert pod.asked_for, "no handshake was tried"


def test_an_invalid_policy_sends_nothing_in_plain_text_and_its_backup_serves(stage, pods):
    web, dr = pods.add("web", "zone-a"), pods.add("dr", "zone-a")
    objects = [*service_of("web", [web]), *service_of("dr", [dr])]
    broken = tls_policy("web", hostname=NAME, **trusting("missing"))
    assert stage.serve(route("web", "web", backups=["dr"]), *objects, broken).pod == "dr"
    assert not web.seen


def test_each_tier_has_its_own_tls(stage, pods, ca):
    other_ca = trustme.CA()
    web = TlsPod(pods, "web", ca.issue_cert(NAME))
    plain = pods.add("plain", "zone-a")
    dr = TlsPod(pods, "dr", other_ca.issue_cert("dr.example.net"))
    stage.serve(
        route("web", "web", backups=["plain", "dr"]),
        *(each for pod in (web, plain, dr) for each in service_of(pod.name, [pod])),
        bundle(ca),
        bundle(other_ca, "other"),
        tls_policy("web", hostname=NAME, **trusting("ca")),
        tls_policy("dr", hostname="dr.example.net", **trusting("other")),
    )
    for pod in (web, plain, dr):
        assert count_answers(stage.url, 5) == {pod.name: 5}
        pod.kill()
    assert (web.asked_for, dr.asked_for) == ({NAME}, {"dr.example.net"})


def test_backups_of_one_tier_can_differ_in_tls(stage, pods, ca):
    secure, plain = TlsPod(pods, "secure", ca.issue_cert(NAME)), pods.add("plain", "zone-a")
    backups = [backend_ref(name, failover=True, weight=0) for name in ("secure", "plain")]
    stage.serve(
        route("web", "missing", *backups),
        *service_of("secure", [secure]),
        *service_of("plain", [plain]),
        bundle(ca),
        tls_policy("secure", hostname=NAME, **trusting("ca")),
    )
    assert count_answers(stage.url, 20) == {"secure": 10, "plain": 10}


def test_a_handshake_as_slow_as_another_continents_is_waited_for(stage, pods, ca):
    pod = TlsPod(pods, "web", ca.issue_cert(NAME))
    pod.handshake_delay = 0.9
    policy = tls_policy("web", hostname=NAME, **trusting("ca"))
    assert stage.serve(route("web", "web"), *service_of("web", [pod]), bundle(ca), policy).ok


def test_a_changed_authority_takes_effect(stage, pods, ca):
    pod = TlsPod(pods, "web", ca.issue_cert(NAME))
    policy = tls_policy("web", hostname=NAME, **trusting("ca"))
    objects = [route("web", "web"), *service_of("web", [pod]), policy]
    assert stage.serve(*objects, bundle(ca)).ok
    stage.write(*objects, bundle(trustme.CA()))
    wait_for_answer(stage.url, lambda answer: answer.status == 503)


@pytest.mark.parametrize("tls", [{"insecureSkipVerify": True}, {"sni": NAME, **trusting("ca")}])
def test_envoy_gateways_backend_brings_its_own_tls(stage, pods, ca, tls):
    pod = TlsPod(pods, "web", ca.issue_cert(NAME))
    theirs = foreign_backend("web", ip(pod.address), tls=tls)
    web = route("web", to_backend("web", "gateway.envoyproxy.io"))
    assert stage.serve(web, theirs, bundle(ca)).pod == "web"


def test_the_gateways_client_certificate_is_presented(stage, pods, ca):
    pod = TlsPod(pods, "web", ca.issue_cert(NAME), client_ca=ca)
    policy = tls_policy("web", hostname=NAME, **trusting("ca"))
    assert (
        stage.serve(route("web", "web"), *service_of("web", [pod]), bundle(ca), policy).status
        == 503
    )

    own = ca.issue_cert("edge.example.com")
    pair = {"tls.crt": own.cert_chain_pems[0], "tls.key": own.private_key_pem}
    data = {key: pem.bytes().decode() for key, pem in pair.items()}
    secret = manifest("v1", "Secret", "edge", type="kubernetes.io/tls", stringData=data)
    tls = {"backend": {"clientCertificateRef": {"name": "edge"}}}
    try:
        stage.server.write(GATEWAY | {"spec": GATEWAY["spec"] | {"tls": tls}}, secret)
        wait_for_answer(stage.url)
        assert send(stage.url).pod == "web"
    finally:
        stage.server.write(GATEWAY)
