"""Each message that we join from bytes, read back by `protobuf`, with long and non-ASCII values."""

import pytest
from envoy_data_plane.envoy.config.cluster.v3 import Cluster
from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment
from envoy_data_plane.envoy.config.listener.v3 import Listener
from envoy_data_plane.envoy.config.route.v3 import RouteConfiguration
from envoy_data_plane.envoy.service.discovery.v3 import DeltaDiscoveryResponse, DiscoveryResponse
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import objects
from tests.support.client import CDS, EDS, LDS, RDS
from tests.support.clouds import CLOUDS
from tests.support.effort import examples
from tests.support.stage import backend, fqdn, tiered, to_backend
from tests.support.wire import Plane
from xds.model.backend import BackendName, Endpoint
from xds.model.location import Location
from xds.model.priority import Part, Priority
from xds.model.ref import Ref
from xds.model.resource import Resource, ResourceType
from xds.protocol import discovery_pb2, hook_pb2
from xds.protocol.hook import hook_request
from xds.protocol.responses import Responses
from xds.protocol.resumption import Resumption
from xds.protocol.retention import completed, never_warm
from xds.render import wire
from xds.render.access_log import labeller
from xds.render.assignment import assignment, placeholder


def sized(pieces, lengths):
    return st.builds(lambda piece, n: (piece * n)[:n], pieces, st.sampled_from(lengths))


# Around the points where a length takes one more byte, counted in characters and in bytes.
LENGTHS = (1, 42, 43, 63, 64, 120, 127, 128, 129, 255, 256, 300, 16_383, 16_384)
texts = sized(st.text(min_size=1, max_size=3) | st.sampled_from(["a", "é", "東", "😀"]), LENGTHS)
versions = sized(st.text("0123456789abcdef", min_size=1, max_size=3), (16, 126, 128, 256, 1000))
labels = sized(st.sampled_from(["a", "ab"]), (1, 20, 63))
places = st.sampled_from([(c.region, zone) for c in CLOUDS.values() for zone in c.zones])


def fields_of(data):
    return [(field.field_number, field.data) for field in UnknownFieldSet(Empty.FromString(data))]


def parsed(message, data):
    """Envoy's classes forgive a wrong length, so `protobuf` checks each level of nesting first."""
    metadata = message._betterproto
    for number, content in fields_of(data):
        name = metadata.field_name_by_number[number]
        inner = metadata.cls_by_field[name]
        if hasattr(inner, "_betterproto"):
            parsed(inner, content)
    return message.parse(data)


class Selection:
    def __init__(self, resources, absent=()):
        self.resources = {each.name: each for each in resources}
        self.names = frozenset([*self.resources, *absent])
        self.revision, self.digest = object(), 0
        for each in self.resources.values():
            self.digest ^= int(each.version, 16)


@given(st.sampled_from([1, 15, 16, 2047, 2048, (1 << 29) - 1]), texts, st.integers(1, 2**64 - 1))
def test_a_field_of_any_number_length_and_value(number, value, count):
    data = value.encode()
    assert fields_of(wire.text(number, value)) == [(number, data)]
    assert fields_of(wire.nested(number, data)) == [(number, data)]
    assert fields_of(wire.header(number, len(data)) + data) == [(number, data)]
    assert fields_of(wire.integer(number, count)) == [(number, count)]


@given(st.booleans(), st.dictionaries(texts, versions, max_size=3), texts, st.integers(0, 2**64))
@example(True, {"web": "f" * 126}, "gone", 0)  # the shortest nonce whose length takes two bytes
@example(False, {"web": "f" * 256}, "gone", 0)
def test_a_response(delta, held, gone, serial):
    resources = [Resource(name, version, wire.text(1, name)) for name, version in held.items()]
    selection, responses = Selection(resources, [gone]), Responses()
    responses.serial = serial
    body = responses.body(ResourceType.ROUTES, delta, selection, selection.names)
    _, response = responses.numbered(body, serial)

    message = parsed(DeltaDiscoveryResponse if delta else DiscoveryResponse, response.encode())
    assert (message.nonce, message.type_url) == (f"{serial + 1}:{body.version}", RDS)
    bodies = [each.resource for each in message.resources] if delta else message.resources
    assert [parsed(RouteConfiguration, each.value).name for each in bodies] == sorted(held)
    if delta:
        assert {each.name: each.version for each in message.resources} == held
        assert message.removed_resources == ([] if gone in held else [gone])


@given(st.dictionaries(texts, versions, min_size=1, max_size=3))
def test_the_versions_that_a_reconnecting_proxy_states(held):
    selection = Selection(Resource(name, version, b"") for name, version in held.items())
    stated = [discovery_pb2.Version(name=n, version=v).SerializeToString() for n, v in held.items()]
    difference = Resumption().compare(selection, stated)
    assert not difference.outdated | difference.unknown


