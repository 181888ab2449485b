"""The business case: what each Service costs today, what to do about it, and the sum."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend, Pool
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.plan.commands import to_apply, to_place_pods
from xds.plan.forecasts import after_loss
from xds.plan.kube_proxy import bypassed
from xds.plan.model import Action, Remedy, Scenario, ServiceCase, Total
from xds.plan.remedies import Recommendation
from xds.plan.volumes import Volumes


def unpriced(view: View, service: Ref, backend: Backend | None) -> str:
    """Why nothing can be said of where its traffic goes; empty if something can."""
    if reason := bypassed(view, service):
        return reason
    if backend is None:
        return "no TCP port"
    ready = [e for e in backend.endpoints if e.ready]
    if not ready:
        return "no ready pod"
    return "" if any(e.location.zone for e in ready) else "no endpoint in a known zone"


def service_case(
    view: View,
    service: Ref,
    backend: Backend | None,
    scenario: Scenario,
    traffic: Volumes,
    advised: Recommendation | None,
) -> ServiceCase:
    """The cost of a Service today and after the advice. `backend` is its largest port."""
    backend = backend and after_loss(Pool(backend), scenario.fail_zone).primary
    pods = Counter(e.location.zone for e in (backend.endpoints if backend else ()) if e.ready)
    volume = traffic.of.get(service)
    case = ServiceCase(
        name=service.path,
        pods=dict(sorted(pods.items())),
        gb_per_month=round(volume.gb, 3) if volume else None,
        traffic_source=(volume and volume.source) or None,
    )
    if (reason := unpriced(view, service, backend)) or backend is None:
        return replace(case, set_aside=reason)
    if backend.policy.mode is Mode.NODE_LOCAL:
        case = replace(case, set_aside="internalTrafficPolicy: Local, so nothing crosses")
    elif pods.total() == 1:
        case = replace(case, set_aside="one pod, which can be in only one zone")
    if advised is None:
        unknown = replace(case, action=Action.UNKNOWN, advice=traffic.why_unknown(service))
        return case if case.set_aside else unknown

    now = advised.today
    after = now if case.set_aside else advised.chosen
    if not case.set_aside:
        case = replace(
            case,
            action=after.action,
            advice=_advice(pods, now, after),
            apply=to_apply(view, service, after),
            place_pods=to_place_pods(service, after),
            pods_recommended=after.pods,
            pods_added=after.pods_added,
            remedies=tuple(
                replace(each, cross_zone_share=round(each.cross_zone_share, 3))
                for each in advised.remedies
            ),
        )
    case = replace(
        case,
        cross_zone_today=round(now.cross_zone_share, 3),
        cross_zone_recommended=round(after.cross_zone_share, 3),
        hottest_pod_today=now.hottest_pod,
        hottest_pod_recommended=after.hottest_pod,
        hottest_pod_at_peak=after.hottest_pod_at_peak,
        hottest_pod_after_zone_loss=after.hottest_pod_after_zone_loss,
        sick_zone_share=after.sick_zone_share,
    )
    if volume is None:
        return case
    for_pods = None if scenario.price_per_pod is None else after.pods_added * scenario.price_per_pod
    if_all_crossed = volume.gb * scenario.price_per_gb
    # Finer than cents, or many small Services would not add up to the total.
    cost = round(now.cross_zone_share * if_all_crossed, 4)
    lower = round(after.cross_zone_share * if_all_crossed + (for_pods or 0), 4)
    return replace(
        case,
        cost_today=cost,
        cost_recommended=lower,
        saving=round(cost - lower, 4),
        cost_of_added_pods=for_pods,
    )


def ranked(cases: Sequence[ServiceCase]) -> tuple[ServiceCase, ...]:
    """By saving, or where there is no figure by the traffic that its pods suggest."""

    def rank(case: ServiceCase) -> tuple[bool, bool, float, float, str]:
        gain = (case.cross_zone_today or 0) - (case.cross_zone_recommended or 0)
        guess = gain * sum(case.pods.values())
        return (bool(case.set_aside), case.saving is None, -(case.saving or 0), -guess, case.name)

    return tuple(sorted(cases, key=rank))


def total_of(cases: Sequence[ServiceCase], priced: bool) -> Total:
    """Without volumes, each Service weighs as much as it has pods."""
    known = [case for case in cases if case.cross_zone_today is not None]
    weights = [(case.gb_per_month or 0) if priced else sum(case.pods.values()) for case in known]

    def mean(shares: list[float | None]) -> float:
        weighted = sum((x or 0) * weight for x, weight in zip(shares, weights, strict=True))
        return round(weighted / (sum(weights) or 1), 3)

    total = Total(
        cross_zone_today=mean([case.cross_zone_today for case in known]),
        cross_zone_recommended=mean([case.cross_zone_recommended for case in known]),
        pods_added=sum(case.pods_added for case in known),
    )
    if not priced:
        return total
    cost = round(sum(case.cost_today or 0 for case in known), 2)
    lower = round(sum(case.cost_recommended or 0 for case in known), 2)
    for_pods = [case.cost_of_added_pods for case in known if case.cost_of_added_pods is not None]
    return replace(
        total,
        cost_today=cost,
        cost_recommended=lower,
        saving=round(cost - lower, 2),
        gb_per_month=round(sum(weights), 2),
        cost_of_added_pods=round(sum(for_pods), 2) if for_pods else None,
    )


def _advice(pods: Mapping[str, int], now: Remedy, after: Remedy) -> str:
    if after.pods:
        words = f"{_changes(pods, after.pods)}, then trafficDistribution"
    elif after.action is Action.NOTHING:
        why = "nothing safe gains" if now.cross_zone_share >= 0.005 else "it stays in its zones"
        words = f"nothing: {why}"
    elif after.action is Action.BALANCED:
        words = "Balanced, through a proxy"
    else:
        words = "trafficDistribution"
    return f"{words} (today's setting {now.overload})" if now.overload else words


def _changes(pods: Mapping[str, int], layout: Mapping[str, int]) -> str:
    gains, losses = Counter(layout) - Counter(pods), Counter(pods) - Counter(layout)
    moved, added = losses.total(), gains.total() - losses.total()
    steps = (f"{verb} {n} pod{'s' * (n > 1)}" for verb, n in (("move", moved), ("add", added)) if n)
    return f"{' and '.join(steps)} to {' and '.join(sorted(gains))}"
