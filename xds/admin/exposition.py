"""Prometheus's text format, written a batch at a time: there can be a great many series."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from msgspec import Struct
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample

from xds.monitor.pacing import paced

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SERIES_AT_ONCE = 250

Series = Iterable[tuple[tuple[str, ...], float]]  # the values of the labels, and the sample
Samples = Series | Mapping[Any, float] | float  # a mapping is by the value of the one label


class Family(Struct):
    """A metric, with further samples that are computed only as they are written."""

    metric: Metric
    samples: Iterable[Sample] = ()

    def collect(self) -> list[Metric]:
        return [self.metric]


Families = Iterator[Family]


def counter(name: str, text: str, samples: Samples, *labels: str) -> Family:
    metric = Metric(f"zonewise_{name}", text, "counter")
    return Family(metric, _samples(f"{metric.name}_total", samples, labels))


def gauge(name: str, text: str, samples: Samples, *labels: str) -> Family:
    metric = Metric(f"zonewise_{name}", text, "gauge")
    return Family(metric, _samples(metric.name, samples, labels))


def summary(
    name: str, text: str, samples: Iterable[tuple[tuple[str, ...], int, float]], *labels: str
) -> Family:
    """Builds a summary from triples of the labels' values, a count and a sum."""
    metric = Metric(f"zonewise_{name}", text, "summary")
    pairs = (
        Sample(metric.name + suffix, dict(zip(labels, values, strict=True)), value)
        for values, count, total in samples
        for suffix, value in (("_count", count), ("_sum", total))
    )
    return Family(metric, pairs)


async def exposed(families: Iterable[Family], names: Collection[str]) -> bytes:
    """Writes the families, or only those in `names` if there are any."""
    texts = []
    async for family in paced(families):
        name = family.metric.name
        if not names or name in names or f"{name}_total" in names:
            texts += [text async for text in paced(_batches(family))]
    return b"".join(texts)


def _batches(family: Family) -> Iterator[bytes]:
    yield (head := generate_latest(family))  # HELP and TYPE, which must come only once
    samples = iter(family.samples)
    while batch := list(islice(samples, _SERIES_AT_ONCE)):
        family.metric.samples = batch
        yield generate_latest(family).removeprefix(head)


def _samples(name: str, samples: Samples, labels: tuple[str, ...]) -> Iterator[Sample]:
    if isinstance(samples, int | float):
        samples = [((), samples)]
    elif isinstance(samples, Mapping):
        samples = [((str(key),), value) for key, value in samples.items()]
    return (Sample(name, dict(zip(labels, each, strict=True)), value) for each, value in samples)
