"""Features that each work alone, used together, through a real Envoy."""

import asyncio
import socket
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import filter_, http, http_route, rule, set_header
from tests.support.objects import backend_ref, gateway, policy, route
from tests.support.pods import FaultyPod
from tests.support.server import Server, eventually
from tests.support.stage import service_of
from tests.support.traffic import count_answers, send

BY_USER = {"loadBalancer": {"type": "ConsistentHash", "header": "x-user"}}


def mirror(name):
    return filter_("RequestMirror", backendRef=backend_ref(name))


@pytest.mark.parametrize("hashed", [("HTTPRoute", "web"), ("Service", "web")], ids=str)
def test_a_user_stays_on_one_side_of_a_weighted_split(stage, pods, hashed):
    stable, canary, dr = (pods.add(name, "zone-a") for name in ("web", "canary", "dr"))
    marked = backend_ref("canary", weight=30, filters=[set_header("x-track", "canary")])
    if hashed[0] == "HTTPRoute":
        del marked["filters"]
    stage.serve(
        route("web", backend_ref("web", weight=70), marked),
        *service_of("web", [stable]),
        *service_of("canary", [canary]),
        *service_of("dr", [dr]),
        policy(*hashed, **BY_USER),
        policy("Service", "web", "backups", failover={"backendRefs": [{"name": "dr"}]}),
    )
    seen = [count_answers(stage.url, 5, headers={"x-user": f"u{n}"}) for n in range(40)]
    assert all(len(answers) == 1 for answers in seen)
    assert 4 <= sum("canary" in answers for answers in seen) <= 20
    assert {each.headers.get("x-track") for each in stable.seen} == {None}
    assert {"x-track" in each.headers for each in canary.seen} == {"filters" in marked}


class Sink(FaultyPod):
    """Reads an upload of any size."""

    async def answer(self, request):
        return web.Response(text=str(len(await request.content.read())))


@pytest.mark.parametrize("chunked", [False, True])
def test_a_stalled_mirror_does_not_hold_up_an_upload(stage, pods, chunked):
    sink, size = Sink(pods, "web", "zone-a", own_address(), pods.port), 16 << 20
    with socket.create_server((own_address(), pods.port)) as stalled:
        shadow = SimpleNamespace(address=stalled.getsockname()[0], port=pods.port, zone="zone-a")
        mirrored = http_route("web", rule("web", filters=[mirror("shadow")]))
        stage.serve(mirrored, *service_of("web", [sink]), *service_of("shadow", [shadow]))
        body = [bytes(size)] if chunked else bytes(size)
        assert send(stage.url, method="POST", body=body).body == str(size)


def test_a_mirror_gets_the_bodies_that_fit_and_its_backend_can_be_a_primary_too(stage, pods):
    sink, shadow = Sink(pods, "web", "", own_address(), pods.port), pods.add("shadow")
    rules = rule("web", filters=[mirror("shadow")]), rule("shadow", path=f"/{stage.namespace}/own")
    stage.serve(
        http_route("web", *rules), *service_of("web", [sink]), *service_of("shadow", [shadow])
    )
    for size in (2 << 20, 900_000):
        assert send(stage.url, method="POST", body=bytes(size)).ok
    assert eventually(lambda: [len(each.body) for each in shadow.seen if each.body]) == [900_000]
    assert send(f"{stage.url}/own").pod == "shadow"


class Trickle(FaultyPod):
    """Starts its answer at once, and sends a byte after each pause that the query asks for."""

    async def _handle(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(600 if request.query else 0):
            await response.write(b".")
            await asyncio.sleep(float(request.query["pause"]))
        return response


@pytest.mark.parametrize("pause", [0.05, 60])
def test_backend_request_with_retry_still_ends_a_response_that_never_does(stage, pods, pause):
    slow = Trickle(pods, "web", "zone-a", own_address(), pods.port)
    limited = rule("web", timeouts={"backendRequest": "500ms"}, retry={"attempts": 1})
    stage.serve(http_route("web", limited), *service_of("web", [slow]))
    assert "IncompleteRead" in send(f"{stage.url}?pause={pause}").body


def test_a_redirect_takes_no_port_from_the_host_header(tmp_path):
    to_new = {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/new"}
    redirects = {
        "/secure": ({"scheme": "https"}, "https://{}/secure/a?b=:1"),
        "/port": ({"scheme": "https", "port": 8443}, "https://{}:8443/port/a?b=:1"),
        "/old": ({"path": to_new}, "http://{}/new/a?b=:1"),
    }
    rules = [
        rule(path=path, filters=[filter_("RequestRedirect", **fields)])
        for path, (fields, _) in redirects.items()
    ]
    with (
        Server(tmp_path, gateway(listeners=[http(port=80)]), http_route("web", *rules)) as server,
        Envoy(server.address, gateway="shop/edge", port_offset=10000) as envoy,
    ):
        for path, (_, expected) in redirects.items():
            for host in ("shop.test", "[2001:db8::1]"):
                for port in ("", ":80", ":30080"):
                    answer = send(envoy.url(10080, f"{path}/a?b=:1"), headers={"Host": host + port})
                    assert answer.headers["location"] == expected.format(host)
