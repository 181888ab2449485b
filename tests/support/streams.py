"""Long-lived connections of each kind through one Gateway, to see whether anything cuts them."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue

import grpc
from aiohttp import web

from tests.support.envoy import own_address
from tests.support.gateways import PORT, backend, grpc_route, http, http_route, rule
from tests.support.objects import backend_ref, gateway
from tests.support.pods import FaultyPod, Pods
from tests.support.server import eventually
from tests.support.sockets import Connection, TcpPod, l4_route, listener, who_accepts
from tests.support.stage import backend as listed
from tests.support.stage import fqdn
from tests.support.traffic import Traffic, wait_for_answer

TCP_PORT = 10081
KINDS = {"http": "HTTPRoute", "grpc": "GRPCRoute", "tcp": "TCPRoute"}
# A filter chain that Envoy replaces loses its connections at once.
NO_DRAIN = ("--drain-time-s", "0")


class _WebPod(FaultyPod):
    async def answer(self, request):
        if "upgrade" not in request.headers:
            return await super().answer(request)
        await (peer := web.WebSocketResponse()).prepare(request)
        async for message in peer:
            await peer.send_bytes(message.data)
        return peer


class _EchoPod:
    zone, port = "zone-a", 9090

    def __init__(self):
        self.address, self._server = own_address(), grpc.server(ThreadPoolExecutor(8))
        echo = grpc.stream_stream_rpc_method_handler(lambda messages, _: iter(messages))
        handlers = grpc.method_handlers_generic_handler("shop.Echo", {"Echo": echo})
        self._server.add_generic_rpc_handlers([handlers])
        self._server.add_insecure_port(f"{self.address}:{self.port}")
        self._server.start()

    def close(self):
        self._server.stop(None).wait(30)


class Streams(ExitStack):
    """For each of KINDS: a route, the Services KIND and KIND-2, and the Backend KIND-far."""

    def __init__(self):
        super().__init__()
        pods = self.enter_context(Pods())
        start = {
            "http": lambda name: _WebPod(pods, name, "zone-a", own_address(), pods.port),
            "grpc": lambda _: self.enter_context(closing(_EchoPod())),
            "tcp": lambda name: self.enter_context(TcpPod(name)),
        }
        self.fixed = [gateway(listeners=[http(), listener("TCP", TCP_PORT)])]
        for kind in KINDS:
            for name in (kind, f"{kind}-2"):
                self.fixed += backend(name, start[kind](name))
            # A port that this test holds, and on which nothing listens.
            unused = self.enter_context(socket.socket())
            unused.bind(("127.0.0.1", 0))
            self.fixed.append(listed(f"{kind}-far", fqdn("localhost", unused.getsockname()[1])))

    def objects(self, refs=lambda kind: [backend_ref(kind)]):
        echo = {"method": {"service": "shop.Echo"}}
        return [
            *self.fixed,
            http_route("http", rule(*refs("http"))),
            grpc_route("grpc", rule(*refs("grpc"), match=echo)),
            l4_route("TCPRoute", "tcp", *refs("tcp")),
        ]

    def open(self, envoy):
        """Opens a TCP connection, a WebSocket and a gRPC stream, and starts steady POSTs."""
        self._where = envoy.address, TCP_PORT
        wait_for_answer(url := envoy.url(PORT))
        eventually(lambda: who_accepts(*self._where))
        self.posts = self.enter_context(Traffic(url, method="POST"))
        self._tcp = self.enter_context(closing(Connection(*self._where)))

        self._websocket = self.enter_context(socket.create_connection((envoy.address, PORT), 30))
        self._websocket.sendall(
            b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert self._websocket.recv(4096).startswith(b"HTTP/1.1 101")

        channel = self.enter_context(grpc.insecure_channel(f"{envoy.address}:{PORT}"))
        self._call, self._messages = channel.stream_stream("/shop.Echo/Echo"), SimpleQueue()
        self._echoes = self._call(iter(self._messages.get, None), timeout=170)
        self.callback(self._messages.put, None)
        self.check()

    def check(self):
        """Fails unless those that are open still echo, and new ones are served."""
        assert self._tcp.ask() == "tcp"
        self._websocket.sendall(b"\x82\x81\0\0\0\0?")  # one byte, under a mask of zeros
        assert self._websocket.recv(16) == b"\x82\x01?"
        self._messages.put(b"?")
        assert next(self._echoes) == b"?"
        assert who_accepts(*self._where)
        assert list(self._call(iter([b"new"]), timeout=30)) == [b"new"]
        self.posts.sample(10)
        assert not self.posts.failures
