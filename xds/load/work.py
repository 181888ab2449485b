"""The demand on one Service: its requests less their retries, and the streams that stay open."""

from collections import defaultdict, deque
from collections.abc import Iterable
from math import sqrt

from xds.load.smoothing import Smoother, reshaped
from xds.model.demand import Basis, Demand
from xds.model.location import Location
from xds.model.traffic import Line, Load

_LONG = 1.0  # seconds; what stays open longer is a stream
_LASTING = 3  # samples
_TOO_LITTLE = 0.01  # of a change, to compute assignments again for

# Whether it comes by Balanced routes; then the zone it starts in, else where it lands.
_Origin = tuple[bool, Location]
_Kind = tuple[bool, _Origin]  # first, whether it is streams


class Meter:
    def __init__(self) -> None:
        self._smoother: Smoother[_Kind] = Smoother()
        self._streams: deque[dict[_Origin, float]] = deque(maxlen=_LASTING)
        self._published = (self._smoother.shares, self._smoother.rate)

    @property
    def idle(self) -> bool:
        return self._smoother.idle

    def observe(self, lines: Iterable[tuple[Line, Load]]) -> Demand | None:
        """Takes the Service's loads, over all its ports. Returns the demand if it has changed."""
        loads: dict[_Origin, Load] = {}
        untimed: dict[_Origin, float] = defaultdict(float)
        for line, load in lines:
            flow = line.flow
            origin = (flow.balanced, flow.source if flow.balanced else flow.destination)
            loads[origin] = loads[origin] + load if origin in loads else load
            untimed[origin] += max(0, load.successes - load.timed)
        if not any(balanced for balanced, _ in loads):
            loads = {}
        sample = {
            (False, origin): rate
            for origin, load in loads.items()
            if (rate := round(_requests(load, untimed[origin]), 3))
        }
        sample |= self._as_requests(loads, sum(sample.values()))
        smoother = self._smoother
        smoother.observe(sample)
        shares, rate = self._published
        moved = smoother.shares is not shares and reshaped(shares, smoother.shares, _TOO_LITTLE)
        if not moved and abs(smoother.rate - rate) <= _TOO_LITTLE * rate:
            return None
        self._published = (smoother.shares, smoother.rate)
        return self._demand()

    def _as_requests(self, loads: dict[_Origin, Load], rate: float) -> dict[_Kind, float]:
        """A stream takes up a pod as long as requests one after another would.

        It may be idle, though. So streams weigh no more than all requests together, unless there
        are more of them than there are requests in a second.
        """
        self._streams.append({key: n for key, load in loads.items() if (n := _streams(load)) > 0})
        # The least of several samples, so that a burst of short requests is not taken for streams.
        lasting = {key: min(s.get(key, 0) for s in self._streams) for key in self._streams[-1]}
        if not (total := sum(lasting.values())):
            return {}
        quickest = min(map(_duration, loads.values()))
        weight = max(1, min(1 / max(quickest, 1e-6), rate / total))
        return {(True, key): count * weight for key, count in lasting.items() if count}

    def _demand(self) -> Demand:
        work: dict[_Origin, float] = defaultdict(float)
        requests: dict[_Origin, float] = {}
        for (streams, origin), share in sorted(self._smoother.shares.items()):
            work[origin] += share
            if not streams:
                requests[origin] = share
        if requests == work:
            return _measured(work, self._smoother.rate)
        part = sum(requests.values())
        rate = self._smoother.rate * part
        alone = _measured({origin: share / part for origin, share in requests.items()}, rate)
        return _measured(work, rate, alone)


def _requests(load: Load, untimed_successes: float) -> float:
    """Only a request's first answer is timed, so a success that is not timed is a retry's."""
    if not load.timed:
        return max(0, load.requests)
    failed = max(0, min(load.errors, load.requests - load.successes))
    return max(0, load.requests - min(failed, load.retries + untimed_successes))


def _streams(load: Load) -> float:
    """How many more are in progress than short requests would explain."""
    expected = max(0, load.requests) * _duration(load)
    # Where the answers take many seconds, or none comes, chance cannot explain them either.
    all_long = load.milliseconds > 3000 * _LONG * load.timed or load.successes + load.timed < 1e-3
    return load.in_progress - expected - 1 - (0 if all_long else 3 * sqrt(expected))


def _duration(load: Load) -> float:
    return min(_LONG, max(0, load.milliseconds) / load.timed / 1000) if load.timed > 1e-3 else _LONG


def _measured(shares: dict[_Origin, float], rate: float, alone: Demand | None = None) -> Demand:
    ordered = sorted(shares.items())
    return Demand(
        Basis.MEASURED,
        offered=tuple((zone, share) for (balanced, zone), share in ordered if balanced),
        background=tuple((zone, share) for (balanced, zone), share in ordered if not balanced),
        rate=rate,
        without_streams=alone,
    )
