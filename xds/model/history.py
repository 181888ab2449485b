"""What has happened lately, as one replica writes it down and the others copy it."""

from msgspec import Struct

LOST = "lost"  # the state of an episode in which a zone has no proxy left


class Episode(Struct):
    """A trouble from its beginning to its end. Times are seconds since the epoch."""

    state: str  # as the page writes it
    subject: str  # a backend, a route, a drain's zone, or the proxies of a Gateway
    zones: tuple[str, ...]
    reason: str
    began: float = 0
    ended: float | None = None
    changed: float = 0


class Point(Struct, array_like=True):
    """Sums over all logged requests, from `at` until the next point."""

    at: float
    requests: float = 0
    failures: float = 0
    timed: float = 0
    milliseconds: float = 0
    local: float = 0
    crossing: float = 0


class Presence(Struct, frozen=True, array_like=True):
    """The Envoys of one Gateway and zone that are connected to a replica."""

    gateway: str
    zone: str
    count: int
    ids: tuple[str, ...]  # the first few


class Chronicle(Struct, frozen=True):
    """What a replica tells another of the history."""

    started: float = 0  # the replica that started first writes the history
    as_of: float = 0  # 0 if it does not write it
    whole: bool = False  # otherwise only what has changed since the asker's copy
    episodes: list[Episode] = []
    points: list[Point] = []
