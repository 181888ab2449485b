"""Damaged bytes end in a value or in a refusal, never in another exception."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.client import EDS, encode_request, proxy_node
from tests.support.effort import examples
from tests.support.objects import endpoint, endpoint_slice, service
from tests.support.wire import Plane
from xds.model.limits import Limits, StreamError
from xds.protocol import discovery_pb2
from xds.protocol.hook import WrongAnswer, hook_result
from xds.protocol.node import read_proxy
from xds.protocol.requests import DeltaReader, NameLists, SotwReader
from xds.render.wire import nested

NAMES = ["shop/web:80", "shop/api:80"]
NODE = proxy_node("a", node="n1", zonewise_bind="127.0.0.1", zonewise_port_offset=3)


@st.composite
def damaged(draw, whole):
    data = bytearray(whole)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    return bytes(data)


WORLD = encode_request(False, EDS, NAMES, node=NODE, nonce="1", version="v", error="no")


@settings(max_examples=examples(500))
@given(damaged(WORLD))
def test_the_shortcut_for_known_names_agrees_with_a_full_parse(data):
    reader = SotwReader(Limits(), NameLists())
    reader.read(WORLD)
    with suppress(StreamError):
        request = reader.read(data)
        whole = discovery_pb2.DiscoveryRequest.FromString(data)
        assert (request.names, request.nonce) == (set(whole.resource_names), whole.response_nonce)


@given(damaged(encode_request(True, EDS, NAMES, node=NODE, known={"a": "b"}, error="no")))
def test_a_damaged_delta_request_is_read_or_refused(data):
    with suppress(StreamError):
        assert all(isinstance(name, str) for name in DeltaReader(Limits()).read(data).subscribe)


@given(damaged(bytes(NODE)))
def test_a_damaged_node_is_read_or_refused(data):
    with suppress(StreamError):
        assert abs(read_proxy(data, Limits()).audience.binding.port_offset) < 65535


@given(st.data())
def test_a_damaged_hook_answer_keeps_the_name_or_is_refused(data):
    wire = Plane(service("web"), endpoint_slice("web", [endpoint("127.0.0.1", "a")])).connect(True)
    wire.subscribe(EDS, NAMES[0])
    own = wire.stream.subscriptions[EDS].selection.resources[NAMES[0]]
    with suppress(WrongAnswer):
        assert NAMES[0].encode() in hook_result(own, data.draw(damaged(nested(1, own.body)))).body
