"""How one replica finds and calls the others."""

import asyncio
import socket

import grpc

from xds.model.address import Address
from xds.model.identity import PEER_NAME
from xds.server.tls import Certificates

_MAX_REPLICAS = 64
_MAX_ANSWER_BYTES = 64 << 20


async def addresses_of(name: Address) -> list[Address]:
    """Raises OSError or UnicodeError if the name does not resolve."""
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(name.host, name.port, type=socket.SOCK_STREAM)
    hosts = sorted({str(entry[4][0]) for entry in found})
    return [Address(host, name.port) for host in hosts[:_MAX_REPLICAS]]


def channel_to(address: Address, certificates: Certificates | None) -> grpc.aio.Channel:
    options: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", _MAX_ANSWER_BYTES),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits the old backoff
    ]
    if certificates is None:
        return grpc.aio.insecure_channel(str(address), options)
    options.append(("grpc.ssl_target_name_override", PEER_NAME))
    return grpc.aio.secure_channel(str(address), certificates.channel_credentials(), options)
