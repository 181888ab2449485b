"""What every form of a plan says in the same words."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from xds.plan.model import Action, Plan, Remedy, ServiceCase, SickZone

ACTIONS = {
    Action.TRAFFIC_DISTRIBUTION: "Set trafficDistribution (free)",
    Action.MOVE_PODS: "Move pods, then set it",
    Action.ADD_PODS: "Add a few pods, then set it",
    Action.BALANCED: "Balanced, through a proxy",
    Action.NOTHING: "Leave as it is",
}
# For a reader who does not run Kubernetes: a name, and what it involves.
PLAIN_ACTIONS = {
    Action.TRAFFIC_DISTRIBUTION: (
        "Keep requests in their zone",
        "One Kubernetes setting, trafficDistribution. It is free, and nothing is installed.",
    ),
    Action.MOVE_PODS: (
        "Move pods, then keep requests in their zone",
        "The same setting, once the pods run where the requests come from.",
    ),
    Action.ADD_PODS: (
        "Add pods, then keep requests in their zone",
        "The same, with a few more pods so that each zone can carry its own requests.",
    ),
    Action.BALANCED: (
        "Route through zonewise",
        "A proxy keeps in each zone what its pods can carry, and follows demand as it moves.",
    ),
    Action.NOTHING: ("Leave as it is", "Nothing that is safe would save more."),
}
_SICK_ZONE = {
    SickZone.STAYS: "until it is mended",
    SickZone.DRAINED_BY_COMMAND: "until zonewise drain",
    SickZone.DRAINED_AUTOMATICALLY: "until it drains by itself",
}


class Group(NamedTuple):
    """The Services that get one advice."""

    action: Action
    services: int
    saving: float | None
    worst_at_peak: str
    worst_after_zone_loss: str
    worst_sick_zone: str


def money(amount: float | None) -> str:
    return "" if amount is None else f"{amount:,.2f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def load(multiple: float | None) -> str:
    """Of the busiest pod. None stands for a loss that leaves no pod."""
    return "no pod left" if multiple is None else f"{multiple:.1f}x"


def sick_zone(remedy: Remedy) -> str:
    return f"{remedy.sick_zone_share:.0%} {_SICK_ZONE[remedy.sick_zone]}"


def chosen(case: ServiceCase) -> Remedy:
    advised = (case.action, case.pods_recommended)
    return next(each for each in case.remedies if (each.action, each.pods) == advised)


def layout(pods: Mapping[str, int], zones: list[str]) -> str:
    return "/".join(str(pods.get(zone, 0)) for zone in zones)


def services(count: int) -> str:
    return f"{count} Service{'s' * (count != 1)}"


def zones_of(plan: Plan) -> list[str]:
    return sorted(
        {
            zone
            for case in candidates(plan)
            for each in case.remedies
            for zone in each.pods or case.pods
        }
    )


def candidates(plan: Plan) -> list[ServiceCase]:
    return [case for case in plan.services if case.remedies]


def without_data(plan: Plan) -> dict[str, list[str]]:
    """The names of the Services that get no advice, by reason. Gaps in a file come first."""
    names = defaultdict(list)
    for case in plan.services:
        if case.action is Action.UNKNOWN:
            names[case.advice.removeprefix("no advice: ")].append(case.name)
    return dict(sorted(names.items(), key=lambda item: len(item[1])))


def by_action(plan: Plan) -> list[Group]:
    """What the Services with each advice save together, and how the worst of them fares."""
    found = []
    for action in ACTIONS:
        if cases := [case for case in candidates(plan) if case.action is action]:
            saving = None if plan.total.saving is None else sum(c.saving or 0 for c in cases)
            remedies = [chosen(case) for case in cases]
            at_peak = max(each.hottest_pod_at_peak for each in remedies)
            losses = [each.hottest_pod_after_zone_loss for each in remedies]
            after_loss = None if None in losses else max(filter(None, losses))
            sickest = sick_zone(max(remedies, key=lambda each: each.sick_zone_share))
            found.append(
                Group(action, len(cases), saving, load(at_peak), load(after_loss), sickest)
            )
    return found


def set_aside(plan: Plan) -> dict[str, list[str]]:
    """The names, by reason."""
    names = defaultdict(list)
    for case in plan.services:
        if case.set_aside:
            names[case.set_aside].append(case.name)
    return dict(sorted(names.items(), key=lambda item: (-len(item[1]), item[0])))


def to_apply(cases: list[ServiceCase], with_pods: bool) -> list[str]:
    """Commands come before manifests, so that either can be copied as one piece."""
    steps = filter(
        None, (x for case in cases for x in (case.place_pods if with_pods else None, case.apply))
    )
    return sorted(steps, key=lambda step: step.startswith("---"))


def cost_set_aside(plan: Plan) -> float:
    """The part of today's cost that stays, whatever is done."""
    return sum(case.cost_today or 0 for case in plan.services if case.set_aside)
