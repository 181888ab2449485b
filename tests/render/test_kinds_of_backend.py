"""Host names, sockets and listed addresses, through a real Envoy."""

import tempfile
from pathlib import Path

import pytest

from tests.support.backends import SocketPod
from tests.support.drains import zone_drain
from tests.support.objects import backend_ref, policy, route, service
from tests.support.stage import (
    backend,
    foreign_backend,
    fqdn,
    ip,
    names,
    service_of,
    tiered,
    to_backend,
    unix,
)
from tests.support.traffic import Traffic, count_answers, send

THEIRS = "gateway.envoyproxy.io"


@pytest.fixture
def socket_pod(pods):
    with tempfile.TemporaryDirectory() as directory:  # shorter than tmp_path
        yield SocketPod(pods, "socket", Path(directory, "pod.sock"))


def named_pod(pods, name="named"):
    """One that `localhost` reaches, so that no DNS server is asked."""
    return pods.add(name, address="127.0.0.1", port=0)


@pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
def test_a_service_fails_over_to_a_host_name_and_a_socket_and_back(stage, pods, socket_pod):
    web = [pods.add(f"web-{zone}-{n}", zone) for zone in ("zone-a", "zone-b") for n in range(10)]
    named = named_pod(pods)
    stage.serve(
        tiered(route("web", "web"), to_backend("far"), to_backend("sorry")),
        *service_of("web", web),
        backend("far", fqdn("localhost", named.port)),
        backend("sorry", unix(socket_pod.address)),
    )
    assert count_answers(stage.url, 20).keys() == names(web[:10])
    pods.kill(*web)
    assert count_answers(stage.url, 30, method="POST", body=b"order") == {"named": 30}
    named.kill()
    assert count_answers(stage.url, 30, method="POST", body=b"order") == {"socket": 30}

    with Traffic(stage.url) as traffic:
        for pod in web:
            pod.start()
        traffic.wait_for(names(web[:10]))
    assert not traffic.failures


@pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
def test_a_zone_drain_moves_traffic_between_host_names(stage, pods):
    near, far = named_pod(pods, "near"), named_pod(pods, "far")
    objects = (
        route("web", to_backend("named")),
        backend(
            "named",
            fqdn("localhost", near.port, zone="zone-a"),
            fqdn("localhost", far.port, zone="zone-b"),
        ),
    )
    stage.serve(*objects)
    with Traffic(stage.url) as traffic:
        traffic.wait_for({"near"})
        stage.write(*objects, zone_drain("zone-a", namespaces=[stage.namespace]))
        traffic.wait_for({"far"})
        assert count_answers(stage.url, 20) == {"far": 20}
        stage.write(*objects)
        traffic.wait_for({"near"})
    assert not traffic.failures


def test_endpoint_updates_move_traffic_to_a_host_name_and_back(stage, pods):
    web, named = pods.add("web", "zone-a"), named_pod(pods)
    fixed = [
        tiered(route("web", "web"), to_backend("far")),
        backend("far", fqdn("localhost", named.port)),
    ]
    stage.serve(*fixed, *service_of("web", [web]))
    with Traffic(stage.url, rate=200) as traffic:
        for unready, expected in (([web], "named"), ([], "web")):
            stage.write(*fixed, *service_of("web", [web], unready))
            traffic.wait_for({expected})
    assert not traffic.failures


@pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
def test_adding_and_removing_a_host_name_backup_fails_no_request(stage, pods):
    web, named = pods.add("web", "zone-a"), named_pod(pods)
    fixed = [*service_of("web", [web]), backend("far", fqdn("localhost", named.port))]
    stage.serve(route("web", "web"), *fixed)
    with Traffic(stage.url, rate=300) as traffic:
        stage.write(tiered(route("web", "web"), to_backend("far")), *fixed)
        stage.wait_for_stat("membership_total", 2)
        traffic.sample(50)
        stage.write(route("web", "web"), *fixed)
        stage.wait_for_stat("membership_total", 1)
        traffic.sample(50)
    assert {answer.pod for answer in traffic.answers} == {"web"}


