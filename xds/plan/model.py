"""What each mode would do. The JSON of these values is the output of `plan -o json`."""

from enum import StrEnum

from msgspec import Struct

from xds.model.policy import Mode
from xds.model.usage import Records

PRICE_PER_GB = 0.02  # where none is given: 0.01 out of one zone, and 0.01 into the other


class Scenario(Struct, frozen=True, kw_only=True):
    backend: str = ""  # empty for every Service port
    gateway: str = ""
    demand: tuple[tuple[str, float], ...] = ()  # requests a second, by zone name
    fail_zone: str = ""
    gb_per_month: float | None = None  # both directions together
    price_per_gb: float = 0
    records: tuple[Records, ...] = ()  # each Service's own traffic, in place of `gb_per_month`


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


class Action(StrEnum):
    """The cheapest first."""

    NOTHING = "nothing"
    TRAFFIC_DISTRIBUTION = "traffic-distribution"
    MOVE_PODS = "move-pods"
    ADD_PODS = "add-pods"
    BALANCED = "balanced"


class ServiceCase(Struct, frozen=True, kw_only=True):
    """One Service under kube-proxy today, and after the advice. A figure is None if unknown."""

    name: str
    pods: dict[str, int]  # ready, by zone
    action: Action = Action.NOTHING
    advice: str = "nothing"
    set_aside: str | None = None  # why it cannot gain
    apply: str | None = None  # a command, or a manifest
    pods_recommended: dict[str, int] | None = None
    gb_per_month: float | None = None
    traffic_source: str | None = None
    cross_zone_today: float | None = None
    cross_zone_recommended: float | None = None
    hottest_pod_today: float | None = None
    hottest_pod_recommended: float | None = None
    cost_today: float | None = None
    cost_recommended: float | None = None
    saving: float | None = None


class Total(Struct, frozen=True):
    """Costs are for a month, and None if no volume is given."""

    cost_today: float | None = None
    cost_recommended: float | None = None
    saving: float | None = None
    gb_per_month: float | None = None
    cross_zone_today: float = 0
    cross_zone_recommended: float = 0


class Plan(Struct, frozen=True):
    backends: tuple[BackendPlan, ...]
    advice: tuple[Advice, ...]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    total: Total = Total()
    services: tuple[ServiceCase, ...] = ()  # the largest saving first
    no_data: tuple[str, ...] = ()  # the Services that the traffic records do not name
