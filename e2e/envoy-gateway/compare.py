"""Envoy Gateway alone, and with zonewise, in the scenes of the control loop. Prints a table."""

import asyncio
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import uvloop
from site_under_test import OPTED_IN, ZONES, Site, await_patches

from bench.traffic.ailments import SCENES
from bench.traffic.endpoints import Clients, Clock, Pod
from e2e.manifests import GATEWAY_PORT, create, manifest, route

COMPARED = ("thin", "hot", "pod-fails", "pod-slow", "errors", "slow")
_PASSIVE = {
    "consecutive5XxErrors": 5,
    "failurePercentageThreshold": 30,
    "interval": "3s",
    "baseEjectionTime": "30s",
    "maxEjectionPercent": 100,
}


def _alone(prefer_local):
    balancer = {"type": "LeastRequest", "zoneAware": {"preferLocal": prefer_local}}
    return {"loadBalancer": balancer, "healthCheck": {"passive": _PASSIVE}}


# Each with the BackendTrafficPolicy of its routes. With none, its Services opt in.
SETUPS = {
    "aware": ("Envoy Gateway, zone-aware", _alone({"minEndpointsThreshold": 1})),
    "forced": ("Envoy Gateway, forced local", _alone({"minEndpointsThreshold": 1, "force": {}})),
    "zonewise": ("With zonewise", None),
}


def play(site, setup, scenes=COMPARED):
    """By scene, the percents of requests that failed or were slow, and that crossed zones."""
    clock, zones, settings = Clock(), list(ZONES.values()), SETUPS[setup][1]
    pods, before = {}, len(site.policies())
    for key in scenes:
        name, scene = f"{setup}-{key}", SCENES[key]
        places = [(zone, n) for zone, count in enumerate(scene.pods) for n in range(count)]
        pods[key] = [Pod(scene, clock, zone, place) for zone, place in places]
        for pod in pods[key]:
            pod.address = site.address()
        listed = [SimpleNamespace(address=pod.address, zone=zones[pod.zone]) for pod in pods[key]]
        site.add_service(name, listed, labels={} if settings else OPTED_IN)
        create(site.api, route(name))
        if settings:
            target = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": name}
            spec = {"targetRefs": [target], **settings}
            create(site.api, manifest("BackendTrafficPolicy", name, spec=spec))
    if not settings:
        await_patches(site, before + len(scenes))
    time.sleep(8)  # a proxy tries every 5 s to send its load reports
    clients = {
        key: [
            Clients(SCENES[key], clock, zone, (proxy.address, GATEWAY_PORT), f"{setup}-{key}")
            for zone, proxy in enumerate(site.proxies.values())
        ]
        for key in scenes
    }
    seconds = max(SCENES[key].counted[1] + SCENES[key].timeout for key in scenes)
    uvloop.run(_traffic(clock, seconds, chain(*pods.values()), chain(*clients.values())))
    return {key: _outcome(SCENES[key], pods[key], clients[key]) for key in scenes}


async def _traffic(clock, seconds, pods, clients):
    async with AsyncExitStack() as stack:
        for pod in pods:
            await pod.listen(stack, as_grpc=False)
        clock.started = time.monotonic()
        running = [asyncio.create_task(each.run(as_grpc=False)) for each in clients]
        await asyncio.sleep(seconds)
        for task in running:
            task.cancel()
        await asyncio.wait(running)


def _outcome(scene, pods, clients):
    start, end = scene.counted
    bad = [r.bad for each in clients for r in each.requests if start <= r.sent < end]
    crossed = [z != pod.zone for pod in pods for when, z in pod.arrivals if start <= when < end]
    return tuple(100 * sum(each) / len(each) for each in (bad, crossed))


if __name__ == "__main__":
    setups = sys.argv[1:] or list(SETUPS)
    with tempfile.TemporaryDirectory() as directory, Site(Path(directory)) as site:
        site.start()
        outcomes = [play(site, setup) for setup in setups]
    print("| Scene |", " | ".join(SETUPS[setup][0] for setup in setups), "|")
    print("|---" * (len(setups) + 1) + "|")
    for key in COMPARED:
        cells = ("{:.0f} / {:.0f}".format(*each[key]) for each in outcomes)
        print(f"| {SCENES[key].title} |", " | ".join(cells), "|")
