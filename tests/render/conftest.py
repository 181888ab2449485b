import secrets

import pytest

from tests.support.backends import GrpcPod
from tests.support.envoy import require_envoy
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.stage import GATEWAY, Fleet, Stage


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    require_envoy()
    with Server(tmp_path_factory.mktemp("fleet"), GATEWAY) as server, Fleet(server) as fleet:
        yield fleet


@pytest.fixture
def pods():
    with Pods() as pods:
        yield pods


@pytest.fixture
def stage(request, fleet):
    """On the delta protocol, unless the test passes it "sotw"."""
    stage = Stage(fleet, f"t{secrets.token_hex(4)}", getattr(request, "param", "") == "sotw")
    rejected_before = stage.envoy.rejections()
    yield stage
    stage.clear()
    assert stage.envoy.rejections() == rejected_before, stage.envoy.log()[-3000:]


@pytest.fixture
def grpc_pod():
    started = []

    def start(*args):
        started.append(GrpcPod(*args))
        return started[-1]

    yield start
    for pod in started:
        pod.kill()
