"""The scenes of a sick zone: what is required of each, and how it is measured."""

import time
from collections.abc import Iterator

from msgspec import Struct

from bench.traffic.native import REMEDIES
from bench.traffic.patients import CLIENT_TIMEOUT, Ailment
from bench.traffic.ward import METHODS, OBSERVE, OURS, Scene, Shares, Ward

_HALF_FAIL = Ailment(failing=0.5)
SCENES = {
    "errors": Scene("One zone answers 503 to half", _HALF_FAIL),
    "slow": Scene("One zone is ten times slower", Ailment(slower=10)),
    "hang": Scene("One zone hangs", Ailment(hangs=True)),
    "weak": Scene("One zone is half as strong", Ailment(strength=0.5), workers=2),
    "replicas": Scene("503 to half, with two replicas", _HALF_FAIL, replicas=2),
    "streams": Scene("Long streams fill one zone", workers=8, streams=16),
    "all": Scene("Every zone answers 503 to half", _HALF_FAIL, zones=3),
    "clients": Scene("One zone's clients send bad requests", faulty_clients=True),
    "two": Scene("Two zones answer 503 to half", _HALF_FAIL, zones=2),
    "full": Scene("503 to half, and no room elsewhere", _HALF_FAIL, workers=2, rate=68),
}
# The most that may fail or be slow, and the most that may cross zones.
_REQUIRED = {
    "errors": (0.03, 1),
    "slow": (0.08, 1),
    "hang": (0.06, 1),
    "weak": (0.1, 0.25),
    "replicas": (0.03, 1),
    "streams": (0.03, 1),
    "all": (1, 0.005),
    "clients": (1, 0.03),
}
_BROKEN = ("errors", "slow", "hang", "replicas")  # in which traffic must leave and come home
_LEAVE, _HOME = 10, 15  # seconds
_WARM, _COUNT = 4, 25
TIE = 0.03  # runs differ by about this much


class SickRow(Struct):
    shares: dict[str, Shares]  # by method
    left: float | None = None  # seconds until three quarters of the zone's traffic had gone
    home: float | None = None  # and after it healed, until none crossed zones

    def losses(self) -> Iterator[str]:
        """The peers that do better on failed and slow, or as well and with less across zones."""
        ours = self.shares[OURS]
        for peer in REMEDIES:
            theirs = self.shares[peer]
            lead = _bad(theirs) - _bad(ours)
            if lead < -TIE or (lead <= TIE and theirs.cross_zone < ours.cross_zone - TIE):
                yield METHODS[peer]

    def misses(self, scene: str) -> Iterator[str]:
        ours, (bad, crossing) = self.shares[OURS], _REQUIRED.get(scene, (1, 1))
        if _bad(ours) > min(bad, _bad(self.shares[OBSERVE]) + 2 * TIE):
            yield f"{_bad(ours):.1%} failed or slow"
        if ours.cross_zone > crossing:
            yield f"{ours.cross_zone:.1%} cross-zone"
        if self.shares[OBSERVE].cross_zone:
            yield "Observe moved traffic"
        if scene in _BROKEN and not (self.left is not None and self.left <= _LEAVE):
            yield f"traffic did not leave within {_LEAVE} s"
        if scene in _BROKEN and not (self.home is not None and self.home <= _HOME):
            yield f"traffic was not home within {_HOME} s"


def _bad(shares: Shares) -> float:
    return shares.failed + shares.slow


def sick_row(name: str) -> SickRow:
    with Ward(SCENES[name]) as ward:
        time.sleep(_WARM)
        onset = ward.set_sick(True)
        start, end = onset + _LEAVE, onset + _LEAVE + _COUNT
        time.sleep(end + CLIENT_TIMEOUT - onset)
        row = SickRow({method: ward.shares(method, start, end) for method in METHODS})
        if name in _BROKEN:
            moments = (step / 2 for step in range(2 * _COUNT))
            row.left = next(
                (t for t in moments if ward.kept(OURS, onset + t, onset + t + 2) < 0.25), None
            )
            row.home = _time_home(ward)
        return row


def _time_home(ward: Ward) -> float | None:
    healed = ward.set_sick(False)
    while (now := time.monotonic()) < healed + 2 * _HOME:
        if not ward.shares(OURS, now - 1.5, now - 0.5).cross_zone:
            return round(now - 1.5 - healed, 1)
        time.sleep(0.2)
    return None
