"""Any sequence of events ends in the bytes of a build from scratch."""

from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import objects as o
from tests.support.client import CDS, EDS, LDS, RDS
from tests.support.effort import examples
from tests.support.wire import Plane, route_names
from xds.protocol.ordering import HOLD_SECONDS

PROXIES = [{"zone": "a"}, {"node": "n1"}]
BY_NAME = ["shop/web:80", "shop/web:http", "shop/dr:80", "far/dr:80"]
FAR = o.backend_ref("dr", namespace="far", failover=True)
GRANT = {
    "from": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "shop"}],
    "to": [{"group": "", "kind": "Service"}],
}
HERE, THERE = o.endpoint("127.0.0.1", node="n1"), o.endpoint("127.0.0.2", "b", "n2")
START = [
    o.gateway(),
    o.route("one", "web", backups=["dr"]),
    o.node("n1", "a", "east"),
    o.service("web"),
    o.service("dr"),
    o.service("dr", "far"),
    o.endpoint_slice("web", [HERE, THERE]),
    o.endpoint_slice("dr", [o.endpoint("127.0.1.1", "a"), THERE]),
    o.endpoint_slice("dr", [o.endpoint("127.0.2.1", "b")], namespace="far"),
]
VARIANTS = [
    o.node("n1", "b", "west"),
    o.node("n2", "b", "east"),
    o.service("web", trafficDistribution="PreferSameNode"),
    o.service("web", internalTrafficPolicy="Local"),
    o.service("web", sessionAffinity="ClientIP"),
    o.service("web", ports=[{"name": "other", "port": 81}]),
    o.endpoint_slice("web", [{**HERE, "conditions": {"ready": False}}, THERE]),
    o.endpoint_slice("web", [o.endpoint("127.0.0.3", "a")], name="web-2"),
    o.endpoint_slice("dr", [HERE], name="web-2"),
    o.gateway(port=10081),
    o.route("one", "dr"),
    o.route("one", "web", FAR),
    o.route("two", "web", "dr", hostnames=["two.example"]),
    o.manifest("gateway.networking.k8s.io/v1", "ReferenceGrant", "grant", "far", spec=GRANT),
    o.policy("Gateway", "edge", mode="Disabled"),
    o.policy("HTTPRoute", "one", minEndpoints=2),
    o.policy("Service", "web", mode="Balanced"),
    o.policy("Service", "web", failover={"backendRefs": [{"name": "dr"}]}),
]
EVENTS = st.tuples(st.integers(0, len(START + VARIANTS) - 1), st.sampled_from([True, True, False]))


@cache
def catalog():
    return [o.changes(each)[0] for each in START + VARIANTS]


class Follower:
    """Keeps what it is sent, and asks for what that refers to, as Envoy does."""

    def __init__(self, plane, delta, where):
        self.wire = plane.connect(delta, **where)
        self.held = {CDS: {}, EDS: {}, LDS: {}, RDS: {}}
        self.wire.subscribe(CDS)
        self.wire.subscribe(LDS)

    def catch_up(self):
        wire = self.wire
        for _ in range(20):
            wire.plane.now += HOLD_SECONDS
            replies = wire.replies()
            if not replies and wire.stream.deadline is None:
                return self.held
            for reply in replies:
                if not wire.delta and reply.type_url in (CDS, LDS):
                    self.held[reply.type_url].clear()
                self.held[reply.type_url].update(reply.resources)
                for name in reply.removed:
                    self.held[reply.type_url].pop(name, None)
                wire.ack(reply.type_url)
            self._want(EDS, {*BY_NAME, *self.held[CDS]})
            self._want(RDS, set(route_names(self.held[LDS])))
        raise AssertionError("the stream never came to rest")

    def _want(self, type_url, names):
        before = set(self.wire.names.get(type_url, ()))
        if names != before:
            self.wire.names[type_url] = sorted(names)
            listed = names - before if self.wire.delta else names
            self.wire.send(type_url, sorted(listed), unsubscribe=before - names)
            self.held[type_url] = {n: r for n, r in self.held[type_url].items() if n in names}


@settings(max_examples=examples(40))
@given(
    st.lists(st.tuples(st.lists(EVENTS, max_size=3), st.booleans()), min_size=3, max_size=8),
    st.booleans(),
)
def test_any_sequence_of_events_ends_in_a_build_from_scratch(rounds, delta):
    plane, history = Plane(), catalog()[: len(START)]
    plane.submit(history)
    followers = [Follower(plane, delta, where) for where in PROXIES]
    for events, attentive in [([], True), *rounds]:
        batch = [catalog()[n] if put else replace(catalog()[n], value=None) for n, put in events]
        plane.submit(batch)
        history += batch
        for follower in followers if attentive else ():
            follower.catch_up()

    scratch = Plane()
    scratch.submit(history)
    for follower, where in zip(followers, PROXIES, strict=True):
        fresh = Follower(scratch, delta, where)
        assert follower.catch_up() == fresh.catch_up()
        for type_url, subscription in fresh.wire.stream.subscriptions.items():
            cached = follower.wire.stream.subscriptions[type_url].selection
            assert dict(cached.resources) == dict(subscription.selection.resources)
        follower.wire.close()
    assert len(plane.graph) == 0
