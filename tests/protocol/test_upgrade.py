"""A running Envoy's server is upgraded from the last release, which named clusters by route."""

import subprocess
from pathlib import Path

import pytest

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import backup
from tests.support.server import ZONEWISE, Server, eventually
from tests.support.stage import to_backend
from tests.support.streams import Streams

RELEASED = "5c2e1c6"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A directory in which `python -m xds` is the release."""
    root, directory = Path(__file__).parents[2], tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASED, "xds"], cwd=root, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks {RELEASED}")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def with_backups(kind):
    far = to_backend(f"{kind}-far", failover=True, weight=0)
    return [kind, far if kind == "http" else backup(f"{kind}-2")]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--sotw"]], ids=["delta", "sotw"])
def test_the_upgrade_cuts_no_stream_and_fails_no_request(tmp_path, released, flags):
    address, directory = own_address(), tmp_path / "program"
    directory.symlink_to(released)
    with (
        Streams() as streams,
        Server(tmp_path, *streams.objects(with_backups), cwd=directory) as server,
    ):
        command = [*ZONEWISE, "bootstrap", f"--server={server.address}", "--gateway=shop/edge"]
        command += [f"--bind={address}", "--admin=127.0.0.1:0", *flags]
        bootstrap = subprocess.check_output(command, cwd=released, text=True)
        with Envoy(bootstrap=bootstrap, bind=address) as envoy:
            streams.open(envoy)
            assert "httproute/shop/http/shop/http:80" in envoy.admin("/clusters")

            server.kill()
            directory.unlink()
            directory.mkdir()
            server.start()
            eventually(lambda: "httproute/" not in envoy.admin("/clusters"), 90)
            streams.check()
            assert "http/shop/http:80~" in envoy.admin("/clusters")
            # Only the HTTP listener drains. The TCP route's connections have no end.
            assert envoy.stat("listener_manager.listener_modified") == 1
            assert not envoy.rejections()
            streams.posts.stop()
