"""A forecast for each backend, the policies that it suggests, and what it takes for granted."""

from collections import defaultdict
from collections.abc import Iterator

from xds.explain.forecasts import backend_plan
from xds.explain.plan_model import Advice, BackendPlan, Plan, Scenario
from xds.explain.subjects import Subject, Unknown, gateway_called, service_ports, subjects
from xds.graph.view import View
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.policy import LocalityPolicy
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.translate.demand import zones_with_nodes
from xds.translate.gateway.gateways import our_gateways
from xds.translate.policy import MODES, policies_on
from xds.translate.topology import demand_for_unknown_zones, endpoint_zones, topology_warnings

_TARGET_GROUPS = {"Service": "", "HTTPRoute": GATEWAY_GROUP, "GRPCRoute": GATEWAY_GROUP}


def plan(view: View, scenario: Scenario) -> Plan:
    """Raises Unknown."""
    known = sorted({p.zone for p in view.derive(zones_with_nodes)} | view.derive(endpoint_zones))
    for zone in filter(None, [scenario.fail_zone, *dict(scenario.demand)]):
        # With no Nodes, the input cannot show a zone that has only proxies.
        if zone not in known and (view.derive(zones_with_nodes) or zone == scenario.fail_zone):
            raise Unknown("zone", zone, known)
    found = _subjects(view, scenario)
    backends = [view.derive(backend_plan, subject, scenario) for subject in found]
    return Plan(
        backends=tuple(backends),
        advice=tuple(_advice(view, found, backends)),
        assumptions=(*_assumptions(scenario), *_left_out(view, found)),
        warnings=(*topology_warnings(view), *map(str, demand_for_unknown_zones(view))),
    )


def _subjects(view: View, scenario: Scenario) -> list[Subject]:
    """Service ports, unless the name is only a route's."""
    gateway = gateway_called(view, scenario.gateway) if scenario.gateway else None
    if not scenario.backend:
        return service_ports(view, gateway)
    found = subjects(view, scenario.backend, gateway, (gateway,) if gateway else our_gateways(view))
    return [subject for subject in found if subject.upstream.owner is None] or found


def _advice(view: View, found: list[Subject], backends: list[BackendPlan]) -> Iterator[Advice]:
    """A policy covers all ports of a Service, and Balanced does no harm to any of them."""
    by_target: dict[Ref, list[BackendPlan]] = defaultdict(list)
    for subject, backend in zip(found, backends, strict=True):
        target = subject.upstream.owner or subject.upstream.primary.ref
        if target.kind in _TARGET_GROUPS and backend.recommended in MODES.values():
            by_target[target].append(backend)
    for target, plans in by_target.items():
        modes = [plan.recommended for plan in plans]
        mode = Mode.BALANCED if Mode.BALANCED in modes else modes[0]
        rival = next((str(p.ref) for p in policies_on(view, target) if p.spec.mode), None)
        manifest = None if rival else _manifest(view, target, mode)
        yield Advice(
            str(target), mode, any(plan.mode is not mode for plan in plans), manifest, rival
        )


def _manifest(view: View, target: Ref, mode: Mode) -> dict[str, object]:
    """Named so that applying it replaces no policy."""
    name = target.name if target.kind == "Service" else f"{target.name}-{target.kind.lower()}"
    while view.get(LocalityPolicy, target.namespace, name):
        name += "-mode"
    reference = {"group": _TARGET_GROUPS[target.kind], "kind": target.kind, "name": target.name}
    spelling = next(word for word, meaning in MODES.items() if meaning is mode)
    return {
        "apiVersion": LocalityPolicy.KIND.api_version,
        "kind": LocalityPolicy.KIND.name,
        "metadata": {"name": name, "namespace": target.namespace},
        "spec": {"targetRefs": [reference], "mode": spelling},
    }


def _assumptions(scenario: Scenario) -> Iterator[str]:
    if scenario.demand:
        yield "Each backend gets the request rates of --demand."
    else:
        yield (
            "Demand is equal among the zones that have Nodes, unless a policy fixes it."
            " --demand gives the real one."
        )
    yield "All requests to a backend pass through proxies, cost the same, and meet equal pods."
    yield "Each port of a Service is taken by itself."
    if scenario.fail_zone:
        yield (
            f"{scenario.fail_zone} loses its pods and its proxies, and its clients"
            " go to the other zones in proportion. No pod is added."
        )
    if scenario.gb_per_month is not None:
        yield (
            f"Each backend moves {scenario.gb_per_month:,g} GB a month, both directions together,"
            f" and a GB that crosses zones costs {scenario.price_per_gb:g}."
        )


def _left_out(view: View, found: list[Subject]) -> Iterator[str]:
    """Policies that act on the same traffic, and that a Service port by itself does not show."""
    kinds = {t.kind for policy in view.all(LocalityPolicy) for t in policy.spec.target_refs}
    ports = [subject for subject in found if subject.upstream.owner is None]
    if ports and kinds & {"HTTPRoute", "GRPCRoute"}:
        yield "Policies on routes are left out. To apply one, name its route, as httproute/NS/NAME."
    if "Gateway" in kinds and any(subject.gateway is None for subject in ports):
        yield "Policies on Gateways are left out. --gateway applies one."
