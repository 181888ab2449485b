"""Bytes that cross zones, through a real Envoy. bench.traffic adds UDP, and sampled requests."""

import pytest

from tests.support.server import eventually
from tests.support.volumes import Volumes

pytestmark = pytest.mark.slow


def test_bytes_of_every_kind_are_what_the_pods_count(tmp_path):
    kinds = ["open", "chunked", "head", "grpc", "websocket", "tcp"]
    with Volumes(tmp_path) as volumes:
        for kind in kinds:
            getattr(volumes, kind)()

        def shares():
            return {kind: volumes.counted(kind) / volumes.at_pods[kind] for kind in kinds}

        eventually(lambda: shares() == pytest.approx(dict.fromkeys(kinds, 1), 0.02), 60, shares)
        assert not volumes.envoy.rejections()
