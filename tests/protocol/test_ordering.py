"""Make before break."""

import pytest

from tests.support.client import CDS, EDS, LDS, RDS, decode_reply, priorities
from tests.support.gateways import http, http_route, rule
from tests.support.objects import endpoint, endpoint_slice, gateway, policy, route, service
from xds.graph.view import Change
from xds.model.defects import UnreadGuard
from xds.model.problem import Problem
from xds.protocol.ordering import DRAIN_SECONDS, HOLD_SECONDS
from xds.translate.clusters.settings import MAX_CHECK_TIMEOUT


def kinds(replies):
    return [reply.type_url for reply in replies]


def removes(reply, cluster, delta):
    return cluster in reply.removed if delta else cluster not in reply.resources


@pytest.fixture
def switching(plane, delta):
    """A proxy that has just been sent the cluster of its route's new backend."""
    wire = plane.connect(delta, zone="a")
    (old,) = wire.start_like_envoy()
    plane.apply(route("site", "api"))
    clusters = wire.reply(CDS)
    assert not removes(clusters, old, delta)
    (new,) = set(clusters.resources) - {old}
    return wire, old, new


def test_a_route_follows_its_new_assignment_and_the_old_cluster_follows_the_ack(switching, delta):
    wire, old, new = switching
    wire.subscribe(EDS, new)
    assignments, routes = wire.replies()
    assert list(assignments.resources) == [new]  # the old one is not emptied under the old route
    assert routes.type_url == RDS
    wire.ack(CDS)
    wire.ack(EDS)
    assert wire.replies() == []
    wire.ack(RDS)
    assert removes(wire.replies()[0], old, delta)


def test_a_route_waits_only_for_a_bounded_time(switching, plane):
    wire, _, _ = switching
    assert wire.stream.deadline == plane.now + HOLD_SECONDS
    plane.now += HOLD_SECONDS
    assert kinds(wire.replies()) == [RDS]
    assert wire.stream.deadline is None


def test_a_cluster_stays_while_the_route_that_drops_it_is_rejected(switching):
    wire, _, new = switching
    wire.subscribe(EDS, new)
    wire.replies()
    wire.ack(RDS, error="no good")
    assert wire.replies() == []


def test_a_cluster_that_comes_back_in_time_is_never_removed_or_emptied(switching, plane, delta):
    wire, old, _ = switching
    plane.apply(route("site", "web"))
    replies = wire.replies()
    assert not any(removes(reply, old, delta) for reply in replies if reply.type_url == CDS)
    assert priorities(wire.last[EDS].resources[old])


def test_a_deleted_gateways_clusters_go_even_if_the_ack_overtakes_our_next_write(plane):
    wire = plane.connect(False, zone="a")
    wire.start_like_envoy()
    plane.delete(gateway())
    listeners = decode_reply(False, wire.stream.respond(plane.now).encode())
    assert (listeners.type_url, listeners.resources) == (LDS, {})
    wire.send(LDS, nonce=listeners.nonce)
    clusters = wire.replies()[0]
    assert (clusters.type_url, clusters.resources) == (CDS, {})


def test_a_route_also_waits_for_the_first_health_checks_of_its_cluster(plane, delta):
    wire = plane.connect(delta, zone="a")
    (old,) = wire.start_like_envoy()
    checked = policy("Service", "api", healthCheck={"active": {"type": "HTTP"}})
    plane.apply(route("site", "api"), checked)
    (new,) = set(wire.reply(CDS).resources) - {old}
    wire.subscribe(EDS, new)
    assert kinds(wire.replies()) == [EDS]
    wire.ack(CDS)  # Envoy withholds this until the cluster is warm
    assert kinds(wire.replies()) == [RDS]


def test_a_client_that_asks_for_clusters_by_name_is_never_held(plane, delta):
    envoy = plane.connect(delta, zone="a")
    (cluster,) = envoy.start_like_envoy()
    client = plane.connect(delta, zone="a")
    client.subscribe(CDS, cluster)
    client.subscribe(RDS, *envoy.names[RDS])
    assert kinds(client.replies()) == [CDS, RDS]