def test_a_host_name_primary_prefers_its_zone_and_has_a_service_behind_it(stage, pods):
    near, far, dr = named_pod(pods, "near"), pods.add("far"), pods.add("dr", "zone-a")
    stage.serve(
        tiered(route("web", to_backend("outside")), backend_ref("dr")),
        backend(
            "outside", ip(far.address, zone="zone-b"), fqdn("localhost", near.port, zone="zone-a")
        ),
        *service_of("dr", [dr]),
    )
    for pod in (near, far, dr):
        assert count_answers(stage.url, 10) == {pod.name: 10}
        pod.kill()


def test_a_tier_of_pods_an_address_and_a_socket_splits_by_weight(stage, pods, socket_pod):
    dr, listed = pods.add("dr"), pods.add("listed")
    stage.serve(
        route(
            "web",
            "web",
            backend_ref("dr", failover=True, weight=2),
            to_backend("mixed", failover=True, weight=2),
        ),
        service("web"),
        *service_of("dr", [dr]),
        backend("mixed", ip(listed.address), unix(socket_pod.address)),
    )
    seen = count_answers(stage.url, 100)
    assert seen == pytest.approx({"dr": 50, "listed": 25, "socket": 25}, abs=3)


def test_an_external_name_service_is_a_host_name(stage, pods):
    named = named_pod(pods)
    outside = service("outside", type="ExternalName", externalName="localhost", ports=[])
    assert (
        stage.serve(route("web", backend_ref("outside", port=named.port)), outside).pod == "named"
    )


def test_envoy_gateways_fallback_backend_is_a_backup(stage, pods):
    active, passive = named_pod(pods, "active"), named_pod(pods, "passive")
    stage.serve(
        route("web", to_backend("one", THEIRS), to_backend("two", THEIRS)),
        foreign_backend("one", fqdn("localhost", active.port)),
        foreign_backend("two", fqdn("localhost", passive.port), fallback=True),
    )
    assert count_answers(stage.url, 20) == {"active": 20}
    active.kill()
    assert count_answers(stage.url, 20) == {"passive": 20}


def test_listed_endpoints_leave_and_return_with_no_policy_and_no_traffic(stage, pods):
    leaves, returns = pods.add("leaves"), pods.add("returns")
    returns.kill()
    both = backend("both", ip(leaves.address), ip(returns.address))
    assert stage.serve(route("web", to_backend("both")), both).pod == "leaves"
    leaves.kill()
    returns.start()
    stage.wait_for_stat("membership_healthy", 2)
    stage.wait_for_stat("membership_healthy", 1)
    assert count_answers(stage.url, 10) == {"returns": 10}
    assert stage.stats()["upstream_rq_retry"] == 0


@pytest.mark.parametrize("kind", ["Service", "Backend"])
def test_app_protocol_h2c_reaches_a_grpc_server(stage, grpc_pod, kind):
    pod, h2c = grpc_pod("api"), {"appProtocol": "kubernetes.io/h2c"}
    stage.serve(
        route("web", "web" if kind == "Service" else to_backend("web")),
        *service_of("web", [pod], ports=[{"name": "http", "port": 80, **h2c}]),
        backend("web", ip(pod.address, pod.port), **h2c),
    )
    grpc = {"content-type": "application/grpc", "te": "trailers"}
    answer = send(stage.url, method="POST", headers=grpc, body=bytes(5))
    assert answer.headers["grpc-message"] == "Method not found!"


def test_a_services_own_backup_can_be_a_host_name(stage, pods):
    web, named = pods.add("web", "zone-a"), named_pod(pods)
    stage.serve(
        route("web", "web"),
        *service_of("web", [web]),
        backend("far", fqdn("localhost", named.port)),
        policy("Service", "web", failover={"backendRefs": [to_backend("far")]}),
    )
    web.kill()
    assert send(stage.url).pod == "named"
