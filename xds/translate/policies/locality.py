"""The locality settings of a backend, from LocalityPolicies, its Service and the flags."""

from collections.abc import Iterator

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.core import Service
from xds.kube.duration import seconds
from xds.kube.policy import LocalityPolicy, LocalityPolicySpec
from xds.model.backend import Backend, BackendName, Endpoint
from xds.model.location import Level
from xds.model.policy import AutoDrainMode, Mode, Policy
from xds.model.ref import Ref
from xds.translate.policies.targets import locality_targets
from xds.translate.precedence import AttachedPolicies, winners

_POLICIES = AttachedPolicies(LocalityPolicy, lambda p: ((ref, "") for ref in locality_targets(p)))
MODES = {"PreferZone": Mode.PREFER_ZONE, "Balanced": Mode.BALANCED, "Disabled": Mode.DISABLED}
TOPOLOGY_ANNOTATIONS = (
    "service.kubernetes.io/topology-aware-hints",  # the older one wins, as in kube-proxy
    "service.kubernetes.io/topology-mode",
)

_NEARNESS = ("mode", "levels", "min_endpoints", "min_ready_percent")

# An object or a flag, and the fields of Policy that it sets. None sets nothing.
Layer = tuple[str, dict[str, object]]


def policies_on(view: View, target: Ref | None) -> list[LocalityPolicy]:
    """The LocalityPolicies on an object, the strongest first."""
    return _POLICIES.on(view, target)


def effective_policy(view: View, backend: Ref, route: Ref | None, gateway: Ref | None) -> Policy:
    settings = view.settings
    inherited: list[Layer] = [
        *_attached(view, gateway),
        ("--default-mode", {"mode": settings.default_mode}),
        ("--min-endpoints", {"min_endpoints": settings.min_endpoints}),
        ("--auto-drain", {"auto_drain": settings.auto_drain}),
    ]
    layers = [*_attached(view, route), *_attached(view, backend)]
    service = view.get(Service, backend.namespace, backend.name)
    if service and backend.kind == "Service":
        if service.spec.internal_traffic_policy == "Local":
            origin = f"{backend} (internalTrafficPolicy: Local)"
            layers.insert(0, (origin, {"mode": Mode.NODE_LOCAL}))
        layers.extend(_own_settings(service, _locality_on(inherited)))
    policy = _inherited([*layers, *inherited])
    chosen = (
        fields.get(f) for _, fields in (*layers, *_attached(view, gateway)) for f in _NEARNESS
    )
    by_flag = settings.default_mode is Mode.BALANCED or settings.min_endpoints > 1
    if by_flag or any(value is not None for value in chosen):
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
    """A backend with its policy. Its slices' hints count only where nothing chose a mode."""
    policy = view.derive(effective_policy, name.ref, route, gateway)
    if policy.yields_to_hints and _hints_matter(endpoints, policy.mode):
        origins = (("mode", f"{name.ref} (the hints in its EndpointSlices)"), *policy.origins)
        policy = replace(policy, mode=Mode.HINTS, origins=origins)
    return Backend(name, endpoints, policy, weight)


def _hints_matter(endpoints: tuple[Endpoint, ...], default: Mode) -> bool:
    """Whether the endpoints' hints ask for anything that the default mode does not do."""
    if not any(e.hints or e.node_hints for e in endpoints):
        return False
    ready = [e for e in endpoints if e.ready]
    if ready and all(e.node_hints for e in ready):
        return True
    differ = (default is Mode.DISABLED or e.hints != (e.location.zone,) for e in ready)
    return all(e.hints for e in ready) and any(differ)


def _locality_on(inherited: list[Layer]) -> Mode:
    """The mode for a Service that turns locality on: Balanced if inherited, else PreferZone."""
    modes = (fields.get("mode") for _, fields in inherited)
    strongest = next((mode for mode in modes if mode not in (None, Mode.DISABLED)), None)
    return Mode.BALANCED if strongest is Mode.BALANCED else Mode.PREFER_ZONE


def _inherited(layers: list[Layer]) -> Policy:
    found = winners(layers)
    origins = tuple((field, origin) for field, (origin, _) in found.items())
    return replace(
        Policy(), **{field: value for field, (_, value) in found.items()}, origins=origins
    )


def _attached(view: View, target: Ref | None) -> list[Layer]:
    return [(str(policy.ref), _settings(policy.spec)) for policy in policies_on(view, target)]


def _settings(spec: LocalityPolicySpec) -> dict[str, object]:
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


def _own_settings(service: Service, locality_on: Mode) -> Iterator[Layer]:
    """What a Service's own fields and annotations set, the strongest first."""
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
