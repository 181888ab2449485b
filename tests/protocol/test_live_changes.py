"""Edits under load, through a real Envoy."""

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, backup, http_route, rule, set_header
from tests.support.objects import backend_ref, gateway
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import Traffic, count_answers, wait_for_answer


@pytest.mark.parametrize("sotw", [False, True], ids=["delta", "sotw"])
def test_backends_change_under_load_and_a_deleted_service_gets_nothing(tmp_path, sotw):
    with Pods() as pods:
        a, b, c = (pods.add(name) for name in "abc")
        rest = [gateway(), *backend("a", a), *backend("b", b)]
        service_c, slice_c = backend("c", c)

        def serve(*rules):
            server.write(*rest, service_c, slice_c, http_route("web", *rules))

        with (
            Server(tmp_path, *rest, http_route("web", rule("a"))) as server,
            Envoy(server.address, gateway="shop/edge", sotw=sotw) as envoy,
        ):
            url = envoy.url(PORT)
            wait_for_answer(url)
            with Traffic(url, rate=300, connections=4) as traffic:
                for name in "bcabc":
                    serve(rule(name))
                    traffic.wait_for({name})

                serve(
                    rule("a", path="/first"),
                    rule(backend_ref("c", weight=5), backup("b"), filters=[set_header("x", "y")]),
                )
                envoy.wait_until(lambda: "x" in c.seen[-1].headers, "the edit")
                traffic.sample(30)

                server.write(*rest, slice_c, http_route("web", rule("c", backup("b"))))
                traffic.wait_for({"b"})
            assert not traffic.failures

            serve(rule("c"))
            wait_for_answer(url, lambda answer: answer.pod == "c")
            server.write(*rest, slice_c, http_route("web", rule("c")))
            wait_for_answer(url, lambda answer: answer.status == 500)
            assert count_answers(url, 20) == {"failed 500": 20}

            assert not envoy.rejections()
            assert envoy.stats()["listener_manager.listener_modified"] == 0


def test_thousands_of_copies_of_wildcard_routes_share_a_virtual_host(tmp_path):
    with Pods() as pods:
        objects = [gateway(), *(each for name in "abc" for each in backend(name, pods.add(name)))]
        objects += [http_route(f"any-{i}", rule("a", path=f"/any/{i}")) for i in range(601)]
        objects += [
            http_route(f"host-{i}", rule("b", path="/any/0"), hostnames=names)
            for i in range(12)
            for names in [[f"h{i}-{j}.shop.test" for j in range(16)]]
        ]
        objects.append(http_route("wild", rule("c", path="/any/0/x"), hostnames=["*.shop.test"]))
        with (
            Server(tmp_path, *objects) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            for host, path, pod in [
                ("h3-4.shop.test", "/any/0/x", "b"),
                ("H3-4.shop.test:80", "/any/0", "b"),
                ("h3-4.shop.test", "/any/1", "a"),
                ("other.shop.test", "/any/0/x", "c"),
                ("h3-4.shop.test.example", "/any/0/x", "a"),
            ]:
                assert wait_for_answer(envoy.url(PORT, path), headers={"Host": host}).pod == pod
            (dump,) = envoy.config_dump("resource=dynamic_route_configs")["configs"]
            hosts = dump["route_config"]["virtual_hosts"]
            copies = sum(len(host["routes"]) for host in hosts) // 601
            assert copies < 12 * 16 / 4  # far fewer than there are hostnames
