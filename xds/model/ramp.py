"""How far a backend's zones have come back."""

from collections.abc import Collection

from msgspec import Struct

DEFAULT_RAMP_UP = 10.0  # seconds


class Measured(Struct, frozen=True):
    """An input, with the key `(BackendName,)`: proxies report traffic that can go to it."""

    since: float = 0  # seconds since the epoch


class Ramp(Struct, frozen=True):
    """An input, with the key `(BackendName, seconds of rampUp)`. Without one nothing ramps.

    It lists the zones that have ready endpoints, each with its progress from 0 to 1. So a zone
    that is not yet listed starts at 0 in the very update that brings it back.
    """

    progress: tuple[tuple[str, float], ...]

    def replaced_by(self, zones: Collection[str]) -> bool:
        """Whether these zones take over from all that served, as when a rollout moves a lone pod.

        They then do not ramp, since nothing but a backup could serve meanwhile.
        """
        back = {zone for zone, done in self.progress if done == 1}
        return bool(back and zones) and back.isdisjoint(zones)
