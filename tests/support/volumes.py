"""Bytes of every kind sent across zones through a real Envoy, and counted at the pods too."""

import asyncio
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import aiohttp
import grpc
from aiohttp import web

from tests.support.envoy import Envoy, own_address
from tests.support.objects import endpoint, endpoint_slice, gateway, node, route, service
from tests.support.server import Server
from tests.support.sockets import l4_route, listener
from tests.support.traffic import count_answers, wait_for_answer
from xds.demo.pods import Pod, PodHost

HTTP, TCP, UDP = 10080, 10081, 10082
_POD_PORT, _BEHIND = 8080, 8081
_STREAMS = ("chunked", "head", "grpc", "websocket", "tcp", "open", "small")


class _WebPod(Pod):
    async def answer(self, request):
        if request.method == "HEAD":
            return web.Response(headers={"Content-Length": str(5 * 10**9)})
        if request.path == "/socket":
            await (talk := web.WebSocketResponse()).prepare(request)
            async for message in talk:
                await talk.send_bytes(message.data)
            return talk
        response = web.Response(body=bytes(int(request.query.get("size", 1))))
        response.enable_chunked_encoding()
        return response


class Volumes(ExitStack):
    """An Envoy in zone-a, and a Service in zone-b for each kind. `at_pods` has their own count."""

    def __init__(self, directory):
        super().__init__()
        self._directory, self.at_pods = directory, Counter()
        self._addresses = {kind: own_address() for kind in (*_STREAMS, "udp")}

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._start_pods()
            self.server = self.enter_context(Server(self._directory, *self._objects()))
            proxy = Envoy(self.server.address, gateway="shop/edge", zone="zone-a")
            self.envoy = self.enter_context(proxy)
            wait_for_answer(self.envoy.url(HTTP), headers={"Host": "small"})
            undo.pop_all()
        return self

    def counted(self, kind):
        backend = f"shop/{kind}:80" + "/UDP" * (kind == "udp")
        zones = {"source_zone": "zone-a", "destination_zone": "zone-b"}
        return self.server.metric("zonewise_traffic_bytes_total", backend=backend, **zones)

    def chunked(self):
        count_answers(self.envoy.url(HTTP, "/?size=200000"), 100, headers={"Host": "chunked"})

    def head(self):
        count_answers(self.envoy.url(HTTP), 10, headers={"Host": "head"}, method="HEAD")

    def small(self, count=40_000):
        """More than a proxy logs in full."""
        count_answers(self.envoy.url(HTTP, "/?size=1000"), count, headers={"Host": "small"})

    def grpc(self):
        options = [("grpc.default_authority", "grpc"), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"{self.envoy.address}:{HTTP}", options) as channel:
            for _ in range(100):
                channel.unary_unary("/shop.Echo/Say")(bytes(50_000), timeout=60)

    def websocket(self):
        async def talk():
            url, host = self.envoy.url(HTTP, "/socket"), {"Host": "websocket"}
            async with (
                aiohttp.ClientSession() as session,
                session.ws_connect(url, headers=host) as ws,
            ):
                for _ in range(100):
                    await ws.send_bytes(bytes(50_000))
                    await ws.receive_bytes(timeout=60)

        asyncio.run(talk())

    def tcp(self):
        count_answers(self.envoy.url(TCP, "/?size=200000"), 100)

    def open(self, seconds=1):
        """Uses a TCP connection for so long, and leaves it open."""
        where = self.envoy.address, TCP + 2
        connection = self.enter_context(socket.create_connection(where, timeout=60))
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            connection.sendall(b"GET /?size=20000 HTTP/1.1\r\nHost: open\r\n\r\n")
            received = b""
            while not received.endswith(b"0\r\n\r\n"):
                received += connection.recv(1 << 16)
            time.sleep(0.05)

    def udp(self):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(10)
            for _ in range(500):
                client.sendto(bytes(1000), (self.envoy.address, UDP))
                client.recv(2000)

    def _objects(self):
        listeners = [
            listener("HTTP", HTTP),
            listener("UDP", UDP),
            listener("TCP", TCP, "tcp"),
            listener("TCP", TCP + 2, "open"),
        ]
        objects = [node("a", "zone-a"), node("b", "zone-b"), gateway(listeners=listeners)]
        for kind, address in self._addresses.items():
            port = {"name": "http", "port": 80, "protocol": "UDP" if kind == "udp" else "TCP"}
            port |= {"appProtocol": "kubernetes.io/h2c"} if kind == "grpc" else {}
            slice_ = endpoint_slice(kind, [endpoint(address, "zone-b")], _POD_PORT)
            slice_["ports"][0]["protocol"] = port["protocol"]
            objects += [service(kind, ports=[port]), slice_]
            if kind in ("tcp", "open"):
                objects.append(l4_route("TCPRoute", kind, kind, section=kind))
            elif kind == "udp":
                objects.append(l4_route("UDPRoute", kind, kind))
            else:
                objects.append(route(kind, kind, hostnames=[kind]))
        return objects

    def _start_pods(self):
        host = self.enter_context(PodHost())
        echo = {"Say": grpc.unary_unary_rpc_method_handler(lambda data, _: data)}
        handler = grpc.method_handlers_generic_handler("shop.Echo", echo)
        server = grpc.server(self.enter_context(ThreadPoolExecutor(2)), [handler])
        server.add_insecure_port(f"{self._addresses['grpc']}:{_BEHIND}")
        server.start()
        self.callback(server.stop, None)
        for kind in _STREAMS:
            if kind != "grpc":
                _WebPod(host, kind, "zone-b", self._addresses[kind], _BEHIND)
        stop = host.call(self._count())
        self.callback(lambda: host.call(stop()))

    async def _count(self):
        """Puts a counter in front of each pod. Returns what stops them."""
        at_pods, relays = self.at_pods, set()

        async def copy(kind, reader, writer):
            with closing(writer), suppress(OSError):
                while data := await reader.read(1 << 16):
                    at_pods[kind] += len(data)
                    writer.write(data)

        def relay(kind):
            async def serve(reader, writer):
                relays.add(asyncio.current_task())
                back, forth = await asyncio.open_connection(self._addresses[kind], _BEHIND)
                await asyncio.gather(copy(kind, reader, forth), copy(kind, back, writer))

            return asyncio.start_server(serve, self._addresses[kind], _POD_PORT)

        class Echo(asyncio.DatagramProtocol):
            def datagram_received(self, data, address):
                at_pods["udp"] += 2 * len(data)
                datagrams.sendto(data, address)

        async def stop():
            for each in (*servers, datagrams):
                each.close()
            await asyncio.sleep(0.1)
            if relays:
                await asyncio.wait(relays, timeout=5)

        servers = [await relay(kind) for kind in _STREAMS]
        where = self._addresses["udp"], _POD_PORT
        datagrams, _ = await asyncio.get_running_loop().create_datagram_endpoint(Echo, where)
        return stop
