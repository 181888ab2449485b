"""What each mode would do. The JSON of these values is the output of `plan -o json`."""

from enum import StrEnum

from msgspec import Struct

from xds.model.policy import Mode
from xds.model.usage import Records

PRICE_PER_GB = 0.02  # where none is given: 0.01 out of one zone, and 0.01 into the other
PEAK = 2.0  # where none is given


class Scenario(Struct, frozen=True, kw_only=True):
    backend: str = ""  # empty for every Service port
    gateway: str = ""
    demand: tuple[tuple[str, float], ...] = ()  # requests a second, by zone name
    fail_zone: str = ""
    gb_per_month: float | None = None  # both directions together
    price_per_gb: float = 0
    price_per_pod: float | None = None  # a month
    currency: str = "USD"
    peak: float = PEAK  # by which the demand of any one zone may be multiplied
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
    recommended: Mode | None  # None if its traffic is not known
    reason: str
    notes: tuple[str, ...]


class Action(StrEnum):
    """The cheapest first."""

    NOTHING = "nothing"
    TRAFFIC_DISTRIBUTION = "traffic-distribution"
    MOVE_PODS = "move-pods"
    ADD_PODS = "add-pods"
    BALANCED = "balanced"
    UNKNOWN = "unknown"  # its traffic is not known, so it gets no advice


class SickZone(StrEnum):
    """What becomes of the requests to a zone whose pods are ready, but fail."""

    STAYS = "stays"
    DRAINED_BY_COMMAND = "drained-by-command"
    DRAINED_AUTOMATICALLY = "drained-automatically"


class Remedy(Struct, frozen=True, kw_only=True):
    """What one action would do. A pod's load is a multiple of the mean load on today's pods."""

    action: Action
    holds: bool  # it overloads no pod today, at the peak or after the loss of a zone
    overload: str | None  # why not
    cross_zone_share: float
    hottest_pod: float
    hottest_pod_at_peak: float
    hottest_pod_after_zone_loss: float | None  # None if one zone has all the pods
    sick_zone_share: float  # the most of one zone's requests that one sick zone would take
    sick_zone: SickZone
    pods: dict[str, int] | None = None  # by zone, where they have to move or be added
    pods_added: int = 0
    spread_evenly: bool = False  # a spread constraint gives a layout that does as well


class ServiceCase(Struct, frozen=True, kw_only=True):
    """One Service under kube-proxy today, and after the advice. A figure is None if unknown."""

    name: str
    pods: dict[str, int]  # ready, by zone
    action: Action = Action.NOTHING
    advice: str = "nothing"
    set_aside: str | None = None  # why it cannot gain
    apply: str | None = None  # a command, or a manifest
    place_pods: str | None = None  # commands that must come before `apply`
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
    pods_added: int = 0
    cost_of_added_pods: float | None = None  # a part of `cost_recommended`
    hottest_pod_at_peak: float | None = None  # these three are after the advice
    hottest_pod_after_zone_loss: float | None = None
    sick_zone_share: float | None = None
    remedies: tuple[Remedy, ...] = ()  # all that were tried, doing nothing first


class Total(Struct, frozen=True):
    """Costs are for a month, and None if no volume is given."""

    cost_today: float | None = None
    cost_recommended: float | None = None
    saving: float | None = None
    gb_per_month: float | None = None
    cross_zone_today: float = 0
    cross_zone_recommended: float = 0
    pods_added: int = 0
    cost_of_added_pods: float | None = None


class Plan(Struct, frozen=True):
    backends: tuple[BackendPlan, ...]
    advice: tuple[Advice, ...]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    total: Total = Total()
    services: tuple[ServiceCase, ...] = ()  # the largest saving first
    no_data: tuple[str, ...] = ()  # the Services whose traffic is not known, or not whole
    currency: str = "USD"
    peak: float = PEAK
