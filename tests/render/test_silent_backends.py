"""A gRPC pod that stops answering without closing its connections."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest

from tests.support.envoy import own_address
from tests.support.gateways import grpc_route, rule
from tests.support.server import eventually
from tests.support.stage import PORT, service_of

# A stock server, in a process of its own so that it can be frozen.
POD = """
import grpc, sys, threading
from concurrent.futures import ThreadPoolExecutor
address, name, service = sys.argv[1:]
methods = {
    "Name": grpc.unary_unary_rpc_method_handler(lambda *_: name.encode()),
    "Quiet": grpc.unary_unary_rpc_method_handler(lambda *_: threading.Event().wait()),
}
handlers = [grpc.method_handlers_generic_handler(service, methods)]
server = grpc.server(ThreadPoolExecutor(16), handlers)
server.add_insecure_port(f"{address}:8080")
server.start()
print(flush=True)
server.wait_for_termination(170)
"""


@contextmanager
def pod(stage, name, zone):
    address = own_address()
    command = [sys.executable, "-c", POD, address, name, stage.namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield SimpleNamespace(address=address, port=8080, zone=zone, process=process)
        finally:
            process.kill()


def ask(channel, stage):
    try:
        return channel.unary_unary(f"/{stage.namespace}/Name")(b"", timeout=1).decode()
    except grpc.RpcError as error:
        return error.code().name


@pytest.mark.slow
def test_calls_leave_a_frozen_pod_and_stay_away_and_a_healthy_one_sends_no_goaway(stage):
    with (
        pod(stage, "near", "zone-a") as near,
        pod(stage, "far", "zone-b") as far,
        grpc.insecure_channel(f"{stage.envoy.address}:{PORT}") as channel,
    ):
        stage.write(grpc_route("web", rule("web")), *service_of("web", [near, far]))
        eventually(lambda: ask(channel, stage) == "near")
        near.process.send_signal(signal.SIGSTOP)
        failed_checks = []
        # Counted in checks and not in seconds, which a busy machine stretches.
        eventually(
            lambda: failed_checks.append(stage.stats()["failure"]) or ask(channel, stage) == "far"
        )
        assert failed_checks[-1] <= 2

        # Calls that get no answer are when a server counts pings against its client.
        quiet = []
        for _ in range(5):
            quiet.append(channel.unary_unary(f"/{stage.namespace}/Quiet").future(b""))
            time.sleep(1.5)
        assert [ask(channel, stage) for _ in range(10)] == ["far"] * 10
        assert not any(call.done() for call in quiet)
        assert stage.stats()["upstream_cx_close_notify"] == 0

        near.process.send_signal(signal.SIGCONT)
        eventually(lambda: ask(channel, stage) == "near")


@pytest.mark.slow
def test_a_stock_server_passes_check_after_check_on_one_connection(stage):
    with pod(stage, "web", "zone-a") as web:
        stage.write(grpc_route("web", rule("web")), *service_of("web", [web]))
        eventually(lambda: stage.stats()["success"] >= 3)
        assert stage.stats()["failure"] == 0