def test_requests_that_arrive_together_are_answered_clusters_first(plane, delta):
    earlier = plane.connect(delta, zone="a")
    earlier.start_like_envoy()
    wire = plane.connect(delta, zone="a")
    for type_url in (RDS, LDS, EDS, CDS):
        wire.subscribe(type_url, *earlier.names[type_url])
    assert kinds(wire.replies()) == [CDS, EDS, LDS, RDS]


def test_a_reconnecting_envoy_keeps_its_old_cluster_until_its_routes_have_moved(plane):
    earlier = plane.connect(True, zone="a")
    (old,) = earlier.start_like_envoy()
    earlier.close()
    plane.apply(route("site", "api"))
    wire = plane.connect(True, zone="a", agent="envoy")
    wire.send(CDS, known=earlier.last[CDS].versions)
    assert wire.reply(CDS).removed == []
    wire.send(EDS, [old], known=earlier.last[EDS].versions)
    assert wire.reply(EDS).resources == {}
    wire.send(RDS, earlier.names[RDS], known=earlier.last[RDS].versions)
    for _ in range(3):  # however long the route is held or goes unacknowledged
        plane.now += HOLD_SECONDS
        assert CDS not in kinds(wire.replies())
    wire.ack(RDS)
    assert wire.replies() == []
    plane.now += DRAIN_SECONDS
    assert wire.replies()[0].removed == [old]


def test_a_route_waits_for_as_long_as_a_health_check_may_take(plane, delta):
    wire = plane.connect(delta, zone="a")
    (old,) = wire.start_like_envoy()
    check = {"type": "HTTP", "timeout": "10s", "interval": "20s"}
    plane.apply(route("site", "api"), policy("Service", "api", healthCheck={"active": check}))
    (new,) = set(wire.reply(CDS).resources) - {old}
    wire.subscribe(EDS, new)
    assert kinds(wire.replies()) == [EDS]
    plane.now += MAX_CHECK_TIMEOUT + 1
    assert wire.replies() == []
    plane.now += HOLD_SECONDS
    assert kinds(wire.replies()) == [RDS]


def test_a_second_change_has_a_deadline_of_its_own(switching, plane):
    wire, _, _ = switching
    plane.now += HOLD_SECONDS - 1
    plane.apply(http_route("other", rule("other", path="/other")), service("other"))
    assert kinds(wire.replies()) == [CDS]
    plane.now += 1
    assert wire.replies() == []
    plane.now += HOLD_SECONDS - 1
    assert kinds(wire.replies()) == [RDS]


def test_endless_new_clusters_do_not_hold_routes_for_ever(switching, plane):
    wire, _, _ = switching
    for number in range(20):
        plane.now += HOLD_SECONDS - 1
        if RDS in kinds(wire.replies()):
            return
        name = f"r{number}"
        plane.apply(http_route(name, rule(name, path=f"/{number}")), service(name))
        assert kinds(wire.replies()) == [CDS]
    pytest.fail("no routes were sent")


