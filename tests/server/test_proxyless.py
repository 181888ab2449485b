"""Stock gRPC clients, in Python and in Go, that dial xds:///namespace/name:port."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import grpc
import pytest
import trustme
from google.protobuf.wrappers_pb2 import StringValue

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import backend, grpc_route, rule
from tests.support.objects import endpoint, endpoint_slice, gateway, policy, service
from tests.support.server import ZONEWISE, Server, eventually

# Its own process, because gRPC reads its bootstrap file once. It is given a target and perhaps a CA
# file. Each line of input has a number of calls and 1 to make them at once, and each line of output
# has their answers.
CALLER = """
import grpc, json, sys
from google.protobuf.wrappers_pb2 import StringValue
target, *ca = sys.argv[1:]
trust = ca and grpc.ssl_channel_credentials(open(ca[0], "rb").read())
channel = grpc.secure_channel(target, trust) if ca else grpc.insecure_channel(target)
method = channel.unary_unary("/test.Pod/Name", response_deserializer=StringValue.FromString)
for line in sys.stdin:
    count, at_once = map(int, line.split())
    calls = (method.future(b"", timeout=60, wait_for_ready=True) for _ in range(count))
    calls = list(calls) if at_once else calls
    names = [call.code().name if call.exception() else call.result().value for call in calls]
    print(json.dumps(names), flush=True)
"""


class Pod(grpc.GenericRpcHandler):
    """Answers with its name, once `wait_for` calls have arrived."""

    def __init__(self, name, zone, certificate=None, wait_for=0):
        self.endpoint = endpoint(own_address(), zone)
        self._name, self._missing, self._enough = name, wait_for, Event()
        # Past 1,000 waiting calls, a server cancels some at random unless told otherwise.
        waiting = [(f"grpc.server.max_pending_requests{n}", 5000) for n in ("", "_hard_limit")]
        self.server = grpc.server(ThreadPoolExecutor(1), [self], options=waiting)
        address = f"{self.endpoint['addresses'][0]}:8080"
        if certificate:
            pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
            self.server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            self.server.add_insecure_port(address)
        self.server.start()

    def service(self, _):
        self._missing -= 1
        if self._missing <= 0:
            self._enough.set()
        return grpc.unary_unary_rpc_method_handler(self._answer)

    def _answer(self, *_):
        self._enough.wait(30)
        self._enough.set()
        return StringValue(value=self._name).SerializeToString()


@pytest.fixture
def start_pod():
    started = []
    yield lambda *args, **options: started.append(Pod(*args, **options)) or started[-1]
    for pod in started:
        pod.server.stop(None)


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    if not shutil.which("go"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs Go")
    program = tmp_path_factory.mktemp("go") / "caller"
    # With the benchmark's tag, so that the two share what they compile.
    command = ["go", "build", "-tags", "vtprotobuf", "-o", program]
    subprocess.run(command, cwd=Path(__file__).parent / "grpc-go", check=True)
    return program


COMPILES_GO = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(params=["python", pytest.param("go", marks=COMPILES_GO)])
def caller(request, tmp_path):
    in_go = request.param == "go"
    program = [request.getfixturevalue("go_program")] if in_go else [sys.executable, "-c", CALLER]

    @contextmanager
    def start(server, target="shop/web:80", *ca):
        bootstrap = tmp_path / "grpc.json"
        command = [*ZONEWISE, "bootstrap", "--grpc", "--server", server.address, "--zone", "a"]
        bootstrap.write_bytes(subprocess.check_output(command))
        with subprocess.Popen(
            [*program, f"xds:///{target}", *ca],
            env={**os.environ, "GRPC_XDS_BOOTSTRAP": str(bootstrap)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def call(count, at_once=False):
                print(count, int(at_once), file=process.stdin, flush=True)
                return Counter(json.loads(process.stdout.readline()))

            try:
                yield call
            finally:
                process.kill()

    return start


def test_the_four_tiers_serve_in_order(tmp_path, start_pod, caller):
    pods = {name: start_pod(name, name[-1]) for name in ("web-a", "web-b", "dr-a", "dr-b")}
    objects = [policy("Service", "web", failover={"backendRefs": [{"name": "dr"}]})]
    for name in ("web", "dr"):
        members = [pods[f"{name}-{zone}"].endpoint for zone in "ab"]
        objects += [service(name), endpoint_slice(name, members)]
    with Server(tmp_path, *objects) as server, caller(server) as call:
        for name, pod in pods.items():
            assert call(20) == {name: 20}
            pod.server.stop(5).wait()
        assert server.metric("zonewise_rejections_total") == 0


@pytest.mark.slow
def test_no_call_fails_while_rebalancing_closes_the_connection(tmp_path, start_pod, caller):
    def connections():
        assert call(20) == {"web-a": 20}
        seen.update(each["address"] for each in json.loads(server.get("/proxies")[1])["proxies"])
        return len(seen)

    objects = service("web"), endpoint_slice("web", [start_pod("web-a", "a").endpoint])
    flags, seen = ["--rebalance", "--rebalance-seconds=1"], set()
    with Server(tmp_path, *objects, flags=flags) as server, caller(server) as call:
        eventually(lambda: connections() >= 3, 90)


@pytest.mark.slow
def test_balanced_weights_split_a_thin_zones_calls(tmp_path, start_pod, caller):
    zones = "a" + "b" * 5 + "c" * 6
    members = [start_pod(zone, zone).endpoint for zone in zones]
    balanced = policy(
        "Service", "web", mode="Balanced", balanced={"demand": dict.fromkeys("abc", 1)}
    )
    with (
        Server(tmp_path, service("web"), endpoint_slice("web", members), balanced) as server,
        caller(server) as call,
    ):
        eventually(lambda: len(call(100)) == 3)
        # One pod of twelve may take 1.1 / 12 of all calls, which is 27.5% of its zone's third.
        assert call(2000)["a"] / 2000 == pytest.approx(0.275, abs=0.05)


@pytest.mark.slow
def test_a_dns_name_verifies_the_backend_and_over_1024_calls_run_at_once(
    tmp_path, start_pod, caller
):
    authority, host = trustme.CA(), "web.shop.svc.cluster.local"
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    pod = start_pod("web", "a", authority.issue_cert(host), wait_for=1100)
    with (
        Server(tmp_path, service("web"), endpoint_slice("web", [pod.endpoint])) as server,
        caller(server, f"{host}:80", tmp_path / "ca.crt") as call,
    ):
        assert call(1100, at_once=True) == {"web": 1100}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_grpc_go_server_passes_envoys_default_check(tmp_path, go_program):
    pod = SimpleNamespace(address=own_address(), port=8080, zone="a")
    objects = gateway(), grpc_route("web", rule("web")), *backend("web", pod)
    command = [go_program, "serve", f"{pod.address}:{pod.port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with (
                Server(tmp_path, *objects) as server,
                Envoy(server.address, gateway="shop/edge") as envoy,
            ):
                checks = "cluster.grpc/shop/web_80.health_check"
                eventually(lambda: envoy.stat(f"{checks}.success") >= 3)
                assert envoy.stat(f"{checks}.failure") == 0
        finally:
            process.kill()
