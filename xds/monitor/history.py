"""The timeline of the last day and the chart of the last hour. No I/O but the log.

The replica that started first writes them, and the others copy them. So all show the same, and
they outlast any one replica. Times are seconds since the epoch.
"""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from xds.model.drain import timestamp
from xds.model.history import LOST, Chronicle, Episode, Point
from xds.monitor.issues import Health

log = logging.getLogger(__name__)

DAY, HOUR, STEP = 86400, 3600, 15
_MOST_EPISODES = 2000
_QUIET = 10  # seconds without a trouble that end its episode, so that a flicker is one episode
_WRITER_SILENT = 20  # seconds; peers that are idle ask each other every 5
# The other states are logged where they are decided.
_LOGGED = {LOST, *(kind.label for kind in (Health.FAILING, Health.SLOW, Health.POD_FAILS))}

_Id = tuple[str, str, float]


class History:
    def __init__(self, started: float) -> None:
        self.points: list[Point] = []
        self._episodes: dict[_Id, Episode] = {}
        self._open: dict[tuple[str, str], Episode] = {}
        self._seen_at: dict[tuple[str, str], float] = {}
        self._started, self._as_of = started, started
        self._writer, self._writer_started, self._writer_at = "", started, 0.0

    def episodes(self) -> list[Episode]:
        """Those that last, and then the latest first."""
        return sorted(self._episodes.values(), key=lambda e: (e.ended is not None, -e.began))

    def lasting(self, state: str) -> list[Episode]:
        return [each for each in self._open.values() if each.state == state]

    def writes(self, now: float) -> bool:
        if self._writer and now > self._writer_at + _WRITER_SILENT:
            self.gone(self._writer)
        return not self._writer

    def note(self, troubles: Iterable[Episode], now: float) -> None:
        """Takes all that is wrong now, one for each state and subject."""
        self._as_of = now = max(now, self._as_of + 1e-3)
        for trouble in troubles:
            key = trouble.state, trouble.subject
            known, self._seen_at[key] = self._open.get(key), now
            if known is None:
                if len(self._open) < _MOST_EPISODES:
                    self._keep(replace(trouble, began=now, changed=now))
            elif not set(trouble.zones) <= set(known.zones):
                zones = tuple(sorted({*known.zones, *trouble.zones}))
                self._keep(replace(known, zones=zones, reason=trouble.reason, changed=now))
        for key, episode in list(self._open.items()):
            seen_at = self._seen_at.setdefault(key, now)
            if seen_at < now - (0 if episode.state == LOST else _QUIET):
                self._keep(replace(episode, ended=seen_at, changed=now))
        self._seen_at = {key: self._seen_at.get(key, now) for key in self._open}
        self._trim(now)

    def count(self, sums: Point, now: float) -> None:
        at = now - now % STEP
        if not self.points or self.points[-1].at < at:
            self.points.append(Point(at))
        point = self.points[-1]
        for field in Point.__struct_fields__[1:]:
            setattr(point, field, getattr(point, field) + getattr(sums, field))

    # Between replicas.

    def copied_until(self, replica: str) -> float:
        return self._as_of if replica == self._writer else 0

    def tell(self, since: float) -> Chronicle:
        if self._writer:
            return Chronicle(self._started)
        episodes = [each for each in self._episodes.values() if each.changed > since]
        points = [each for each in self.points if each.at > since - 2 * STEP]
        return Chronicle(self._started, self._as_of, not since, episodes, points)

    def hear(self, replica: str, told: Chronicle, now: float) -> None:
        if replica == self._writer and not told.as_of:
            self.gone(replica)
        takes_over = told.whole and told.started < self._writer_started
        if not (takes_over or replica == self._writer):
            return
        self._writer, self._writer_started, self._writer_at = replica, told.started, now
        self._as_of = told.as_of
        if told.whole:
            self._episodes, self._open, self.points = {}, {}, []
        for episode in told.episodes:
            self._keep(episode, quietly=told.whole and episode.ended is not None)
        if told.points:
            self.points = [p for p in self.points if p.at < told.points[0].at] + told.points
        self._trim(told.as_of)

    def gone(self, replica: str) -> None:
        if replica == self._writer:
            self._writer, self._writer_started, self._seen_at = "", self._started, {}

    def _keep(self, episode: Episode, quietly: bool = False) -> None:
        key = episode.state, episode.subject
        was = self._episodes.get((*key, episode.began))
        self._episodes[*key, episode.began] = episode
        if episode.ended is None:
            self._open[key] = episode
        elif was:
            self._open.pop(key, None)
        if episode.state in _LOGGED and not quietly and (not was or was.ended != episode.ended):
            _log(episode)

    def _trim(self, now: float) -> None:
        self.points = [each for each in self.points if each.at > now - HOUR]
        ended = [(e.ended, key) for key, e in self._episodes.items() if e.ended is not None]
        surplus = len(self._episodes) - _MOST_EPISODES
        for number, (at, key) in enumerate(sorted(ended)):
            if number >= surplus and at > now - DAY:
                break
            del self._episodes[key]


def _log(episode: Episode) -> None:
    where = f" in {', '.join(episode.zones)}" if any(episode.zones) else ""
    when = f"since {timestamp(episode.began)}"
    if episode.ended is not None:
        when = f"from {timestamp(episode.began)} to {timestamp(episode.ended)}"
    fields = {
        "event": "incident" if episode.ended is None else "incident_ended",
        "state": episode.state,
        "subject": episode.subject,
        "zones": episode.zones,
        "reason": episode.reason,
    }
    level = logging.WARNING if episode.ended is None else logging.INFO
    words = episode.subject, episode.state, where, when, episode.reason
    log.log(level, "%s: %s%s %s: %s", *words, extra={"fields": fields})
