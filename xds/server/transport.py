"""The gRPC server and its ports."""

from collections.abc import Iterable

import grpc

from xds.model.address import Address, PortError
from xds.model.limits import Limits
from xds.server.counters import Counters
from xds.server.gate import Gate, Review, Rpc
from xds.server.tls import Certificates


class Transport:
    def __init__(
        self,
        rpcs: Iterable[Rpc],
        certificates: Certificates | None,
        limits: Limits,
        counters: Counters,
        review: Review | None = None,
        max_connection_age: float | None = None,
    ) -> None:
        """A connection is closed at `max_connection_age` seconds, give or take a tenth."""
        self.rpcs = {rpc.path: rpc for rpc in rpcs}
        self._certificates = certificates
        gate = Gate(self.rpcs, certificates is not None, limits, counters, review)
        options = _options(limits)
        if max_connection_age:
            options += [
                ("grpc.max_connection_age_ms", round(max_connection_age * 1000)),
                # Streams never end of their own accord, so this only lets a peer's call finish.
                ("grpc.max_connection_age_grace_ms", 2000),
            ]
        self._server = grpc.aio.server(handlers=[gate], options=options)

    async def start(self, address: Address, for_tokens: Address | None = None) -> Address:
        """Opens the ports, and returns the address with the port that was bound.

        Tokens need a port of their own: gRPC cannot make a client's certificate optional.
        """
        port = self._listen(address, mutual=True)
        if for_tokens:
            self._listen(for_tokens, mutual=False)
        await self._server.start()
        return Address(address.host, port)

    def _listen(self, address: Address, mutual: bool) -> int:
        try:
            if self._certificates:
                credentials = self._certificates.server_credentials(mutual)
                return self._server.add_secure_port(str(address), credentials)
            return self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise PortError(address, "the address is in use or not on this machine") from None

    async def stop(self) -> None:
        """Closes every connection at once, since streams never end of their own accord."""
        await self._server.stop(grace=None)


def _options(limits: Limits) -> list[tuple[str, int]]:
    return [
        # On by default, when a second server would silently take half of the connections.
        ("grpc.so_reuseport", 0),
        ("grpc.max_receive_message_length", limits.request_bytes),
        # A whole fleet reconnects at once.
        ("grpc.server.max_pending_requests", 2 * limits.streams),
        ("grpc.server.max_pending_requests_hard_limit", 4 * limits.streams),
        ("grpc.server_max_unrequested_time_in_server", 300),
        # Notice proxies that vanished, and let proxies check on us.
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.keepalive_timeout_ms", 20_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 1000),
        ("grpc.enable_channelz", 0),
        # Probing grows each window to megabytes, which proxies fill before we are ready to read.
        ("grpc.http2.bdp_probe", 0),
    ]
