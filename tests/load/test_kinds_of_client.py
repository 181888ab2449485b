"""A callout, a hand-written cluster and a gRPC client each show a sick zone, and leave it.

With no zone preference, one client sees all three zones.
"""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from grpc_health.v1.health_pb2 import HealthCheckResponse

from tests.server.test_existing_envoy import hand_written
from tests.support.backends import GrpcPod
from tests.support.envoy import Envoy, own_address
from tests.support.objects import backend_ref, gateway, policy, route
from tests.support.pods import Pods
from tests.support.server import ZONEWISE, Server, eventually
from tests.support.stage import PORT, callout_policy, service_of
from tests.support.traffic import Traffic

ZONES = ("zone-a", "zone-b", "zone-c")
GRPC_CLIENT = """
import grpc, time
check = grpc.insecure_channel("xds:///shop/rpc:80").unary_unary("/grpc.health.v1.Health/Check")
for _ in range(18_000):
    check.future(b"\\n\\x03rpc", timeout=5, wait_for_ready=True).exception()
    time.sleep(0.005)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """All three run at once."""
    directory = tmp_path_factory.mktemp("clients")
    with ExitStack() as stack:
        pods = stack.enter_context(Pods())
        web = [pods.add(zone, zone) for zone in ZONES]
        authorizers, rpc = ([GrpcPod(zone, zone) for zone in ZONES] for _ in range(2))
        for pod in (*authorizers, *rpc):
            stack.callback(pod.kill)
        web[0].stall(0.8, times=None)
        authorizers[0].delay = 0.4
        for pod in rpc[1:]:  # so the first answers NOT_FOUND
            pod.health.set("rpc", HealthCheckResponse.SERVING)

        authorization = {"backendRefs": [backend_ref("authz")]}
        objects = [
            gateway(port=PORT),
            route("app", "app"),
            callout_policy("HTTPRoute", "app", authorization=authorization),
            *service_of("app", [pods.add("app")]),
        ]
        for name, members in {"web": web, "authz": authorizers, "rpc": rpc}.items():
            objects += [*service_of(name, members), policy("Service", name, name, mode="Disabled")]
        server = stack.enter_context(Server(directory, *objects))

        command = [*ZONEWISE, "bootstrap", "--grpc", "--server", server.address, "--zone=zone-b"]
        bootstrap = {"GRPC_XDS_BOOTSTRAP_CONFIG": subprocess.check_output(command, text=True)}
        client = subprocess.Popen([sys.executable, "-c", GRPC_CLIENT], env=os.environ | bootstrap)
        stack.enter_context(client)
        stack.callback(client.kill)
        address = own_address()
        for envoy in (
            Envoy(server.address, gateway="shop/edge", zone="zone-b"),
            Envoy(bootstrap=hand_written(server, address, "DELTA_GRPC", False), bind=address),
        ):
            stack.enter_context(envoy)
            stack.enter_context(Traffic(envoy.url(PORT), rate=75, connections=30))
        yield server


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "evidence"), [("authz", "latency"), ("web", "in-flight"), ("rpc", "errors")]
)
def test_a_sick_zone_loses_its_traffic(server, name, evidence):
    backend = f"shop/{name}:80"

    def reported(**zone):
        return server.metric("zonewise_requests_total", backend=backend, **zone)

    def drained():
        labels = {"zone": "zone-a", "mode": "enforced", "evidence": evidence}
        return server.metric("zonewise_zone_drain_ratio", backend=backend, **labels) >= 0.8

    def has_left():
        before = reported(destination_zone="zone-a"), reported()
        eventually(lambda: reported() > before[1] + 60, 60)
        return (reported(destination_zone="zone-a") - before[0]) / (reported() - before[1]) < 0.15

    eventually(drained, 120, lambda: server.log)
    eventually(has_left, 60)
