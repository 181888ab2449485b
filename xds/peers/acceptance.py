"""Which listeners each Gateway's proxies have accepted, at this replica and at the others."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import grpc
import msgspec

from xds.graph.view import Change
from xds.model.address import Address
from xds.model.fleet import Acceptance, AcceptanceKnown
from xds.model.identity import Identity
from xds.model.resource import ResourceType
from xds.peers.replicas import addresses_of, channel_to
from xds.server.connection import Connection
from xds.server.gate import Context, Rpc, peers
from xds.server.tls import Certificates

ByGateway = dict[str, Acceptance]  # by a Gateway's namespace/name

_PATH = "/zonewise.v1alpha1.Peers/GetAcceptance"
_LONGEST_MESSAGE = 1000
# In seconds.
_INTERVAL = 1
_DEADLINE = 2
_LOOK_UP_EVERY = 5


class _Reply(msgspec.Struct, frozen=True):
    """A proxy's last word on its listeners. It stands while a newer update is on its way."""

    nonce: str = ""
    acceptance: Acceptance = Acceptance()
    versions: dict[str, str] = {}  # of those that it rejected


class ListenerReplies:
    def __init__(
        self,
        connections: Iterable[Connection],
        submit: Callable[[Iterable[Change]], None],
        certificates: Certificates | None,
    ) -> None:
        self._connections = connections
        self._submit = submit
        self._certificates = certificates
        self._replies: dict[Connection, _Reply] = {}
        self._channels: dict[Address, grpc.aio.Channel] = {}
        self._looked_up_at = float("-inf")

    def rpcs(self) -> list[Rpc]:
        async def answer(_: Identity, context: Context) -> None:
            await context.read()
            await context.write(msgspec.json.encode(self.by_gateway()))

        return [Rpc(_PATH, peers, answer)]

    def by_gateway(self) -> ByGateway:
        """Of this replica's own proxies."""
        known, self._replies = self._replies, {}
        found: ByGateway = {}
        for connection in self._connections:
            if gateway := connection.proxy.audience.gateway:
                reply = _reply(connection, known.get(connection) or _Reply())
                self._replies[connection] = reply
                _add(found, gateway.path, reply.acceptance)
        return found

    async def run(self, leading: Callable[[], bool], peers_name: Address | None) -> None:
        """Only the replica that writes status has a use for the answers."""
        published: ByGateway = {}
        known = True
        self._submit([Change(AcceptanceKnown, (), AcceptanceKnown())])
        try:
            while True:
                await asyncio.sleep(_INTERVAL)
                if not leading():
                    continue
                answers = await self._ask_all(peers_name) if peers_name else []
                total = self.by_gateway()
                for answer in filter(None, answers):
                    for gateway, acceptance in answer.items():
                        _add(total, gateway, acceptance)
                changes = _differences(published, total)
                if known != (None not in answers):
                    known = not known
                    changes.append(
                        Change(AcceptanceKnown, (), AcceptanceKnown() if known else None)
                    )
                if changes:
                    self._submit(changes)
                published = total
        finally:
            for channel in self._channels.values():
                await channel.close()

    async def _ask_all(self, name: Address) -> list[ByGateway | None]:
        if time.monotonic() - self._looked_up_at > _LOOK_UP_EVERY:
            self._looked_up_at = time.monotonic()
            with suppress(OSError, UnicodeError):  # the known peers stay
                await self._look_up(name)
        return await asyncio.gather(*map(_ask, self._channels.values()))

    async def _look_up(self, name: Address) -> None:
        addresses = set(await addresses_of(name))
        for address, channel in list(self._channels.items()):
            # A new channel after a failure also picks up renewed certificates.
            failed = channel.get_state() is grpc.ChannelConnectivity.TRANSIENT_FAILURE
            if failed or address not in addresses:
                await self._channels.pop(address).close()
        for address in addresses - self._channels.keys():
            self._channels[address] = channel_to(address, self._certificates)


async def _ask(channel: grpc.aio.Channel) -> ByGateway | None:
    """None from a replica of an older release, which may have proxies and cannot tell."""
    call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_PATH)
    try:
        return msgspec.json.decode(await call(b"", timeout=_DEADLINE), type=ByGateway)
    except grpc.aio.AioRpcError as error:
        return None if error.code() is grpc.StatusCode.UNIMPLEMENTED else {}
    except msgspec.DecodeError:
        return {}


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
