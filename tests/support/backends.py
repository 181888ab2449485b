"""Backends other than plain HTTP pods: on a socket, behind TLS, and gRPC services."""

import asyncio
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from aiohttp import web
from envoy_data_plane.envoy.config.core.v3 import HeaderValue, HeaderValueOption
from envoy_data_plane.envoy.service.auth import v3 as auth
from envoy_data_plane.envoy.service.ext_proc import v3 as proc
from envoy_data_plane.google.rpc import Status
from grpc_health.v1 import health, health_pb2_grpc

from tests.support.envoy import own_address
from tests.support.pods import FaultyPod


class SocketPod(FaultyPod):
    def __init__(self, pods, name, path):
        super().__init__(pods, name, "", str(path), 0)

    async def _listen(self):
        server = web.Server(self._handle, access_log=None)
        listener = await asyncio.get_running_loop().create_unix_server(server, self.address)
        self._running = listener, server


class TlsPod(FaultyPod):
    """Records the server names that it is asked for. Given a CA, it wants a client certificate."""

    def __init__(self, pods, name, certificate, client_ca=None):
        self.asked_for, self.handshake_delay = set(), 0
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.sni_callback = self._on_hello
        certificate.configure_cert(self._context)
        if client_ca:
            client_ca.configure_trust(self._context)
            self._context.verify_mode = ssl.CERT_REQUIRED
        super().__init__(pods, name, "zone-a", own_address(), pods.port)

    def _on_hello(self, _, name, __):
        self.asked_for.add(name)
        time.sleep(self.handshake_delay)

    async def _listen(self):
        server = web.Server(self._handle, access_log=None)
        loop = asyncio.get_running_loop()
        listener = await loop.create_server(server, self.address, self.port, ssl=self._context)
        self._running = listener, server


class CheckedPod(FaultyPod):
    """Its /healthz answers with `health`, whatever becomes of other requests."""

    def __init__(self, pods, name, zone="zone-a", health=200):
        self.health, self.check_hosts = health, []
        super().__init__(pods, name, zone, own_address(), pods.port)

    async def answer(self, request):
        if request.path != "/healthz":
            return await super().answer(request)
        self.check_hosts.append(request.host)
        return web.Response(status=self.health)


class GrpcPod:
    """An authorization server, a processor, an OTLP receiver and a health service in one.

    It allows requests that carry `x-token: open`, and signs its work with its name.
    """

    port = 9090

    def __init__(self, name, zone="zone-a"):
        self.name, self.zone, self.address = name, zone, own_address()
        self.logs, self.traces = [], []  # encoded export requests
        self.delay = 0
        self.health = health.HealthServicer()
        self._server = grpc.server(ThreadPoolExecutor(16))
        otlp = "opentelemetry.proto.collector"
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        for service, method, handler in (
            ("envoy.service.auth.v3.Authorization", "Check", unary(self._check)),
            ("envoy.service.ext_proc.v3.ExternalProcessor", "Process", stream(self._process)),
            (f"{otlp}.logs.v1.LogsService", "Export", unary(self._receiver(self.logs))),
            (f"{otlp}.trace.v1.TraceService", "Export", unary(self._receiver(self.traces))),
        ):
            handlers = grpc.method_handlers_generic_handler(service, {method: handler})
            self._server.add_generic_rpc_handlers([handlers])
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self._server)
        self._server.add_insecure_port(f"{self.address}:{self.port}")
        self._server.start()

    def kill(self):
        assert self._server.stop(None).wait(30)

    def _signature(self, header):
        return [HeaderValueOption(header=HeaderValue(key=header, raw_value=self.name.encode()))]

    def _check(self, data, _):
        time.sleep(self.delay)
        headers = auth.CheckRequest.parse(data).attributes.request.http.headers
        if headers.get("x-token") != "open":
            return bytes(auth.CheckResponse(status=Status(code=7)))
        signed = [HeaderValueOption(header=HeaderValue(key="x-allowed-by", value=self.name))]
        allowed = auth.OkHttpResponse(response_headers_to_add=signed)
        return bytes(auth.CheckResponse(status=Status(code=0), ok_response=allowed))

    def _process(self, messages, _):
        mutation = proc.HeaderMutation(set_headers=self._signature("x-processed-by"))
        signed = proc.HeadersResponse(proc.CommonResponse(header_mutation=mutation))
        for message in map(proc.ProcessingRequest.parse, messages):
            time.sleep(self.delay)
            if message.request_headers:
                yield bytes(proc.ProcessingResponse(request_headers=signed))
            elif message.response_headers:
                yield bytes(proc.ProcessingResponse(response_headers=signed))
            else:
                shouted = proc.BodyMutation(body=message.request_body.body.upper())
                body = proc.BodyResponse(proc.CommonResponse(body_mutation=shouted))
                yield bytes(proc.ProcessingResponse(request_body=body))

    @staticmethod
    def _receiver(received):
        def export(data, _):
            received.append(data)
            return b""

        return export
