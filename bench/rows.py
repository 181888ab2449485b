"""What is compared, and the most that zonewise may cost as a share of another server."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bench.plan import VARIANTS
from bench.results import Figure, Key, Results

VARIANT_NAMES = {"sotw": "state of the world", "delta": "delta"}
MEASURE_NAMES = {
    "cpu": "CPU",
    "seconds": "time",
    "cpu_per_change": "CPU per change",
    "p99": "p99 staleness",
    "peak_rss": "peak RSS",
    "generator_cpu": "generator's CPU",
}
_OTHER_SIZES = {
    "few-services": "10 Services",
    "many-services": "10,000 Services",
    "many-services-few-proxies": "10,000 Services, 200 proxies",
    "few-proxies": "200 proxies",
    "large-service": "One Service of 5,000 endpoints",
}
_CHANGE_TARGETS = {
    "sotw": {"common": 0.1, "tuned": 1.0},
    "delta": {"common": 0.5, "tuned": 1.5, "floor": 1.2},
}


class Verdict(NamedTuple):
    peer: str
    ratio: float
    limit: float

    @property
    def met(self) -> bool:
        return self.ratio <= self.limit


class Row(NamedTuple):
    title: str
    size: str
    variant: str
    scene: str
    measure: str
    targets: Mapping[str, float] = {}

    def key(self, server: str) -> Key:
        return Key(self.size, self.variant, server)

    def figure(self, results: Results, server: str) -> Figure | None:
        return results.figure(self.key(server), self.scene, self.measure)

    def verdicts(self, results: Results) -> Iterator[Verdict]:
        ours = self.figure(results, "zonewise")
        for peer, limit in self.targets.items():
            if ours and (theirs := self.figure(results, peer)):
                yield Verdict(peer, ours.median / theirs.median, limit)


def base_rows() -> Iterator[Row]:
    yield from _change_rows("One endpoint changes", "base")
    scenes: list[tuple[str, str, dict[str, float | None]]] = [
        ("Rollout", "rollout", {"cpu_per_change": 1.0, "p99": 1.0}),
        ("Storm", "storm", {"cpu_per_change": None, "p99": None}),
        ("A zone fails", "zone", {"seconds": 1.0, "cpu": None}),
        ("All reconnect", "reconnect", {"seconds": 1.5, "cpu": None}),
        ("All connect for the first time", "connect", {"seconds": None}),
        ("All scenes", "change", {"peak_rss": 0.5}),
    ]
    for title, scene, limits in scenes:
        for variant in VARIANTS:
            for measure, limit in limits.items():
                yield Row(title, "base", variant, scene, measure, {"tuned": limit} if limit else {})
    yield Row("Start until ready", "base", "delta", "start", "seconds")


def size_rows() -> Iterator[Row]:
    for size, title in _OTHER_SIZES.items():
        for row in _change_rows(title, size):
            yield row
            if row.measure == "seconds":
                yield row._replace(measure="peak_rss", targets={"tuned": 0.5})


def generator_rows() -> Iterator[Row]:
    scenes = {
        "change": "One endpoint changes",
        "zone": "A zone fails",
        "reconnect": "All reconnect",
    }
    for scene, title in scenes.items():
        for variant in VARIANTS:
            yield Row(title, "base", variant, scene, "generator_cpu")


def _change_rows(title: str, size: str) -> Iterator[Row]:
    for variant in VARIANTS:
        for measure in ("cpu", "seconds"):
            yield Row(title, size, variant, "change", measure, _CHANGE_TARGETS[variant])
