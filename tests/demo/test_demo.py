import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import psutil
import pytest
from typer.testing import CliRunner

from tests.support.envoy import require_envoy
from tests.support.server import ZONEWISE, eventually
from xds.cli import application, demo
from xds.demo.process import fetch, free_ports
from xds.demo.scenes import Scene


@contextmanager
def running_demo(directory, *flags):
    """Fails the test if a process or a file of the demo outlives it."""
    require_envoy()
    children = []
    with subprocess.Popen(
        [*ZONEWISE, "demo", *flags],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(directory)},
        start_new_session=True,
    ) as process:
        try:
            page = next(line for line in process.stdout if line.startswith("Status page"))
            children = psutil.Process(process.pid).children(recursive=True)
            assert len(children) == 4
            yield process, re.search(r"http://(\S+)/", page)[1]
            process.wait(60)
            assert not [child for child in children if child.is_running()]
            assert not list(directory.iterdir())
        finally:
            process.kill()
            for child in children:
                if child.is_running():
                    child.kill()


@pytest.mark.slow
def test_traffic_stays_home_moves_and_returns_with_no_failed_request(tmp_path):
    with running_demo(tmp_path) as (process, page):
        assert eventually(lambda: fetch(page, "/readyz") is not None)
        table = " ".join(process.stdout.read().split())
    assert process.returncode == 0, table
    home = "100% own zone"
    assert f"All pods are up {home} {home} {home} 0" in table
    probes = re.search(rf"zone-a's pods turn (\d+)% own zone {home} {home} 0 ten times", table)
    assert 0 < int(probes[1]) <= 15
    assert f"They recover {home} {home} {home} 0" in table
    assert f"zone-a's pods stop 100% other zones {home} {home} 0" in table
    assert "All other pods stop 100% backup 100% backup 100% backup 0" in table
    assert f"The pods come back {home} {home} {home} 0" in table
    kept = re.search(
        rf"That pod can take (?:only )?(\d+)% (own zone|other zones) {home} {home} 0", table
    )
    assert 15 < (int(kept[1]) if kept[2] == "own zone" else 100 - int(kept[1])) < 50
    thin, balanced = map(float, re.findall(r"has (\S+) times the average", table))
    assert thin > 3 > 1.3 >= balanced
    assert "requests, 0 failed" in table


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
@pytest.mark.slow
def test_an_interrupted_demo_leaves_nothing_behind(tmp_path, send, number):
    with running_demo(tmp_path, "--keep-running") as (process, _):
        send(process.pid, number)
    assert process.returncode == 128 + number


@pytest.mark.slow
def test_a_failed_request_fails_the_demo(monkeypatch):
    require_envoy()
    outage = Scene("Everything stops", lambda s: s.host.kill(*s.host.pods), lambda o: o.failed > 0)
    monkeypatch.setattr(demo, "SCENES", [outage])
    monkeypatch.setattr(demo, "_SIGNALS", ())
    result = CliRunner().invoke(application("demo"), ["demo"])
    assert result.exit_code == 1
    assert "the first failed request got 503" in result.stderr


def test_a_free_port_is_given_once_and_can_be_listened_on():
    ports = [port for _ in range(250) for port in free_ports(2)]
    assert len(set(ports)) == 500
    socket.create_server(("127.0.0.1", ports[-1])).close()
