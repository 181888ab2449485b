"""No edit of a route or a policy cuts a connection or fails a request, through a real Envoy."""

import json

import pytest

from tests.support.envoy import Envoy
from tests.support.gateways import backup, http_route, rule
from tests.support.objects import backend_ref, policy
from tests.support.server import Server, eventually
from tests.support.stage import to_backend
from tests.support.streams import KINDS, NO_DRAIN, Streams

SETTINGS = {
    "loadBalancer": {"type": "ConsistentHash"},
    "connectTimeout": "3s",
    "idleTimeout": "10m",
    "retry": {"attempts": 5},
}


def edits(streams):
    plain = streams.objects()
    yield streams.objects(lambda kind: [kind, backup(f"{kind}-2")])
    far = {"failover": True, "weight": 0}
    yield streams.objects(lambda kind: [kind, to_backend(f"{kind}-far", **far)])
    yield [*plain, *(policy(kind, name, **SETTINGS) for name, kind in KINDS.items())]
    yield [*plain, *(policy("Service", name, **SETTINGS) for name in KINDS)]
    yield streams.objects(lambda kind: [backend_ref(kind, weight=9), f"{kind}-2"])
    yield [*plain, http_route("another", rule("http", path="/another"))]
    yield streams.objects(lambda kind: [f"{kind}-2"])


def versions(server):
    """What the proxy has acknowledged, once that is all that it was sent."""
    (proxy,) = json.loads(server.get("/proxies")[1])["proxies"]
    states = {each["type"]: (each["version"], each["state"]) for each in proxy["subscriptions"]}
    return all(state == "synced" for _, state in states.values()) and states


@pytest.mark.slow
@pytest.mark.parametrize("sotw", [False, True], ids=["delta", "sotw"])
def test_streams_of_every_kind_outlast_every_edit(tmp_path, sotw):
    with (
        Streams() as streams,
        Server(tmp_path, *streams.objects()) as server,
        Envoy(server.address, gateway="shop/edge", sotw=sotw, flags=NO_DRAIN) as envoy,
    ):
        streams.open(envoy)
        for objects in edits(streams):
            before = eventually(lambda: versions(server))
            server.write(*objects)
            eventually(lambda old=before: (now := versions(server)) and now["rds"] != old["rds"])
            streams.check()
        # Ours, and one for each route: those that the streams began in are gone.
        eventually(lambda: envoy.stat("cluster_manager.active_clusters") == 1 + len(KINDS))
        streams.check()
        assert envoy.stat("listener_manager.listener_modified") == 0
        assert not envoy.rejections()
        streams.posts.stop()
