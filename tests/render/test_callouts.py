"""Authorization, processing and telemetry, through a real Envoy to real gRPC servers."""

from contextlib import closing

import pytest
from aiohttp import web

from tests.support.envoy import Envoy, bootstrap_for, own_address
from tests.support.objects import backend_ref, endpoint, endpoint_slice, gateway, route, service
from tests.support.pods import FaultyPod
from tests.support.server import Server, eventually
from tests.support.stage import PORT, callout_policy, service_of
from tests.support.traffic import count_answers, send, wait_for_answer
from xds.demo.traffic import Caller

OPEN = {"x-token": "open"}
PRIMARY_AND_BACKUP = [backend_ref("main"), backend_ref("spare", failover=True)]


@pytest.fixture
def app(pods):
    return pods.add("web", "zone-a")


@pytest.fixture
def called(grpc_pod):
    """In the order that a proxy in zone-a should use them."""
    return [grpc_pod("near"), grpc_pod("far", "zone-b"), grpc_pod("spare")]


def objects(app, called=()):
    return (
        route("web", "web"),
        *service_of("web", [app]),
        *(service_of("main", called[:2]) + service_of("spare", called[2:]) if called else ()),
    )


def on_route(**spec):
    return callout_policy("HTTPRoute", "web", **spec)


def signatures(url, header, count=10, **options):
    return {send(url, **options).headers.get(header) for _ in range(count)}


@pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
def test_authorization_fails_over_by_zone_then_to_its_backup_and_then_denies(stage, app, called):
    policy = on_route(authorization={"backendRefs": PRIMARY_AND_BACKUP})
    assert stage.serve(*objects(app, called), policy).status == 403
    for pod in called:
        assert signatures(stage.url, "x-allowed-by", headers=OPEN) == {pod.name}
        assert send(stage.url).status == 403
        pod.kill()
    assert count_answers(stage.url, 3, headers=OPEN) == {"failed 403": 3}
    assert app.requests == 30


@pytest.mark.parametrize(
    "invalid",
    [
        backend_ref("missing"),
        backend_ref("main", port=81),
        backend_ref("main", kind="Pod"),
        backend_ref("main", namespace="elsewhere"),
    ],
)
def test_authorization_with_an_invalid_reference_denies(stage, app, called, invalid):
    stage.serve(*objects(app, called), on_route(authorization={"backendRefs": [invalid]}))
    assert send(stage.url, headers=OPEN).status == 403
    assert app.requests == 0


def test_authorization_comes_and_goes_on_a_connection_that_is_open(stage, app, called):
    stage.serve(*objects(app, called))
    with closing(Caller(stage.url)) as caller:
        assert caller.send().ok
        listeners = stage.envoy.stat("listener_manager.listener_modified")
        policy = on_route(authorization={"backendRefs": PRIMARY_AND_BACKUP})
        for written, status in (([policy], 403), ([], 200)):
            stage.write(*objects(app, called), *written)
            wait_for_answer(stage.url, lambda answer, status=status: answer.status == status)
            assert caller.send().status == status
    assert stage.envoy.stat("listener_manager.listener_modified") == listeners


def test_several_primaries_of_a_callout_split_by_weight(stage, app, called):
    refs = [backend_ref("main", weight=3), backend_ref("spare")]
    stage.serve(*objects(app, called), on_route(authorization={"backendRefs": refs}))
    seen = [send(stage.url, headers=OPEN).headers["x-allowed-by"] for _ in range(40)]
    assert (seen.count("near"), seen.count("spare")) == pytest.approx((30, 10), abs=1)


class Doorkeeper(FaultyPod):
    async def answer(self, request):
        faulty = await super().answer(request)  # records it, and stalls or fails if told to
        if faulty.status != 200:
            return faulty
        if request.headers.get("x-token") != "open":
            return web.Response(status=401, text="who are you?")
        if "x-anonymous" in request.headers:
            return web.Response()
        return web.Response(headers={"x-user": self.name, "x-private": "kept back"})


@pytest.mark.parametrize("anonymous", [{}, {"x-anonymous": "yes"}], ids=["known", "anonymous"])
def test_a_named_header_comes_from_the_authorizer_or_not_at_all(stage, pods, app, anonymous):
    keeper = Doorkeeper(pods, "main", "zone-a", own_address(), pods.port)
    http = {"headersToBackend": ["X-User", "x-token", "x-100%", "Host"]}
    policy = on_route(authorization={"backendRefs": [backend_ref("main")], "http": http})
    stage.serve(*objects(app), *service_of("main", [keeper]), policy)
    assert send(stage.url, headers={**OPEN, **anonymous, "x-user": "root", "x-100%": "1"}).ok
    seen = app.seen[-1].headers
    assert seen.getall("x-user", []) == ([] if anonymous else ["main"])
    assert "x-token" not in seen  # though the authorizer was shown it
    assert "x-100%" not in seen


def test_every_authorizer_of_a_target_must_allow_a_request(stage, pods, app):
    keepers = [Doorkeeper(pods, name, "zone-a", own_address(), pods.port) for name in "abc"]
    http = {"headersToBackend": ["x-user"]}
    policies = [
        on_route(name=name, authorization={"backendRefs": [backend_ref(name)], "http": http})
        for name in "abc"
    ]
    services = (each for keeper in keepers for each in service_of(keeper.name, [keeper]))
    stage.serve(*objects(app), *services, *policies)
    assert send(stage.url, headers=OPEN).ok
    assert [keeper.seen[-1].headers.get("x-user") for keeper in keepers] == [None, "a", "b"]
    for keeper in keepers:
        keeper.fail(401, times=1)
        assert send(stage.url, headers=OPEN).status == 401
    assert app.requests == 1


