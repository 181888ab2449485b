import json
import signal
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread
from urllib.request import urlopen

import pytest
import trustme
import yaml
from typer.testing import CliRunner

from tests.support.envoy import Envoy, own_address
from tests.support.objects import endpoint, endpoint_slice, gateway, node, policy, route, service
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import count_answers, wait_for_answer
from xds.cli import application
from xds.demo.envoy import find_envoy


def run(*flags):
    return CliRunner().invoke(application("bootstrap"), ["bootstrap", *map(str, flags)])


def printed(server, *flags):
    result = run(f"--server={server}", "--gateway=shop/edge", "--admin=127.0.0.1:0", *flags)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def pods():
    with Pods() as pods:
        pods.add("a", "010"), pods.add("b", "zone-b")
        yield pods


def shop(*pods):
    endpoints = endpoint_slice("web", [endpoint(pod.address, pod.zone) for pod in pods])
    return gateway(port=80), route("web", "web"), service("web"), endpoints, node("n1", "zone-b")


def test_printed_bootstraps_put_several_located_proxies_on_one_machine(tmp_path, pods):
    address = own_address()
    downward_api = ["--config-yaml", '{"node": {"metadata": {"node_name": "n1"}}}']
    proxies = [
        (["--zone=010", "--max-heap-mib=512"], [], "a"),
        (["--node=n1", "--sotw"], [], "b"),
        ([], downward_api, "b"),
    ]
    with Server(tmp_path, *shop(*pods.pods)) as server:
        for offset, (flags, envoy_flags, nearest) in enumerate(proxies, 10_000):
            text = printed(server.address, f"--bind={address}", f"--port-offset={offset}", *flags)
            assert ("DELTA_GRPC" in text) == ("--sotw" not in flags)
            with Envoy(bootstrap=text, bind=address, flags=envoy_flags) as envoy:
                assert count_answers(envoy.url(80 + offset), 10) == {nearest: 10}
                envoy.wait_until(lambda e=envoy: e.stat("load_reporter.requests"), "a load report")
                assert "deprecated" not in envoy.log().lower()


@pytest.mark.parametrize("stats", ["", "backends", "all"])
def test_the_status_port_names_backends_only_if_asked_and_few_series_are_kept(
    tmp_path, pods, stats
):
    address = own_address()
    flags = [f"--bind={address}", "--port-offset=10000", f"--admin={address}:19000"]
    flags += ["--status-port=19001", *([f"--stats={stats}"] if stats else [])]
    with (
        Server(tmp_path, *shop(*pods.pods)) as server,
        Envoy(bootstrap=printed(server.address, *flags), bind=address) as envoy,
    ):
        assert wait_for_answer(envoy.url(10080)).ok
        for query in ("", "?filter=.") if stats else ("", "?filter=.", "?&invert_filter", "?|."):
            with urlopen(envoy.url(19001, f"/stats/prometheus{query}"), timeout=30) as answer:
                text = answer.read().decode()
            assert ("shop/" in text) == bool(stats)
            assert stats or "envoy_http_downstream_rq_xx{" in text
        kept = [name for name in envoy.stats() if name.startswith("cluster.") and "shop/" in name]
        assert len(kept) > 50 if stats == "all" else 0 < len(kept) <= 10


def test_health_checks_keep_their_pace_with_the_statistics_that_are_kept(tmp_path, pods):
    address, pod = own_address(), pods.pods[0]
    checks = {"active": {"type": "HTTP", "interval": "100ms"}}
    objects = (*shop(pod), policy("Service", "web", healthCheck=checks))
    with Server(tmp_path, *objects) as server:
        text = printed(server.address, f"--bind={address}", "--port-offset=10000")
        with Envoy(bootstrap=text, bind=address) as envoy:
            assert wait_for_answer(envoy.url(10080)).ok
            pod.fail()
            envoy.wait_until(lambda: "/failed_active_hc" in envoy.admin("/clusters"), "a check")


