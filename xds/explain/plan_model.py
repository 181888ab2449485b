"""What each mode would do. The JSON of these values is the output of `plan -o json`."""

from msgspec import Struct

from xds.model.policy import Mode


class Scenario(Struct, frozen=True, kw_only=True):
    backend: str = ""  # empty for every Service port
    gateway: str = ""
    demand: tuple[tuple[str, float], ...] = ()  # requests a second, by zone name
    fail_zone: str = ""
    gb_per_month: float | None = None  # to and from each backend
    price_per_gb: float = 0


class Forecast(Struct, frozen=True, omit_defaults=True):
    cross_zone_share: float
    hottest_pod: float
    unserved_share: float | None = None  # given only if some requests fail
    monthly_cost: float | None = None


class Advice(Struct, frozen=True):
    """The mode to set on an object, and the policy that sets it."""

    target: str
    mode: Mode
    needed: bool  # it is not the mode in effect already
    policy: dict[str, object] | None  # a manifest
    edit: str | None  # or else the policy that sets the mode now, and would win over a new one


class BackendPlan(Struct, frozen=True):
    name: str
    pods: dict[str, int]  # ready, by zone
    demand: dict[str, float]  # shares, by zone
    mode: Mode  # in effect now
    modes: dict[Mode, Forecast]
    recommended: Mode
    reason: str
    notes: tuple[str, ...]


class Plan(Struct, frozen=True):
    backends: tuple[BackendPlan, ...]
    advice: tuple[Advice, ...]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
