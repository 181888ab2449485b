"""Which policy applies to a backend: field by field, the first that says something."""

from collections.abc import Iterator

from msgspec.structs import replace

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.duration import seconds
from xds.kube.policy import LocalityPolicy, LocalityPolicySpec
from xds.model.backend import Backend, BackendName, Endpoint
from xds.model.location import Level
from xds.model.policy import AutoDrainMode, Mode, Policy
from xds.model.ref import Ref
from xds.translate.policies.targets import locality_targets

_POLICIES_BY_TARGET = Index(LocalityPolicy, locality_targets)
MODES = {"PreferZone": Mode.PREFER_ZONE, "Balanced": Mode.BALANCED, "Disabled": Mode.DISABLED}
TOPOLOGY_ANNOTATIONS = (
    "service.kubernetes.io/topology-aware-hints",  # the older one wins, as in kube-proxy
    "service.kubernetes.io/topology-mode",
)

_NEARNESS = ("mode", "levels", "min_endpoints", "min_ready_percent")

# Who speaks, and the fields of Policy that it sets. None says nothing.
Statement = tuple[str, dict[str, object]]


def policies_on(view: View, target: Ref | None) -> list[LocalityPolicy]:
    """The strongest first."""
    found = view.find(_POLICIES_BY_TARGET, target) if target else ()
    return sorted(found, key=lambda policy: policy.seniority) if found else []


def effective_policy(view: View, backend: Ref, route: Ref | None, gateway: Ref | None) -> Policy:
    settings = view.settings
    inherited: list[Statement] = [
        *_attached(view, gateway),
        ("--default-mode", {"mode": settings.default_mode}),
        ("--min-endpoints", {"min_endpoints": settings.min_endpoints}),
        ("--auto-drain", {"auto_drain": settings.auto_drain}),
    ]
    statements = [*_attached(view, route), *_attached(view, backend)]
    service = view.get(Service, backend.namespace, backend.name)
    if service and backend.kind == "Service":
        if service.spec.internal_traffic_policy == "Local":
            origin = f"{backend} (internalTrafficPolicy: Local)"
            statements.insert(0, (origin, {"mode": Mode.NODE_LOCAL}))
        statements.extend(_own_settings(service, _locality_on(inherited)))
    policy = _settle([*statements, *inherited])
    chosen = (
        said.get(f) for _, said in (*statements, *_attached(view, gateway)) for f in _NEARNESS
    )
    guarded = settings.default_mode is Mode.BALANCED or settings.min_endpoints > 1
    if guarded or any(value is not None for value in chosen):
        return policy
    return replace(policy, yields_to_hints=True)


def backend_of(
    view: View,
    name: BackendName,
    endpoints: tuple[Endpoint, ...],
    route: Ref | None = None,
    gateway: Ref | None = None,
    weight: int = 1,
) -> Backend:
    """With its policy, in which its slices' hints have the last word before the defaults."""
    policy = view.derive(effective_policy, name.ref, route, gateway)
    if policy.yields_to_hints and _hints_matter(endpoints, policy.mode):
        origins = (("mode", f"{name.ref} (the hints in its EndpointSlices)"), *policy.origins)
        policy = replace(policy, mode=Mode.HINTS, origins=origins)
    return Backend(name, endpoints, policy, weight)


def _hints_matter(endpoints: tuple[Endpoint, ...], default: Mode) -> bool:
    """Hints that only keep traffic in its zone ask for nothing that PreferZone does not do."""
    if not any(e.hints or e.node_hints for e in endpoints):
        return False
    ready = [e for e in endpoints if e.ready]
    if ready and all(e.node_hints for e in ready):
        return True
    differ = (default is Mode.DISABLED or e.hints != (e.location.zone,) for e in ready)
    return all(e.hints for e in ready) and any(differ)


def _locality_on(inherited: list[Statement]) -> Mode:
    """PreferZone, unless Balanced is what would be inherited with locality on."""
    modes = (said.get("mode") for _, said in inherited)
    strongest = next((mode for mode in modes if mode not in (None, Mode.DISABLED)), None)
    return Mode.BALANCED if strongest is Mode.BALANCED else Mode.PREFER_ZONE


def _settle(statements: list[Statement]) -> Policy:
    values: dict[str, object] = {}
    origins: dict[str, str] = {}
    for origin, said in statements:
        for field, value in said.items():
            if value is not None and field not in values:
                values[field], origins[field] = value, origin
    return replace(Policy(), **values, origins=tuple(origins.items()))


def _attached(view: View, target: Ref | None) -> list[Statement]:
    return [(str(policy.ref), _said(policy.spec)) for policy in policies_on(view, target)]


def _said(spec: LocalityPolicySpec) -> dict[str, object]:
    levels = None if spec.levels is None else tuple(x for x in Level if x in spec.levels)
    demand = spec.balanced.demand
    return {
        "mode": spec.mode and MODES[spec.mode],
        "levels": levels,
        "min_endpoints": spec.min_endpoints,
        "min_ready_percent": spec.min_ready_percent,
        "below_ready_percent": spec.failover.below_ready_percent,
        "overprovisioning_factor": spec.overprovisioning_factor,
        "ramp_up": None if spec.ramp_up is None else seconds(spec.ramp_up),
        "tolerance_percent": spec.balanced.tolerance_percent,
        "max_requests_per_endpoint": spec.balanced.max_requests_per_endpoint,
        "demand": None if demand is None else tuple(sorted(demand.items())),
        "auto_drain": spec.auto_drain.mode and AutoDrainMode(spec.auto_drain.mode.lower()),
        "drain_error_percent": spec.auto_drain.error_percent,
        "drain_latency_factor": spec.auto_drain.latency_factor,
    }


def _own_settings(service: Service, locality_on: Mode) -> Iterator[Statement]:
    """The strongest first."""
    annotations = service.metadata.annotations
    topology = next((annotations[a] for a in TOPOLOGY_ANNOTATIONS if a in annotations), "")
    if topology in ("Auto", "auto"):
        yield f"{service.ref} (topology-mode: Auto)", {"mode": Mode.HINTS}

    distribution = service.spec.traffic_distribution
    origin = f"{service.ref} (trafficDistribution: {distribution})"
    if distribution == "PreferSameNode":
        yield origin, {"mode": locality_on, "levels": (Level.NODE, Level.ZONE, Level.REGION)}
    elif distribution in ("PreferSameZone", "PreferClose"):
        yield origin, {"mode": locality_on}

    if topology in ("Disabled", "disabled"):
        yield f"{service.ref} (topology-mode: Disabled)", {"mode": Mode.DISABLED}
