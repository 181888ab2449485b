"""The business case, a forecast for each backend, and what both take for granted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from xds.explain.subjects import Subject, Unknown, gateway_called, service_ports, subjects
from xds.graph.view import View
from xds.kube.policy import LocalityPolicy
from xds.kube.route import ROUTE_TYPES
from xds.model.backend import Backend, Pool
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.plan.cases import ranked, service_case, total_of, unpriced
from xds.plan.forecasts import after_loss, backend_plan, demand_in
from xds.plan.kube_proxy import belongs_to_kubernetes, same_zone_value
from xds.plan.model import Action, Advice, BackendPlan, Plan, Scenario, Total
from xds.plan.policies import TARGET_GROUPS, policy_for, rival_of
from xds.plan.remedies import Recommendation, Terms, recommend
from xds.plan.volumes import Volume, Volumes, shared_out, volumes
from xds.translate.backends.demand import zones_with_nodes
from xds.translate.backends.pools import pool_of
from xds.translate.backends.services import service_refs
from xds.translate.backends.topology import (
    demand_for_unknown_zones,
    endpoint_zones,
    topology_warnings,
)
from xds.translate.gateway.gateways import our_gateways
from xds.translate.policies.locality import MODES

# Each Service with the port that has the most ready pods, or None if it has no TCP port.
_Services = Mapping[Ref, Backend | None]


def plan(view: View, scenario: Scenario) -> Plan:
    """Works out the plan for a scenario. Raises Unknown and UsageError."""
    known = sorted({p.zone for p in view.derive(zones_with_nodes)} | view.derive(endpoint_zones))
    for zone in filter(None, [scenario.fail_zone, *dict(scenario.demand)]):
        # With no Nodes, the input cannot show a zone that has only proxies.
        if zone not in known and (view.derive(zones_with_nodes) or zone == scenario.fail_zone):
            raise Unknown("zone", zone, known)
    found = _subjects(view, scenario)
    services = _services(view, found, everything=not scenario.backend)
    traffic = _traffic(view, scenario, services)
    advised = {
        ref: _recommended(view, port, scenario, traffic.of.get(ref))
        for ref, port in _largest_ports(view, found).items()
        if ref in traffic.of or not scenario.records
    }
    cases = ranked(
        [
            service_case(view, ref, port, scenario, traffic, advised.get(ref))
            for ref, port in services.items()
        ]
    )
    parts = _by_backend(found, traffic.of if scenario.records else {})
    backends = []
    for subject, part in zip(found, parts, strict=True):
        ref = subject.upstream.primary.ref
        advice = advised.get(ref)
        mode, reason = (advice.mode, advice.reason) if advice else (None, traffic.why_unknown(ref))
        backends.append(backend_plan(view, subject, scenario, part, mode, reason))
    total = total_of(cases, priced=bool(scenario.records) or scenario.gb_per_month is not None)
    return Plan(
        backends=tuple(backends),
        advice=tuple(_advice(view, found, backends)),
        assumptions=(*_assumptions(scenario, traffic, total), *_left_out(view, found)),
        warnings=(
            *topology_warnings(view),
            *map(str, demand_for_unknown_zones(view)),
            *traffic.warnings,
        ),
        total=total,
        services=cases,
        no_data=tuple(sorted(case.name for case in cases if case.action is Action.UNKNOWN)),
        currency=scenario.currency,
        peak=scenario.peak,
    )


def _subjects(view: View, scenario: Scenario) -> list[Subject]:
    """The upstreams to plan for: Service ports, unless the name is only a route's."""
    gateway = gateway_called(view, scenario.gateway) if scenario.gateway else None
    if not scenario.backend:
        return service_ports(view, gateway)
    found = subjects(view, scenario.backend, gateway, (gateway,) if gateway else our_gateways(view))
    return [subject for subject in found if subject.upstream.owner is None] or found


def _services(view: View, found: list[Subject], everything: bool) -> _Services:
    services: dict[Ref, Backend | None] = dict.fromkeys(service_refs(view) if everything else ())
    ports = _largest_ports(view, found)
    return services | {ref: port for ref, port in ports.items() if ref.kind == "Service"}


def _largest_ports(view: View, found: list[Subject]) -> dict[Ref, Backend]:
    """The port with the most ready pods stands for its Service."""
    ports: dict[Ref, Backend] = {}
    for subject in found:
        port = view.derive(pool_of, subject.upstream, subject.gateway).primary
        ports[port.name.ref] = max(port, ports.get(port.name.ref, port), key=_ready)
    return ports


def _recommended(
    view: View, port: Backend, scenario: Scenario, volume: Volume | None
) -> Recommendation:
    left = after_loss(Pool(port), scenario.fail_zone).primary
    if_all_crossed = volume.gb * scenario.price_per_gb if volume else 0
    pod_cost = (scenario.price_per_pod or 0) / if_all_crossed if if_all_crossed else 0
    # What was counted with all zones up says nothing of a failure.
    measured = volume.cross_zone_share if volume and not scenario.fail_zone else None
    terms = Terms(scenario.peak, pod_cost, measured)
    return recommend(view, left, demand_in(view, port, scenario, volume), terms)


