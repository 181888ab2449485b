import pytest

from tests.support.client import CDS, EDS, RDS, encode_request, priorities
from tests.support.objects import endpoint_slice, route, service
from xds.model.limits import Limits, Malformed
from xds.protocol.requests import DeltaReader
from xds.render.wire import nested, text

WEB, API = "shop/web:80", "shop/api:80"


def test_subscribing_and_unsubscribing_apply_whatever_the_nonce(plane):
    wire = plane.connect(True)
    wire.subscribe(EDS, WEB)
    wire.replies()
    wire.send(EDS, [API], unsubscribe=[WEB], nonce="stale")
    assert list(wire.reply(EDS).resources) == [API]
    plane.apply(endpoint_slice("web", []))
    assert wire.replies() == []


def test_streams_share_an_acknowledgement_and_none_can_change_it():
    data = encode_request(True, EDS, nonce="7")
    one, other = (DeltaReader(Limits()).read(data) for _ in range(2))
    assert one is other
    with pytest.raises(AttributeError, match="immutable"):
        one.type_url = CDS


def test_subscribing_again_sends_the_resource_again(plane):
    wire = plane.connect(True)
    wire.subscribe(EDS, WEB, API)
    wire.replies()
    wire.subscribe(EDS, WEB)
    assert list(wire.reply(EDS).resources) == [WEB]


def test_a_reconnect_gets_only_what_differs_and_hears_what_is_gone(plane):
    plane.apply(route("second", "api"))
    earlier = plane.connect(True)
    earlier.subscribe(CDS)
    known = earlier.reply(CDS).versions
    same, differs = known
    wire = plane.connect(True)
    wire.send(CDS, known={**known, differs: "old", "gone": "old"})
    reply = wire.reply(CDS)
    assert (list(reply.resources), reply.removed) == ([differs], ["gone"])
    assert same not in reply.resources


def test_a_held_version_counts_however_its_entry_is_encoded(plane):
    earlier = plane.connect(True)
    earlier.subscribe(EDS, WEB, API)
    version = earlier.reply(EDS).versions[WEB]
    wire = plane.connect(True)
    value_first = nested(5, text(2, version) + text(1, WEB))
    wire.send_bytes(encode_request(True, EDS, [WEB, API]) + value_first)
    assert list(wire.reply(EDS).resources) == [API]
    with pytest.raises(Malformed, match="initial_resource_versions"):
        plane.connect(True).send_bytes(encode_request(True, EDS, [WEB]) + nested(5, b"\xff"))


def test_a_cluster_changed_during_a_reconnect_gets_its_unchanged_assignment(plane):
    earlier = plane.connect(True)
    (cluster,) = earlier.start_like_envoy()
    wire = plane.connect(True)
    wire.send(CDS, known={cluster: "old"})
    wire.replies()
    wire.send(EDS, [cluster], known=earlier.last[EDS].versions)
    assert list(wire.reply(EDS).resources) == [cluster]


def test_a_name_that_does_not_exist_is_listed_as_removed(plane):
    wire = plane.connect(True)
    for type_url in (CDS, RDS):
        wire.subscribe(type_url, "nothing")
        assert wire.reply(type_url).removed == ["nothing"]


def test_an_assignment_deleted_during_a_reconnect_is_emptied_not_removed(plane):
    earlier = plane.connect(True)
    earlier.subscribe(EDS, WEB, API)
    known = earlier.reply(EDS).versions
    plane.delete(service("web"))
    wire = plane.connect(True)
    wire.send(EDS, [WEB, API], known=known)
    reply = wire.reply(EDS)
    assert {name: priorities(each) for name, each in reply.resources.items()} == {WEB: []}
    assert reply.removed == []


def test_naming_a_resource_keeps_the_wildcard_and_dropping_the_star_ends_it(plane):
    wire = plane.connect(True)
    wire.subscribe(CDS)
    (cluster,) = wire.reply(CDS).resources
    wire.subscribe(CDS, cluster)
    wire.replies()
    plane.apply(route("second", "api"))
    assert len(wire.reply(CDS).resources) == 1
    wire.send(CDS, unsubscribe=["*"])
    plane.apply(route("third", "api"))
    assert wire.replies() == []


def test_dropping_a_name_under_a_wildcard_says_whether_the_wildcard_covers_it(plane):
    wire = plane.connect(True)
    wire.subscribe(CDS, "*", WEB)
    (cluster,) = set(wire.reply(CDS).resources) - {WEB}
    wire.subscribe(CDS, cluster)
    wire.replies()
    wire.send(CDS, unsubscribe=[cluster, WEB])
    reply = wire.reply(CDS)
    assert (list(reply.resources), reply.removed) == ([cluster], [WEB])
