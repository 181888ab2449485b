"""`Programmed` of a Gateway whose Envoy the user runs, at a replica that does not write status."""

import socket

from e2e.api import eventually
from e2e.fleets import Fleets
from e2e.manifests import GATEWAY_PORT, create, gateway
from e2e.zonewise import ClusterServer
from tests.support.envoy import Envoy


def listeners(*ports):
    return {"listeners": [{"name": f"p{n}", "protocol": "HTTP", "port": n} for n in ports]}


def test_programmed_follows_a_proxy_of_another_replica(plane, namespace, free_lease, tmp_path):
    gateways = Fleets(plane.api, namespace)
    create(plane.api, gateway(namespace=namespace))
    scope = f"--namespace={namespace}"
    # The role allows only the usual Lease, so this replica never leads.
    with (
        ClusterServer(tmp_path / "other", plane, scope, "--lease=default/denied") as other,
        ClusterServer(tmp_path / "leader", plane, scope, f"--peers={other.address}"),
    ):
        assert gateways.await_reason("Pending") == "No proxy is connected, and provisioning is off"
        with Envoy(other.address, gateway=f"{namespace}/edge") as envoy:
            assert gateways.await_reason("Programmed") == "Accepted by proxies"
            with socket.create_server((envoy.address, 10081)):
                gateways.edit_gateway(spec=listeners(GATEWAY_PORT, 10081))
                assert "Address already in use" in gateways.await_reason("Invalid")

                def programmed():
                    found = plane.api.get(gateways.gateway_path())["status"]["listeners"]
                    conditions = [c for listener in found for c in listener["conditions"]]
                    return [c["reason"] for c in conditions if c["type"] == "Programmed"]

                gateways.edit_gateway(spec=listeners(GATEWAY_PORT, 10081, 10082))
                reasons = ["Programmed", "Invalid", "Programmed"]
                eventually(lambda: programmed() == reasons, "each listener's own verdict")
            gateways.edit_gateway(spec=listeners(GATEWAY_PORT))
            gateways.await_reason("Programmed")
