"""The rows of the table: what is measured, and beside which other server."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.results import Figure, Key, Results

VARIANT_NAMES = {"sotw": "state of the world", "delta": "delta"}
PEER_NAMES = {"envoy-gateway": "Envoy Gateway", "tuned": "go-control-plane"}
MEASURE_NAMES = {
    "cpu": "CPU",
    "seconds": "time",
    "share": "share of a core",
    "stall": "longest stall of the loop",
    "cpu_per_change": "CPU per change",
    "p99": "p99 staleness",
    "peak_rss": "peak RSS",
}

_Scenes = list[tuple[str, str, tuple[str, ...]]]  # a title, a scene and its measures

_GATEWAY: _Scenes = [
    ("An endpoint changes", "change", ("cpu", "seconds")),
    ("A route changes", "route", ("cpu", "seconds")),
    ("Start until all are configured", "start", ("cpu", "seconds")),
    ("Steady traffic", "steady", ("share",)),
    ("A sick pod is drained", "pod", ("seconds",)),
    ("A sick zone is drained", "sick", ("seconds",)),
    ("All scenes", "start", ("peak_rss", "stall")),
]
_SAME_NODE = [scene for scene in _GATEWAY if scene[1] in ("change", "start")]
_CHANGE: _Scenes = [("An endpoint changes", "change", ("cpu", "seconds"))]
_MEMORY: _Scenes = [("All scenes", "change", ("peak_rss",))]
_ENDPOINTS: _Scenes = [
    *_CHANGE,
    ("Rollout", "rollout", ("cpu_per_change", "p99")),
    ("Storm", "storm", ("cpu_per_change", "p99")),
    ("A zone fails", "zone", ("cpu", "seconds")),
    ("All reconnect", "reconnect", ("cpu", "seconds")),
    ("Start until ready", "start", ("seconds",)),
    *_MEMORY,
]
_OTHER_SIZES = {
    "few-services": "10 Services, 2,000 proxies",
    "many-services": "10,000 Services, 2,000 proxies",
    "many-services-few-proxies": "10,000 Services, 200 proxies",
    "few-proxies": "1,000 Services, 200 proxies",
    "large-service": "One Service of 5,000 endpoints, 2,000 proxies",
}


class Row(NamedTuple):
    shape: str
    title: str
    key: Key
    peer: str
    scene: str
    measure: str

    def figures(self, results: Results) -> tuple[Figure | None, Figure | None]:
        """Ours and the peer's."""
        keys = self.key, self.key._replace(server=self.peer)
        ours, theirs = (results.figure(key, self.scene, self.measure) for key in keys)
        return ours, theirs


def headline() -> Iterator[Row]:
    shape = "A Gateway of 1,000 routes, 200 proxies"
    return _rows(shape, Key("gateway", "delta"), "envoy-gateway", _GATEWAY)


def rows() -> Iterator[Row]:
    yield from headline()
    shape = "A Gateway of 3,000 routes, 500 proxies"
    yield from _rows(shape, Key("large-gateway", "delta"), "envoy-gateway", _GATEWAY)
    shape = "A Gateway of 100 PreferSameNode Services, a proxy on each of 500 Nodes"
    yield from _rows(shape, Key("same-node", "delta"), "envoy-gateway", _SAME_NODE)
    sizes = {"base": "1,000 Services, 2,000 proxies", **_OTHER_SIZES}
    for size, title in sizes.items():
        for variant in ("delta", "sotw"):
            scenes = _ENDPOINTS if size == "base" else _CHANGE + _MEMORY
            shape = f"Endpoints only: {title}, {VARIANT_NAMES[variant]}"
            yield from _rows(shape, Key(size, variant), "tuned", scenes)


def _rows(shape: str, key: Key, peer: str, scenes: _Scenes) -> Iterator[Row]:
    for title, scene, measures in scenes:
        for measure in measures:
            yield Row(shape, title, key, peer, scene, measure)
