"""The `zonewise` command, pointed at a test's own API server."""

import subprocess

from e2e.api import ROOT
from tests.support.server import ZONEWISE, Server

ACCOUNT = ("zonewise-system", "zonewise")  # the one in deploy/rbac.yaml


def run(*arguments):
    command = [*ZONEWISE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def install_role(api):
    api.kubectl("apply", "-f", ROOT / "deploy/rbac.yaml")


def install_crds(api):
    """Gateway API's with the failover patch, and ours."""
    api.install_gateway_api()
    api.install_crds(ROOT / "deploy/crds")
    patched = run("patch-crds", "--kubeconfig", api.kubeconfig)
    assert patched.returncode == 0, patched.stderr


class ClusterServer(Server):
    """`zonewise serve --kubernetes` under the role that we ship."""

    def __init__(self, directory, plane, *flags, kubeconfig=None):
        super().__init__(directory)
        kubeconfig = kubeconfig or plane.kubeconfig_for(*ACCOUNT)
        self._flags = ["--kubernetes", f"--kubeconfig={kubeconfig}", *flags]
