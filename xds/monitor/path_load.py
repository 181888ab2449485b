"""What load reports say of one route's requests, and what that means for its clients."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from xds.model.backend import BackendName

# From this share of failed requests on, a zone is failing. The alert ZonewiseErrorsRising agrees.
FAILING_SHARE = 0.05
# A proxy retries a refused connection on other endpoints, so refusals alone fail no request. With
# this many for each request that got through, the retries are finding no endpoint either.
_REFUSALS_WHEN_CUT_OFF = 20
_ATTEMPTS = 8  # of a request that finds no endpoint, unless a policy says otherwise


class PathLoad(Struct, gc=False):
    """Rates a second, but for `in_progress`. Each attempt of a request counts."""

    issued: float = 0.0
    failed: float = 0.0  # of those issued: answered 5xx, reset, or never answered
    refused: float = 0.0  # got no connection, and so were not issued
    retried: float = 0.0  # earlier attempts that these made up for; known only of timed requests
    in_progress: float = 0.0
    timed: float = 0.0  # the requests whose latency is known
    milliseconds: float = 0.0  # the sum of those latencies
    bytes: float = 0.0
    was_failing: bool = False  # its source zone, a moment ago

    def add(self, other: "PathLoad") -> None:
        self.issued += other.issued
        self.failed += other.failed
        self.refused += other.refused
        self.retried += other.retried
        self.in_progress += other.in_progress
        self.timed += other.timed
        self.milliseconds += other.milliseconds
        self.bytes += other.bytes
        self.was_failing |= other.was_failing

    def as_clients_see_it(self) -> "PathLoad":
        """Of all that one zone sends. A retry may have made up for a refusal or a reset."""
        if self.cut_off:
            return PathLoad(issued=self.refused / _ATTEMPTS, failed=self.refused / _ATTEMPTS)
        failed = max(self.failed - max(self.retried - self.refused, 0), 0)
        lost = (self.refused - self.retried) / _ATTEMPTS if self.timed else 0
        # A refusal and its retry can be in two reports, so a small remainder means nothing.
        lost = lost if lost >= FAILING_SHARE * self.issued else 0
        return replace(self, issued=self.issued + lost, failed=failed + lost, refused=0.0)

    @property
    def cut_off(self) -> bool:
        return self.refused > _REFUSALS_WHEN_CUT_OFF * self.issued

    @property
    def failed_share(self) -> float | None:
        if self.cut_off:
            return 1.0
        return min(self.failed / self.issued, 1.0) if self.issued else None

    @property
    def failing(self) -> bool:
        """It ends lower than it begins, or a share near the threshold would flicker."""
        return (self.failed_share or 0) >= FAILING_SHARE / (2 if self.was_failing else 1)

    @property
    def latency(self) -> float | None:
        """The mean, in milliseconds."""
        return self.milliseconds / self.timed if self.timed and not self.cut_off else None


class Path(Struct, frozen=True, cache_hash=True):
    """From the proxies of one zone to a backend's endpoints in one zone."""

    source: str
    backend: BackendName
    zone: str
    priority: int


Loads = dict[Path, PathLoad]  # of one route's cluster


def total(loads: Iterable[PathLoad]) -> PathLoad:
    whole = PathLoad()
    for load in loads:
        whole.add(load)
    return whole


def by_source(loads: Loads) -> dict[str, PathLoad]:
    sums: defaultdict[str, PathLoad] = defaultdict(PathLoad)
    for path, load in loads.items():
        sums[path.source].add(load)
    return dict(sorted(sums.items()))
