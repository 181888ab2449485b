"""Averages load for people to read. Most seconds' reports do not mention a rare request."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xds.model.traffic import Load
from xds.monitor.path_load import Path, RouteLoad, outcome_of
from xds.monitor.serving import Serving, UpstreamReport

# A mean covers about so many requests, within these bounds in seconds.
_REQUESTS_IN_A_MEAN, _MEAN_SECONDS = 20, (1.5, 15.0)
# A path is forgotten once so many expected requests have not come, within these bounds.
_REQUESTS_MISSED, _SILENT_SECONDS = 30, (4.0, 30.0)

_NONE = Load()


@dataclass(slots=True)
class _Source:
    """The averages of one zone's paths, over one span, so a refusal and its retry fade together."""

    means: dict[Path, Load] = field(default_factory=dict)
    lapses_at: dict[Path, float] = field(default_factory=dict)
    samples: int = 0
    failing: bool = False

    def add(self, sample: Mapping[Path, Load], elapsed: float, now: float) -> None:
        self.samples += 1
        rate = sum(map(_rate, self.means.values()))
        seconds = min(self.samples, _time_for(_REQUESTS_IN_A_MEAN, rate, _MEAN_SECONDS))
        weight = min(max(elapsed, 1) / seconds, 1)
        for path in self.means.keys() | sample.keys():
            latest = sample.get(path, _NONE)
            mean = self.means[path] = _blended(self.means.get(path, _NONE), latest, weight)
            if _rate(latest):
                silence = _time_for(_REQUESTS_MISSED, _rate(mean), _SILENT_SECONDS)
                self.lapses_at[path] = now + silence
            elif self.lapses_at.setdefault(path, 0) < now:
                # A pooled connection or a stream can stay open long after the last one began.
                self.means[path] = Load(in_progress=latest.in_progress)
                if not latest.in_progress:
                    self.forget(path)

    def forget(self, path: Path) -> None:
        del self.means[path], self.lapses_at[path]


class LoadAverage:
    """The moving averages of the paths of one route's cluster."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._read_at = 0.0

    def read(
        self,
        report: UpstreamReport,
        sample: Mapping[Path, Load],
        now: float,
        settling: bool = False,
    ) -> RouteLoad:
        """Takes in the latest rates. Call it about once a second.

        Envoy files a report's requests under the priorities that their endpoints have at its end.
        So while reports are `settling` after a move of ours, a later priority proves nothing,
        unless connections are being refused too.
        """
        elapsed, self._read_at = now - self._read_at, now
        if not report.has_requests:  # connections have no errors and no latency
            sample = {p: Load(x.requests, in_progress=x.in_progress) for p, x in sample.items()}
        paths: dict[Path, Load] = {}
        for zone in self._sources.keys() | {path.source for path in sample}:
            source = self._sources.pop(zone, None) or _Source()
            source.add({p: load for p, load in sample.items() if p.source == zone}, elapsed, now)
            if settling and not any(outcome_of([mean]).cut_off for mean in source.means.values()):
                for path in [path for path in source.means if failed_over(report, path)]:
                    source.forget(path)
            if source.means:
                source.failing = outcome_of(source.means.values(), source.failing).failing
                self._sources[zone] = source
                paths |= source.means
        return RouteLoad(paths, frozenset(z for z, each in self._sources.items() if each.failing))


def failed_over(report: UpstreamReport, path: Path) -> bool:
    """Whether the proxies went past what we put first for them."""
    if path.priority:
        return True
    # A backup in a cluster of its own, under an aggregate, has its own priority 0.
    if not any(status.backup and status.name == path.backend for status in report.backends):
        return False
    told = dict(report.zones).get(path.source)
    return told is not None and told.serving in (Serving.PREFERRED, Serving.WIDENED)


def _rate(load: Load) -> float:
    return max(load.requests, load.errors)


def _time_for(requests: int, rate: float, bounds: tuple[float, float]) -> float:
    return min(max(requests / rate, bounds[0]), bounds[1]) if rate else bounds[0]


def _blended(old: Load, new: Load, weight: float) -> Load:
    keep = 1 - weight
    return Load(
        requests=keep * old.requests + weight * new.requests,
        successes=keep * old.successes + weight * new.successes,
        errors=keep * old.errors + weight * new.errors,
        in_progress=new.in_progress,
        timed=keep * old.timed + weight * new.timed,
        milliseconds=keep * old.milliseconds + weight * new.milliseconds,
        retries=keep * old.retries + weight * new.retries,
        abandoned=keep * old.abandoned + weight * new.abandoned,
    )
