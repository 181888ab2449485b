"""No key reaches the admin port or the log, not even by way of a proxy that quotes one."""

import json
from base64 import b64decode, b64encode

import pytest
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from tests.admin.scenes import NODES, pods, read
from tests.support.certificates import EDGE, Files, authority, credentials
from tests.support.client import LDS, SDS, Client
from tests.support.gateways import https, pem_secret, tls_secret
from tests.support.objects import gateway, route
from tests.support.server import Server, eventually
from xds.model.resource import ResourceType
from xds.protocol.redaction import redacted

CA = authority()
LEAF = CA.issue_cert("shop.example")
KEY = (  # in the form that proxies are sent
    load_pem_private_key(LEAF.private_key_pem.bytes(), None)
    .private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    .decode()
)
QUOTATIONS = {
    "pem": KEY,
    "escaped": json.dumps(KEY),
    "cut short": KEY[:90],
    "without its start": KEY.partition("\n")[2],
    "base64": b64encode(KEY.encode()).decode(),
}


def leaks(text, pem):
    """Any 16 characters in a row of the key, as it is or as a Secret encodes it."""
    forms = ["".join(pem.splitlines()[1:-1]), b64encode(pem.encode()).decode()]
    return any(form[at : at + 16] in text for form in forms for at in range(len(form) - 16))


@pytest.mark.parametrize("kind", [ResourceType.SECRET, ResourceType.LISTENER])
@pytest.mark.parametrize("form", QUOTATIONS)
def test_a_quoted_key_is_redacted(kind, form):
    message = f"Failed to load private key from {QUOTATIONS[form]}"
    assert leaks(message, KEY)
    assert not leaks(redacted(kind, message), KEY)
    assert redacted(kind, message).startswith("Failed to load private key from ")


def test_an_ordinary_complaint_is_kept():
    message = (
        "Proto constraint validation failed (ClusterLoadAssignmentValidationError.Endpoints[0])"
        ' cluster_name: "http/shop/checkout2:80"'
    )
    assert redacted(ResourceType.ASSIGNMENT, message) == message


def test_no_route_and_no_log_line_holds_a_key(tmp_path):
    files = Files(tmp_path / "tls", CA)
    listeners = [https(), https("broken", 10444, "broken")]
    objects = [
        *NODES,
        *pods("web", 1, 1, 1),
        gateway(listeners=listeners),
        route("web", "web"),
        pem_secret(LEAF.cert_chain_pems[0].bytes(), KEY.encode()),
        pem_secret(KEY.encode(), KEY.encode()[:-40], "broken"),
    ]
    flags = [*files.server_flags, "--log-level=debug"]
    with (
        Server(tmp_path, *objects, flags=flags) as server,
        Client(server.address, credentials=credentials(CA, EDGE), key=KEY[:900]) as client,
    ):
        server.write({**tls_secret(LEAF, "misshapen"), "data": KEY}, file="secret.yaml")
        server.write(f"kind: Secret\ndata: [{QUOTATIONS['base64']}: {{", file="unreadable.yaml")
        texts = []
        for type_url, label, names in ((SDS, "sds", ["secret/shop/certificate"]), (LDS, "lds", [])):
            client.send(type_url, names)
            reply = client.receive()
            if type_url == SDS:
                assert KEY.encode() in bytes(reply.resources["secret/shop/certificate"])
            client.send(type_url, nonce=reply.nonce, error=f"bad: {KEY} {QUOTATIONS['base64']}")
            eventually(lambda label=label: server.metric("zonewise_rejections_total", type=label))
            texts.append(server.get("/proxies")[1])
            assert "bad: [redacted]" in texts[-1]

        eventually(lambda: "unreadable.yaml" in server.log)
        overview = read(server, "/page/overview")
        assert all(name in str(overview) for name in ("broken", "misshapen", "unreadable"))
        [row] = overview["backends"]["rows"]
        paths = ["/", "/metrics", "/routes", "/routes/zone-a", "/page/overview"]
        paths += [
            "/explain?proxy=test&xds=1",
            "/proxy-config?proxy=test&bodies=1",
            f"/page/backend?name={row['name']}&gateway=shop/edge",
        ]
        for path in paths:
            status, text = server.get(path)
            assert status == 200, path
            texts.append(text)

        sent = read(server, "/proxy-config?proxy=test&bodies=1")["resources"]
        shown = {(each["type"], each["state"], bool(each["body"])) for each in sent}
        assert shown == {(SDS, "rejected", False), (LDS, "rejected", True)}
        texts += [b64decode(each["body"]).decode("latin-1") for each in sent]

    for text in (*texts, server.log):
        assert not leaks(text, KEY)
        assert not leaks(text, files.key.read_text())
