"""Hostnames as sets: exact, `*.suffix` for one label or more, and `*` for any."""

from collections.abc import Iterator

ANY = "*"


def widening(hostname: str) -> Iterator[str]:
    """The hostname, then each wildcard that covers it, narrowest first."""
    yield hostname
    labels = hostname.removeprefix("*.").split(".")
    for start in range(1, len(labels)):
        yield ".".join((ANY, *labels[start:]))
    if hostname != ANY:
        yield ANY


def covers(wider: str, hostname: str) -> bool:
    return wider == hostname or (wider.startswith(ANY) and hostname.endswith(wider[1:]))


def intersection(one: str, other: str) -> str | None:
    if covers(one, other):
        return other
    return one if covers(other, one) else None
