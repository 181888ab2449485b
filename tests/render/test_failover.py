"""Failover through a real Envoy, with the default settings."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.support.envoy import own_address
from tests.support.objects import policy, route
from tests.support.server import eventually
from tests.support.stage import PORT, names, service_of
from tests.support.traffic import Traffic, by_pod, count_answers, send, wait_for_answer

both_protocols = pytest.mark.parametrize("stage", ["delta", "sotw"], indirect=True)
tier_sizes = pytest.mark.parametrize("size", [1, 3, 10])
NO_EJECTION = {"passive": {"consecutiveFailures": 0}}


def four_tiers(pods, size):
    places = [("web", "zone-a"), ("web", "zone-b"), ("dr", "zone-a"), ("dr", "zone-b")]
    return [[pods.add(f"{s}-{zone}-{n}", zone) for n in range(size)] for s, zone in places]


def objects(tiers, unready=(), **spec):
    return (
        route("web", "web", backups=["dr"]),
        *service_of("web", tiers[0] + tiers[1], unready, **spec),
        *service_of("dr", tiers[2] + tiers[3], unready, **spec),
    )


def one_pod_and_a_backup(stage, pods, *more, **rule):
    primary, backup = pods.add("web", "zone-a"), pods.add("dr", "zone-a")
    web = route("web", "web", backups=["dr"])
    web["spec"]["rules"][0].update(rule)
    stage.serve(web, *service_of("web", [primary]), *service_of("dr", [backup]), *more)
    return primary, backup


def at_once(url, count=40, **options):
    with ThreadPoolExecutor(8) as pool:
        return by_pod(pool.map(lambda _: send(url, **options), range(count)))


@both_protocols
def test_endpoint_updates_walk_down_the_four_tiers_and_back(stage, pods):
    tiers = four_tiers(pods, 2)
    stage.serve(*objects(tiers))
    with Traffic(stage.url, rate=200) as traffic:
        for gone in (0, 1, 2, 3, 0):
            stage.write(*objects(tiers, unready=[pod for tier in tiers[:gone] for pod in tier]))
            assert traffic.wait_for(names(tiers[gone])).keys() == names(tiers[gone])
    assert not traffic.failures


@both_protocols
@tier_sizes
def test_tiers_that_die_one_after_another_fail_no_request(stage, pods, size):
    tiers = four_tiers(pods, size)
    stage.serve(*objects(tiers))
    assert count_answers(stage.url, 30).keys() == names(tiers[0])
    for dying, best in pairwise(tiers):
        pods.kill(*dying)
        seen = count_answers(stage.url, 40, method="POST", body=b"order") + at_once(stage.url)
        assert seen.keys() <= names(best)


@tier_sizes
def test_three_tiers_that_die_at_once_fail_no_request(stage, pods, size):
    tiers = four_tiers(pods, size)
    stage.serve(*objects(tiers))
    pods.kill(*tiers[0], *tiers[1], *tiers[2])
    seen = at_once(stage.url, 80, method="POST", body=b"order") + count_answers(stage.url, 40)
    assert seen.keys() <= names(tiers[3])


def test_envoy_counts_a_routes_responses_under_the_name_of_its_cluster(stage, pods):
    one_pod_and_a_backup(stage, pods)[0].kill()
    assert send(stage.url).pod == "dr"
    stats = stage.envoy.stats()
    ours = f"cluster.http/{stage.namespace}/web_80~"
    (name,) = {
        each.rpartition(".")[0]
        for each in stats
        if each.startswith(ours) and each.endswith(".upstream_rq_200") and each.count(".") == 2
    }
    assert (stats[f"{name}.upstream_rq_200"], stats[f"{name}.membership_total"]) == (2, 2)
    assert stats[f"{name}.upstream_rq_retry_success"] == 1


def test_a_large_body_reaches_the_backup_whole_and_once(stage, pods):
    primary, backup = one_pod_and_a_backup(stage, pods)
    primary.kill()
    body = bytes(range(256)) * 3500
    assert send(stage.url, method="POST", body=body).pod == "dr"
    assert [seen.body for seen in backup.seen] == [body]


def test_traffic_comes_home_with_no_update_and_no_failure(stage, pods):
    tiers = four_tiers(pods, 1)
    stage.serve(*objects(tiers))
    pods.kill(*tiers[0], *tiers[1])
    with Traffic(stage.url) as traffic:
        traffic.wait_for(names(tiers[2]))
        tiers[0][0].start()
        traffic.wait_for(names(tiers[0]), timeout=30)
    assert not traffic.failures


def test_a_pod_that_never_answers_a_connect_costs_a_timeout_and_no_request(stage, pods):
    with ExitStack() as sockets:
        # Linux drops each SYN once the queue of a listener is full.
        where = (own_address(), pods.port)
        sockets.enter_context(socket.create_server(where, backlog=0))
        sockets.enter_context(socket.create_connection(where))
        silent = SimpleNamespace(address=where[0], port=where[1], zone="zone-a")
        backup = pods.add("dr", "zone-a")
        web = route("web", "web", backups=["dr"])
        assert stage.serve(web, *service_of("web", [silent]), *service_of("dr", [backup])).ok
        assert at_once(stage.url) == {"dr": 40}
        assert stage.stats()["upstream_cx_connect_timeout"] >= 1
        assert stage.stats()["ejections_enforced_total"] >= 1


@pytest.mark.parametrize("status", [500, 503])
def test_application_errors_eject_nobody_and_are_not_retried(stage, pods, status):
    primary, backup = one_pod_and_a_backup(stage, pods)
    before = primary.requests
    primary.fail(status, times=30)
    assert count_answers(stage.url, 50) == {f"failed {status}": 30, "web": 20}
    assert (primary.requests - before, backup.requests) == (50, 0)
    assert stage.stats()["ejections_enforced_total"] == 0


def test_one_reset_is_not_retried_and_sends_the_backup_nothing(stage, pods):
    primary, backup = one_pod_and_a_backup(stage, pods)
    primary.reset()
    assert send(stage.url, method="POST", body=b"pay").status == 503
    assert count_answers(stage.url, 20) == {"web": 20}
    assert [seen.body for seen in primary.seen].count(b"pay") == 1
    assert backup.requests == 0


def test_one_timeout_is_not_retried_and_sends_the_backup_nothing(stage, pods):
    primary, backup = one_pod_and_a_backup(stage, pods, timeouts={"request": "1s"})
    primary.stall()
    assert send(stage.url, method="POST", body=b"pay").status == 504
    assert count_answers(stage.url, 20) == {"web": 20}
    assert [seen.body for seen in primary.seen].count(b"pay") == 1
    assert backup.requests == 0


@pytest.mark.parametrize("count", [3, 8])
def test_timeouts_of_a_slow_page_send_the_backup_nothing(stage, pods, count):
    primary, backup = one_pod_and_a_backup(stage, pods, timeouts={"request": "2s"})
    primary.stall(times=count)
    assert at_once(stage.url, count) == {"failed 504": count}
    assert count_answers(stage.url, 100, method="POST") == {"web": 100}
    assert (backup.requests, stage.stats()["ejections_enforced_total"]) == (0, 0)


def test_a_pod_that_answers_nothing_is_ejected(stage, pods):
    primary, _ = one_pod_and_a_backup(stage, pods, timeouts={"request": "1s"})
    primary.stall(times=None)
    at_once(stage.url, 16)
    wait_for_answer(stage.url, lambda answer: answer.pod == "dr", seconds=20)


def test_a_pod_that_resets_every_request_is_ejected(stage, pods):
    primary, _ = one_pod_and_a_backup(stage, pods)
    primary.reset(times=None)
    assert count_answers(stage.url, 10, method="POST") == {"failed 503": 10}
    wait_for_answer(stage.url, lambda answer: answer.pod == "dr", seconds=20, method="POST")


def test_one_reset_on_the_last_pod_leaves_it_reachable(stage, pods):
    last = pods.add("web", "zone-a")
    stage.serve(route("web", "web"), *service_of("web", [last]))
    last.reset()
    assert count_answers(stage.url, 21, method="POST") == {"failed 503": 1, "web": 20}


def test_the_last_pod_is_reachable_while_it_is_ejected(stage, pods):
    last = pods.add("web", "zone-a")
    long = policy("Service", "web", healthCheck={"passive": {"ejectionTime": "10m"}})
    stage.serve(route("web", "web"), *service_of("web", [last]), long)
    last.kill()
    assert count_answers(stage.url, 2) == {"failed 503": 2}
    stage.wait_for_stat("ejections_active", 1)
    last.start()
    assert count_answers(stage.url, 20) == {"web": 20}


def test_a_policy_can_retry_resets(stage, pods):
    retry = policy("Service", "web", retry={"alsoOn": ["Reset"]})
    primary, _ = one_pod_and_a_backup(stage, pods, retry)
    primary.reset()
    assert send(stage.url, method="POST", body=b"pay").pod == "web"


@pytest.mark.parametrize("said", [{}, {"alsoOn": ["IdempotentReset"]}], ids=str)
def test_a_reset_is_retried_for_idempotent_requests_only(stage, pods, said):
    primary, backup = one_pod_and_a_backup(stage, pods, policy("Service", "web", retry=said))
    statuses = dict.fromkeys(("GET", "HEAD", "OPTIONS", "PUT", "DELETE"), 200)
    for method, status in (statuses | {"POST": 503, "PATCH": 503}).items():
        primary.reset()
        assert send(stage.url, method=method).status == status
    assert backup.requests == 0
    assert not any("x-envoy-retry-on" in seen.headers for seen in primary.seen)
    primary.kill()
    assert send(stage.url, method="POST").pod == "dr"


def test_a_rules_retry_repeats_a_post_for_its_codes_but_not_after_a_reset(stage, pods):
    primary, backup = one_pod_and_a_backup(stage, pods, retry={"codes": [502], "attempts": 2})
    primary.reset()
    assert send(stage.url, method="POST", body=b"pay").status == 503
    assert [seen.body for seen in primary.seen].count(b"pay") == 1
    primary.fail(502, times=1)
    assert send(stage.url, method="POST").pod == "web"
    primary.reset()
    assert send(stage.url).pod == "web"
    assert backup.requests == 0


def test_a_rules_three_retries_pass_three_dead_tiers(stage, pods):
    tiers = four_tiers(pods, 2)
    web, *rest = objects(tiers)
    web["spec"]["rules"][0]["retry"] = {"attempts": 3}
    stage.serve(web, *rest)
    pods.kill(*tiers[0], *tiers[1], *tiers[2])
    assert at_once(stage.url).keys() <= names(tiers[3])


@pytest.mark.parametrize(
    ("local", "remote", "said"),
    [
        ("x.....", "", {}),
        ("xx.", "", {}),
        ("xxxxx.", "", {}),
        ("xxx", "xx.", {}),
        ("", "x.", {}),
        ("xx....", "", {"loadBalancer": {"type": "ConsistentHash"}}),
        ("xx.", "", {"loadBalancer": {"type": "LeastRequest"}, "retry": {"alsoOn": ["Reset"]}}),
    ],
    ids=str,
)
def test_a_backup_gets_nothing_while_its_primary_has_a_live_pod(stage, pods, local, remote, said):
    """An x is a pod that has died and is still listed."""
    states = [("zone-a", state) for state in local] + [("zone-b", state) for state in remote]
    web = [pods.add(f"web-{n}", zone) for n, (zone, _) in enumerate(states)]
    dead = [pod for pod, (_, state) in zip(web, states, strict=True) if state == "x"]
    stage.serve(
        route("web", "web", backups=["dr"]),
        *service_of("web", web),
        *service_of("dr", [pods.add("dr", "zone-a")]),
        # An ejection in the midst of a request's retries can move it on early.
        policy("Service", "web", healthCheck=NO_EJECTION if local and remote else {}, **said),
    )
    pods.kill(*dead)
    seen = by_pod(send(stage.url, source=own_address()) for _ in range(30)) + at_once(stage.url)
    assert seen.keys() <= names(web) - names(dead)


def test_a_circuit_breaker_sheds_what_is_over_its_limit(stage, pods):
    limit = policy("Service", "web", circuitBreakers={"maxRequests": 1})
    primary, _ = one_pod_and_a_backup(stage, pods, limit)
    before = len(primary.seen)
    primary.stall()
    with socket.create_connection((stage.envoy.address, PORT)) as held:
        held.sendall(f"GET /{stage.namespace} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        eventually(lambda: len(primary.seen) > before)
        refused = send(stage.url)
    assert (refused.status, refused.headers["x-envoy-overloaded"]) == (503, "true")
    wait_for_answer(stage.url, lambda answer: answer.pod == "web")


def test_envoy_closes_an_idle_connection_at_the_policys_timeout(stage, pods):
    one_pod_and_a_backup(stage, pods, policy("Service", "web", idleTimeout="100ms"))
    stage.wait_for_stat("upstream_cx_idle_timeout", 1)


def test_a_policy_can_turn_retries_off(stage, pods):
    primary, _ = one_pod_and_a_backup(stage, pods, policy("Service", "web", retry={"attempts": 0}))
    primary.reset()
    assert send(stage.url).status == 503
    primary.kill()
    assert send(stage.url).status == 503


@both_protocols
def test_a_deleted_service_gets_no_more_traffic(stage, pods):
    primary, backup = one_pod_and_a_backup(stage, pods)
    stage.write(route("web", "web", backups=["dr"]), *service_of("dr", [backup]))
    wait_for_answer(stage.url, lambda answer: answer.pod == "dr")
    before = primary.requests
    assert count_answers(stage.url, 20) == {"dr": 20}
    assert primary.requests == before


def pod_of_each_client(url, clients):
    """Fails if a client is answered by two pods."""
    seen = [count_answers(url, 4, source=client) for client in clients]
    assert all(len(pods) == 1 for pods in seen), seen
    return {name for pods in seen for name in pods}


@both_protocols
def test_session_affinity_holds_inside_the_priority_in_use(stage, pods):
    tiers, clients = four_tiers(pods, 3), [own_address() for _ in range(25)]
    stage.serve(*objects(tiers, sessionAffinity="ClientIP"))
    chosen = pod_of_each_client(stage.url, clients)
    assert len(chosen) > 1
    assert chosen <= names(tiers[0])

    stage.write(*objects(tiers, unready=tiers[0], sessionAffinity="ClientIP"))
    wait_for_answer(stage.url, lambda answer: answer.pod in names(tiers[1]))
    chosen = pod_of_each_client(stage.url, clients)
    assert len(chosen) > 1
    assert chosen <= names(tiers[1])


@tier_sizes
def test_with_session_affinity_dead_tiers_fail_no_request(stage, pods, size):
    tiers = four_tiers(pods, size)
    stage.serve(*objects(tiers, sessionAffinity="ClientIP"))
    pods.kill(*tiers[0], *tiers[1], *tiers[2])
    seen = by_pod(send(stage.url, source=own_address()) for _ in range(40))
    assert seen.keys() <= names(tiers[3])
