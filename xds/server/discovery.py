"""The aggregated and the endpoint discovery services, in both variants."""

import asyncio
import logging
from functools import partial

import grpc
from msgspec.structs import replace

from xds.model.identity import DOMAIN, Identity
from xds.model.limits import Forbidden, Limits, Malformed
from xds.model.proxy import Proxy
from xds.model.resource import ResourceType
from xds.protocol.node import read_proxy
from xds.protocol.requests import DeltaReader, NameLists, Request, SotwReader
from xds.server.connection import Connection, Shared
from xds.server.gate import Context, Rpc, proxies
from xds.server.reconnects import ReconnectLoops
from xds.translate.envoy_gateway.clusters import is_merged_name, merged_upstream

log = logging.getLogger(__name__)

_ADS = "/envoy.service.discovery.v3.AggregatedDiscoveryService"
_EDS = "/envoy.service.endpoint.v3.EndpointDiscoveryService"


def authorize(identity: Identity, node: bytes, limits: Limits) -> Proxy:
    """The proxy that a Node describes, held to what its certificate allows."""
    proxy = read_proxy(node, limits)
    if not identity.may_read(proxy.audience.gateway):
        raise Forbidden(
            "gateway",
            f"node.cluster names the Gateway {proxy.cluster!r}, which takes a token of its own"
            f" fleet or a certificate with the DNS name NAME.NAMESPACE.gateway.{DOMAIN}",
        )
    return replace(proxy, audience=replace(proxy.audience, namespaces=identity.namespaces))


class Discovery:
    def __init__(self, shared: Shared, ready: asyncio.Event) -> None:
        self.connections: dict[Connection, None] = {}
        self.reconnect_loops = ReconnectLoops()
        self._shared = shared
        self._ready = ready
        self._name_lists = NameLists()

    def rpcs(self) -> list[Rpc]:
        eds = ResourceType.ASSIGNMENT
        return [
            Rpc(f"{_ADS}/StreamAggregatedResources", proxies, partial(self._serve, False, None)),
            Rpc(f"{_ADS}/DeltaAggregatedResources", proxies, partial(self._serve, True, None)),
            Rpc(f"{_EDS}/StreamEndpoints", proxies, partial(self._serve, False, eds)),
            Rpc(f"{_EDS}/FetchEndpoints", proxies, partial(self._serve, False, eds, unary=True)),
            Rpc(f"{_EDS}/DeltaEndpoints", proxies, partial(self._serve, True, eds)),
        ]

    def _refuse_unserved(self, proxy: Proxy, request: Request) -> None:
        """A proxy of Envoy Gateway that we refuse asks Envoy Gateway, and is not left waiting."""
        gateway, view = proxy.audience.gateway, self._shared.cache.cells
        if gateway and request.type_url == ResourceType.ASSIGNMENT:
            for name in filter(is_merged_name, (*request.names, *request.subscribe)):
                if not view.derive(merged_upstream, gateway, name):
                    raise Forbidden("service", f"no route of {gateway} that we serve uses {name!r}")

    async def _serve(
        self,
        delta: bool,
        only: ResourceType | None,
        identity: Identity,
        context: Context,
        unary: bool = False,
    ) -> None:
        limits = self._shared.limits
        reader = DeltaReader(limits) if delta else SotwReader(limits, self._name_lists)

        # An empty answer from a server that is still starting would wipe a working proxy.
        await self._ready.wait()
        async with self._shared.first_reads.turn():
            data = await context.read()
            if not isinstance(data, bytes):
                return
            request = _typed(reader.read(data), only)
        proxy = authorize(identity, request.node, limits)
        self._refuse_unserved(proxy, request)
        connection = Connection(self._shared, proxy, delta, context.peer())
        self.connections[connection] = None
        log.debug("proxy %r connected from %s", proxy.id, connection.address)
        writer = asyncio.create_task(connection.write(context))
        writer.add_done_callback(partial(_interrupt_on_failure, asyncio.current_task()))
        try:
            while True:
                if request.type_url not in connection.stream.subscriptions:
                    await connection.open(request)
                elif self._shared.cache.settled.is_set():
                    connection.receive(request)
                else:
                    await connection.receive_when_settled(request)
                del data, request  # a first request is large, and the next may be long in coming
                data = await context.read()
                if not isinstance(data, bytes):
                    break
                request = _typed(reader.read(data), only)
            connection.finish()
            await asyncio.wait([writer])
        except asyncio.CancelledError:
            if not _failure(writer):
                raise
        finally:
            writer.cancel()
            del self.connections[connection]
            if not unary:
                subscriptions = connection.stream.subscriptions.values()
                answered = all(each.ever_answered for each in subscriptions)
                self.reconnect_loops.stream_ended(proxy, connection.address, answered)
            connection.close()
        # gRPC leaves the stream of a cancelled handler open, so the end has to be sent.
        if error := _failure(writer):
            hung_up = isinstance(error, grpc.aio.BaseError | asyncio.InvalidStateError)
            level = logging.DEBUG if hung_up else logging.ERROR
            log.log(level, "a write to proxy %r failed", proxy.id, exc_info=error)
            context.set_code(grpc.StatusCode.INTERNAL)
            context.set_details("a response could not be written; zonewise's log has the cause")


def _typed(request: Request, only: ResourceType | None) -> Request:
    """Checks a request's type. `only` is the one type of a stream that is not aggregated."""
    if request.type_url and (only is None or request.type_url == only):
        return request
    if only and not request.type_url:
        return replace(request, type_url=only)
    raise Malformed(f"type_url {request.type_url[:200]!r} is not served on this stream")


def _failure(writer: asyncio.Task[None]) -> BaseException | None:
    return writer.exception() if writer.done() and not writer.cancelled() else None


def _interrupt_on_failure(reader: asyncio.Task[object] | None, writer: asyncio.Task[None]) -> None:
    """Ends a stream whose writer has failed, so that its proxy reconnects."""
    if reader and _failure(writer):
        reader.cancel()
