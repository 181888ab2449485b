"""Changes that a real Envoy is slow to take, or that it missed while the server was down."""

from contextlib import ExitStack

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, backup, http_route, rule
from tests.support.objects import backend_ref, gateway, policy
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.stage import backend as listed
from tests.support.stage import fqdn
from tests.support.traffic import Traffic, wait_for_answer

BY_NAME = {"group": "zonewise.dev", "kind": "Backend"}


@pytest.mark.slow
def test_a_backend_that_changed_while_the_server_was_down_costs_no_request(tmp_path):
    with Pods() as pods:
        fixed = [gateway(), *(each for name in "abc" for each in backend(name, pods.add(name)))]
        named = pods.add("named", address="127.0.0.1", port=0)
        fixed.append(listed("named", fqdn("localhost", named.port)))
        before = {
            "/eds": ["a"],
            "/dns": [backend_ref("named", **BY_NAME)],
            "/aggregate": ["b", backup("named", **BY_NAME)],
        }
        old = [http_route(path[1:], rule(*refs, path=path)) for path, refs in before.items()]
        new = [http_route(path[1:], rule("c", path=path)) for path in before]
        with (
            Server(tmp_path, *fixed, *old) as server,
            Envoy(server.address, gateway="shop/edge", sotw=True) as envoy,
            ExitStack() as stack,
        ):
            urls = [envoy.url(PORT, path) for path in before]
            assert [wait_for_answer(url).pod for url in urls] == ["a", "named", "b"]
            streams = [stack.enter_context(Traffic(url, rate=300)) for url in urls]
            server.kill()
            server.write(*fixed, *new)
            server.start()
            for traffic in streams:
                traffic.wait_for({"c"})
            envoy.wait_until(
                lambda: not envoy.stat("cluster_manager.warming_clusters"),
                "the retained clusters to go",
            )
            assert [traffic.failures for traffic in streams] == [[], [], []]
            assert not envoy.rejections()
            assert envoy.stat("cluster_manager.active_clusters") == 2  # ours, and the one of c


@pytest.mark.slow
def test_a_route_moves_only_once_a_silent_pod_has_failed_its_first_check(tmp_path):
    with Pods() as pods:
        silent = pods.add("silent")
        silent.stall(times=None)
        check = {"type": "HTTP", "timeout": "5s", "interval": "10s"}
        fixed = [gateway(), *backend("a", pods.add("a")), *backend("b", pods.add("b"), silent)]
        fixed.append(policy("Service", "b", healthCheck={"active": check}))
        with (
            Server(tmp_path, *fixed, http_route("web", rule("a"))) as server,
            Envoy(server.address, gateway="shop/edge") as envoy,
        ):
            wait_for_answer(envoy.url(PORT))
            with Traffic(envoy.url(PORT)) as traffic:
                server.write(*fixed, http_route("web", rule("b")))
                traffic.wait_for({"b"})
            assert not traffic.failures
