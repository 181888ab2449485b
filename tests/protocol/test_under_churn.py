"""Edits that overlap, and things that go and come back, as a real Envoy lives through them."""

import random
import time
from contextlib import closing

import pytest
import trustme

from tests.resources.test_https import connect, get
from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, backup, http, http_route, https, rule, tls_secret
from tests.support.objects import backend_ref, gateway, manifest, policy
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import Traffic, wait_for_answer
from xds.demo.traffic import Caller

both_variants = pytest.mark.parametrize("sotw", [False, True], ids=["delta", "sotw"])


def any_configuration(pick, ca):
    """Each of them serves every request."""
    by_name = {"group": "zonewise.dev", "kind": "Backend"}
    backups = [[], [backup("c")], [backup("named", **by_name)]]
    primaries = pick([["a"], ["b"], ["a", "b"], [backend_ref("named", **by_name)]])
    rules = [rule(*primaries, *pick(backups)), rule("a", *pick(backups), path="/other")]
    tuning = pick(
        [{}, {}, {"loadBalancer": {"type": "Random"}}, {"healthCheck": {"active": {"type": "TCP"}}}]
    )
    return [
        gateway(listeners=[http(pick("xy")), *pick([[], [https()], [http("more", PORT + 1)]])]),
        tls_secret(ca.issue_cert("shop.test")),
        http_route(pick(["web", "web", "renamed"]), *rules),
        policy("Gateway", "edge", **tuning),
    ]


@both_variants
def test_overlapping_edits_fail_no_request(tmp_path, sotw):
    chance, ca = random.Random(0), trustme.CA()
    with Pods() as pods:
        fixed = [each for name in "abcz" for each in backend(name, pods.add(name))]
        named = {
            "fqdn": {
                "hostname": "localhost",
                "port": pods.add("named", address="127.0.0.1", port=0).port,
            }
        }
        fixed.append(
            manifest("zonewise.dev/v1alpha1", "Backend", "named", spec={"endpoints": [named]})
        )
        with (
            Server(tmp_path, *fixed, *any_configuration(chance.choice, ca)) as server,
            Envoy(server.address, gateway="shop/edge", sotw=sotw) as envoy,
        ):
            wait_for_answer(envoy.url(PORT))
            with Traffic(envoy.url(PORT), rate=300, connections=4) as traffic:
                for _ in range(30):
                    server.write(*fixed, *any_configuration(chance.choice, ca))
                    time.sleep(chance.choice([0.02, 0.05, 0.15]))
                server.write(*fixed, gateway(), http_route("last", rule("z")))
                traffic.wait_for({"z"})
            assert not traffic.failures
            assert not envoy.rejections()
            envoy.wait_until(
                lambda: envoy.stat("cluster_manager.active_clusters") == 2, "clusters to go"
            )


@both_variants
def test_a_deleted_gateway_keeps_no_endpoint_and_can_come_back(tmp_path, sotw):
    ca = trustme.CA()
    edge = gateway(listeners=[http(), https()])
    with Pods() as pods:

        def everything(name):
            secret = tls_secret(ca.issue_cert("shop.test", f"{name}.test"))
            return [edge, secret, *backend(name, pods.add(name)), http_route("web", rule(name))]

        with (
            Server(tmp_path, *everything("a")) as server,
            Envoy(server.address, gateway="shop/edge", sotw=sotw) as envoy,
            closing(Caller(envoy.url(PORT))) as kept_open,
        ):
            assert kept_open.send().pod == "a"
            server.write(gateway("other"))
            envoy.wait_until(
                lambda: not envoy.stat("listener_manager.total_listeners_active"), "listeners to go"
            )
            # Envoy drains a listener for ten minutes, in which a pod's address may be reused.
            eventually(lambda: not envoy.priorities("http/shop/a:80"), 15)
            assert not kept_open.send().pod

            server.write(*everything("b"))
            wait_for_answer(envoy.url(PORT), lambda answer: answer.pod == "b")
            with connect(envoy, ca, "b.test") as connection:
                assert get(connection) == 200
            assert not envoy.rejections()
