"""Failures that only access logs show: a response that is cut, a TCP connection that is refused.

They join the next load report of the same proxy. So they count only beside that proxy's requests,
also in a large fleet, where few proxies' reports are evidence.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from xds.model.backend import BackendName
from xds.model.evidence import PodSample
from xds.model.results import Unreported

_WAIT = 4  # seconds, for that report


class UnreportedFailures:
    def __init__(self) -> None:
        self._waiting: dict[tuple[str, BackendName], tuple[float, list[PodSample]]] = {}

    def add(self, failures: Iterable[Unreported], now: float) -> None:
        for each in failures:
            self._waiting.setdefault((each.proxy, each.backend), (now, []))[1].append(each.failures)

    def expire(self, now: float) -> None:
        self._waiting = {key: each for key, each in self._waiting.items() if each[0] > now - _WAIT}

    def joined(
        self, proxy: str, backend: BackendName, samples: Sequence[PodSample]
    ) -> Sequence[PodSample]:
        """A load report's samples of one backend, with the failures that waited for it."""
        if not (waiting := self._waiting.pop((proxy, backend), None)):
            return samples
        joined = list(samples)
        for extra in waiting[1]:
            at = next((n for n, each in enumerate(joined) if each.pod == extra.pod), None)
            if at is None:
                joined.append(extra)
            else:
                joined[at] = replace(joined[at], sample=joined[at].sample + extra.sample)
        return joined
