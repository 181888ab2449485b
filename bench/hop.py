"""What a Gateway's Envoy adds to a call: `python -m bench.hop`, after e2e/install-tools.

One client calls an HTTP server and Redis, directly and through Envoy, all on loopback. The ways
take turns, so that a busy machine slows them alike.
"""

import socket
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from e2e.redis import PORT as REDIS_PORT
from e2e.redis import Redis
from tests.support import objects
from tests.support.envoy import Envoy, own_address
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import wait_for_answer

HTTP_PORT = 10080
TURNS, CALLS_IN_A_TURN = 40, 100
# What to send, and how its answer ends.
HTTP = (b"GET / HTTP/1.1\r\nHost: web\r\n\r\n", b"\r\n\r\nweb")
REDIS = (b"GET name\r\n", b"redis\r\n")

Address = tuple[str, int]


def call(connection: socket.socket, request: bytes, ending: bytes) -> None:
    connection.sendall(request)
    answer = b""
    while not answer.endswith(ending):
        if not (received := connection.recv(4096)):
            raise ConnectionError(f"the answer ended after {answer!r}")
        answer += received


def turn(address: Address, exchange: tuple[bytes, bytes], reconnect: bool) -> list[float]:
    """The seconds that each call took."""
    taken = []
    with socket.create_connection(address, 10) as kept:
        call(kept, *exchange)
        for _ in range(CALLS_IN_A_TURN):
            start = time.perf_counter()
            if reconnect:
                with socket.create_connection(address, 10) as fresh:
                    call(fresh, *exchange)
            else:
                call(kept, *exchange)
            taken.append(time.perf_counter() - start)
    return taken


def manifests(web: Address, redis: Address) -> list[object]:
    listeners = [
        {"name": "web", "protocol": "HTTP", "port": HTTP_PORT},
        {"name": "redis", "protocol": "TCP", "port": REDIS_PORT},
    ]
    found = [objects.gateway(listeners=listeners)]
    for kind, name, (address, port) in (("HTTPRoute", "web", web), ("TCPRoute", "redis", redis)):
        found += [
            objects.service(name),
            objects.endpoint_slice(name, [objects.endpoint(address, "zone-a")], port),
            objects.route(name, name) | {"kind": kind},
        ]
    return found


def main() -> None:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pod = stack.enter_context(Pods()).add("web")
        database = stack.enter_context(Redis("redis", "zone-a", own_address()))
        web, redis = (pod.address, pod.port), (database.address, REDIS_PORT)
        server = stack.enter_context(Server(directory, *manifests(web, redis)))
        envoy = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a"))
        wait_for_answer(envoy.url(HTTP_PORT))
        ways = [
            ("HTTP request", HTTP, False, web, HTTP_PORT),
            ("Redis GET", REDIS, False, redis, REDIS_PORT),
            ("Redis GET on a new connection", REDIS, True, redis, REDIS_PORT),
        ]
        times: defaultdict[tuple[str, bool], list[float]] = defaultdict(list)
        for _ in range(TURNS):
            for name, exchange, reconnect, direct, port in ways:
                times[name, False] += turn(direct, exchange, reconnect)
                times[name, True] += turn((envoy.address, port), exchange, reconnect)
    print("| Call | Direct, median | Through Envoy | Direct, 99th percentile | Through Envoy |")
    print("|---|---|---|---|---|")
    for name, *_ in ways:
        cuts = [quantiles(times[name, proxied], n=100) for proxied in (False, True)]
        cells = (f"{each[index] * 1000:.2f} ms" for index in (49, 98) for each in cuts)
        print("|", " | ".join((name, *cells)), "|")


if __name__ == "__main__":
    main()
