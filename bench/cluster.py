"""zonewise on a real API server: its CPU when idle, and the time from a slice's write to an ACK.

e2e/install-tools && e2e/isolate .venv/bin/python -m bench.cluster --write
"""

import argparse
import os
import platform
import queue
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

import psutil

from bench.tables import fill
from e2e.api import ROOT, eventually
from e2e.cluster import GATEWAY, NAMESPACE, POD_PORT, ZONES
from e2e.control_plane import ControlPlane
from e2e.manifests import create, gateway, manifest, node, path, route, service
from e2e.zonewise import ClusterServer, install_crds, install_role
from tests.support.envoy import Envoy

_ENDPOINTS = 10
_PAUSE = 0.1  # between writes, so that each meets a quiet server
_DOCS = ROOT / "docs/performance.md"


def _endpoints(number: int, newest: str = "") -> list[dict[str, object]]:
    addresses = [
        f"198.18.{n // 250 + 2}.{n % 250 + 1}"
        for n in range(_ENDPOINTS * number, _ENDPOINTS * (number + 1))
    ]
    addresses[0] = newest or addresses[0]
    nodes = list(ZONES)
    return [
        {"addresses": [address], "nodeName": nodes[index % len(nodes)]}
        for index, address in enumerate(addresses)
    ]


def _populate(plane: ControlPlane, services: int) -> None:
    install_crds(plane.api)
    install_role(plane.api)
    nodes = (node(name, zone) for name, zone in ZONES.items())
    create(plane.api, *nodes, manifest("Namespace", NAMESPACE), gateway())
    fields = {"addressType": "IPv4", "ports": [{"name": "http", "port": POD_PORT}]}
    for number in range(services):
        name = f"s{number}"
        labels = {"kubernetes.io/service-name": name}
        slice_ = manifest(
            "EndpointSlice", name, labels=labels, endpoints=_endpoints(number), **fields
        )
        create(plane.api, service(name, selector=None), slice_, route(name))


class _Sighting:
    """Notes when the bytes that are wanted pass by."""

    def __init__(self) -> None:
        self.wanted = b""
        self.times: queue.SimpleQueue[float] = queue.SimpleQueue()

    def look(self, data: bytes) -> None:
        if self.wanted and self.wanted in data:
            self.wanted = b""
            self.times.put(time.perf_counter())


def _relay(server: str, sent: Callable[[bytes], None], answered: Callable[[bytes], None]) -> str:
    """Stands between one Envoy and the server, and shows each side's bytes. Returns its address."""
    listener = socket.create_server(("127.0.0.1", 0))

    def pump(source: socket.socket, sink: socket.socket, look: Callable[[bytes], None]) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 20):
                look(data)
                sink.sendall(data)

    def connect() -> None:
        envoy, _ = listener.accept()
        host, port = server.split(":")
        upstream = socket.create_connection((host, int(port)))
        Thread(target=pump, args=(upstream, envoy, sent), daemon=True).start()
        pump(envoy, upstream, answered)

    Thread(target=connect, daemon=True).start()
    return f"127.0.0.1:{listener.getsockname()[1]}"


def _bare_watch(plane: ControlPlane, sighting: _Sighting) -> None:
    """The floor: when the API server tells anybody of the write."""
    version = plane.api.get(path("EndpointSlice") + "?limit=1")["metadata"]["resourceVersion"]
    for data in plane.api.stream(f"{path('EndpointSlice')}?watch=1&resourceVersion={version}"):
        sighting.look(data)


def _idle(processes: dict[str, psutil.Process], seconds: float) -> Iterator[str]:
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
    time.sleep(seconds)
    for name, process in processes.items():
        share = (sum(process.cpu_times()[:2]) - before[name]) / seconds
        yield f"| {name} | {share:.2%} | {process.memory_info().rss / 2**20:.0f} MiB |"


def _spread(name: str, seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds, n=100)
    return f"| {name} | " + " | ".join(f"{cuts[n - 1] * 1000:.1f} ms" for n in (50, 90, 99)) + " |"


def measure(directory: Path, services: int, idle: float, writes: int) -> Iterator[str]:
    watched, pushed, acked = _Sighting(), _Sighting(), _Sighting()

    def sent(data: bytes) -> None:
        if pushed.wanted and pushed.wanted in data:
            acked.wanted = b"ClusterLoadAssignment"
        pushed.look(data)

    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(directory))
        _populate(plane, services)
        server = stack.enter_context(ClusterServer(directory, plane))
        address = _relay(server.address, sent, acked.look)
        envoy = stack.enter_context(Envoy(address, gateway=f"{NAMESPACE}/{GATEWAY}", node="a1"))
        assert envoy.stat("cluster_manager.active_clusters") > services

        def all_have_status() -> bool:
            time.sleep(2)
            return all("status" in each for each in plane.api.get(path("HTTPRoute"))["items"])

        eventually(all_have_status, "the routes' status", timeout=600)
        time.sleep(5)
        controllers = next(p for p in psutil.Process().children() if "controller" in p.name())
        yield f"| Idle for {idle:g} s | Share of a core | Memory |\n|---|---|---|"
        processes = {"zonewise": psutil.Process(server.process.pid)}
        yield from _idle(processes | {"kube-controller-manager, for scale": controllers}, idle)

        Thread(target=_bare_watch, args=(plane, watched), daemon=True).start()
        delays: dict[_Sighting, list[float]] = {watched: [], pushed: [], acked: []}
        for count in range(writes):
            time.sleep(_PAUSE)
            number, new = count % services, f"198.19.{100 + count // 100}.{100 + count % 100}"
            watched.wanted = pushed.wanted = new.encode()
            start = time.perf_counter()
            plane.api.patch(
                path("EndpointSlice", f"s{number}"), {"endpoints": _endpoints(number, new)}
            )
            for sighting, seen in delays.items():
                seen.append(sighting.times.get(timeout=60) - start)
        assert not envoy.rejections()
    yield f"\n| From sending a slice's write, {writes} times | Median | p90 | p99 |"
    yield "|---|---|---|---|"
    yield _spread("A bare watch hears of it", delays[watched])
    yield _spread("zonewise has sent the assignment", delays[pushed])
    yield _spread("Envoy has acknowledged it", delays[acked])


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cluster", description=__doc__)
    parser.add_argument("--services", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=120, metavar="SECONDS")
    parser.add_argument("--writes", type=int, default=300)
    parser.add_argument("--write", action="store_true", help=f"put the tables in {_DOCS.name}")
    args = parser.parse_args()
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as directory:
        tables = "\n".join(measure(Path(directory), args.services, args.idle, args.writes))
    report = (
        f"{args.services:,} Services. All on {os.cpu_count()} {platform.machine()} cores,"
        f" with a load average of {load:.1f} before the run.\n\n{tables}"
    )
    print(report)
    if args.write:
        _DOCS.write_text(fill(_DOCS.read_text(), {"cluster": report}))


if __name__ == "__main__":
    main()
