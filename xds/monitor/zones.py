"""What zones are called in labels, logs and the page."""

from collections import Counter
from collections.abc import Iterable

from xds.model.location import Location

_STRANGERS = 32  # zones that only a proxy vouches for; further ones count as unknown
_LONGEST = 63  # as for any label of a Node


class ZoneNames:
    def __init__(self) -> None:
        self.of_nodes: frozenset[Location] = frozenset()
        self._uses: Counter[str] = Counter()  # by how many regions
        self._strangers: set[str] = set()

    def learn(self, of_nodes: frozenset[Location]) -> None:
        self.of_nodes = of_nodes
        self._uses = Counter(place.zone for place in of_nodes)

    def name(self, place: Location) -> str:
        """Empty if unknown. The region is added only to tell namesakes apart."""
        if place.region and self._uses.get(place.zone, 0) > 1:
            return f"{place.region}/{place.zone}"
        return place.zone

    def claimed(self, place: Location) -> str:
        """For a proxy, which can make up any zone. A policy may have narrowed it to a region."""
        name = self.name(place) or place.region
        if name in self._strangers or Location(place.region, place.zone) in self.of_nodes:
            return name
        if len(name) > _LONGEST or len(self._strangers) >= _STRANGERS:
            return ""
        self._strangers.add(name)
        return name

    def release_unused(self, in_use: Iterable[str]) -> bool:
        """Gives back the allowance of zones that no proxy claims now. True if it was used up."""
        if len(self._strangers) < _STRANGERS:
            return False
        self._strangers.intersection_update(in_use)
        return len(self._strangers) < _STRANGERS
