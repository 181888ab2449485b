"""The requests a second that each zone sends to a backend, steady enough to set limits by."""

from collections.abc import Mapping
from math import sqrt

from msgspec import Struct

from xds.model.demand import Basis, Demand
from xds.model.location import Location

_LONGEST_MEAN = 30  # samples, which are a second apart
_DEAD_BAND = 0.02


class _Rate(Struct):
    mean: float  # since the rate last changed
    samples: int
    lately: float


class Offered:
    """Random arrivals give a count a variance equal to its mean, which tells change from chance."""

    def __init__(self) -> None:
        self.demand = Demand(Basis.MEASURED, ())
        self._rates: dict[Location, _Rate] = {}
        self._published: dict[Location, float] = {}

    @property
    def steady(self) -> bool:
        """Whether no zone's rate has changed for a good while."""
        return all(rate.samples >= _LONGEST_MEAN / 2 for rate in self._rates.values())

    def observe(self, sample: Mapping[Location, float]) -> None:
        for zone in sample.keys() - self._rates.keys():
            self._rates[zone] = _Rate(0, 0, sample[zone])
        for zone, rate in self._rates.items():
            now = sample.get(zone, 0)
            rate.lately += (now - rate.lately) / 2
            changed = abs(rate.lately - rate.mean) > 2 * sqrt(rate.mean + 1) + 0.05 * rate.mean
            rate.samples = 2 if changed and rate.samples else min(_LONGEST_MEAN, rate.samples + 1)
            rate.mean += (now - rate.mean) / rate.samples
        self._rates = {zone: rate for zone, rate in self._rates.items() if rate.mean > 0.01}
        if self._rates.keys() != self._published.keys() or any(
            abs(rate.mean - self._published[zone])
            > max(_DEAD_BAND * rate.mean, 1.5 * sqrt(rate.mean / rate.samples))
            for zone, rate in self._rates.items()
        ):
            self._published = {zone: rate.mean for zone, rate in self._rates.items()}
            self.demand = Demand.of(Basis.MEASURED, self._published)
