"""How long a round must wait for the process to stay within its share of a core."""

from math import inf

_SHARE = 0.5
_BURST = 2.0  # seconds of CPU that may be spent at full speed
_OVERDRAFT = 0.25  # further seconds that only lost endpoints may spend
_LONGEST_WAIT = 1.0
_QUIET = 2.0  # a change after this long without one is a first change


class Pacer:
    """A bucket of CPU time that fills at half a core."""

    def __init__(self) -> None:
        self._credit = _BURST
        self._last: tuple[float, float] | None = None

    def delays(self, now: float, cpu: float) -> tuple[float, float]:
        """Seconds to wait before an ordinary round, and before one that removes endpoints."""
        last, self._last = self._last, (now, cpu)
        elapsed, used = (now - last[0], cpu - last[1]) if last else (inf, 0.0)
        # Neither our own wait nor the round that followed it was a time without changes.
        if elapsed - used - _wait(-self._credit) > _QUIET:
            self._credit = _BURST
        else:
            self._credit += _SHARE * elapsed - used
            self._credit = max(-_OVERDRAFT - _SHARE * _LONGEST_WAIT, min(_BURST, self._credit))
        return _wait(-self._credit), _wait(-self._credit - _OVERDRAFT)


def _wait(debt: float) -> float:
    return min(max(debt, 0.0) / _SHARE, _LONGEST_WAIT)
