"""The bytes that zonewise counts across zones, beside the pods' own count."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.traffic.scenes import Finding
from tests.support.volumes import Volumes
from xds.model.results import FLUSH, UDP_PERIOD

_KINDS = {
    "udp": "UDP",
    "chunked": "chunked responses",
    "head": "HEAD requests for 5 GB",
    "grpc": "gRPC",
    "websocket": "a WebSocket",
    "tcp": "TCP",
    "small": "40,000 small requests, most of them sampled",
    "open": "a connection that is still open",
}
_TOLERANCE = 0.05


def volumes() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as directory, Volumes(Path(directory)) as sent:
        udp_logged = time.monotonic() + UDP_PERIOD + 5
        for kind in _KINDS:
            sent.open(20) if kind == "open" else getattr(sent, kind)()
        time.sleep(max(udp_logged - time.monotonic(), 5) + 3 * FLUSH)
        for kind, words in _KINDS.items():
            counted, true = sent.counted(kind), sent.at_pods[kind]
            yield Finding(
                f"Bytes of {words}",
                f"within {_TOLERANCE:.0%} of the pod's count",
                f"{counted:,.0f} of {true:,}",
                abs(counted - true) <= _TOLERANCE * true,
            )
