"""One control plane, its Envoy and the pods behind it. Only for a process under e2e/isolate."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from bench import envoy_gateway
from bench.play import BINARIES, Failed
from bench.processes import Measured, cpu_seconds
from bench.proxy.objects import ZONES, Object, edge
from bench.proxy.stores import Cluster, Files
from e2e.api import eventually
from e2e.cluster import GATEWAY, NAMESPACE
from e2e.manifests import GATEWAY_PORT
from tests.support import certificates
from tests.support.envoy import Envoy

ZONEWISE, PEER, MERGING_PEER = SERVERS = ("zonewise", "envoy-gateway", "envoy-gateway-merged")
FOREVER = 3600  # a scene's own time limit ends each wait
_PODS_CONTROL, _ADMIN_PORT, _STATUS_PORT = 8099, 29000, 29001


class Proxy(Envoy):
    """A real Envoy with one worker, and what it has used so far."""

    def __init__(self, bootstrap: Object | str, flags: Sequence[str] = ()) -> None:
        flags = [*flags, "--log-level", "warn", "--drain-strategy", "immediate"]
        super().__init__(bootstrap=bootstrap, flags=flags, wait=False)

    def cpu(self) -> float:
        return cpu_seconds(self.process.pid)

    def memory(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def series(self) -> int:
        """All that it holds, in Prometheus's format, whatever its status port shows of them."""
        _, text = get(_ADMIN_PORT, "/stats/prometheus", timeout=FOREVER)
        return len(re.findall(r"^[^#\n]", text, re.MULTILINE))


class Rig(ExitStack):
    """Starts the pods and a control plane. What a scene adds or starts is undone at the end."""

    def __init__(self, store: Cluster | Files, server: str, zonewise: Sequence[str]) -> None:
        super().__init__()
        self.store, self._name, self._zonewise = store, server, zonewise
        self._directory = Path(tempfile.mkdtemp(dir=store.directory))
        authority = certificates.authority()
        self._served = certificates.Files(self._directory / "server", authority, "127.0.0.1", PEER)
        self._own = certificates.Files(self._directory / "proxy", authority, certificates.EDGE)
        self._log = self._directory / "server.log"
        self._proxy: Proxy | None = None
        self._added: list[Sequence[Object]] = []

    def start(self) -> None:
        self.callback(lambda: [self.store.remove(*objects) for objects in self._added])
        self.enter_context(Measured([str(BINARIES / "pods")], self._directory / "pods.log"))
        eventually(lambda: get(_PODS_CONTROL, "/reads")[0], "the pods")
        if self._name == ZONEWISE:
            command = [*self._zonewise, "serve", *self.store.zonewise_flags]
            command += self._served.server_flags
        else:
            assert isinstance(self.store, Cluster)
            merged = self._name == MERGING_PEER
            command = envoy_gateway.install(self.store, self._served.directory, merged)
        if isinstance(self.store, Cluster):
            class_name = ZONEWISE if self._name == ZONEWISE else envoy_gateway.CLASS
            self.store.change(edge() | {"spec": {"gatewayClassName": class_name}})
        self.server = self.enter_context(Measured(command, self._log))
        self._bootstrap = eventually(self._ready_bootstrap, "the control plane", FOREVER)

    def add(self, *objects: Object) -> None:
        self.store.add(*objects)
        self._added.append(objects)

    def logs(self) -> str:
        """The ends of the control plane's log and of its running Envoy's."""
        served = self._log.read_text() if self._log.exists() else ""
        return f"{served[-2000:]}\n{self._proxy.log()[-2000:] if self._proxy else ''}"

    def settle(self) -> None:
        """Waits for a second in which the control plane writes no status and does little."""
        while self.server.alive:
            writes, cpu = self.store.status_writes(), self.server.cpu()
            time.sleep(1)
            if self.server.cpu() - cpu < 0.05 and self.store.status_writes() == writes:
                return

    def proxy(self, target: str, **flags: object) -> Proxy:
        """Starts an Envoy in place of any earlier one, and waits until it answers `target`."""
        if self._proxy:
            self._proxy.stop()
        proxy = self._proxy = self.enter_context(Proxy(*self._bootstrap))
        while call([target], **flags):
            if not self.server.alive or proxy.process.poll() is not None:
                raise Failed("Envoy ended")
            time.sleep(0.2)
        return proxy

    def _ready_bootstrap(self) -> tuple[str, list[str]] | None:
        """The control plane's own bootstrap and flags for Envoy, once it has read the objects."""
        time.sleep(0.2)
        if not self.server.alive:
            return None
        if self._name != ZONEWISE:
            assert isinstance(self.store, Cluster)
            ports = _ADMIN_PORT, _STATUS_PORT
            return envoy_gateway.proxy(self.store, self._own.directory, ZONES[0], *ports)
        if get(18001, "/readyz")[0] != 200:
            return None
        flags = {
            "server": "127.0.0.1:18000",
            "gateway": f"{NAMESPACE}/{GATEWAY}",
            "zone": ZONES[0],
            "admin": f"127.0.0.1:{_ADMIN_PORT}",
            "status-port": _STATUS_PORT,
            "tls-cert": self._own.cert,
            "tls-key": self._own.key,
            "tls-ca": self._own.ca,
        }
        command = [*self._zonewise, "bootstrap", *(f"--{k}={value}" for k, value in flags.items())]
        return subprocess.check_output(command, text=True), []


def pods(command: str) -> int:
    """Sends bench/go/pods a command, and returns its count of reads."""
    return int(get(_PODS_CONTROL, command)[1])


def call(targets: Iterable[str], **flags: object) -> list[float]:
    """Runs bench/go/caller, and returns the second at which each failed request was sent."""
    command = [str(BINARIES / "caller"), *(f"-{flag}={value}" for flag, value in flags.items())]
    return json.loads(subprocess.check_output(command, input="\n".join(targets), text=True))


def call_all(targets: Sequence[str], **flags: object) -> None:
    """Requests that must all succeed, by default one to each target."""
    if failures := call(targets, **{"count": len(targets)} | flags):
        raise Failed(f"{len(failures)} requests failed, to {targets[0]} or the like")


def get(
    port: int = GATEWAY_PORT, path: str = "/", host: str = "localhost", timeout: float = 60
) -> tuple[int, str]:
    """The status and body of one request to 127.0.0.1. The status is 0 if there was no answer."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        try:
            connection.request("GET", path, headers={"Host": host})
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, HTTPException):
            return 0, ""