def _ready(backend: Backend) -> int:
    return sum(e.ready for e in backend.endpoints)


def _traffic(view: View, scenario: Scenario, shown: _Services) -> Volumes:
    """A single volume is counted once, and not once for each Service or port."""
    # Records are of the whole cluster, whichever Service is asked about.
    services = shown
    if scenario.records and scenario.backend:
        services = _services(view, service_ports(view, None), everything=True)
    pods = {ref: _ready(p) for ref, p in services.items() if p and not unpriced(view, ref, p)}
    if scenario.records:
        return volumes(view, scenario.records, services.keys(), pods)
    if scenario.gb_per_month is None:
        return Volumes({})
    parts = shared_out(scenario.gb_per_month, pods)
    return Volumes({ref: Volume((("", gb),)) for ref, gb in parts.items()})


def _by_backend(found: list[Subject], traffic: Mapping[Ref, Volume]) -> Iterator[Volume | None]:
    """Each upstream's volume. The ports of a Service have equal parts of its traffic."""
    counts = Counter(subject.upstream.primary.ref for subject in found)
    for subject in found:
        ref = subject.upstream.primary.ref
        whole = traffic.get(ref)
        yield whole and Volume(tuple((zone, gb / counts[ref]) for zone, gb in whole.by_zone))


def _advice(view: View, found: list[Subject], backends: list[BackendPlan]) -> Iterator[Advice]:
    """The policy that gives each Service or route its recommended mode."""
    by_target: dict[Ref, list[BackendPlan]] = defaultdict(list)
    for subject, backend in zip(found, backends, strict=True):
        target = subject.upstream.owner or subject.upstream.primary.ref
        if belongs_to_kubernetes(target):
            continue
        if target.kind in TARGET_GROUPS and backend.recommended in MODES.values():
            by_target[target].append(backend)
    for target, plans in by_target.items():
        # One policy covers all primaries of a route, and Balanced does no harm to any of them.
        modes = [plan.recommended for plan in plans if plan.recommended]
        mode = Mode.BALANCED if Mode.BALANCED in modes else modes[0]
        needed, rival = any(plan.mode is not mode for plan in plans), rival_of(view, target)
        manifest = None if rival else policy_for(view, target, mode)
        yield Advice(str(target), mode, needed, manifest, str(rival.ref) if rival else None)


def _assumptions(scenario: Scenario, traffic: Volumes, total: Total) -> Iterator[str]:
    yield "Today is what kube-proxy does with each Service as it stands."
    sources = {volume.source for volume in traffic.of.values()}
    used = [each for each in scenario.records if each.source in sources]
    price = f"A GB that crosses zones costs {scenario.price_per_gb:g} {scenario.currency}."
    if scenario.records:
        yield f"Traffic is from {'; '.join(e.source for e in used or scenario.records)}. {price}"
        yield from (each.caveat for each in used if each.caveat)
    elif scenario.gb_per_month is not None:
        volume = f"{scenario.gb_per_month:,.10g} GB a month, both directions together"
        shared = ", shared among the Services by their ready pods" if len(traffic.of) > 1 else ""
        yield f"Traffic is {volume}{shared}. {price}"

    if scenario.demand:
        yield "Each backend gets the request rates of --demand."
    elif not scenario.records:
        yield (
            "Demand is equal among the zones that have Nodes, unless a policy fixes it."
            " --traffic, --prometheus or --demand gives the real one."
        )
    elif any(not zone for volume in traffic.of.values() for zone, _ in volume.by_zone):
        yield "Traffic from no known zone is spread like the Service's other traffic, or equally."
    yield (
        f"At the peak, any one zone sends {scenario.peak:g} times its requests (--peak)."
        " Loads are multiples of today's mean."
    )
    if scenario.price_per_pod is not None:
        pods = f"An added pod costs {scenario.price_per_pod:g} {scenario.currency} a month."
    else:
        added = f"Nor are added pods ({total.pods_added}); see --price-per-pod."
        pods = added if total.pods_added else ""
    yield f"Requests cost the same and meet equal pods. Proxies are not priced. {pods}".rstrip()
    if scenario.fail_zone:
        yield (
            f"{scenario.fail_zone} loses its pods and its proxies, and its clients"
            " go to the other zones in proportion. No pod is added."
        )


def _left_out(view: View, found: list[Subject]) -> Iterator[str]:
    """What the cluster lacks, and the policies that a Service port by itself does not show."""
    if view.derive(same_zone_value) is None:
        yield "trafficDistribution is not advised: it needs Kubernetes 1.31."
    kinds = {t.kind for policy in view.all(LocalityPolicy) for t in policy.spec.target_refs}
    ports = [subject for subject in found if subject.upstream.owner is None]
    if ports and not kinds.isdisjoint(ROUTE_TYPES):
        yield "Policies on routes are left out. To apply one, name its route, as httproute/NS/NAME."
    if "Gateway" in kinds and any(subject.gateway is None for subject in ports):
        yield "Policies on Gateways are left out. --gateway applies one."
