"""The policy in effect for one backend, once precedence is settled."""

from enum import StrEnum

from msgspec import Struct

from xds.model.location import Level


class Mode(StrEnum):
    PREFER_ZONE = "prefer-zone"
    BALANCED = "balanced"
    DISABLED = "disabled"
    # Only a Service's own settings choose these two.
    HINTS = "hints"
    NODE_LOCAL = "node-local"


class AutoDrainMode(StrEnum):
    OBSERVE = "observe"  # says what it would do, and moves nothing
    ENABLED = "enabled"
    DISABLED = "disabled"


class Policy(Struct, frozen=True, cache_hash=True):
    mode: Mode = Mode.PREFER_ZONE
    levels: tuple[Level, ...] = (Level.ZONE, Level.REGION)  # nearest first
    min_endpoints: int = 1
    min_ready_percent: int = 50
    below_ready_percent: int = 0
    overprovisioning_factor: int = 140
    ramp_up: float = 0  # seconds
    tolerance_percent: int = 10
    max_requests_per_endpoint: float = 0  # a second; 0 for no stated capacity
    demand: tuple[tuple[str, float], ...] = ()  # fixed shares by zone name
    # Pairs of another field's name and the object or flag that set it.
    origins: tuple[tuple[str, str], ...] = ()
    auto_drain: AutoDrainMode = AutoDrainMode.ENABLED
    drain_error_percent: int = 10  # points above the other zones
    drain_latency_factor: float = 2
    yields_to_hints: bool = False  # nobody has chosen how near its endpoints should be
    hashed: bool = False  # each client keeps to one endpoint, by a hash

    def origin(self, field: str) -> str:
        for name, origin in self.origins:
            if name == field:
                return origin
        return "the default"
