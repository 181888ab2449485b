"""The scenes. Each has its objects, and a play that yields figures as it takes them."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event
from typing import NamedTuple

import trustme

from bench.play import Failed
from bench.proxy import objects
from bench.proxy.objects import SECOND_PORT, TLS_PORT, Object, host, route, simple_route, to
from bench.proxy.rig import FOREVER, PEER, SERVERS, ZONEWISE, Proxy, Rig, call, call_all, get, pods
from bench.proxy.stores import Cluster
from bench.results import Sample
from e2e.api import eventually
from e2e.cluster import GATEWAY
from e2e.manifests import GATEWAY_PORT, path

_ADDED_ROUTES = 3  # of each kind
_RULES = 16  # the most that a route may have
_BARE_PORT = 10090
_TURNS = 13


class Scene(NamedTuple):
    objects: Callable[[int], Iterable[Object]]
    play: Callable[[Rig, int, float], Iterator[Sample]]  # takes the size and `seconds`
    size: int
    seconds: float = 0  # of its traffic or its watch
    servers: tuple[str, ...] = (ZONEWISE, PEER)


def _hosts(count: int) -> list[str]:
    return [host(f"r{number}") for number in range(count)]


def _with_backups(routes: int, services: int) -> Iterator[Object]:
    yield from objects.services(services + _ADDED_ROUTES)
    yield from objects.routes(routes, services, backups=True)


def _many_routes(rig: Rig, routes: int, services: int) -> Iterator[Sample]:
    """An Envoy starts, each route gets a request, and then routes are added one at a time."""
    rig.settle()
    began = time.monotonic()
    proxy = rig.proxy(_hosts(routes)[-1])
    yield {"start_cpu": proxy.cpu(), "start_seconds": time.monotonic() - began}
    call_all(_hosts(routes))
    yield {"memory": proxy.memory()}
    errors = 0.0
    for kind, first in (("known", 0), ("new", services)):
        samples = [
            _add_route(rig, proxy, f"{kind}{n}", first + n, (first + n + 1) % services)
            for n in range(_ADDED_ROUTES)
        ]
        errors += sum(sample.pop("errors") for sample in samples)
        yield {f"{kind}_{name}": median(s[name] for s in samples) for name in samples[0]}
    yield {"errors": errors, "series": proxy.series()}


def _add_route(rig: Rig, proxy: Proxy, name: str, service: int, backup: int) -> Sample:
    """Polls from 404 to 200. Any other answer is an error."""
    added, errors = simple_route(name, service, backup), 0
    server_cpu, proxy_cpu, began = rig.server.cpu(), proxy.cpu(), time.monotonic()
    rig.add(added)
    while (status := get(host=host(name))[0]) != 200:
        errors += status != 404
        time.sleep(max(0.005, (time.monotonic() - began) / 50))
    sample = {"seconds": time.monotonic() - began, "proxy_cpu": proxy.cpu() - proxy_cpu}
    rig.server.rest()
    return sample | {"server_cpu": rig.server.cpu() - server_cpu, "errors": errors}


def _backups(rig: Rig, size: int, _: float) -> Iterator[Sample]:
    """An Envoy starts on routes without backups, and another on the same routes with them."""
    cpu = {}
    for name, backups in (("plain", False), ("backed", True)):
        # The last route is new each time, so that its answer shows that all have been read.
        rig.store.add(*objects.routes(size - 1, size, backups), simple_route(name, size - 1))
        rig.proxy(host(name))
        rig.settle()
        cpu[name] = rig.proxy(host(name)).cpu()
        yield {f"{name}_cpu": cpu[name]}
    yield {"ratio": cpu["backed"] / cpu["plain"]}


def _grpc_backends(size: int) -> Iterator[Object]:
    """Services of one pod, each named by a rule, and one of two pods in the proxy's zone."""
    yield from objects.services(size, objects.ZONES[:1])
    yield from objects.service(size, objects.ZONES[:1] * 2)
    for first in range(0, size, _RULES):
        rules = (
            {"matches": [{"method": {"service": f"s{n}"}}], "backendRefs": [to(n)]}
            for n in range(first, min(first + _RULES, size))
        )
        yield route(f"r{first // _RULES}", *rules, kind="GRPCRoute")
    yield simple_route("pair", size, kind="GRPCRoute")