def test_authorization_by_http_passes_on_the_named_headers_and_fails_over(stage, pods, app):
    keepers = [Doorkeeper(pods, n, "zone-a", own_address(), pods.port) for n in ("main", "spare")]
    http = {"pathPrefix": "/check", "headersToBackend": ["X-User"]}
    denial = stage.serve(
        *objects(app),
        *(each for keeper in keepers for each in service_of(keeper.name, [keeper])),
        on_route(authorization={"backendRefs": PRIMARY_AND_BACKUP, "http": http}),
    )
    assert (denial.status, denial.body) == (401, "who are you?")
    keepers[1].stall(0.3)
    for keeper in keepers:
        assert send(stage.url, headers={**OPEN, "x-user": "forged"}, method="PUT", body=b"x").ok
        assert keeper.seen[-1].path == f"/check/{stage.namespace}"
        assert app.seen[-1].headers.getall("x-user") == [keeper.name]
        assert "x-private" not in app.seen[-1].headers
        keeper.kill()
    assert send(stage.url, headers=OPEN).status == 403


@pytest.mark.parametrize("purpose", ["authorization", "processing"])
def test_a_slow_service_is_waited_for(stage, app, called, purpose):
    called[0].delay = 0.3
    stage.serve(*objects(app, called), on_route(**{purpose: {"backendRefs": PRIMARY_AND_BACKUP}}))
    assert send(stage.url, headers=OPEN).ok


@pytest.mark.parametrize("purpose", ["authorization", "processing", "http"])
def test_the_first_call_gets_past_twenty_dead_pods(stage, pods, app, grpc_pod, purpose):
    spare = pods.add("spare", "zone-a") if purpose == "http" else grpc_pod("spare")
    dead = [endpoint(own_address(), zone) for zone in ("zone-a", "zone-b") for _ in range(10)]
    refs = {"backendRefs": PRIMARY_AND_BACKUP}
    spec = {"authorization": refs | {"http": {}}} if purpose == "http" else {purpose: refs}
    main = (service("main"), endpoint_slice("main", dead))
    stage.write(*objects(app), *main, *service_of("spare", [spare]), on_route(**spec))
    assert wait_for_answer(stage.url, lambda answer: answer.status != 404, headers=OPEN).ok


def test_an_authorizer_with_no_backup_fails_over_to_its_next_zone(stage, app, called):
    dead = [endpoint(own_address(), "zone-a") for _ in range(10)]
    pods = endpoint_slice("main", [*dead, endpoint(called[1].address, "zone-b")], called[1].port)
    policy = on_route(authorization={"backendRefs": [backend_ref("main")]})
    stage.write(*objects(app), service("main"), pods, policy)
    assert wait_for_answer(stage.url, lambda answer: answer.status != 404, headers=OPEN).ok


def test_a_processor_fails_over_by_zone_then_to_its_backup(stage, app, called):
    processing = {"backendRefs": PRIMARY_AND_BACKUP, "request": "BufferedBody"}
    stage.serve(*objects(app, called), on_route(processing=processing))
    for pod in called:
        assert signatures(stage.url, "x-processed-by", method="POST", body=b"hi") == {pod.name}
        assert (app.seen[-1].headers["x-processed-by"], app.seen[-1].body) == (pod.name, b"HI")
        pod.kill()
    assert send(stage.url).status == 500


def test_a_processor_may_fail_open(stage, app):
    processing = {"backendRefs": [backend_ref("missing")], "failOpen": True}
    assert stage.serve(*objects(app), on_route(processing=processing)).pod == "web"


def test_a_gateways_callouts_all_fail_over_and_no_route_lifts_them(tmp_path, app, called):
    refs = {"backendRefs": PRIMARY_AND_BACKUP}
    everything = callout_policy(
        "Gateway", "edge", "edge", authorization=refs, processing=refs, accessLog=refs, tracing=refs
    )
    lenient = on_route(authorization={"backendRefs": [backend_ref("web")], "http": {}})
    with Server(tmp_path, gateway(), *objects(app, called), everything, lenient) as server:
        address = own_address()
        bootstrap = bootstrap_for(server.address, gateway="shop/edge", zone="zone-a", bind=address)
        quick = {"name": "test", "static_layer": {"tracing.opentelemetry.flush_interval_ms": 100}}
        bootstrap.setdefault("layered_runtime", {}).setdefault("layers", []).append(quick)
        with Envoy(bootstrap=bootstrap, bind=address) as envoy:
            assert send(envoy.url(PORT)).status == 403
            for pod in called:
                path = f"/while-{pod.name}-is-best"
                answer = send(envoy.url(PORT, f"{path}?secret"), headers=OPEN)
                assert (
                    answer.headers["x-allowed-by"] == answer.headers["x-processed-by"] == pod.name
                )
                for exports in (pod.logs, pod.traces):
                    eventually(lambda e=exports, p=path: p.encode() in b"".join(e))
                    assert b"edge.shop" in exports[-1]
                assert f"GET {path} 200".encode() in b"".join(pod.logs)
                pod.kill()
            assert not envoy.rejections()
