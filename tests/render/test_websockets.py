"""WebSockets to a port that is declared as h2c, through a real Envoy."""

import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived, RequestReceived
from h2.settings import SettingCodes, Settings

from tests.support.objects import route
from tests.support.sockets import TcpPod
from tests.support.stage import PORT, service_of
from tests.support.traffic import send

H2C = [{"name": "http", "port": 80, "appProtocol": "kubernetes.io/h2c"}]
SWITCHED = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


class H2cPod(TcpPod):
    """Echoes a WebSocket in one version of HTTP. Other requests need HTTP/2."""

    def __init__(self, name, websockets_in):
        self.websockets_in = websockets_in
        super().__init__(name)

    def _listen(self):
        pod = self

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    first = self.request.recv(65536)
                    if first.startswith(b"PRI "):
                        pod._http2(self.request, first)
                    elif pod.websockets_in == "HTTP/1.1" and b"websocket" in first.lower():
                        self.request.sendall(SWITCHED)
                        while data := self.request.recv(65536):
                            self.request.sendall(data)

        server = ThreadingTCPServer((self.address, self.port), Handler)
        server.daemon_threads = True
        return server

    def _http2(self, peer, data):
        extended = self.websockets_in == "HTTP/2"
        connection = H2Connection(H2Configuration(client_side=False))
        offered = {SettingCodes.ENABLE_CONNECT_PROTOCOL: int(extended)}
        connection.local_settings = Settings(client=False, initial_values=offered)
        connection.initiate_connection()
        while data:
            for event in connection.receive_data(data):
                if isinstance(event, DataReceived) and event.data:
                    connection.send_data(event.stream_id, event.data)
                elif isinstance(event, RequestReceived):
                    upgrade = b":protocol" in dict(event.headers)
                    if upgrade and not extended:
                        connection.reset_stream(event.stream_id, 1)
                    else:
                        connection.send_headers(event.stream_id, [(":status", "200")], not upgrade)
            peer.sendall(connection.data_to_send())
            data = peer.recv(65536)


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_a_websocket_reaches_an_h2c_port_in_the_version_that_it_takes(stage, version):
    with H2cPod("web", version) as pod:
        assert stage.serve(route("web", "web"), *service_of("web", [pod], ports=H2C)).ok
        for _ in range(12):  # enough to eject the pod, in the version that it refuses
            with socket.create_connection((stage.envoy.address, PORT), timeout=30) as client:
                upgrade = "Connection: Upgrade\r\nUpgrade: WebSocket\r\n"
                client.sendall(
                    f"GET /{stage.namespace} HTTP/1.1\r\nHost: a\r\n{upgrade}\r\n".encode()
                )
                assert client.recv(4096).startswith(b"HTTP/1.1 101")
                client.sendall(b"hello")
                assert client.recv(4096) == b"hello"
        assert send(stage.url).ok
