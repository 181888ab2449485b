"""The program of the pods that measure hops: `serve PORT`, or `call HOST RATE SECONDS`."""

import json
import signal
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Says who answered, and to which address: a client's own, or that of a proxy."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("x-path", f"{self.client_address[0]} {socket.gethostname()}")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def serve(port):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    Server(("", int(port)), Handler).serve_forever()


def call(host, rate, seconds):
    """Each request has a connection of its own, since kube-proxy chooses once for each."""

    def request(due):
        time.sleep(max(0, due - time.monotonic()))
        try:
            with closing(HTTPConnection(host, timeout=20)) as connection:
                connection.request("GET", "/")
                return connection.getresponse().getheader("x-path", "failed")
        except OSError:
            return "failed"

    start = time.monotonic()
    schedule = (start + i / float(rate) for i in range(round(float(rate) * float(seconds))))
    with ThreadPoolExecutor(8) as pool:
        json.dump(Counter(pool.map(request, schedule)), sys.stdout)


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