def _idle(rig: Rig, size: int, seconds: float) -> Iterator[Sample]:
    """Each backend gets one call and then none. Later, one pod of a pair in use freezes."""
    pair = [f"{host('pair')}/s/Call"]
    proxy = rig.proxy(pair[0], kind="grpc")
    call_all([f"{host(f'r{n // _RULES}')}/s{n}/Call" for n in range(size)], kind="grpc")
    time.sleep(seconds)
    began, cpu, reads = time.monotonic(), proxy.cpu(), pods("/reads")
    time.sleep(seconds)
    elapsed = time.monotonic() - began
    yield {"share": (proxy.cpu() - cpu) / elapsed, "reads": (pods("/reads") - reads) / elapsed}
    call_all(pair, kind="grpc", count=10)
    pods(f"/freeze?pod={objects.pod(size, 0)}")
    failures = call(pair, kind="grpc", rate=10, count=int(10 * seconds), timeout="2s")
    last = max(failures, default=0)
    yield {"left": last} if last < seconds - 1 else {"left_never": seconds}


_SHAPES = ("plain", "backup", "weights", "hash", "grpc", "hosts")


def _shapes(size: int) -> Iterator[Object]:
    yield from objects.services(2)
    yield from objects.service(2, sessionAffinity="ClientIP")
    yield simple_route("plain", 0)
    yield simple_route("backup", 0, backup=1)
    yield route("weights", {"backendRefs": [to(0, weight=9), to(1, weight=1)]})
    yield simple_route("hash", 2)
    yield simple_route("grpc", 0, kind="GRPCRoute")
    # On a listener of their own: many host names, and one route for any host.
    yield from objects.routes(size, 1, backups=False, listener="second")
    anywhere = {"matches": [{"path": {"value": "/any"}}], "backendRefs": [to(0)]}
    yield route("any", anywhere, listener="second", hostnames=[])


def _request(rig: Rig, size: int, seconds: float) -> Iterator[Sample]:
    """Envoy's CPU for a request over a bare Envoy's. They take turns, so drift meets both."""
    proxy = rig.proxy(host("plain"))
    bare = rig.enter_context(Proxy(objects.bare_envoy(_BARE_PORT)))
    bare.wait_ready()
    count = int(1000 * seconds)

    def cpu(of: Proxy, port: int, shape: str) -> float:
        targets = _hosts(size) if shape == "hosts" else [f"{host(shape)}/s/Call"]
        before = of.cpu()
        call_all(targets, port=port, count=count, kind="grpc" if shape == "grpc" else "get")
        return of.cpu() - before

    ratios: dict[str, list[float]] = {shape: [] for shape in _SHAPES}
    for _ in range(_TURNS):
        floor, grpc_floor = cpu(bare, _BARE_PORT, "plain"), cpu(bare, _BARE_PORT, "grpc")
        for shape in _SHAPES:
            used = cpu(proxy, SECOND_PORT if shape == "hosts" else GATEWAY_PORT, shape)
            ratios[shape].append(used / (grpc_floor if shape == "grpc" else floor))
    yield {shape: median(turns) for shape, turns in ratios.items()}


def _attach(rig: Rig, size: int, _: float) -> Iterator[Sample]:
    """Routes are created as fast as the API server takes them, until the Gateway counts them."""
    store = rig.store
    if not isinstance(store, Cluster):
        raise Failed("status is written only to an API server")

    def all_attached() -> bool:
        listeners = store.api.get(path("Gateway", GATEWAY))["status"].get("listeners", ())
        return sum(listener["attachedRoutes"] for listener in listeners) == size

    rig.settle()
    writes, cpu = store.status_writes(), rig.server.cpu()
    rig.add(*objects.routes(size, 1, backups=False))
    created = time.monotonic()
    eventually(all_attached, "attachedRoutes", FOREVER)
    yield {"seconds": time.monotonic() - created}
    rig.settle()
    yield {"writes": store.status_writes() - writes, "server_cpu": rig.server.cpu() - cpu}


