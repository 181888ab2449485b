"""The admin port as another pod sees it, at an address that is not loopback."""

from contextlib import closing
from http.client import HTTPConnection

from e2e.zonewise import run
from tests.support.objects import node, service
from tests.support.server import Server

POD = "192.0.2.1"
PUBLIC = ["/healthz", "/readyz", "/metrics"]
PRIVATE = ["/", "/routes", "/proxies", "/explain", "/drain?zone=a", "/page/overview"]


def statuses(port, paths, to=POD, source=POD):
    found = set()
    for path in paths:
        with closing(HTTPConnection(to, port, 30, (source, 0))) as connection:
            connection.request("GET", path)
            found.add(connection.getresponse().status)
    return found


def on_every_address(directory, port, *flags):
    server = Server(directory, service("web"), node("n", "a"), flags=["--insecure", *flags])
    server.admin = f"http://[::]:{port}"  # as in the chart
    return server


def test_other_pods_get_only_probes_and_metrics(tmp_path):
    with on_every_address(tmp_path, 18101):
        assert statuses(18101, PUBLIC) == {200}
        assert statuses(18101, PRIVATE) == {403}
        assert statuses(18101, PRIVATE, source="127.0.0.6") == {403}  # through a sidecar
        assert statuses(18101, PRIVATE, "127.0.0.1", "127.0.0.1") == {200}  # as by port-forward
        for command in (["explain"], ["drain", "a", "--for=1h"]):
            refused = run(*command, f"--server={POD}:18101")
            assert refused.returncode
            assert "kubectl port-forward" in refused.stderr


def test_the_operator_can_open_the_rest(tmp_path):
    with on_every_address(tmp_path, 18102, "--admin-open"):
        assert statuses(18102, PUBLIC + PRIVATE) == {200}
        assert "shop/web:80" in run("explain", f"--server={POD}:18102").stdout
