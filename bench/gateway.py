"""The shape that people deploy: a real API server, and a Gateway's proxies that report load.

`python -m bench` runs this under e2e/isolate. It prints one outcome for each server.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

import msgspec

from bench import envoy_gateway
from bench.processes import Fleet, Measured, StallWatch
from bench.results import Outcome, Sample
from e2e.api import eventually
from e2e.cluster import GATEWAY, NAMESPACE, POD_PORT
from e2e.control_plane import ControlPlane
from e2e.manifests import create, gateway, gateway_class, manifest, node, path, route, service
from e2e.zonewise import ACCOUNT, install_crds, install_role
from tests.support.certificates import Files, authority
from tests.support.server import ZONEWISE

ADMIN = "127.0.0.1:18001"
_ZONES = ("zone-a", "zone-b", "zone-c")
_PODS = 6
_WARM_UP_SECONDS = 15  # for load reports to find their pace


class Bench:
    def __init__(self, plane: ControlPlane, args: argparse.Namespace) -> None:
        self.plane, self.api, self.args = plane, plane.api, args
        ca, identity = authority(), f"{GATEWAY}.{NAMESPACE}.gateway.zonewise.internal"
        self._server_files = Files(plane.directory / "server", ca)
        self._proxy_files = Files(plane.directory / "proxy", ca, identity)
        self._edits = 0

    def populate(self) -> None:
        install_crds(self.api)
        install_role(self.api)
        nodes = (node(f"n{n}", _ZONES[n % len(_ZONES)]) for n in range(self.args.nodes))
        create(self.api, *nodes, manifest("Namespace", NAMESPACE), gateway_class(), gateway())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: create(self.api, *self._objects(n)), range(self.args.routes)))

    def measure(self, server: str) -> Outcome:
        """Both serve the same objects in turn: only the Gateway's class changes."""
        command, class_name = self.command(server)
        self.api.patch(path("Gateway", GATEWAY), {"spec": {"gatewayClassName": class_name}})
        log = self.plane.directory / f"{server}.log"
        with Measured(command, log) as first:  # writes every status, which no restart has to
            eventually(lambda: first.alive and self._has_status(server), "status", timeout=900)
            first.rest()
        scenes: dict[str, list[Sample]] = {"start": []}
        with ExitStack() as stack:
            for _ in range(self.args.starts):
                stack.close()
                stalls = stack.enter_context(StallWatch(ADMIN)) if self.args.stalls else None
                fleet = stack.enter_context(self._fleet())
                began = time.monotonic()
                process = stack.enter_context(Measured(command, log, stalls))
                done = fleet.answer()
                scenes["start"].append({"seconds": done["at"] - began, **process.figures()})
                _progress(server, "start", scenes["start"])
            for name, samples in self._scenes(server, process, fleet):
                scenes[name] = samples
                _progress(server, name, samples)
        return Outcome(scenes)

    def command(self, server: str) -> tuple[list[str], str]:
        if server != "zonewise":
            return envoy_gateway.install(
                self.plane, self._server_files.directory
            ), envoy_gateway.CLASS
        flags = ["--kubernetes", f"--kubeconfig={self.plane.kubeconfig_for(*ACCOUNT)}"]
        flags += ["--default-mode=balanced", "--auto-drain=enabled", f"--admin={ADMIN}"]
        return [*ZONEWISE, "serve", *flags, *self._server_files.server_flags], "zonewise"

    def _objects(self, number: int) -> tuple[object, ...]:
        name, endpoints = f"s{number}", _endpoints(number, self.args.nodes)
        fields = {"addressType": "IPv4", "ports": [{"name": "http", "port": POD_PORT}]}
        labels = {"kubernetes.io/service-name": name}
        slice_ = manifest("EndpointSlice", name, labels=labels, endpoints=endpoints, **fields)
        spec = {"trafficDistribution": "PreferSameNode"} if self.args.same_node else {}
        return service(name, selector=None, **spec), slice_, route(name)

    def _fleet(self) -> Fleet:
        flags = {"routes": self.args.routes, "proxies": self.args.proxies}
        flags["nodes"] = self.args.nodes if self.args.same_node else 0
        return Fleet(flags | {"certificates": self._proxy_files.directory})

    def _has_status(self, server: str) -> bool:
        time.sleep(2)
        routes = self.api.get(path("HTTPRoute"))["items"]
        mark = "zonewise" if server == "zonewise" else "envoyproxy"
        return all(mark in json.dumps(each.get("status")) for each in routes)

    def _scenes(
        self, server: str, process: Measured, fleet: Fleet
    ) -> Iterator[tuple[str, list[Sample]]]:
        time.sleep(min(_WARM_UP_SECONDS, self.args.steady))
        steady = _steady(process, fleet, self.args.steady, scrape=server == "zonewise")
        yield "steady", [steady]
        for name, edit in (("change", self._replace_pod), ("route", self._change_path)):
            samples = [
                self._change(process, fleet, edit, steady["share"])
                for _ in range(self.args.samples)
            ]
            yield name, samples
        for name, what in (("pod", "pod"), ("sick", "zone-a")) if server == "zonewise" else ():
            began = time.monotonic()
            try:
                took = {"seconds": fleet.ask(f"sicken {what}", self.args.drain)["at"] - began}
            except TimeoutError:
                yield name, [{"gave_up": self.args.drain} | process.figures()]
                return
            yield name, [took | process.figures()]

    def _change(
        self,
        process: Measured,
        fleet: Fleet,
        edit: Callable[[], tuple[str, str, object]],
        idle: float,
    ) -> Sample:
        """The CPU until the server rests, less the `idle` share that it would have used anyway."""
        self._edits += 1
        text, where, patch = edit()
        fleet.ask(f"expect {text}")
        began, before = time.monotonic(), process.cpu()
        self.api.patch(where, patch)
        seconds = fleet.answer()["at"] - began
        process.rest(idle)
        cpu = process.cpu() - before - idle * (time.monotonic() - began)
        return process.figures() | {"seconds": seconds, "cpu": cpu}

    def _replace_pod(self) -> tuple[str, str, object]:
        number = self._edits % self.args.routes
        address = f"198.19.{100 + self._edits // 100}.{100 + self._edits % 100}"
        endpoints = _endpoints(number, self.args.nodes)
        endpoints[0]["addresses"] = [address]
        return address, path("EndpointSlice", f"s{number}"), {"endpoints": endpoints}

    def _change_path(self) -> tuple[str, str, object]:
        name, prefix = f"s{self._edits % self.args.routes}", f"/changed-{self._edits:05}"
        rules = route(name)["spec"]["rules"]
        rules[0]["matches"][0]["path"]["value"] = prefix
        return prefix, path("HTTPRoute", name), {"spec": {"rules": rules}}