@contextmanager
def dns_server(addresses):
    """Answers every A question with these addresses, and any other with none."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))

        def answer():
            for _ in range(1000):
                query, asker = udp.recvfrom(512)
                if not query:
                    return
                question = query[12 : query.index(0, 12) + 5]
                found = addresses if question[-4:-2] == b"\0\1" else []
                head = query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0)
                record = struct.pack("!3HIH", 0xC00C, 1, 1, 5, 4)
                records = b"".join(record + socket.inet_aton(each) for each in found)
                udp.sendto(head + question + records, asker)

        thread = Thread(target=answer, daemon=True)
        thread.start()
        try:
            yield udp.getsockname()[1]
        finally:
            udp.sendto(b"", udp.getsockname())
            thread.join()


@pytest.mark.parametrize(
    "fate", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)], ids=str
)
def test_a_proxy_moves_between_the_replicas_of_one_dns_name(tmp_path, pods, fate):
    hosts = {pod.name: own_address() for pod in pods.pods}
    replicas = {pod.name: Server(tmp_path / pod.name, *shop(pod)) for pod in pods.pods}
    for name, replica in replicas.items():
        replica.address = f"{hosts[name]}:18000"
    address = own_address()
    flags = (f"--bind={address}", "--port-offset=10000")
    bootstrap = yaml.safe_load(printed("zonewise.test:18000", *flags))

    with replicas["a"], replicas["b"], dns_server(list(hosts.values())) as port:
        bootstrap["typed_dns_resolver_config"] = {
            "name": "envoy.network.dns_resolver.cares",
            "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.network.dns_resolver.cares.v3"
                ".CaresDnsResolverConfig",
                "resolvers": [{"socket_address": {"address": "127.0.0.1", "port_value": port}}],
            },
        }
        with Envoy(bootstrap=bootstrap, bind=address) as envoy:
            first = wait_for_answer(envoy.url(10080)).pod
            replicas[first].process.send_signal(fate)
            try:
                assert wait_for_answer(envoy.url(10080), lambda a: a.pod != first, seconds=30).ok
            finally:
                replicas[first].kill()


def test_uploads_that_pile_up_are_shed_within_the_memory_limit(tmp_path, pods):
    address, limit = own_address(), 96 << 20
    upload = b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n"
    with Server(tmp_path, *shop(pods.pods[0])) as server:
        flags = (f"--bind={address}", "--port-offset=10000", f"--memory-limit={limit}")
        with Envoy(bootstrap=printed(server.address, *flags), bind=address) as envoy:
            assert wait_for_answer(envoy.url(10080)).ok
            pods.pods[0].stall(times=300)
            with ExitStack() as held:
                clients = [
                    held.enter_context(socket.create_connection((address, 10080), 30))
                    for _ in range(300)
                ]
                for client in clients:
                    client.sendall(upload)  # all are accepted before the heap grows
                peak = 0
                for client in clients:
                    with suppress(ConnectionError):
                        client.sendall(bytes(999_999))
                    peak = max(peak, int(json.loads(envoy.admin("/memory"))["allocated"]))
            assert limit / 3 < peak < 1.5 * limit  # unguarded, it is over three times the limit
            pods.pods[0].recover()
            assert wait_for_answer(envoy.url(10080)).ok


def issue(directory, ca, *names):
    """Swaps the three files at one stroke, as the kubelet does with a mounted Secret."""
    version = directory / f"..{len(list(directory.glob('..*')))}"
    version.mkdir(parents=True)
    certificate = ca.issue_cert(*names)
    certificate.cert_chain_pems[0].write_to_path(version / "tls.crt")
    certificate.private_key_pem.write_to_path(version / "tls.key")
    ca.cert_pem.write_to_path(version / "ca.crt")
    (directory / "..next").symlink_to(version.name)
    (directory / "..next").replace(directory / "..data")
    files = [directory / name for name in ("tls.crt", "tls.key", "ca.crt")]
    for file in files:
        if not file.is_symlink():
            file.symlink_to(f"..data/{file.name}")
    return files


def test_with_mutual_tls_the_servers_name_is_checked_and_rotated_files_are_used(tmp_path, pods):
    def rotate():
        ca = trustme.CA()
        ours = issue(tmp_path / "server", ca, "zonewise.test")
        return ours, issue(tmp_path / "proxy", ca, "edge.shop.gateway.zonewise.internal")

    (cert, key, ca), proxy = rotate()
    address = own_address()
    flags = [f"--tls-{n}={file}" for n, file in zip(("cert", "key", "ca"), proxy, strict=True)]
    flags += [f"--bind={address}", "--port-offset=10000"]
    server_flags = [f"--tls-cert={cert}", f"--tls-key={key}", f"--tls-client-ca={ca}"]

    with Server(tmp_path, *shop(pods.pods[0]), flags=server_flags) as server:
        for sds in ([], [f"--tls-sds-dir={tmp_path}/sds"]):
            wrong = printed(server.address, *flags, *sds, "--tls-server-name=other.test")
            with Envoy(bootstrap=wrong, wait=False) as envoy:
                refused = "cluster.zonewise.ssl.fail_verify_san"
                envoy.wait_until(lambda e=envoy, n=refused: e.stat(n), "a refused name")
                assert envoy.admin("/ready") is None

        flags.append("--tls-server-name=zonewise.test")
        with Envoy(bootstrap=printed(server.address, *flags), bind=address) as envoy:
            assert wait_for_answer(envoy.url(10080)).pod == "a"

        with Envoy(bootstrap=printed(server.address, *flags, *sds), bind=address) as envoy:
            assert wait_for_answer(envoy.url(10080)).pod == "a"
            server.kill()
            rotate()
            server.write(*shop(pods.pods[1]))
            server.start()
            assert wait_for_answer(envoy.url(10080), lambda answer: answer.pod == "b").ok


def test_a_grpc_bootstrap_names_the_server_the_location_and_the_files():
    tls = ["--tls-cert=c", "--tls-key=k", "--tls-ca=ca"]
    bootstrap = json.loads(run("--grpc", "--server=[::1]:18000", "--zone=z", *tls).stdout)
    [server] = bootstrap["xds_servers"]
    assert server["server_uri"] == "[::1]:18000"
    assert server["channel_creds"][0]["config"]["private_key_file"] == "k"
    assert bootstrap["node"]["locality"] == {"zone": "z"}


def test_an_output_file_is_json_or_yaml_by_its_name(tmp_path):
    for name in ("b.json", "b.yaml"):
        assert printed("a:1", f"--output-file={tmp_path / name}") == ""
    as_json = json.loads((tmp_path / "b.json").read_text())
    assert as_json == yaml.safe_load((tmp_path / "b.yaml").read_text())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--server=zonewise", "is not HOST:PORT"),
        ("--server=http://zonewise:18000", "--server"),
        ("--server=:18000", "a proxy cannot connect"),
        ("--gateway=edge", "expected NS/NAME"),
        ("--bind=eth0", "is not an IP address"),
        ("--memory-limit=512", "is in bytes"),
        ("--tls-cert=c", "needs all of"),
        ("--grpc --port-offset=1", "no use for --port-offset"),
    ],
)
def test_a_wrong_call_exits_2_with_the_cause(flag, message):
    result = run("--server=a:1", *flag.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("name", ["envoy.conf", "bootstrap", "b.JSON", "b.YML", "b.yaml"])
def test_envoy_reads_an_output_file_of_any_name(tmp_path, name):
    printed("127.0.0.1:1", f"--output-file={tmp_path / name}")
    command = [find_envoy(), "--mode", "validate", "--config-path", tmp_path / name]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 0, result.stderr


def test_a_dash_as_the_output_file_is_standard_output():
    assert printed("a:1", "--output-file=-") == printed("a:1")


@pytest.mark.parametrize(
    ("pod_ips", "address"),
    [("192.0.2.7", "0.0.0.0"), ("192.0.2.7,2001:db8::7", "::"), ("2001:db8::7", "::")],
)
def test_a_pod_with_an_ipv6_address_listens_on_both_families(pod_ips, address):
    flags = ("--admin=127.0.0.1:19000", "--status-port=19001", f"--pod-ips={pod_ips}")
    bootstrap = yaml.safe_load(printed("127.0.0.1:18000", *flags))
    (status,) = bootstrap["static_resources"]["listeners"]
    assert status["address"]["socket_address"]["address"] == address
    assert bootstrap["node"].get("metadata", {}).get("zonewise_bind", "0.0.0.0") == address
