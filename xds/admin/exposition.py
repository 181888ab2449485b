"""Prometheus's text format, written a little at a time: there can be a great many series."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric

from xds.monitor.pacing import paced

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SERIES_AT_ONCE = 1000
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})

Families = Iterator[Iterable[Metric]]
Series = Iterable[tuple[tuple[str, ...], float]]  # the values of the labels, and the sample
Samples = Series | Mapping[Any, float] | float  # a mapping is by the value of the one label
_Lines = Iterable[tuple[str, tuple[str, ...], float]]  # the same, after a suffix of the name


def counter(name: str, text: str, samples: Samples, *labels: str) -> Iterator[Metric]:
    return _Family("counter", name, text, _lines("_total", samples), labels)


def gauge(name: str, text: str, samples: Samples, *labels: str) -> Iterator[Metric]:
    return _Family("gauge", name, text, _lines("", samples), labels)


def summary(
    name: str, text: str, samples: Iterable[tuple[tuple[str, ...], int, float]], *labels: str
) -> Iterator[Metric]:
    """A sample is the values of the labels, a count and a sum."""
    lines = (
        line
        for values, count, total in samples
        for line in (("_count", values, count), ("_sum", values, total))
    )
    return _Family("summary", name, text, lines, labels)


async def exposed(families: Iterable[Iterable[Metric]], names: Collection[str]) -> bytes:
    """With `names`, the series of the others are not even computed."""

    def wanted(metric: Metric) -> bool:
        return not names or metric.name in names or f"{metric.name}_total" in names

    texts = []
    async for family in paced(families):
        if not isinstance(family, _Family):
            texts += [generate_latest(_Only(metric)) for metric in family if wanted(metric)]
        elif wanted(family.metric):
            texts += [text async for text in paced(family.texts())]
    return b"".join(texts)


def _lines(suffix: str, samples: Samples) -> _Lines:
    if isinstance(samples, int | float):
        samples = [((), samples)]
    elif isinstance(samples, Mapping):
        samples = [((str(key),), value) for key, value in samples.items()]
    return ((suffix, values, sample) for values, sample in samples)


class _Family(Iterator[Metric]):
    """Writes its own series. The library takes three times as long, and they can be 100,000."""

    def __init__(
        self, kind: str, name: str, text: str, lines: _Lines, labels: tuple[str, ...]
    ) -> None:
        self.metric = Metric(f"zonewise_{name}", text, kind)
        self._lines, self._labels = iter(lines), labels
        self._unread = iter([self.metric])

    def __next__(self) -> Metric:
        """The whole family at once, for a caller that wants the library's objects."""
        for suffix, values, sample in self._lines:
            labels = dict(zip(self._labels, values, strict=True))
            self.metric.add_sample(self.metric.name + suffix, labels, sample)
        return next(self._unread)

    def texts(self) -> Iterator[bytes]:
        yield generate_latest(_Only(self.metric))  # HELP and TYPE
        pairs = ",".join(f'{label}="%s"' for label in self._labels)
        name, labelled = self.metric.name, f"{{{pairs}}}" if pairs else ""
        while batch := list(islice(self._lines, _SERIES_AT_ONCE)):
            written = [
                f"{name}{suffix}{labelled % tuple(map(_escaped, values))} {float(sample)}\n"
                for suffix, values, sample in batch
            ]
            yield "".join(written).encode(errors="replace")


@lru_cache(maxsize=1024)
def _escaped(value: str) -> str:
    return value.translate(_ESCAPES)


class _Only:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Iterable[Metric]:
        return [self._metric]