@settings(max_examples=examples(50))
@given(texts, texts, places | st.tuples(texts, texts), texts, st.sampled_from([0, 1, 128, 65535]))
def test_an_assignment(name, service, place, address, port):
    spare = BackendName(Ref("Service", "shop", service), 80)
    tier = Priority((Part(spare, (Endpoint(address, port, Location(*place)),), 1, "", "", True),))
    body = assignment(name, [tier] * 2, 140, labeller({spare: 1})).body

    message = parsed(ClusterLoadAssignment, body)
    assert (
        message.cluster_name == parsed(ClusterLoadAssignment, placeholder(name).body).cluster_name
    )
    assert (message.cluster_name, message.policy.overprovisioning_factor) == (name, 140)
    assert [group.priority for group in message.endpoints] == [0, 1]
    for group in message.endpoints:
        assert (group.locality.region, group.locality.zone) == place
        match = group.metadata.filter_metadata["envoy.transport_socket_match"]
        assert match.fields["backend"].string_value == str(spare)
        where = group.lb_endpoints[0].endpoint.address
        socket = where.socket_address
        assert ((socket.address, socket.port_value) if port else (where.pipe.path, 0)) == (
            address,
            port,
        )


@given(texts, texts)
def test_a_never_warm_cluster(name, note):
    cluster = parsed(Cluster, completed(never_warm(name), note).body)
    assert cluster.name == name
    assert cluster.eds_cluster_config.service_name.endswith(note)


@given(texts, texts)
def test_a_request_to_the_hook(name, zone):
    own = placeholder(name)
    (_, body), (_, node) = fields_of(hook_request(own, [("locality.zone", zone)]))
    assert hook_pb2.Assignment.FromString(body).cluster_name == name
    assert discovery_pb2.Node.FromString(node).locality.zone == zone


@pytest.mark.filterwarnings("ignore:RegexMatcher")
@settings(max_examples=examples(10))
@given(
    st.booleans(),
    labels,
    places,
    sized(st.sampled_from(["a", "%C3%A9"]), (6, 126, 132, 1020)),
    sized(st.sampled_from(["a", "é", "東"]), (1, 43, 128, 900)),
)
def test_the_clusters_listeners_and_routes_of_a_gateway(delta, label, place, path, value):
    """Each kind of cluster, of path and of route action, and a TCP listener's filter chain."""
    (region, zone), host = place, ".".join([label] * 3)
    names = {role: f"{role}{label}"[:63] for role in ("web", "api", "far", "site")}
    http = objects.route(names["site"], names["web"], hostnames=[host])
    http = tiered(http, to_backend(names["far"]))
    split = [objects.backend_ref(names[role], weight=300) for role in ("web", "api")]
    http["spec"]["rules"] += [
        {
            "matches": [{"path": {"type": kind, "value": f"/{text}"}, **more}],
            "backendRefs": split,
        }
        for kind, text, more in (
            ("Exact", path, {}),
            ("PathPrefix", path, {"queryParams": [{"name": "q", "value": value}]}),
            ("RegularExpression", value[:200], {}),
        )
    ]
    tcp = objects.route("db", names["api"]) | {"kind": "TCPRoute"}
    listeners = [
        {"name": "http", "protocol": "HTTP", "port": 80},
        {"name": "tcp", "protocol": "TCP", "port": 5432},
    ]
    pod = objects.endpoint("192.0.2.1", zone)
    plane = Plane(
        objects.node("node", zone, region),
        objects.gateway(listeners=listeners),
        *(objects.service(names[role]) for role in ("web", "api")),
        objects.endpoint_slice(names["web"], [pod]),
        backend(names["far"], fqdn(f"{host}.example")),
        http,
        tcp,
    )
    proxy = plane.connect(delta, zone=zone, region=region)
    proxy.subscribe(CDS)
    clusters = proxy.reply(CDS).resources
    proxy.subscribe(EDS, *clusters)
    proxy.subscribe(LDS)
    proxy.replies()
    sent = {kind: each.selection.resources for kind, each in proxy.stream.subscriptions.items()}
    proxy.subscribe(RDS, *sent[LDS])

    for name, each in sent[CDS].items():
        assert parsed(Cluster, each.body).name == name
    assert any(each.cluster_type for each in clusters.values())
    assert any(each.load_assignment for each in clusters.values())
    for name, each in sent[EDS].items():
        assert parsed(ClusterLoadAssignment, each.body).cluster_name == name
    assert len([parsed(Listener, each.body) for each in sent[LDS].values()]) == 2
    [table] = proxy.stream.subscriptions[RDS].selection.resources.values()
    hosts = parsed(RouteConfiguration, table.body).virtual_hosts
    [routes] = [each.routes for each in hosts if each.domains == [host]]
    matches = [each.match for each in routes]
    assert f"/{path}" in [each.path for each in matches]
    assert f"/{path}" in [each.path_separated_prefix for each in matches]
    assert f"/{value[:200]}" in [each.safe_regex.regex for each in matches if each.safe_regex]
    assert value in [q.string_match.exact for each in matches for q in each.query_parameters]
    weighted = [each.route.weighted_clusters for each in routes if each.route.weighted_clusters]
    assert {each.name for split in weighted for each in split.clusters} <= clusters.keys()
    assert weighted
