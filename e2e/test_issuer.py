"""The built-in issuer against a real API server, on a clock of the test's."""

import asyncio
from base64 import b64decode
from datetime import UTC, datetime, timedelta

from cryptography import x509

from e2e.manifests import create, manifest, path
from xds.controller.issuer import Issuer
from xds.model.certificates import Issuing
from xds.model.ref import Ref

NAMES = ("shop.namespace.zonewise.internal",)


def issuing(namespace, names=NAMES):
    ca, client = Ref("Secret", namespace, "ca"), Ref("Secret", namespace, "client")
    return Issuing(ca, ("zonewise.example",), {client: names})


def held(plane, namespace, name, key="tls.crt"):
    data = plane.api.get(path("Secret", name, namespace))["data"]
    return x509.load_pem_x509_certificate(b64decode(data[key]))


async def test_replicas_that_start_together_agree_on_one_ca(plane, namespace):
    async def start():
        async with Issuer(issuing(namespace), plane.kubeconfig) as issuer:
            await issuer.renew()
            assert not issuer.problems()
            return x509.load_pem_x509_certificate(issuer.bundle().cert)

    own = await asyncio.gather(*(start() for _ in range(4)))
    for certificate in (*own, held(plane, namespace, "client")):
        certificate.verify_directly_issued_by(held(plane, namespace, "ca"))


async def test_each_certificate_is_renewed_with_a_third_of_its_life_left(plane, namespace):
    start = now = datetime.now(UTC)

    async def on_day(day):
        nonlocal now
        now = start + timedelta(days=day)
        await issuer.renew()
        own = x509.load_pem_x509_certificate(issuer.bundle().cert)
        return own, held(plane, namespace, "client"), held(plane, namespace, "ca")

    async with Issuer(issuing(namespace), plane.kubeconfig, lambda: now) as issuer:
        first = await on_day(0)
        assert await on_day(59) == first
        own, client, ca = await on_day(61)
        assert {(each.not_valid_after_utc - start).days for each in (own, client)} <= {150, 151}
        assert ca == first[2]
        *_, renewed = await on_day(2500)
    assert renewed.not_valid_after_utc > ca.not_valid_after_utc
    assert held(plane, namespace, "client", "ca.crt") == renewed
    client.verify_directly_issued_by(renewed)


async def test_an_old_replica_does_not_undo_the_names_of_a_new_one(plane, namespace):
    async with (
        Issuer(issuing(namespace), plane.kubeconfig) as old,
        Issuer(issuing(namespace, ("narrower.example",)), plane.kubeconfig) as new,
    ):
        for replica in (old, new, old):
            await replica.renew()
    assert held(plane, namespace, "client").subject.rfc4514_string() == "CN=narrower.example"


async def test_a_secret_of_somebody_elses_is_reported_and_left_alone(plane, namespace):
    create(plane.api, manifest("Secret", "client", namespace, stringData={"password": "theirs"}))
    async with Issuer(issuing(namespace), plane.kubeconfig) as issuer:
        await issuer.renew()
    (problem,) = issuer.problems()
    assert f"Secret {namespace}/client: not renewed: it exists" in str(problem)
    assert plane.api.get(path("Secret", "client", namespace))["data"].keys() == {"password"}
