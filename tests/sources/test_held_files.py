"""While a file has an error, real Envoys keep the last good routes and still get endpoints."""

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, http_route, rule
from tests.support.objects import gateway, to_yaml
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.traffic import Traffic, send, wait_for_answer


@pytest.mark.slow
@pytest.mark.parametrize("sotw", [False, True])
def test_a_typo_costs_no_request_while_running_or_after_a_restart(tmp_path, sotw):
    def has_held(file):
        return f"{file}: until this file is mended" in server.log

    route, extra = http_route("web", rule("web", path="/web")), http_route("new", rule("web"))
    with Pods() as pods, Server(tmp_path, gateway()) as server:
        first, second, third = (backend("web", pods.add(name)) for name in "abc")
        server.write(route, file="route.yaml")
        server.write(*first, file="web.yaml")
        with Envoy(server.address, gateway="shop/edge", sotw=sotw) as envoy:
            wait_for_answer(envoy.url(PORT, "/web"))
            with Traffic(envoy.url(PORT, "/web"), rate=100) as traffic:
                server.write(to_yaml(route).replace("rules", "rulse"), file="route.yaml")
                eventually(lambda: has_held("route.yaml"))
                server.write(gateway(), extra)
                server.write(*second, file="web.yaml")
                traffic.wait_for({"b"})
                assert send(envoy.url(PORT, "/")).status == 404
                assert "route.yaml: until this file is mended" in server.get("/page/overview")[1]
                assert server.metric("zonewise_file_invalid", file=f"{server.directory}/route.yaml")
                with Envoy(server.address, gateway="shop/edge", sotw=sotw) as newcomer:
                    assert wait_for_answer(newcomer.url(PORT, "/web")).pod == "b"

                server.kill()
                server.write(second[0], "\t" + to_yaml(second[1]), file="web.yaml")
                server.start()
                eventually(lambda: has_held("route.yaml") and has_held("web.yaml"))
                eventually(lambda: server.metric("zonewise_proxies"))
                server.write(*third, file="web.yaml")
                server.write(route, file="route.yaml")
                traffic.wait_for({"c"})
                wait_for_answer(envoy.url(PORT, "/"))
            assert (traffic.failures, envoy.rejections()) == ([], {})
