"""Tells a zone whose clients send slow or bad requests from a zone whose pods are bad."""

from collections.abc import Mapping

from msgspec import Struct

from xds.load.loop.verdict import BAD, Standard, compare
from xds.model.evidence import Sample
from xds.model.location import Location

_SURPRISE = 3
_LATEST = 200  # requests that a comparison rests on
_REMEMBER = 600  # seconds


class _Away(Struct):
    """How one zone's requests fared in other zones, and how the other requests there did."""

    own: Sample = Sample()
    others: Sample = Sample()
    seen_at: float = 0
    slower: float = 1
    failing: float = 0  # the share that fails wherever it goes


class Clients:
    """Until a zone's requests have been seen elsewhere, they are taken to be like everyone's."""

    def __init__(self) -> None:
        self._away: dict[Location, _Away] = {}

    def learn(
        self, traffic: Mapping[tuple[Location, Location], Sample], standard: Standard, now: float
    ) -> None:
        """`traffic` is the last second's, by the zones where it started and where it was served."""
        for (source, zone), sample in traffic.items():
            if source == zone:
                away = self._away.get(source)
                if away and compare(away.own, sample, standard, 1e9).verdict(standard, 7) in BAD:
                    del self._away[source]  # its requests have become better
                continue
            beside = (
                x for (s, z), x in traffic.items() if z == zone and s != source and self._plain(s)
            )
            others = sum(beside, Sample())
            if sample.requests and others.requests:
                self._add(source, sample, others * (sample.requests / others.requests), standard)
                self._away[source].seen_at = now
        for source in [s for s, away in self._away.items() if now > away.seen_at + _REMEMBER]:
            del self._away[source]

    def allowing_for(self, source: Location, sample: Sample) -> Sample:
        """The sample as it would be if these clients were like the others."""
        if self._plain(source):
            return sample
        away = self._away[source]
        return Sample(
            sample.requests,
            sample.failures,
            sample.unanswered,
            sample.timed,
            sample.milliseconds / away.slower,
            sample.requests * away.failing,
        )

    def _plain(self, source: Location) -> bool:
        away = self._away.get(source)
        return away is None or (away.slower == 1 and not away.failing)

    def _add(self, source: Location, own: Sample, others: Sample, standard: Standard) -> None:
        away = self._away.setdefault(source, _Away())
        kept = min(1, _LATEST / (away.own.requests + own.requests))
        away.own, away.others = away.own * kept + own, away.others * kept + others
        found = compare(away.own, away.others, standard, 1e9)
        away.slower = found.slower if found.slower_surprise >= _SURPRISE else 1
        surely = found.failing_surprise >= (0.1 if away.failing else _SURPRISE)
        away.failing = found.failing - found.expected if surely else 0
