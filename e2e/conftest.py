import re

import pytest

from e2e.api import eventually
from e2e.cluster import NAMESPACE, ZONES
from e2e.control_plane import ControlPlane
from e2e.kind.cluster import KindCluster
from e2e.kind.nodes import running_kind
from e2e.local_cluster import local_cluster
from e2e.manifests import create, gateway_class, manifest, node, path
from e2e.zonewise import ACCOUNT, install_crds, install_role


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        choices=("local", "kind"),
        default="local",
        help="Where the scenarios run: plain processes, or kind.",
    )


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """A control plane with all CRDs, our role, the Nodes and the GatewayClass."""
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        install_crds(plane.api)
        install_role(plane.api)
        nodes = (node(name, zone) for name, zone in ZONES.items())
        create(plane.api, *nodes, gateway_class(), manifest("Namespace", NAMESPACE))
        yield plane


@pytest.fixture
def namespace(plane, request):
    """One that only this test uses."""
    name = re.sub("[^a-z0-9]+", "-", request.node.name.lower())[-50:].strip("-")
    create(plane.api, manifest("Namespace", name))
    accounts = path("ServiceAccount", namespace=name)
    eventually(lambda: plane.api.get(accounts)["items"], "the default service account")
    return name


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    """An e2e.cluster.Cluster."""
    if request.config.getoption("cluster") == "kind":
        yield KindCluster(request.getfixturevalue("kind"))
        return
    directory = tmp_path_factory.mktemp("cluster")
    with local_cluster(request.getfixturevalue("plane"), directory) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kind(tmp_path_factory):
    with running_kind(tmp_path_factory.mktemp("kind")) as running:
        yield running


@pytest.fixture(scope="session")
def kubeconfig(plane):
    """Has the rights of the role that we ship, and no more."""
    return plane.kubeconfig_for(*ACCOUNT)


@pytest.fixture
def free_lease(plane):
    """A server that an earlier test killed would keep it for another 15 s."""
    plane.api.delete(path("Lease", namespace=ACCOUNT[0]))