def _changes(rig: Rig, _: int, seconds: float) -> Iterator[Sample]:
    """Under traffic, a route's backend port and a filter change five times a second."""

    def flipped(number: int) -> Object:
        header = {"add": [{"name": "x-change", "value": str(number)}]}
        filters = [{"type": "ResponseHeaderModifier", "responseHeaderModifier": header}]
        backend = to(0, port=90, filters=filters) if number % 2 else to(0)
        return route("flip", {"backendRefs": [backend]})

    rig.add(flipped(0))
    rig.proxy(host("flip"))
    count, ended = int(500 * seconds), Event()

    def flip() -> None:
        for number in range(1, int(5 * seconds) + 1):
            rig.store.change(flipped(number))
            if ended.wait(0.2):
                return

    with ThreadPoolExecutor(1) as pool:
        flips = pool.submit(flip)
        try:
            failures = call([host("flip")], rate=500, count=count)
        finally:
            ended.set()
        flips.result()
    yield {"failed": len(failures) / count}
    # A control plane that ignored the changes would lose no request either.
    for number, port in enumerate(objects.POD_PORTS.values()):
        rig.store.change(flipped(number))
        eventually(lambda p=port: get(host=host("flip"))[1].endswith(f":{p}"), "the last change")


def _listener_sets(size: int) -> Iterator[Object]:
    authority = trustme.CA()
    yield from objects.services(1)
    for number in range(size):
        yield from objects.listener_set(f"r{number}", authority)


def _tls(rig: Rig, size: int, _: float) -> Iterator[Sample]:
    """An Envoy starts, and each ListenerSet's host name gets a request over TLS."""
    proxy = rig.proxy(host("r0"), kind="tls", port=TLS_PORT)
    yield {"start_cpu": proxy.cpu()}
    for _attempt in range(3):  # an Envoy may listen before it has its last certificates
        if not (failures := call(_hosts(size), kind="tls", port=TLS_PORT, count=size)):
            break
    yield {"failed": len(failures) / size, "memory": proxy.memory()}


def _one_service(size: int) -> Iterator[Object]:
    yield from objects.service(0, objects.ZONES[:1] * 4)
    rules = [{"matches": [{"path": {"value": f"/{n}"}}], "backendRefs": [to(0)]} for n in range(16)]
    yield from (route(f"r{number}", *rules) for number in range(size))


def _failover(rig: Rig, size: int, seconds: float) -> Iterator[Sample]:
    """One pod of four accepts connections and resets each POST, which is not safe to retry."""
    targets = [f"{name}/{rule}" for rule in range(_RULES) for name in _hosts(size)]
    rig.proxy(targets[-1])
    call_all(targets, kind="post")
    pods(f"/reset?pod={objects.pod(0, 0)}")
    count = int(200 * seconds)
    yield {"failed": len(call(targets, kind="post", rate=200, count=count)) / count}


SCENES = {
    "shared": Scene(
        lambda size: _with_backups(size, max(size // 10, 2)),
        lambda rig, size, _: _many_routes(rig, size, max(size // 10, 2)),
        1000,
        servers=SERVERS,
    ),
    "scale": Scene(
        lambda size: _with_backups(size, size),
        lambda rig, size, _: _many_routes(rig, size, size),
        5000,
    ),
    "backups": Scene(objects.services, _backups, 2000, servers=(ZONEWISE,)),
    "idle": Scene(_grpc_backends, _idle, 5000, seconds=14),
    "request": Scene(_shapes, _request, 1000, seconds=1),
    "failover": Scene(_one_service, _failover, 16, seconds=22),
    "changes": Scene(objects.services, _changes, 1, seconds=10),
    "attach": Scene(lambda _: objects.services(1), _attach, 1000),
    "listener-sets": Scene(_listener_sets, _tls, 2500),
}
