"""What every form of a plan says in the same words."""

from collections import defaultdict

from xds.plan.model import Action, Plan, ServiceCase

ACTIONS = {
    Action.TRAFFIC_DISTRIBUTION: "Set trafficDistribution, which is free",
    Action.MOVE_PODS: "Move pods between zones, then set it",
    Action.ADD_PODS: "Add a few pods, then set it",
    Action.BALANCED: "Balanced, through a proxy",
    Action.NOTHING: "Leave as it is",
}


def money(amount: float | None) -> str:
    return "" if amount is None else f"{amount:,.2f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def services(count: int) -> str:
    return f"{count} Service{'s' * (count != 1)}"


def pods(case: ServiceCase, zones: list[str]) -> str:
    return "/".join(str(case.pods.get(zone, 0)) for zone in zones)


def zones_of(plan: Plan) -> list[str]:
    return sorted({zone for case in candidates(plan) for zone in case.pods})


def candidates(plan: Plan) -> list[ServiceCase]:
    return [case for case in plan.services if not case.set_aside]


def by_action(plan: Plan) -> list[tuple[Action, int, float | None]]:
    """How many Services get each advice, and what they save together."""
    found = []
    for action in ACTIONS:
        if cases := [case for case in candidates(plan) if case.action is action]:
            saving = None if plan.total.saving is None else sum(c.saving or 0 for c in cases)
            found.append((action, len(cases), saving))
    return found


def set_aside(plan: Plan) -> dict[str, list[str]]:
    """The names, by reason."""
    names = defaultdict(list)
    for case in plan.services:
        if case.set_aside:
            names[case.set_aside].append(case.name)
    return dict(sorted(names.items(), key=lambda item: (-len(item[1]), item[0])))


def to_apply(cases: list[ServiceCase]) -> list[str]:
    """Commands come before manifests, so that either can be copied as one piece."""
    steps = (case.apply for case in cases if case.apply)
    return sorted(steps, key=lambda step: step.startswith("---"))


def cost_set_aside(plan: Plan) -> float:
    """The part of today's cost that stays, whatever is done."""
    return sum(case.cost_today or 0 for case in plan.services if case.set_aside)
