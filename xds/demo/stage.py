"""The demo's server, Envoys, pods and traffic."""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from xds.demo.envoy import EnvoyProcess, find_envoy
from xds.demo.manifests import GATEWAY, manifests
from xds.demo.pods import Pod, PodHost
from xds.demo.process import Process, fetch, free_ports
from xds.demo.traffic import Answer, Traffic, by_pod
from xds.model.address import Address
from xds.model.location import Location
from xds.model.proxy import Binding
from xds.render.bootstrap import Client, envoy_bootstrap

ZONES = ("zone-a", "zone-b", "zone-c")
RATE = 120  # requests a second through each Envoy
EVEN = (2, 2, 2)  # pods of web in each zone

_HOST = "127.0.0.1"
_MOST_PODS = 6
_CONNECTIONS = 32  # to each Envoy, so that slow answers hold up few other requests


class Stage:
    def __init__(self, stack: ExitStack) -> None:
        self.sent = 0
        self.failures: list[Answer] = []
        self._directory = Path(stack.enter_context(TemporaryDirectory(prefix="zonewise-demo-")))
        self._input = self._directory / "input"
        self._input.mkdir()
        self.host = stack.enter_context(PodHost())
        self._fleet = [
            [Pod(self.host, f"web-{zone}-{n}", zone) for n in range(_MOST_PODS)] for zone in ZONES
        ]
        self.backup = [Pod(self.host, f"web-dr-{zone}", zone) for zone in ZONES]
        self.web: list[Pod] = []

        xds_port, admin_port, *self._ports = sorted(free_ports(2 + len(ZONES)))
        xds, admin = Address(_HOST, xds_port), Address(_HOST, admin_port)
        self.page = f"http://{admin}/"
        self.publish(EVEN)
        server = stack.enter_context(self._server(xds, admin))
        server.wait_until(lambda: fetch(str(admin), "/readyz") is not None, "its first sync")
        envoys = [stack.enter_context(self._envoy(xds, zone)) for zone in ZONES]
        for envoy in envoys:
            envoy.wait_ready()
        self._traffic = [
            stack.enter_context(Traffic(f"http://{_HOST}:{port}/", RATE, _CONNECTIONS, math.inf))
            for port in self._ports
        ]

    def publish(self, pods_per_zone: Sequence[int], mode: str = "") -> None:
        """Saves the file that the server follows. With no `mode` it has no policy."""
        chosen = zip(self._fleet, pods_per_zone, strict=True)
        self.web = [pod for pods, count in chosen for pod in pods[:count]]
        draft = self._directory / "draft"
        draft.write_text(manifests(self._ports[0], self.web, self.backup, mode))
        draft.replace(self._input / "shop.json")

    def observe(self, seconds: float) -> dict[str, Counter[str]]:
        """For the Envoy of each zone, who answers from now on."""
        self._collect()
        time.sleep(seconds)
        return dict(zip(ZONES, self._collect(), strict=True))

    def stop_traffic(self) -> None:
        for traffic in self._traffic:
            traffic.stop()
        self._collect()

    def _collect(self) -> list[Counter[str]]:
        counts = []
        for traffic in self._traffic:
            answers = traffic.answers[:]
            del traffic.answers[: len(answers)]
            self.sent += len(answers)
            self.failures += [answer for answer in answers if not answer.ok]
            counts.append(by_pod(answer for answer in answers if answer.ok))
        return counts

    def _server(self, xds: Address, admin: Address) -> Process:
        flags = [f"--file={self._input}", f"--listen={xds}", f"--admin={admin}"]
        env = {name: text for name, text in os.environ.items() if not name.startswith("ZONEWISE_")}
        command = [sys.executable, "-P", "-m", "xds", "serve", *flags]
        return Process("zonewise serve", command, self._directory / "zonewise.log", env)

    def _envoy(self, xds: Address, zone: str) -> EnvoyProcess:
        client = Client(
            server=xds,
            gateway=GATEWAY,
            location=Location(zone=zone),
            binding=Binding(_HOST, self._ports[ZONES.index(zone)] - self._ports[0]),
            admin=Address(_HOST, 0),
        )
        return EnvoyProcess(envoy_bootstrap(client), self._directory / zone)


@contextmanager
def staged() -> Iterator[Stage]:
    find_envoy()  # before anything is started
    with ExitStack() as stack:
        yield Stage(stack)