def _steady(process: Measured, fleet: Fleet, seconds: float, scrape: bool) -> Sample:
    first, before = fleet.ask("count"), process.cpu()
    time.sleep(seconds)
    last = fleet.ask("count")
    elapsed = last["at"] - first["at"]
    sample = {name: (last[name] - first[name]) / elapsed for name in last if name != "at"}
    sample["share"] = (process.cpu() - before) / elapsed
    sample |= process.figures()
    if scrape:
        sample["scrape_cpu"] = process.scrape(ADMIN)
    return sample


def _endpoints(number: int, nodes: int) -> list[dict[str, object]]:
    return [
        {
            "addresses": [f"198.18.{n // 250 + 2}.{n % 250 + 1}"],
            "nodeName": f"n{n % nodes}",
            "zone": _ZONES[n % nodes % len(_ZONES)],
            "conditions": {"ready": True},
        }
        for n in range(_PODS * number, _PODS * (number + 1))
    ]


def _progress(server: str, scene: str, samples: list[Sample]) -> None:
    medians = (f"{name} {median(s[name] for s in samples):.4g}" for name in samples[0])
    print(f"  {server} {scene}: {', '.join(medians)}", file=sys.stderr)


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.gateway", description=__doc__)
    parser.add_argument("servers", nargs="+", choices=["zonewise", "envoy-gateway"])
    parser.add_argument("--routes", type=int, default=1000, help="each with a Service of 6 pods")
    parser.add_argument("--proxies", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=30)
    parser.add_argument("--same-node", type=int, default=0, help="1 for PreferSameNode Services")
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--samples", type=int, default=9, help="of each kind of change")
    parser.add_argument("--steady", type=int, default=20, metavar="SECONDS")
    parser.add_argument("--drain", type=int, default=60, metavar="SECONDS", help="to wait at most")
    parser.add_argument("--stalls", type=int, default=0, help="1 to probe zonewise's event loop")
    return parser


def main() -> None:
    args = arguments().parse_args()
    with tempfile.TemporaryDirectory() as directory, ControlPlane(directory) as plane:
        bench = Bench(plane, args)
        bench.populate()
        print(msgspec.json.encode([bench.measure(server) for server in args.servers]).decode())


if __name__ == "__main__":
    main()
