"""A LocalityPolicy's checks and load balancers, through a real Envoy."""

import pytest
from grpc_health.v1.health_pb2 import HealthCheckResponse

from tests.support.backends import CheckedPod
from tests.support.objects import endpoint, endpoint_slice, policy, route, service
from tests.support.server import eventually
from tests.support.stage import service_of
from tests.support.traffic import Traffic, count_answers, wait_for_answer


def checked(target="web", **active):
    active = {"type": "HTTP", "path": "/healthz", "interval": "100ms", "timeout": "10s", **active}
    return policy("Service", target, healthCheck={"active": active})


def test_a_pod_that_accepts_connections_but_fails_its_check_leaves_and_returns(stage, pods):
    web = [CheckedPod(pods, f"web-{n}") for n in range(3)]
    stage.serve(route("web", "web"), *service_of("web", web), checked())
    with Traffic(stage.url, rate=200) as traffic:
        # Two of three, which at Envoy's own panic threshold would bring both back.
        web[0].health = web[1].health = 503
        traffic.wait_for({"web-2"})
        web[0].health = 204
        wait_for_answer(stage.url, lambda answer: answer.pod == "web-0")
        assert traffic.sample(40).keys() == {"web-0", "web-2"}
    assert not traffic.failures
    assert set(web[0].check_hosts) == {f"web.{stage.namespace}"}


def test_a_pod_leaves_only_at_the_threshold(stage, pods):
    web = CheckedPod(pods, "web")
    stage.serve(route("web", "web"), *service_of("web", [web]), checked(unhealthyThreshold=1000))
    web.health = 503
    eventually(lambda: stage.stats()["failure"] >= 3)
    assert stage.stats()["membership_healthy"] == 1


def test_a_backup_is_not_held_to_its_primarys_check(stage, pods):
    web, dr = CheckedPod(pods, "web"), CheckedPod(pods, "dr", health=404)
    objects = [*service_of("web", [web]), *service_of("dr", [dr]), checked()]
    assert stage.serve(route("web", "web", backups=["dr"]), *objects).pod == "web"
    with Traffic(stage.url, rate=200) as traffic:
        for web.health, expected in ((500, "dr"), (200, "web")):
            traffic.wait_for({expected})
    assert not traffic.failures
    assert not dr.check_hosts


def test_a_removed_pod_gets_nothing_although_it_passes_its_check(stage, pods):
    web = [CheckedPod(pods, "stays"), CheckedPod(pods, "goes")]
    stage.serve(route("web", "web"), *service_of("web", web), checked())
    stage.write(route("web", "web"), *service_of("web", web[:1]), checked())
    stage.wait_for_stat("membership_total", 1)
    assert count_answers(stage.url, 20) == {"stays": 20}


def test_pods_that_await_their_first_check_spill_nothing(stage, pods):
    web = [CheckedPod(pods, "near"), CheckedPod(pods, "far", "zone-b")]
    check = checked(path="/slow")
    stage.serve(route("web", "web"), *service_of("web", web), check)
    fresh = [pods.add(f"fresh-{n}", "zone-a") for n in range(4)]
    for pod in fresh:
        pod.stall(times=None)
    stage.write(route("web", "web"), *service_of("web", web + fresh), check)
    stage.wait_for_stat("membership_total", 6)
    assert count_answers(stage.url, 40) == {"near": 40}


def test_a_backup_gets_nothing_while_a_rollouts_new_pod_awaits_its_first_check(stage, pods):
    old, new, dr = CheckedPod(pods, "old"), pods.add("new", "zone-a"), pods.add("dr", "zone-a")
    fixed = [route("web", "web", backups=["dr"]), *service_of("dr", [dr]), checked()]
    stage.serve(*fixed, *service_of("web", [old]))
    new.stall(times=None)
    leaving = endpoint(old.address, "zone-a", ready=False, serving=True, terminating=True)
    stage.write(
        *fixed, service("web"), endpoint_slice("web", [endpoint(new.address, "zone-a"), leaving])
    )
    eventually(lambda: new.seen)
    assert count_answers(stage.url, 20) == {"old": 20}
    new.recover()
    new.kill()  # which ends the stalled check
    new.start()
    wait_for_answer(stage.url, lambda answer: answer.pod == "new")
    assert count_answers(stage.url, 20) == {"new": 20}
    assert dr.requests == 0


def test_a_grpc_check_follows_the_health_service(stage, grpc_pod):
    pod = grpc_pod("api")
    pod.health.set("shop.Orders", HealthCheckResponse.SERVING)
    check = checked(type="GRPC", path=None, service="shop.Orders")
    stage.write(route("web", "web"), *service_of("web", [pod]), check)
    stage.wait_for_stat("membership_healthy", 1)
    pod.health.set("shop.Orders", HealthCheckResponse.NOT_SERVING)
    stage.wait_for_stat("membership_healthy", 0)
    pod.health.set("shop.Orders", HealthCheckResponse.SERVING)
    stage.wait_for_stat("membership_healthy", 1)


def test_a_policy_can_eject_for_server_errors(stage, pods):
    bad, good = pods.add("bad", "zone-a"), pods.add("good", "zone-a")
    passive = {"consecutiveServerErrors": 2, "ejectionTime": "1m"}
    strict = policy("Service", "web", healthCheck={"passive": passive})
    stage.serve(route("web", "web"), *service_of("web", [bad, good]), strict)
    bad.fail(500)
    assert count_answers(stage.url, 4) == {"good": 2, "failed 500": 2}
    stage.wait_for_stat("membership_healthy", 1)
    assert count_answers(stage.url, 20) == {"good": 20}


@pytest.mark.parametrize("kind", ["LeastRequest", "Random"])
def test_each_load_balancer_keeps_to_the_zone(stage, pods, kind):
    web = [pods.add("a1", "zone-a"), pods.add("a2", "zone-a"), pods.add("b1", "zone-b")]
    balancer = policy("Service", "web", loadBalancer={"type": kind}, connectTimeout="3s")
    stage.serve(route("web", "web"), *service_of("web", web), balancer)
    assert count_answers(stage.url, 60).keys() == {"a1", "a2"}


@pytest.mark.parametrize(
    ("key", "header", "value"),
    [({"header": "X-User"}, "x-user", "{}"), ({"cookie": "session"}, "cookie", "session={}")],
)
def test_a_consistent_hash_reads_its_key(stage, pods, key, header, value):
    web = [pods.add(f"web-{n}", "zone-a") for n in range(3)]
    balancer = policy("Service", "web", loadBalancer={"type": "ConsistentHash", **key})
    stage.serve(route("web", "web"), *service_of("web", web), balancer)
    seen = [count_answers(stage.url, 3, headers={header: value.format(user)}) for user in range(25)]
    assert all(len(answers) == 1 for answers in seen)
    assert len({name for answers in seen for name in answers}) > 1


@pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
def test_changing_checks_and_affinity_under_load_fails_no_request(stage, pods):
    web, dr = CheckedPod(pods, "web"), CheckedPod(pods, "dr")
    fixed = [route("web", "web", backups=["dr"]), *service_of("dr", [dr])]
    stage.serve(*fixed, *service_of("web", [web]))
    with Traffic(stage.url, rate=300) as traffic:
        for edited, hosts in (
            ([*service_of("web", [web], sessionAffinity="ClientIP"), checked()], 3),
            (service_of("web", [web]), 2),
        ):
            stage.write(*fixed, *edited)
            stage.wait_for_stat("membership_total", hosts)
            traffic.sample(100)
    assert not traffic.failures
