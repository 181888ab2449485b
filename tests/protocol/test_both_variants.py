from tests.support.client import CDS, EDS, LDS, RDS, SDS, priorities
from tests.support.objects import endpoint, endpoint_slice, node, policy, route, service
from tests.support.wire import Plane

WEB, API = "shop/web:80", "shop/api:80"


def web_at(*addresses):
    return endpoint_slice("web", [endpoint(address, "a") for address in addresses])


def test_nonce_version_and_names_are_kept_per_type(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.subscribe(LDS)
    wire.subscribe(EDS, WEB)
    first, second = wire.replies()
    assert first.nonce != second.nonce
    assert first.version != second.version
    wire.ack(EDS)  # not the stream's latest nonce, but its type's
    assert not wire.stream.in_sync
    wire.ack(LDS)
    assert wire.stream.in_sync


def test_proxies_of_any_age_are_sent_one_copy_of_a_change(plane, delta):
    wires = []
    for number in range(3):
        wires.append(plane.connect(delta, zone="a"))
        wires[-1].subscribe(EDS, WEB)
        plane.apply(web_at(f"127.0.9.{number}"))
        for wire in wires:
            wire.reply(EDS)
    plane.apply(web_at("127.0.9.9"))
    first, *others = (wire.stream.respond(plane.now).encode() for wire in wires)
    assert all(other is first for other in others)


def test_no_nonce_comes_twice_to_a_proxy_whatever_it_is_sent_again(plane, delta):
    nonces = []
    for _ in range(2):  # it reconnects
        wire = plane.connect(delta, zone="a")
        wire.subscribe(EDS, WEB)
        nonces.append(wire.reply(EDS).nonce)
        for address in ("127.0.9.1", "127.0.9.2", "127.0.9.1", "127.0.9.2"):
            plane.apply(web_at(address))
            nonces.append(wire.reply(EDS).nonce)
        wire.send(EDS, () if delta else [WEB], nonce=nonces[-3])
        assert not wire.stream.in_sync  # the same content, but not the last word
    assert len(set(nonces)) == 10


def test_a_first_request_is_answered_whatever_it_brings_from_an_earlier_server(plane, delta):
    earlier = plane.connect(delta, zone="a")
    earlier.subscribe(EDS, WEB)
    seen = earlier.reply(EDS)
    wire = plane.connect(delta, zone="a")
    wire.send(EDS, [WEB], nonce="77", version=seen.version, known=seen.versions)
    assert list(wire.reply(EDS).resources) == ([] if delta else [WEB])


def test_a_first_request_is_answered_when_there_is_nothing_to_say(plane, delta):
    wire = plane.connect(delta)
    for type_url in (EDS, RDS, SDS, "type.googleapis.com/envoy.service.runtime.v3.Runtime"):
        wire.subscribe(type_url)
        assert wire.reply(type_url).resources == {}
        wire.ack(type_url)
        assert wire.replies() == []


def test_an_ack_gets_no_reply(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.start_like_envoy()
    assert wire.replies() == []
    assert wire.stream.in_sync


def test_rejected_content_is_reported_and_not_sent_again_until_it_changes(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.subscribe(EDS, WEB)
    version = wire.reply(EDS).version
    rejection = wire.ack(EDS, error="no good")
    assert (rejection.kind, rejection.version, rejection.message) == (EDS, version, "no good")
    assert wire.replies() == []
    assert not wire.stream.in_sync
    plane.apply(web_at("127.0.9.9"))
    assert priorities(wire.reply(EDS).resources[WEB]) == [["127.0.9.9:8080"]]


def test_a_nack_for_a_type_never_requested_is_ignored(plane, delta):
    wire = plane.connect(delta)
    assert wire.send(CDS, nonce="1", error="no good") is None
    assert wire.replies() == []


def test_a_reconnecting_proxy_gets_todays_state(plane, delta):
    first = plane.connect(delta, zone="a", id="one")
    first.subscribe(EDS, WEB)
    first.replies()
    first.close()
    plane.apply(web_at("127.0.9.9"))
    second = plane.connect(delta, zone="a", id="one")
    second.subscribe(EDS, WEB)
    assert priorities(second.reply(EDS).resources[WEB]) == [["127.0.9.9:8080"]]


def test_two_streams_with_one_node_id_do_not_disturb_each_other(plane, delta):
    wires = [plane.connect(delta, zone=zone, id="one") for zone in "aab"]
    for wire in wires:
        wire.subscribe(EDS, WEB)
    nearest = [priorities(wire.reply(EDS).resources[WEB])[0] for wire in wires]
    assert nearest == [["127.0.1.1:8080"], ["127.0.1.1:8080"], ["127.0.2.1:8080"]]
    wires[0].close()
    plane.apply(web_at("127.0.9.9"))
    assert [list(wire.reply(EDS).resources) for wire in wires[1:]] == [[WEB], [WEB]]


def test_no_names_and_the_star_both_mean_all_listeners_and_clusters(plane, delta):
    for type_url in (LDS, CDS):
        for names in ([], ["*"]):
            wire = plane.connect(delta)
            wire.send(type_url, names)
            assert len(wire.reply(type_url).resources) == 1


def test_a_wildcard_is_answered_when_nothing_exists(delta):
    wire = Plane().connect(delta)
    for type_url in (CDS, LDS):
        wire.subscribe(type_url)
        assert wire.reply(type_url).resources == {}


def test_a_missing_name_blocks_no_other_and_is_sent_once_it_exists(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.subscribe(EDS, WEB, "shop/new:80")
    reply = wire.reply(EDS)
    assert reply.removed == []
    assert priorities(reply.resources[WEB])
    assert priorities(reply.resources["shop/new:80"]) == []
    plane.apply(service("new"), endpoint_slice("new", [endpoint("127.9.0.1")]))
    assert priorities(wire.reply(EDS).resources["shop/new:80"]) == [["127.9.0.1:8080"]]


def test_a_deleted_service_becomes_an_empty_assignment(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.subscribe(EDS, WEB)
    wire.replies()
    plane.delete(service("web"))
    reply = wire.reply(EDS)
    assert (priorities(reply.resources[WEB]), reply.removed) == ([], [])


def test_a_deleted_service_leaves_its_own_backups_at_priority_0(plane, delta):
    plane.apply(policy("Service", "web", failover={"backendRefs": [{"name": "api", "port": 80}]}))
    wire = plane.connect(delta, zone="a")
    wire.subscribe(EDS, WEB, "shop/web:81")
    assert priorities(wire.reply(EDS).resources["shop/web:81"]) == []
    plane.delete(service("web"))
    assert priorities(wire.reply(EDS).resources[WEB]) == [["127.1.1.1:8080"], ["127.1.2.1:8080"]]


def test_a_changed_cluster_gets_its_assignment_again_with_no_ack_awaited(plane, delta):
    wire = plane.connect(delta, zone="a")
    (cluster,) = wire.start_like_envoy()
    before = wire.last[EDS].resources[cluster]
    plane.apply(policy("Service", "web", connectTimeout="3s"))
    clusters, assignments = wire.replies()
    assert (clusters.type_url, list(clusters.resources)) == (CDS, [cluster])
    assert assignments.resources == {cluster: before}


def test_versions_are_the_same_on_a_server_that_got_there_another_way(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.subscribe(EDS, WEB, API)
    wire.replies()
    plane.apply(web_at("127.0.9.9", "127.0.9.8"))
    plane.delete(service("api"))
    reply = wire.reply(EDS)

    replica = Plane(web_at("127.0.9.8", "127.0.9.9"), service("web")).connect(delta, zone="a")
    replica.subscribe(EDS, API, WEB)
    same = replica.reply(EDS)
    assert (same.version, same.versions) == (reply.version, reply.versions)


def test_a_change_that_alters_nothing_for_a_proxy_sends_it_nothing(plane, delta):
    wire = plane.connect(delta, zone="a")
    wire.start_like_envoy()
    plane.apply(
        endpoint_slice("api", []),
        service("web", annotations={"note": "new"}),
        node("elsewhere", "z"),
        route("other", "api", parent="another-gateway"),
    )
    assert wire.replies() == []


def test_a_slow_proxy_holds_names_not_updates_and_ends_with_the_newest_state(plane, delta):
    slow, quick = plane.connect(delta, zone="a"), plane.connect(delta, zone="a")
    for wire in (slow, quick):
        wire.subscribe(EDS, WEB, API)
        wire.replies()
    for number in range(1, 30):
        plane.apply(web_at(f"127.0.9.{number}"))
        assert list(quick.reply(EDS).resources) == [WEB]
    assert slow.stream.subscriptions[EDS].owed == {WEB}
    assert priorities(slow.reply(EDS).resources[WEB]) == [["127.0.9.29:8080"]]
