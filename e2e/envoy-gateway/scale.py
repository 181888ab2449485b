"""What a stream for each cluster costs both servers: `scale.py [SERVICES [PROXIES]]`."""

import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
from site_under_test import OPTED_IN, ZONES, Proxy, Site, await_patches

from e2e.api import eventually
from e2e.manifests import create, path, route


def _usage(process):
    """The MiB and the seconds of CPU of a process and its children."""
    every = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    cpu = sum(each.cpu_times().user + each.cpu_times().system for each in every)
    return sum(each.memory_info().rss for each in every) / 2**20, cpu


def _settle(site):
    """Waits for a second in which Envoy Gateway does little, for two minutes at most."""
    for _ in range(120):
        before = _usage(site.envoy_gateway.process)[1]
        time.sleep(1)
        if _usage(site.envoy_gateway.process)[1] - before < 0.05:
            return


def _report(site, state, pods):
    _settle(site)
    before = _usage(site.envoy_gateway.process)[1]
    pods[0].address = site.address()
    site.set_pods("s0", pods)
    _settle(site)
    theirs, cpu = _usage(site.envoy_gateway.process)
    running = site.zonewise.process.poll() is None
    ours = f"{_usage(site.zonewise.process)[0]:.0f} MiB" if running else ""
    print(f"| {state} | {ours} | {theirs:.0f} MiB | {cpu - before:.1f} s |", flush=True)


def _streams(proxy, cluster):
    return int(proxy.admin(f"/stats?filter=^cluster.{cluster}.upstream_rq_active$").split()[-1])


def main(site, services=300, proxies=30):
    site.start(zones=())
    for number in range(services):
        pods = [SimpleNamespace(address=site.address(), zone=z) for z in [*ZONES.values()] * 2]
        site.add_service(f"s{number}", pods, labels={})
        create(site.api, route(f"s{number}"))
    fleet = []
    for number in range(proxies):
        fleet.append(site.enter_context(Proxy(site, str(number), list(ZONES)[number % 3])))
        fleet[-1].wait_ready()

    def all_on(cluster):
        for proxy in fleet:
            eventually(lambda proxy=proxy: _streams(proxy, cluster) >= services, cluster, 300)

    print("| State | zonewise | Envoy Gateway | Its CPU for a change of pods |\n|---|---|---|---|")
    _report(site, "No Service has opted in", pods)
    for number in range(services):
        site.api.patch(path("Service", f"s{number}"), {"metadata": {"labels": OPTED_IN}})
    await_patches(site, services + 1)
    all_on("zonewise_server")
    _report(site, "All have", pods)
    site.zonewise.kill()
    all_on("zonewise_fallback")
    _report(site, "zonewise is down", pods)
    site.restart_zonewise()
    all_on("zonewise_server")
    _report(site, "It is back", pods)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Site(Path(directory)) as site:
        main(site, *map(int, sys.argv[1:]))
