"""Real Envoys for tests. Every call blocks, so use them from plain test functions.

with Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy:
    send(envoy.url(10080))
"""

import json
import os
import secrets
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from xds.demo.envoy import EnvoyProcess, find_envoy
from xds.demo.process import Failure
from xds.model.address import Address
from xds.model.location import Location
from xds.model.proxy import Binding
from xds.render.bootstrap import Client, envoy_bootstrap


def require_envoy():
    """The path of the program. Without one a test skips, or fails in CI."""
    try:
        return find_envoy()
    except Failure as error:
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def own_address():
    """A loopback address that nobody else uses, on which every port is therefore free."""
    octets = (100 + secrets.randbelow(150), secrets.randbelow(256), 1 + secrets.randbelow(254))
    return "127.{}.{}.{}".format(*octets)


def bootstrap_for(
    server, *, gateway="", zone="", region="", node="", bind="", port_offset=0, sotw=False, **rest
):
    """What `zonewise bootstrap` prints, as a dict to edit. The rest are fields of Client."""
    rest.setdefault("stats", "all")  # tests read many that a proxy would not keep
    client = Client(
        server=Address.parse(server),
        gateway=gateway,
        location=Location(region=region, zone=zone, node=node),
        binding=Binding(bind, port_offset),
        admin=Address("127.0.0.1", 0),
        delta=not sotw,
        **rest,
    )
    return envoy_bootstrap(client)


class Envoy(EnvoyProcess):
    """Starts at once. `with` waits until it is ready, unless wait=False, and ends it after.

    Give a server's HOST:PORT and options of `bootstrap_for`, or a whole bootstrap as a dict or
    YAML text, with an admin address (port 0 will do). `flags` go on Envoy's command line.
    Listeners are bound to `address`, which is this Envoy's own.
    """

    def __init__(self, server=None, *, bootstrap=None, bind=None, flags=(), wait=True, **options):
        require_envoy()
        self.address = bind or own_address()
        self._wait = wait
        self._directory = Path(tempfile.mkdtemp(prefix="zonewise-envoy-"))
        bootstrap = bootstrap or bootstrap_for(server, bind=self.address, **options)
        super().__init__(bootstrap, self._directory, flags)

    def __enter__(self):
        try:
            if self._wait:
                self.wait_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        super().stop()
        shutil.rmtree(self._directory, ignore_errors=True)

    def url(self, port, path="/", scheme="http"):
        """Waits until the port is open."""
        self.wait_until(lambda: self.listens_on(port), f"a listener on port {port}")
        return f"{scheme}://{self.address}:{port}{path}"

    def listens_on(self, port):
        try:
            socket.create_connection((self.address, port), timeout=10).close()
        except OSError:
            return False
        return True

    def stats(self):
        """Counters and gauges by name."""
        lines = (line.rpartition(": ") for line in self.admin("/stats").splitlines())
        return {name: int(value) for name, _, value in lines if value.isdigit()}

    def stat(self, name):
        return self.stats().get(name, 0)

    def rejections(self):
        """The counters of updates that it refused; empty when all is well."""
        return {n: v for n, v in self.stats().items() if n.endswith("update_rejected") and v}

    def config_dump(self, query=""):
        return json.loads(self.admin(f"/config_dump?{query}"))

    def priorities(self, cluster):
        """The "address:port" of the cluster's hosts, a set for each priority."""
        found = {}
        for status in json.loads(self.admin("/clusters?format=json"))["cluster_statuses"]:
            for host in status.get("host_statuses", ()) if status["name"] == cluster else ():
                where = host["address"].get("socket_address")
                name = "{address}:{port_value}".format(**where) if where else str(host["address"])
                found.setdefault(host.get("priority", 0), set()).add(name)
        return [found[priority] for priority in sorted(found)]
