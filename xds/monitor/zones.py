"""What zones are called in labels, logs and the page."""

from collections import Counter
from collections.abc import Iterable

from xds.model.location import Location

_MOST_UNKNOWN = 32  # zones that only a proxy vouches for; further ones count as unknown
_LONGEST = 63  # as for any label of a Node


class ZoneNames:
    def __init__(self) -> None:
        self.of_nodes: frozenset[Location] = frozenset()
        self._uses: Counter[str] = Counter()  # by how many regions
        self._unknown: set[str] = set()

    def learn(self, of_nodes: frozenset[Location]) -> None:
        self.of_nodes = of_nodes
        self._uses = Counter(place.zone for place in of_nodes)

    def name(self, place: Location) -> str:
        """Names a zone, with its region only to tell namesakes apart. Empty if unknown."""
        if place.region and self._uses.get(place.zone, 0) > 1:
            return f"{place.region}/{place.zone}"
        return place.zone

    def claimed(self, place: Location) -> str:
        """Names the zone or region that a proxy claims. Past the allowance, the name is empty."""
        name = self.name(place) or place.region
        if name in self._unknown or Location(place.region, place.zone) in self.of_nodes:
            return name
        if len(name) > _LONGEST or len(self._unknown) >= _MOST_UNKNOWN:
            return ""
        self._unknown.add(name)
        return name

    def release_unused(self, in_use: Iterable[str]) -> bool:
        """Gives back the allowance of zones that no proxy claims now. True if it was used up."""
        if len(self._unknown) < _MOST_UNKNOWN:
            return False
        self._unknown.intersection_update(in_use)
        return len(self._unknown) < _MOST_UNKNOWN
