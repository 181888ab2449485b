"""Zones in which a Gateway had Envoys and has none now, at any replica."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from xds.model.history import LOST, Episode, Presence

IDS_NAMED = 3
_GRACE = 7  # seconds; a proxy whose replica has gone tries another within 5
_ROLLOUT = 120  # seconds; the fleet's size before so long is its size without any surge
_ZONE_LEFT, _FLEET_LEFT = 900, 86400  # seconds after which the loss is taken to be meant
_MOST_GROUPS = 1000


class LostProxies:
    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[Presence, float, int]] = {}
        self._sizes: deque[tuple[float, dict[str, int]]] = deque()

    def lost(
        self, present: Iterable[Presence], wanted: Callable[[Presence], bool], now: float
    ) -> Iterator[Episode]:
        """`wanted` says whether a group should still be there."""
        groups: dict[tuple[str, str], Presence] = {}
        sizes: dict[str, int] = defaultdict(int)
        for each in present:
            other = groups.get((each.gateway, each.zone), Presence("", "", 0, ()))
            ids = tuple(sorted({*each.ids, *other.ids}))[:IDS_NAMED]
            count = each.count + other.count
            groups[each.gateway, each.zone] = Presence(each.gateway, each.zone, count, ids)
            sizes[each.gateway] += each.count
        self._sizes.append((now, dict(sizes)))
        while len(self._sizes) > 1 and self._sizes[1][0] < now - _ROLLOUT:
            self._sizes.popleft()
        then, earlier = self._sizes[0]
        for key, group in groups.items():
            if key in self._last or len(self._last) < _MOST_GROUPS:
                size = sizes[group.gateway]
                before = earlier.get(group.gateway, size) if then < now - _ROLLOUT else size
                self._last[key] = group, now, min(size, before)
        for key, (group, seen_at, size) in list(self._last.items()):
            if key in groups or now < seen_at + _GRACE:
                continue
            left = sizes[group.gateway]
            patience = _FLEET_LEFT if group.gateway and not left else _ZONE_LEFT
            # Proxies that were replaced in another zone are no loss.
            if left >= size or now > seen_at + patience or not wanted(group):
                del self._last[key]
            else:
                yield _episode(group)


def _episode(group: Presence) -> Episode:
    owner = f"Proxies of {group.gateway}" if group.gateway else "Proxies with no Gateway"
    further = group.count - len(group.ids)
    # A proxy chooses its own id.
    named = ", ".join(f"{name[:100]!r}" for name in group.ids)
    reason = (
        f"{named}{f' and {further} more' if further > 0 else ''} disconnected, and none is left"
    )
    return Episode(LOST, f"{owner} in {group.zone or 'an unknown zone'}", (), reason)
