"""Metrics from the access logs of this replica's proxies."""

from collections.abc import Mapping

from xds.admin.exposition import Families, Series, counter
from xds.monitor.clients.results import Counted


def client_metrics(counted: Counted) -> Families:
    flow = "backend", "source_zone", "destination_zone"
    yield counter("traffic_bytes", "Bytes to and from endpoints.", _series(counted.bytes), *flow)
    labels = "backend", "gateway", "source_zone"
    text = "Requests and connections of clients, however many attempts each took."
    yield counter("client_requests", text, _series(counted.requests), *labels)
    text = "Those that failed in the end."
    yield counter("client_failures", text, _series(counted.failures), *labels)


def _series(table: Mapping[tuple[str, str, str], tuple[float, float]]) -> Series:
    return [(labels, value) for labels, (value, _) in table.items()]
