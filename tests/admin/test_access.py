"""The admin port's `Host` check. What it serves off loopback is in e2e/test_admin_port.py."""

from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--admin-host=Zonewise.Example.", "--admin-host=zonewise:18001"]
    with Server(tmp_path_factory.mktemp("admin"), flags=flags) as running:
        yield running


def status(server, path, host):
    with closing(HTTPConnection(server.admin.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", path, headers={"Host": host})
        return connection.getresponse().status


@pytest.mark.parametrize(
    "host",
    ["localhost:1", "LOCALHOST.", "192.0.2.7:18001", "[::1]:18001", "zonewise.example", "zonewise"],
)
def test_addresses_and_the_names_that_were_given_are_answered(server, host):
    assert status(server, "/routes", host) == 200


@pytest.mark.parametrize("path", ["/", "/routes", "/metrics"])
@pytest.mark.parametrize(
    "host", ["other.example:18001", "localhost.example", "127.0.0.1.example", "a:b"]
)
def test_any_other_host_is_refused(server, path, host):
    assert status(server, path, host) == 421
