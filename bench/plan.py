"""Which servers play which scenes, at which sizes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bench.results import Key

VARIANTS = ("sotw", "delta")
SERVERS = ("zonewise", "common", "tuned", "floor")
BASE_SCENES = ("change", "rollout", "storm", "reconnect", "zone")
ROUTE_COUNTS = (30, 300, 3000)

# Flags of the load generator, whose defaults are the base size.
SIZES: dict[str, dict[str, int]] = {
    "base": {"starts": 5},
    "few-services": {"services": 10},
    "many-services": {"services": 10_000, "wave": 50, "time-limit": 120},
    "many-services-few-proxies": {"services": 10_000, "proxies": 200, "wave": 50},
    "few-proxies": {"proxies": 200},
    "large-service": {"services": 1, "large-service": 5000},
    "stall": {"proxies": 100, "samples": 5},
    "soak": {"proxies": 30, "endpoints": 3},
}
# Flags of bench.gateway, whose defaults are the first size, and the servers that play each.
GATEWAY_SIZES: dict[str, tuple[dict[str, int], tuple[str, ...]]] = {
    "gateway": ({}, ("zonewise", "envoy-gateway")),
    "large-gateway": ({"routes": 3000, "proxies": 500, "starts": 1, "stalls": 1}, ("zonewise",)),
    "same-node": (
        {"routes": 100, "proxies": 500, "nodes": 500, "same-node": 1, "steady": 5},
        ("zonewise", "envoy-gateway"),
    ),
}
GATEWAY_SCENES = ("start", "steady", "change", "route", "pod", "sick")


class Run(NamedTuple):
    key: Key
    scenes: tuple[str, ...]
    flags: dict[str, int]


def together(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups the runs whose figures are divided by each other, so that they can take turns."""
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        size = "base" if run.key.size in ("few-services", "many-services") else run.key.size
        groups.setdefault((size, run.key.variant), []).append(run)
    return list(groups.values())


def runs() -> Iterator[Run]:
    for size, (flags, servers) in GATEWAY_SIZES.items():
        yield from (Run(Key(size, "delta", server), GATEWAY_SCENES, flags) for server in servers)
    for size, flags in SIZES.items():
        if size in ("stall", "soak"):
            yield Run(Key(size, "delta"), (size,), flags)
            continue
        for variant in VARIANTS:
            for server in SERVERS:
                key = Key(size, variant, server)
                # At up to 15 s a push, more samples of this one would take most of the run.
                few = {"min-samples": 1} if server == "common" else {}
                if scenes := _scenes(key):
                    yield Run(key, scenes, flags | few)
    for count in ROUTE_COUNTS:
        yield Run(Key(f"{count}-routes", "delta"), ("routes",), {"routes": count, "samples": 9})


def _scenes(key: Key) -> tuple[str, ...]:
    if key.server == "floor":
        return ("change",)
    if (key.size, key.server) == ("many-services", "common"):
        return ()  # its first sync alone would take minutes, so it is compared with fewer proxies
    if key.size != "base":
        return ("change",)
    if key.variant == "delta":
        return BASE_SCENES
    # No rate that could be called a rollout is slow enough for common here.
    left_out = ("rollout", "storm") if key.server == "common" else ("storm",)
    return tuple(scene for scene in BASE_SCENES if scene not in left_out)
