from tests.support.client import CDS, EDS, LDS, encode_request
from tests.support.objects import endpoint_slice, gateway, route
from xds.model.limits import Limits
from xds.protocol.requests import NameLists, SotwReader

WEB, API = "shop/web:80", "shop/api:80"


def test_a_stale_nonce_gets_no_reply_but_its_new_names_are_not_lost(plane):
    wire = plane.connect(False)
    wire.subscribe(EDS, WEB)
    stale = wire.reply(EDS).nonce
    plane.apply(endpoint_slice("web", []))
    wire.replies()
    wire.send(EDS, [WEB], nonce=stale)
    assert wire.replies() == []
    assert not wire.stream.in_sync
    wire.send(EDS, [WEB, API], nonce=stale)
    assert list(wire.reply(EDS).resources) == [API]


def test_a_name_that_is_dropped_and_named_again_is_sent_again(plane):
    wire = plane.connect(False)
    wire.subscribe(EDS, WEB, API)
    first = wire.reply(EDS)
    wire.send(EDS, [API], nonce=first.nonce, version=first.version)
    assert wire.replies() == []
    wire.send(EDS, [API, WEB], nonce=first.nonce, version=first.version)
    again = wire.reply(EDS)
    assert (list(again.resources), again.version) == ([WEB], first.version)


def test_clusters_and_listeners_are_complete_and_assignments_only_what_changed(plane):
    wire = plane.connect(False)
    wire.subscribe(CDS)
    wire.subscribe(LDS)
    wire.subscribe(EDS, WEB, API)
    wire.replies()
    listeners = [{"name": f"p{port}", "protocol": "HTTP", "port": port} for port in (10080, 10081)]
    plane.apply(route("second", "api"), gateway(listeners=listeners), endpoint_slice("api", []))
    sizes = {reply.type_url: len(reply.resources) for reply in wire.replies()}
    assert sizes == {CDS: 2, EDS: 1, LDS: 2}


def test_once_a_resource_was_named_an_empty_list_means_none(plane):
    wire = plane.connect(False)
    wire.send(CDS)
    (cluster,) = wire.reply(CDS).resources
    wire.send(CDS, [cluster])
    wire.replies()
    wire.send(CDS, [])
    plane.apply(route("second", "api"))
    assert wire.replies() == []
    wire.send(CDS, ["*"])
    assert len(wire.reply(CDS).resources) == 2


def test_a_repeated_name_list_is_one_set_that_is_not_decoded_again():
    shared, names = NameLists(), [f"shop/s{number}:80" for number in range(50)]
    one, other = SotwReader(Limits(), shared), SotwReader(Limits(), shared)
    first = one.read(encode_request(False, EDS, names))
    ack = one.read(encode_request(False, EDS, names, nonce="4", version="v"))
    assert (ack.nonce, ack.version, ack.type_url) == ("4", "v", EDS)
    assert ack.names is first.names is other.read(encode_request(False, EDS, names[::-1])).names


def test_a_list_that_only_begins_like_the_last_is_decoded():
    reader = SotwReader(Limits(), NameLists())
    for names in ([WEB], [WEB, API], [WEB], [], [API]):
        assert reader.read(encode_request(False, EDS, names)).names == set(names)


def test_names_are_read_wherever_in_the_request_they_stand():
    reader = SotwReader(Limits(), NameLists())
    for _ in range(2):
        split = encode_request(False, EDS, [WEB]) + encode_request(False, EDS, [API])
        assert reader.read(split).names == {WEB, API}
        assert reader.read(encode_request(False, EDS, [WEB])).names == {WEB}
