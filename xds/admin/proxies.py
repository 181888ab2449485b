"""`/proxies`: who is connected, where we take each to be, and whether it has what we sent."""

import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

from xds.graph.view import View
from xds.kube.core import REGION_LABEL, Node
from xds.model.location import Location
from xds.protocol.subscription import Subscription
from xds.server.connection import Connection

STUCK_SECONDS = 10


class SyncState(StrEnum):
    """Whether a proxy has what we sent, the worst state first."""

    REJECTED = "rejected"
    PENDING = "pending"
    SYNCED = "synced"


class _Rejection(Struct):
    time: datetime
    type: str
    version: str
    message: str


class _Subscription(Struct):
    type: str
    version: str
    resources: int
    state: SyncState


class ProxyState(Struct):
    id: str
    cluster: str
    user_agent: str
    address: str
    protocol: str
    connected_at: datetime
    location: Location
    location_from: dict[str, str]  # for each part of the location that is known
    in_sync: bool
    subscriptions: list[_Subscription]
    last_rejection: _Rejection | None


def proxy_state(view: View, connection: Connection) -> ProxyState:
    proxy, stream, where = (
        connection.proxy,
        connection.stream,
        connection.snapshot.audience.location,
    )
    rejection = None
    if connection.last_rejection:
        at, last = connection.last_rejection
        rejection = _Rejection(_moment(at), last.kind.label, last.version, last.message)
    subscriptions = [
        _Subscription(s.kind.label, s.version, len(s.selection.resources), state_of(s))
        for s in stream.subscriptions.values()
    ]
    return ProxyState(
        id=proxy.id,
        cluster=proxy.cluster,
        user_agent=proxy.user_agent,
        address=connection.address,
        protocol="delta" if stream.delta else "sotw",
        connected_at=_moment(connection.connected_at),
        location=where,
        location_from=_origins(view, proxy.audience.location, where),
        in_sync=stream.in_sync,
        subscriptions=subscriptions,
        last_rejection=rejection,
    )


def sync_states(connections: Iterable[Connection]) -> dict[SyncState, int]:
    return dict.fromkeys(SyncState, 0) | Counter(map(worst_state, connections))


def without_zone(connections: Iterable[Connection]) -> int:
    return sum(not c.snapshot.audience.location.zone for c in connections)


def is_stuck(connection: Connection) -> bool:
    """Whether a proxy owes a reply and has long been silent.

    Pending is not enough: under steady change a healthy proxy nearly always owes a reply.
    """
    silent = time.monotonic() - connection.silent_since
    states = map(state_of, connection.stream.subscriptions.values())
    held_back = connection.snapshot.held_back  # it has been sent nothing to reply to
    return silent > STUCK_SECONDS and SyncState.PENDING in states and not held_back


def worst_state(connection: Connection) -> SyncState:
    states = set(map(state_of, connection.stream.subscriptions.values()))
    return next((state for state in SyncState if state in states), SyncState.PENDING)


def state_of(subscription: Subscription) -> SyncState:
    if subscription.rejected:
        return SyncState.REJECTED
    done = subscription.acknowledged and not subscription.owed
    return SyncState.SYNCED if done else SyncState.PENDING


def _origins(view: View, stated: Location, where: Location) -> dict[str, str]:
    node = view.get(Node, "", stated.node)
    has_region = node and node.metadata.labels.get(REGION_LABEL)
    origins = {}
    for part in ("region", "zone", "sub_zone"):
        if getattr(stated, part):
            origins[part] = "node.locality"
        elif getattr(where, part):
            inferred = part == "region" and not has_region
            origins[part] = "the Nodes in its zone" if inferred else f"Node {stated.node}"
    if stated.node:
        origins["node"] = "node.metadata.node_name"
    return origins


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
