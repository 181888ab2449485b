"""Where requests go under drains and overlapping backups, through real Envoys and gRPC."""

import secrets

import pytest
from typer.testing import CliRunner

from tests.server.test_existing_envoy import hand_written
from tests.server.test_proxyless import Pod as GrpcClientPod
from tests.server.test_proxyless import caller  # noqa: F401 (a fixture)
from tests.support.backends import GrpcPod
from tests.support.drains import zone_drain
from tests.support.envoy import Envoy, own_address, require_envoy
from tests.support.objects import backend_ref, endpoint_slice, policy, route, service
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.stage import GATEWAY, Fleet, Stage, callout_policy, service_of
from tests.support.traffic import Traffic, count_answers, send, wait_for_answer
from xds.cli import application


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    require_envoy()
    with Server(tmp_path_factory.mktemp("fleet"), GATEWAY) as server, Fleet(server) as fleet:
        yield fleet


@pytest.fixture
def stage(fleet):
    stage = Stage(fleet, f"t{secrets.token_hex(4)}")
    yield stage
    undrain(stage.server)
    stage.clear()
    assert not stage.envoy.rejections()


@pytest.fixture
def pods():
    with Pods() as pods:
        yield pods


def drain(stage, **spec):
    stage.server.write(
        zone_drain("zone-a", namespaces=[stage.namespace], **spec), file="drain.yaml"
    )


def undrain(server):
    (server.directory / "drain.yaml").unlink(missing_ok=True)


def three_zones(pods, **fields):
    """A route to a, b and c, with a backup in the proxy's own zone."""
    web = [pods.add(zone, f"zone-{zone}") for zone in "abc"]
    spare = service_of("spare", [pods.add("spare", "zone-a")])
    tuning = policy("Service", "web", **fields)
    return web, (route("web", "web", backups=["spare"]), *service_of("web", web), *spare, tuning)


@pytest.mark.parametrize("mode", ["PreferZone", "Balanced", "Disabled"])
def test_a_drain_fails_no_request_and_its_zone_serves_before_a_backup(stage, pods, mode):
    (_, b, c), objects = three_zones(pods, mode=mode)
    stage.serve(*objects)
    with Traffic(stage.url, rate=300) as traffic:
        assert "a" in traffic.sample(30)
        drain(stage)
        traffic.wait_for({"b", "c"})
    assert {answer.pod for answer in traffic.answers} == {"a", "b", "c"}
    assert not traffic.failures
    b.stop()
    c.stop()
    assert count_answers(stage.url, 20) == {"a": 20}


def test_a_partial_drain_moves_its_percent(stage, pods):
    stage.serve(*three_zones(pods)[1])
    drain(stage, percent=40)
    wait_for_answer(stage.url, lambda answer: answer.pod != "a")
    answers = count_answers(stage.url, 300)
    assert answers == pytest.approx({"a": 180, "b": 60, "c": 60}, abs=10)


@pytest.mark.slow
def test_it_expires_by_itself_and_the_zone_fills_gradually(stage, pods):
    stage.serve(*three_zones(pods, rampUp="4s")[1])
    with Traffic(stage.url, rate=200) as traffic:
        drain(stage, seconds=5)
        traffic.wait_for({"b", "c"})
        start = len(traffic.answers)
        traffic.wait_for({"a"}, count=150)
    answers = sorted(traffic.answers[start:], key=lambda answer: answer.sent)
    first = next(answer.sent for answer in answers if answer.pod == "a")
    last = max(answer.sent for answer in answers if answer.pod != "a")
    assert last - first > 1
    assert not traffic.failures


def test_it_holds_for_a_callout(stage, pods):
    called = [GrpcPod("near"), GrpcPod("far", "zone-b")]
    try:
        guard = callout_policy(
            "HTTPRoute", "web", authorization={"backendRefs": [backend_ref("auth")]}
        )
        web = service_of("web", [pods.add("web", "zone-a")])
        stage.serve(route("web", "web"), *web, *service_of("auth", called), guard)

        def allowed_by():
            return send(stage.url, headers={"x-token": "open"}).headers.get("x-allowed-by")

        eventually(lambda: allowed_by() == "near")
        drain(stage)
        eventually(lambda: allowed_by() == "far")
        assert {allowed_by() for _ in range(10)} == {"far"}
    finally:
        for pod in called:
            pod.kill()


def test_it_holds_for_a_hand_written_cluster(stage, pods):
    server, address = stage.server, own_address()
    web = service_of("web", [pods.add(zone, f"zone-{zone}") for zone in "ab"])
    server.write(*web, file=f"{stage.namespace}.yaml")
    with (
        Envoy(bootstrap=hand_written(server, address, "GRPC", False), bind=address) as envoy,
        Traffic(envoy.url(10080), rate=300) as traffic,
    ):
        traffic.wait_for({"a"})
        server.write(zone_drain("zone-a"), file="drain.yaml")
        traffic.wait_for({"b"})
        undrain(server)
        traffic.wait_for({"a"})


@pytest.mark.parametrize("caller", ["python"], indirect=True)
def test_it_holds_for_a_grpc_client(stage, caller):  # noqa: F811
    server, members = stage.server, [GrpcClientPod(zone, zone) for zone in "ab"]
    web = service("web"), endpoint_slice("web", [pod.endpoint for pod in members])
    server.write(*web, file=f"{stage.namespace}.yaml")
    try:
        with caller(server) as call:
            eventually(lambda: call(20) == {"a": 20})
            server.write(zone_drain("a"), file="drain.yaml")
            eventually(lambda: call(20) == {"b": 20})
            server.write(zone_drain("a", percent=30), file="drain.yaml")
            eventually(lambda: call(200).get("a", 0) > 130)  # a drain that is lessened fades
            assert call(1000)["a"] == pytest.approx(700, abs=100)
    finally:
        for pod in members:
            pod.server.stop(None)


def test_drain_judges_by_the_demand_that_a_server_has_measured(stage, pods):
    stage.serve(*three_zones(pods, balanced={"maxRequestsPerEndpoint": 1})[1])
    line = ["drain", "zone-a", "--for=1h", f"--server={stage.server.admin}"]

    def refusal():
        result = CliRunner().invoke(application("drain"), [*line, f"--namespace={stage.namespace}"])
        said = " ".join(result.stderr.split())
        return "over maxRequestsPerEndpoint 1" in said and result.exit_code == 1

    with Traffic(stage.url, rate=100):
        eventually(refusal)


def test_hints_count_on_a_service_with_no_setting(stage, pods):
    web = [pods.add(zone, f"zone-{zone}") for zone in "abc"]
    declared, listed = service_of("web", web)
    for entry, zone in zip(listed["endpoints"], "cab", strict=True):
        entry["hints"] = {"forZones": [{"name": f"zone-{zone}"}]}
    stage.serve(route("web", "web"), declared, listed)
    assert count_answers(stage.url, 20) == {"b": 20}


def test_a_backup_that_overlaps_its_primary_loads_every_pod_alike(stage, pods):
    shared = [pods.add(f"p{n}", "zone-a") for n in range(6)]
    own = pods.add("own", "zone-a")
    stage.serve(
        route("web", "web", backups=["all"]),
        *service_of("web", shared, unready=shared[4:]),
        *service_of("all", [*shared[:4], own]),
        policy("Service", "web", failover={"belowReadyPercent": 80}),
    )
    wait_for_answer(stage.url, lambda answer: answer.pod == "own")
    expected = dict.fromkeys(["p0", "p1", "p2", "p3", "own"], 40)
    assert count_answers(stage.url, 200) == pytest.approx(expected, abs=6)
