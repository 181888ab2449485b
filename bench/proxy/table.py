"""The scenes' figures as the manual's table."""

from collections.abc import Callable, Iterator

from bench.proxy.rig import MERGING_PEER, PEER, ZONEWISE
from bench.results import Key, Results, Sample
from bench.tables import amount, markdown, number

_Unit = Callable[[float], str]


def _time(seconds: float) -> str:
    return amount(seconds, "seconds")


def _share(share: float) -> str:
    return amount(share, "share")


def _memory(mib: float) -> str:
    return f"{number(mib)} MiB"


def _times(ratio: float) -> str:
    return f"{ratio:.2f} times"


_MANY_ROUTES: dict[str, tuple[str, _Unit]] = {
    "memory": ("Envoy's memory", _memory),
    "series": ("Envoy's series", number),
    "start_cpu": ("Envoy's CPU to start", _time),
    "known_seconds": ("A route is added, from write to 200", _time),
    "new_seconds": ("The same, to a Service that no route had", _time),
    "new_server_cpu": ("The server's CPU for an added route", _time),
    "new_proxy_cpu": ("Envoy's CPU for an added route", _time),
    "errors": ("Errors while six routes are added", number),
}
# For each scene its title, and for each of its figures a title and a unit. Less is better.
ROWS: dict[str, tuple[str, dict[str, tuple[str, _Unit]]]] = {
    "shared": ("1,000 routes to 100 Services, with backups", _MANY_ROUTES),
    "scale": ("5,000 routes and Services, with backups", _MANY_ROUTES),
    "backups": (
        "2,000 routes and Services",
        {"ratio": ("Envoy's CPU to start with backups, over that without", _times)},
    ),
    "idle": (
        "5,000 idle gRPC backends",
        {
            "share": ("Envoy's share of a core", _share),
            "reads": ("Reads a second, by all pods together", number),
            "left": ("A frozen pod is left after", _time),
        },
    ),
    "request": (
        "CPU for a request, over a bare Envoy's",
        {
            "plain": ("One Service", _times),
            "backup": ("With a backup", _times),
            "weights": ("Two Services by weight", _times),
            "hash": ("Session affinity", _times),
            "grpc": ("gRPC", _times),
            "hosts": ("1,000 host names, and a route for any", _times),
        },
    ),
    "failover": ("One pod of four resets each POST", {"failed": ("Requests that fail", _share)}),
    "changes": ("A route changes every 200 ms", {"failed": ("Requests that fail", _share)}),
    "attach": (
        "1,000 routes are created",
        {
            "seconds": ("From the last until `attachedRoutes` is right", _time),
            "writes": ("Status writes", number),
            "server_cpu": ("The server's CPU", _time),
        },
    ),
    "listener-sets": (
        "2,500 ListenerSets with TLS",
        {
            "memory": ("Envoy's memory", _memory),
            "start_cpu": ("Envoy's CPU to start", _time),
            "failed": ("Host names that fail", _share),
        },
    ),
}


def key(server: str) -> Key:
    return Key("proxy", "delta", server)


def table(results: Results) -> str:
    header = ["Scene", "zonewise", "Envoy Gateway", "With `mergeBackends`"]
    return markdown(header, _lines(results))


def _lines(results: Results) -> Iterator[list[str]]:
    for scene, (title, figures) in ROWS.items():
        ours, *peers = (
            next(iter(results.samples(key(server), scene)), {})
            for server in (ZONEWISE, PEER, MERGING_PEER)
        )
        if not ours:
            continue
        yield [f"**{title}**", "", "", ""]
        for name, (label, unit) in figures.items():
            if not _cell(ours, name, unit):
                continue
            own, *others = (_cell(sample, name, unit) for sample in (ours, *peers))
            loses = any(peer[name] < ours.get(name, float("inf")) for peer in peers if name in peer)
            yield [label, f"**{own}**" if loses else own, *others]


def _cell(sample: Sample, name: str, unit: _Unit) -> str:
    if name in sample:
        return unit(sample[name])
    if f"{name}_never" in sample:
        return f"not within {unit(sample[f'{name}_never'])}"
    return "did not finish" if "unfinished" in sample else ""