def test_a_route_does_not_wait_for_a_cluster_that_serves_while_it_warms_again(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.start_like_envoy()
    checked = policy("Service", "web", healthCheck={"active": {"type": "HTTP"}})
    plane.apply(http_route("site", rule("web", path="/new")), checked)
    assert kinds(wire.replies()) == [CDS, EDS, RDS]


def test_an_envoy_keeps_a_cluster_for_the_requests_that_began_on_its_route(plane, delta):
    wire = plane.connect(delta, zone="a", agent="envoy")
    (old,) = wire.start_like_envoy()
    plane.apply(http_route("site", rule("missing")))
    assert kinds(wire.replies()) == [RDS]
    wire.ack(RDS)
    assert wire.replies() == []
    assert wire.stream.deadline == plane.now + DRAIN_SECONDS
    plane.now += DRAIN_SECONDS
    assert removes(wire.replies()[0], old, delta)
    assert wire.stream.deadline is None


def test_a_nack_of_an_older_nonce_stands_whatever_is_acknowledged_later(plane, delta):
    def on(listener, backend, path="/"):
        made = http_route(listener, rule(backend, path=path))
        made["spec"]["parentRefs"][0]["sectionName"] = listener
        return made

    plane.delete(route("site", "web"))
    plane.apply(gateway(listeners=[http("x"), http("y", 10081)]), on("x", "web"), on("y", "api"))
    wire = plane.connect(delta, zone="a")
    wire.start_like_envoy()
    plane.apply(on("x", "missing"))
    older = wire.reply(RDS)
    plane.apply(on("y", "api", "/new"))
    newer = wire.reply(RDS)

    names = () if delta else wire.names[RDS]
    rejection = wire.send(RDS, names, nonce=older.nonce, error="no good")
    wire.ack(RDS)
    assert rejection.version == older.version != newer.version
    assert wire.replies() == []
    assert not wire.stream.in_sync

    plane.apply(on("x", "missing", "/mended"))
    wire.reply(RDS)
    wire.ack(RDS)
    assert removes(wire.replies()[0], "http/shop/web:80", delta)
    assert wire.stream.subscriptions[RDS].acknowledged


def test_an_envoy_that_reconnects_while_a_cluster_warms_gets_no_route_before_clusters(plane):
    earlier = plane.connect(True, zone="a")
    (old,) = earlier.start_like_envoy()
    plane.apply(route("other", "api"))
    wire = plane.connect(True, zone="a", agent="envoy")
    wire.send(EDS, [old], known=earlier.last[EDS].versions)
    wire.send(RDS, earlier.names[RDS], known=earlier.last[RDS].versions)
    assert list(wire.reply(EDS).resources) == [old]  # although it holds this version
    wire.send(CDS, known=earlier.last[CDS].versions)
    (new,) = wire.reply(CDS).resources
    wire.send(EDS, [new])
    assert kinds(wire.replies()) == [EDS, RDS]


def test_a_never_warm_never_gets_endpoints_and_outlasts_a_second_restart(plane):
    first = plane.connect(False, zone="a")
    (old,) = first.start_like_envoy()
    plane.apply(route("site", "api"))

    second = plane.connect(False, zone="a", agent="envoy")
    second.send(CDS, version=first.last[CDS].version)
    assert second.replies() == []
    second.send(EDS, [old], version=first.last[EDS].version)
    awaited = second.replies()[0].resources[old].eds_cluster_config.service_name

    third = plane.connect(False, zone="a", agent="envoy")
    third.send(EDS, [old, awaited], version=first.last[EDS].version)
    assert old in third.reply(CDS).resources
    plane.apply(route("site", "web"))
    clusters, assignments = third.replies()
    assert clusters.resources[old] == first.last[CDS].resources[old]
    assert list(assignments.resources) == [old]


def test_a_frozen_proxy_loses_nothing_and_still_gets_endpoints(plane, delta):
    wire = plane.connect(delta, zone="a")
    (old,) = wire.start_like_envoy()
    plane.submit([Change(UnreadGuard, ("x",), UnreadGuard(Problem("damaged")))])
    plane.apply(endpoint_slice("web", [endpoint("127.9.9.9", "a")]))
    assert priorities(wire.reply(EDS).resources[old]) == [["127.9.9.9:8080"]]
    plane.apply(route("site", "api"))
    late = plane.connect(delta, zone="a")
    late.subscribe(CDS)
    late.subscribe(LDS)
    assert wire.replies() == late.replies() == []
    plane.submit([Change(UnreadGuard, ("x",), None)])
    assert kinds(wire.replies()) == [CDS]
    assert kinds(late.replies()) == [CDS, LDS]


def test_a_list_that_could_not_be_computed_is_not_sent_as_an_empty_one(plane, delta, monkeypatch):
    monkeypatch.setattr("xds.resources.clusters.cluster_names", lambda *_: 1 / 0)
    wire = plane.connect(delta, zone="a")
    wire.subscribe(CDS)
    assert wire.replies() == []
    assert "ZeroDivisionError" in plane.graph.failures()[0].cause
