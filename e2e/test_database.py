"""Redis's client reaches Redis through the TCPRoute of examples/internal-gateway.yaml."""

from contextlib import ExitStack

import pytest
import yaml

from e2e.api import ROOT, eventually
from e2e.manifests import manifest, path
from e2e.redis import PORT, Redis, Session, ask
from e2e.zonewise import ClusterServer
from tests.support.envoy import Envoy
from xds.kube.core import SERVICE_NAME_LABEL

pytestmark = pytest.mark.usefixtures("free_lease")


def objects(namespace, replicas, primary):
    """The example's Gateway and Redis objects, with slices that never learn of a death."""
    for each in yaml.safe_load_all((ROOT / "examples/internal-gateway.yaml").read_text()):
        each["metadata"]["namespace"] = namespace
        if each["kind"] == "Gateway":
            del each["spec"]["infrastructure"]
        elif "maxConnectionAge" in each["spec"]:
            each["spec"]["maxConnectionAge"] = "3s"
        if each["kind"] == "Gateway" or each["metadata"]["name"].startswith("redis"):
            each["spec"].pop("selector", None)
            yield each
    for name, servers in (("redis-replicas", replicas), ("redis-primary", [primary])):
        yield manifest(
            "EndpointSlice",
            name,
            namespace,
            {SERVICE_NAME_LABEL: name},
            addressType="IPv4",
            ports=[{"name": "redis", "port": PORT}],
            endpoints=[{"addresses": [each.address], "zone": each.zone} for each in servers],
        )


def test_a_client_stays_in_its_zone_fails_over_and_comes_home(plane, namespace, tmp_path):
    with ExitStack() as stack:
        near = stack.enter_context(Redis("near", "zone-a", "198.18.7.1"))
        far = stack.enter_context(Redis("far", "zone-b", "198.18.7.2"))
        primary = stack.enter_context(Redis("primary", "zone-a", "198.18.7.3"))
        plane.api.apply(yaml.safe_dump_all(objects(namespace, [near, far], primary)))
        flags = (f"--namespace={namespace}",)
        server = stack.enter_context(ClusterServer(tmp_path, plane, *flags))
        envoy = Envoy(server.address, gateway=f"{namespace}/internal", zone="zone-a")
        address = stack.enter_context(envoy).address

        def new_clients():
            return {ask(address, "GET", "name") for _ in range(10)}

        eventually(lambda: ask(address, "PING") == "PONG", "the listener")
        assert new_clients() == {"near"}
        near.kill()
        assert new_clients() == {"far"}
        far.kill()
        assert new_clients() == {"primary"}

        pooled = stack.enter_context(Session(address))
        assert pooled.ask("GET name") == "primary"
        near.start()
        eventually(lambda: new_clients() == {"near"}, "new connections to come home")
        eventually(lambda: pooled.ask("GET name") == "near", "the old connection to come home")

        def conditions():
            status = plane.api.get(path("TCPRoute", "redis", namespace)).get("status")
            return status and {c["type"]: c["status"] for c in status["parents"][0]["conditions"]}

        assert eventually(conditions, "status") == {"Accepted": "True", "ResolvedRefs": "True"}
        assert not envoy.rejections()
