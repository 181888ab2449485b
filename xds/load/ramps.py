"""Remembers when each zone of a backend that ramps came back."""

from collections.abc import Callable, Hashable
from math import floor, inf
from typing import cast

from xds.graph.cell import Cells
from xds.graph.view import Change, View
from xds.model.backend import BackendName
from xds.model.ramp import Ramp
from xds.translate.backends.pools import endpoints_of

TICK = 0.25  # seconds
_STEPS = 50

_Key = tuple[BackendName, float]


class _Watch:
    def __init__(self, cells: Cells, key: _Key, changed: Callable[[Hashable], None]) -> None:
        self._changed = changed
        self.zones = cells.hold(self, key, _ready_zones, key[0])
        # What is there at first sight has always been there, so a restart ramps nothing.
        self.back_at = dict.fromkeys(self.zones.value, -inf)
        self.ramp: Ramp | None = None

    def changed(self, tag: Hashable) -> None:
        self._changed(tag)


class Ramps:
    """Does no I/O. `wake` asks for `tick` to be called each TICK for as long as it is `busy`."""

    def __init__(self, cells: Cells, wake: Callable[[], None]) -> None:
        self._cells = cells
        self._wake = wake
        self._wanted: set[_Key] = set()
        self._watches: dict[_Key, _Watch] = {}
        self._due: set[_Key] = set()

    @property
    def busy(self) -> bool:
        return bool(self._due)

    def interest(self, key: tuple[Hashable, ...], wanted: bool) -> None:
        """Some assignment has begun, or the last has ceased, to read this Ramp."""
        (self._wanted.add if wanted else self._wanted.discard)(cast("_Key", key))
        self._review(key)

    def _review(self, tag: Hashable) -> None:
        self._due.add(cast("_Key", tag))
        self._wake()

    def tick(self, now: float) -> list[Change]:
        due, self._due = self._due, set()
        changes = []
        for key in due:
            if key in self._wanted:
                changes += self._advance(key, now)
            elif watch := self._watches.pop(key, None):
                self._cells.release(watch, watch.zones)
                changes.append(Change(Ramp, key, None))
        return changes

    def _advance(self, key: _Key, now: float) -> list[Change]:
        _, seconds = key
        if key not in self._watches:
            self._watches[key] = _Watch(self._cells, key, self._review)
        watch = self._watches[key]
        zones = sorted(watch.zones.value)
        if watch.ramp and watch.ramp.replaced_by(zones):
            watch.back_at = dict.fromkeys(zones, -inf)
        watch.back_at = {zone: watch.back_at.get(zone, now) for zone in zones}
        progress = {
            zone: floor(min(1, (now - back_at) / seconds) * _STEPS) / _STEPS
            for zone, back_at in watch.back_at.items()
        }
        if any(done < 1 for done in progress.values()):
            self._due.add(key)
        ramp, before = Ramp(tuple(progress.items())), watch.ramp
        watch.ramp = ramp
        return [Change(Ramp, key, ramp)] if ramp != before else []


def _ready_zones(view: View, backend: BackendName) -> frozenset[str]:
    return frozenset(e.location.zone for e in view.derive(endpoints_of, backend) if e.ready)
