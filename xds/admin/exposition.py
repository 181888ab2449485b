"""Prometheus's text format, written a little at a time: there can be a great many series."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from xds.admin.pacing import paced

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SERIES_AT_ONCE = 200

Families = Iterator[Iterable[Metric]]
Series = Iterable[tuple[tuple[str, ...], float]]  # the values of the labels, and the sample
Samples = Series | Mapping[Any, float] | float  # a mapping is by the value of the one label


def counter(name: str, text: str, samples: Samples, *labels: str) -> Iterator[Metric]:
    return _pieces(CounterMetricFamily, name, text, _series(samples), labels)


def gauge(name: str, text: str, samples: Samples, *labels: str) -> Iterator[Metric]:
    return _pieces(GaugeMetricFamily, name, text, _series(samples), labels)


def summary(
    name: str, text: str, samples: Iterable[tuple[tuple[str, ...], int, float]], *labels: str
) -> Iterator[Metric]:
    """A sample is the values of the labels, a count and a sum."""
    return _pieces(SummaryMetricFamily, name, text, samples, labels)


async def exposed(families: Iterable[Iterable[Metric]], names: Collection[str]) -> bytes:
    """Each family comes in pieces. With `names`, the others are not even computed."""
    texts = []
    for pieces in families:
        async for number, piece in paced(enumerate(pieces)):
            if names and not {piece.name, f"{piece.name}_total"}.intersection(names):
                break
            text = generate_latest(_Only(piece))
            texts.append(text.split(b"\n", 2)[2] if number else text)  # HELP and TYPE come once
    return b"".join(texts)


def _series(samples: Samples) -> Series:
    if isinstance(samples, int | float):
        return [((), samples)]
    if isinstance(samples, Mapping):
        return [((str(key),), value) for key, value in samples.items()]
    return samples


def _pieces(
    kind: type[CounterMetricFamily | GaugeMetricFamily | SummaryMetricFamily],
    name: str,
    text: str,
    samples: Iterable[tuple[Any, ...]],
    labels: tuple[str, ...],
) -> Iterator[Metric]:
    """The first is empty, so that asking for a family's name costs nothing."""
    series, batch = iter(samples), list[tuple[Any, ...]]()
    while True:
        piece = kind(f"zonewise_{name}", text, labels=labels)
        for sample in batch:
            piece.add_metric(*sample)
        yield piece
        if not (batch := list(islice(series, _SERIES_AT_ONCE))):
            return


class _Only:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Iterable[Metric]:
        return [self._metric]
