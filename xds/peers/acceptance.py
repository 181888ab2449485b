"""Which listeners each Gateway's proxies have accepted, at this replica and at the others."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping

import msgspec
from cachetools import TTLCache, cached

from xds.graph.view import Change
from xds.model.fleet import Acceptance, AcceptanceKnown
from xds.model.resource import ResourceType
from xds.peers.exchange import Exchange
from xds.peers.messages import ByGateway
from xds.server.connection import Connection

_LONGEST_MESSAGE = 1000
_INTERVAL = 1  # second


class _Reply(msgspec.Struct, frozen=True):
    """A proxy's last reply on its listeners, which stands while a newer update is on its way."""

    nonce: str = ""
    acceptance: Acceptance = Acceptance()
    versions: dict[str, str] = {}  # of those that it rejected


class ListenerReplies:
    """What this replica's own proxies have said of their listeners."""

    def __init__(self, connections: Iterable[Connection]) -> None:
        self._connections = connections
        self._replies: dict[Connection, _Reply] = {}
        # Every peer asks, and the answer takes a walk over all connections.
        self.by_gateway = cached(TTLCache[object, ByGateway](1, _INTERVAL / 2))(self._by_gateway)

    def _by_gateway(self) -> ByGateway:
        known, self._replies = self._replies, {}
        found: ByGateway = {}
        for connection in self._connections:
            if gateway := connection.proxy.audience.gateway:
                reply = _reply(connection, known.get(connection) or _Reply())
                self._replies[connection] = reply
                _add(found, gateway.path, reply.acceptance)
        return found


async def publish_acceptance(
    exchange: Exchange, submit: Callable[[Iterable[Change]], None], leading: Callable[[], bool]
) -> None:
    """Keeps the replies of all replicas' proxies in the graph, while this one writes status."""
    published: ByGateway = {}
    submit([Change(AcceptanceKnown, (), AcceptanceKnown())])
    while True:
        await asyncio.sleep(_INTERVAL)
        if leading():
            total: ByGateway = {}
            for of_replica in exchange.acceptances(time.monotonic()):
                for gateway, acceptance in of_replica.items():
                    _add(total, gateway, acceptance)
            if changes := _differences(published, total):
                submit(changes)
            published = total


def _reply(connection: Connection, last: _Reply) -> _Reply:
    listeners = connection.stream.subscriptions.get(ResourceType.LISTENER)
    if listeners is None or listeners.owed or listeners.nonce == last.nonce:
        return last
    if not (listeners.acknowledged or listeners.rejected):
        return last
    versions = {name: each.version for name, each in listeners.selection.resources.items()}
    # With delta, a listener that was refused is not sent again until it changes.
    rejected = {
        name: message
        for name, message in last.acceptance.rejected.items()
        if connection.stream.delta and versions.get(name) == last.versions[name]
    }
    if listeners.rejected:
        _, rejection = connection.last_rejection or (0, None)
        message = rejection.message if rejection and rejection.kind is listeners.kind else ""
        # Envoy names the listeners that it refuses, and takes the others.
        named = [name for name in versions if f"{name}:" in message]
        rejected |= dict.fromkeys(named or versions, message[:_LONGEST_MESSAGE] or "see its log")
    acceptance = Acceptance(frozenset(versions.keys() - rejected.keys()), rejected)
    return _Reply(listeners.nonce, acceptance, {name: versions[name] for name in rejected})


def _add(found: ByGateway, gateway: str, acceptance: Acceptance) -> None:
    held = found.setdefault(gateway, acceptance)
    if held != acceptance:
        found[gateway] = held | acceptance


def _differences(old: Mapping[str, Acceptance], new: Mapping[str, Acceptance]) -> list[Change]:
    return [
        Change(Acceptance, tuple(gateway.split("/", 1)), new.get(gateway))
        for gateway in old.keys() | new.keys()
        if old.get(gateway) != new.get(gateway)
    ]
