"""Live demand: from load reports, connected proxies and other replicas to inputs of the graph."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from math import ceil
from uuid import uuid4

from xds.graph.view import Change, View
from xds.load.attribution import Attribution
from xds.load.smoothing import WINDOW, Smoother
from xds.load.store import LoadStore
from xds.model.demand import Basis, ByZone, Census, Demand
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.traffic import Flow, Reading, Summary
from xds.translate.demand import zone_of

TICK = 1.0  # seconds
_REPORTS_PER_SECOND = 100  # a larger fleet reports less often
_CENSUS_DEAD_BAND = 0.05

# Whether the requests come by Balanced routes; then the zone they start in, else where they land.
_Kind = tuple[bool, Location]


class LiveDemand:
    """Does no I/O. `wake` asks for `tick` to be called each TICK for as long as it is `busy`."""

    def __init__(self, view: View, wake: Callable[[], None]) -> None:
        self.replica = uuid4().hex
        self.store = LoadStore()
        self._wake = wake
        self._attribution = Attribution(view)
        self._refresh_at = 0.0
        self._connected: Counter[Location] = Counter()
        self._peers: dict[str, tuple[float, Summary]] = {}  # with when it lapses
        self._smoothers: dict[Ref, Smoother[_Kind]] = {}
        self._ticks_reporting = 0
        self._census = Census(())

    @property
    def interval(self) -> int:
        """How often proxies should report, in seconds."""
        return max(1, ceil(len(self.store) / _REPORTS_PER_SECOND))

    @property
    def peer_count(self) -> int:
        return len(self._peers)

    @property
    def serving(self) -> bool:
        return bool(self._connected)

    @property
    def reporting(self) -> bool:
        """Whether any proxy of any replica reports its load."""
        return bool(len(self.store)) or any(heard.reporting for _, heard in self._peers.values())

    @property
    def busy(self) -> bool:
        return bool(len(self.store) or self._peers or self._smoothers)

    def count_proxy(self, audience: Audience, step: int) -> None:
        """A proxy has come to its location (+1) or left it (-1)."""
        zone = zone_of(audience.location)
        self._connected[zone] += step
        if not self._connected[zone]:
            del self._connected[zone]
        self._wake()

    def report(
        self,
        reporter: Hashable,
        audience: Audience,
        readings: Iterable[Reading],
        now: float,
        interval: float,
    ) -> None:
        """`interval` is the one that this reporter was told."""
        lines = self._attribution.flows(audience, readings)
        self.store.record(reporter, lines, now, until=now + _lifetime(interval))
        self._wake()

    def hear(self, summary: Summary, now: float, interval: float) -> None:
        """By replica, not by address, since one replica can have several."""
        self._peers[summary.replica] = (now + _lifetime(interval), summary)
        self._wake()

    def summary(self) -> Summary:
        rates = tuple(self.store.rates().items())
        return Summary(self.replica, self._own_proxies(), bool(len(self.store)), rates)

    def rates(self) -> dict[Flow, float]:
        """Requests a second, as last reported to this replica and to the others."""
        rates = self.store.rates()
        for _, summary in self._peers.values():
            for flow, rate in summary.rates:
                rates[flow] = rates.get(flow, 0) + rate
        return rates

    def tick(self, now: float) -> list[Change]:
        """Only what has changed enough to matter."""
        self.store.expire(now)
        self._peers = {name: heard for name, heard in self._peers.items() if heard[0] >= now}
        if now >= self._refresh_at:
            self._refresh_at = now + 2 * self.interval
            self._attribution.refresh()
        return [*self._measure(), *self._count()]

    def _measure(self) -> Iterable[Change]:
        rates = self.rates()
        for flow in rates:
            if flow.balanced and flow.backend.ref not in self._smoothers:
                self._smoothers[flow.backend.ref] = Smoother()
        samples = _by_service(rates, self._smoothers)
        for service, smoother in list(self._smoothers.items()):
            before = (smoother.shares, smoother.rate)
            smoother.observe(samples.get(service, {}))
            if smoother.idle:
                del self._smoothers[service]
                yield Change(Demand, (service,), None)
            elif (smoother.shares, smoother.rate) != before:
                yield Change(Demand, (service,), _demand(smoother))

    def _count(self) -> Iterable[Change]:
        summaries = [summary for _, summary in self._peers.values()]
        proxies: defaultdict[Location, float] = defaultdict(float)
        for counted in (self._own_proxies(), *(summary.proxies for summary in summaries)):
            for zone, count in counted:
                proxies[zone] += count
        self._ticks_reporting = self._ticks_reporting + 1 if self.reporting else 0
        census = Census(
            tuple(sorted(proxies.items()))
            if _reshaped(dict(self._census.proxies), proxies)
            else self._census.proxies,
            reporting=self._ticks_reporting > WINDOW,
        )
        if census != self._census:
            self._census = census
            yield Change(Census, (), census)

    def _own_proxies(self) -> ByZone:
        return tuple(sorted(item for item in self._connected.items() if item[0].zone))


def _lifetime(interval: float) -> float:
    return 3 * interval + 2


def _by_service(
    rates: Mapping[Flow, float], wanted: Mapping[Ref, object]
) -> dict[Ref, dict[_Kind, float]]:
    """For Services that some Balanced route uses. A Service's ports share its pods."""
    samples: defaultdict[Ref, dict[_Kind, float]] = defaultdict(dict)
    for flow, rate in rates.items():
        if flow.backend.ref in wanted:
            sample = samples[flow.backend.ref]
            kind = (flow.balanced, flow.source if flow.balanced else flow.destination)
            sample[kind] = sample.get(kind, 0) + rate
    return {ref: sample for ref, sample in samples.items() if any(kind[0] for kind in sample)}


def _demand(smoother: Smoother[_Kind]) -> Demand:
    shares = sorted(smoother.shares.items())
    return Demand(
        Basis.MEASURED,
        offered=tuple((zone, share) for (balanced, zone), share in shares if balanced),
        background=tuple((zone, share) for (balanced, zone), share in shares if not balanced),
        rate=smoother.rate,
    )


def _reshaped(old: Mapping[Location, float], new: Mapping[Location, float]) -> bool:
    """Whether some zone's share of the proxies has changed enough to matter."""
    if old.keys() != new.keys():
        return True
    old_total, new_total = sum(old.values()), sum(new.values())
    return any(abs(new[z] / new_total * old_total / old[z] - 1) > _CENSUS_DEAD_BAND for z in old)
