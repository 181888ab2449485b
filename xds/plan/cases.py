"""The business case: what each Service costs today, what to do about it, and the sum."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

import yaml
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.core import Service
from xds.model.backend import Backend, Pool
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.plan.forecasts import after_loss
from xds.plan.kube_proxy import bypassed
from xds.plan.model import Action, Scenario, ServiceCase, Total
from xds.plan.policies import policy_for, rival_of
from xds.plan.remedies import Recommendation, Remedy
from xds.plan.volumes import Volume
from xds.translate.policies.locality import TOPOLOGY_ANNOTATIONS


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
    volume: Volume | None,
    advised: Recommendation | None,
) -> ServiceCase:
    """The cost of a Service today and after the advice. `backend` is its largest port."""
    backend = backend and after_loss(Pool(backend), scenario.fail_zone).primary
    pods = Counter(e.location.zone for e in (backend.endpoints if backend else ()) if e.ready)
    case = ServiceCase(
        name=service.path,
        pods=dict(sorted(pods.items())),
        gb_per_month=round(volume.gb, 3) if volume else None,
        traffic_source=(volume and volume.source) or None,
    )
    if (reason := unpriced(view, service, backend)) or backend is None or advised is None:
        return replace(case, set_aside=reason)

    now = after = advised.today
    if backend.policy.mode is Mode.NODE_LOCAL:
        case = replace(case, set_aside="internalTrafficPolicy: Local, so nothing crosses")
    elif pods.total() == 1:
        case = replace(case, set_aside="one pod, which can be in only one zone")
    else:
        after = advised.chosen
        case = replace(
            case,
            action=after.action,
            advice=_advice(pods, now, after, advised.unsafe_today),
            apply=_to_apply(view, service, after),
            pods_recommended=after.layout,
        )
    case = replace(
        case,
        cross_zone_today=round(now.cross_zone_share, 3),
        cross_zone_recommended=round(after.cross_zone_share, 3),
        hottest_pod_today=round(now.hottest_pod, 2),
        hottest_pod_recommended=round(after.hottest_pod, 2),
    )
    if volume is None:
        return case
    # Finer than cents, or many small Services would not add up to the total.
    cost, lower = (
        round(each.cross_zone_share * volume.gb * scenario.price_per_gb, 4) for each in (now, after)
    )
    return replace(case, cost_today=cost, cost_recommended=lower, saving=round(cost - lower, 4))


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
    )
    if not priced:
        return total
    cost = round(sum(case.cost_today or 0 for case in known), 2)
    lower = round(sum(case.cost_recommended or 0 for case in known), 2)
    return replace(
        total,
        cost_today=cost,
        cost_recommended=lower,
        saving=round(cost - lower, 2),
        gb_per_month=round(sum(weights), 2),
    )


def _advice(pods: Mapping[str, int], now: Remedy, after: Remedy, hot: bool) -> str:
    if after.layout:
        words = f"{_changes(pods, after.layout)}, then trafficDistribution"
    elif after.action is Action.NOTHING:
        why = "nothing safe gains" if now.cross_zone_share >= 0.005 else "it stays in its zones"
        words = f"nothing: {why}"
    else:
        words = (
            "Balanced, through a proxy"
            if after.action is Action.BALANCED
            else "trafficDistribution"
        )
    return f"{words} (a pod runs at {now.hottest_pod:.1f}x the mean today)" if hot else words


def _changes(pods: Mapping[str, int], layout: Mapping[str, int]) -> str:
    gains, losses = Counter(layout) - Counter(pods), Counter(pods) - Counter(layout)
    moved, added = losses.total(), gains.total() - losses.total()
    steps = (f"{verb} {n} pod{'s' * (n > 1)}" for verb, n in (("move", moved), ("add", added)) if n)
    return f"{' and '.join(steps)} to {' and '.join(sorted(gains))}"


def _to_apply(view: View, service: Ref, remedy: Remedy) -> str | None:
    if remedy.action is Action.NOTHING:
        return None
    if remedy.action is Action.BALANCED:
        if rival := rival_of(view, service):
            there = rival.spec.mode == "Balanced"
            return _comment(f"{rival.ref} {'sets it already' if there else 'needs mode: Balanced'}")
        manifest = policy_for(view, service, Mode.BALANCED)
        flat = yaml.safe_dump(
            manifest, explicit_start=True, sort_keys=False, default_flow_style=None
        )
        return flat.rstrip()

    patch: dict[str, object] = {"spec": {"trafficDistribution": "PreferSameZone"}}
    declared = view.get(Service, service.namespace, service.name)
    annotations = declared.metadata.annotations if declared else {}
    # Either annotation would win over the field.
    if stale := [name for name in TOPOLOGY_ANNOTATIONS if name in annotations]:
        patch["metadata"] = {"annotations": dict.fromkeys(stale)}
    words = ["kubectl", "-n", service.namespace, "patch", f"service/{service.name}", "-p"]
    command = shlex.join([*words, json.dumps(patch, separators=(",", ":"))])
    if remedy.layout is None:
        return command
    # Behind a comment sign, since on today's pods it would overload some.
    wanted = ", ".join(f"{zone} {count}" for zone, count in remedy.layout.items())
    return f"{_comment(f'Once its pods are {wanted}:')}\n{_comment(command)}"


def _comment(words: str) -> str:
    """On one line, whatever a name in it holds."""
    return "# " + " ".join(words.split())
