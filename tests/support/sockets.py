"""Pods and clients that speak plain TCP, TLS or UDP, and the routes that reach them."""

import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from socketserver import BaseRequestHandler, TCPServer, ThreadingMixIn, UDPServer

from tests.support.envoy import own_address
from tests.support.objects import route

POD_PORT = 8080


def l4_route(kind, name, *backend_refs, section=None, **options):
    made = route(name, *backend_refs, **options) | {"kind": kind}
    if section:
        made["spec"]["parentRefs"][0]["sectionName"] = section
    return made


def listener(protocol, port, name=None, **fields):
    name = name or f"{protocol.lower()}-{port}"
    return {"name": name, "protocol": protocol, "port": port, **fields}


class _Pod:
    """Listens at once, on an address of its own, until `kill`."""

    port = POD_PORT

    def __init__(self, name, zone="zone-a"):
        self.name, self.zone, self.address = name, zone, own_address()
        self._server = None
        self.start()

    def start(self):
        self._server = self._listen()
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def kill(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class _ThreadedServer(ThreadingMixIn, TCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128


class TcpPod(_Pod):
    """Says its name first, as many databases do, and again for each byte. May speak TLS."""

    def __init__(self, name, zone="zone-a", certificate=None, alpn=()):
        self._context, self.delay = None, 0  # the seconds before it speaks
        self.negotiated = set()  # what ALPN came to, on each connection
        if certificate:
            self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(self._context)
            self._context.set_alpn_protocols(alpn)
        super().__init__(name, zone)

    def _listen(self):
        context, line, negotiated = self._context, f"{self.name}\n".encode(), self.negotiated

        pod = self

        class Handler(BaseRequestHandler):
            def handle(self):
                time.sleep(pod.delay)
                with suppress(OSError):
                    peer = self.request
                    with context.wrap_socket(peer, server_side=True) if context else peer as peer:
                        negotiated.add(context and peer.selected_alpn_protocol())
                        peer.sendall(line)
                        while peer.recv(1):
                            peer.sendall(line)

        return _ThreadedServer((self.address, self.port), Handler)


class UdpPod(_Pod):
    """Answers a datagram with its name, a space, and the datagram."""

    def _listen(self):
        prefix = f"{self.name} ".encode()

        class Handler(BaseRequestHandler):
            def handle(self):
                data, listening = self.request
                listening.sendto(prefix + data, self.client_address)

        return UDPServer((self.address, self.port), Handler)


class Connection:
    """To a TcpPod. `pod` is who answered, or None if the connection was refused or closed."""

    def __init__(self, address, port, context=None, server_name=None, source=None):
        self._socket, self.pod = socket.socket(), None
        self._socket.settimeout(30)
        with suppress(ConnectionError, ssl.SSLError):
            if source:
                self._socket.bind((source, 0))
            self._socket.connect((address, port))
            if context:
                self._socket = context.wrap_socket(self._socket, server_hostname=server_name)
            self.pod = self._line()

    def ask(self):
        try:
            self._socket.sendall(b"?")
            return self._line()
        except ConnectionError:
            return None

    def close(self):
        self._socket.close()

    def _line(self):
        return self._socket.recv(256).decode().strip() or None


def who_accepts(*where, **options):
    with closing(Connection(*where, **options)) as connection:
        return connection.pod


def count_connections(count, *where, **options):
    return Counter(who_accepts(*where, **options) for _ in range(count))


def send_datagram(address, port, data=b"?", timeout=1.0):
    """The pod's name and what it received, from a new port each time. None if nothing answers."""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(timeout)
        client.sendto(data, (address, port))
        try:
            name, _, echoed = client.recv(65536).partition(b" ")
        except TimeoutError:
            return None
    return name.decode(), echoed
