"""The parameters of a Gateway's fleet: its own, over its class's, over the defaults.

We make pods and Services with rights that the Gateway's author may lack. So the class's parameters
may set anything, and the Gateway only what is harmless or what the class allows.
"""

import re
from collections.abc import Iterator

from msgspec.structs import asdict, fields, replace

from xds.graph.view import View
from xds.kube.gateway import Gateway, GatewayClass, ObjectRef
from xds.kube.parameters import GatewayParameters, PodPart
from xds.kube.parameters import GatewayParametersSpec as Parameters
from xds.model.problem import Problem
from xds.translate.conditions import ACCEPTED, field_problem
from xds.translate.precedence import inherit

DEFAULTS = Parameters(
    image="envoyproxy/envoy:v1.40.2",
    workload="Deployment",
    replicas=3,
    concurrency=2,
    drain_seconds=30,
    min_ready_seconds=30,
    service_type="LoadBalancer",
    traffic_distribution="PreferClose",  # the only value that clusters before 1.34 take
)

# None of these runs other code, reaches other nodes or opens the Gateway to more clients.
_HARMLESS = frozenset(
    {"replicas", "autoscaling", "resources", "concurrency", "drainSeconds", "trafficDistribution"}
    | {"minReadySeconds", "mixedProtocols"}
)
_REQUESTS = {"cpu": "100m", "memory": "128Mi"}
_MEMORY_LIMIT_MIB = 1024
_QUANTITY = re.compile(r"(\d{1,18}(?:\.\d{1,9})?(?:[eE]\d{1,2})?)(?:([kKMGT])(i)?)?")
_CLASS_FIELD = "spec.parametersRef"
_GATEWAY_FIELD = "spec.infrastructure.parametersRef"


def reference_faults(field: str, ref: ObjectRef | None) -> tuple[Problem, ...]:
    kind = GatewayParameters.KIND
    if ref is None or (ref.group, ref.kind) == (kind.group, kind.name):
        return ()
    message = f"{ref.kind!r} of group {ref.group!r} is not supported"
    return (_invalid(field, f"{message}; use {kind.name} of group {kind.group}"),)


def class_parameters(view: View, gateway_class: GatewayClass) -> Parameters | Problem:
    ref = gateway_class.spec.parameters_ref
    if ref and not ref.namespace:
        return _invalid(f"{_CLASS_FIELD}.namespace", "is required")
    return _resolved(view, _CLASS_FIELD, ref, ref.namespace if ref else "")


def gateway_parameters(
    view: View, gateway: Gateway, gateway_class: GatewayClass | None
) -> tuple[Parameters, tuple[Problem, ...]]:
    """A Gateway's fleet parameters and their faults. With any fault they are not to be used."""
    inherited = class_parameters(view, gateway_class) if gateway_class else Parameters()
    if isinstance(inherited, Problem):
        message = f"the class's parameters are not valid: {inherited.cause}"
        return DEFAULTS, (_invalid("spec.gatewayClassName", message),)
    ref = gateway.spec.infrastructure.parameters_ref
    own = _resolved(view, _GATEWAY_FIELD, ref, gateway.metadata.namespace)
    if isinstance(own, Problem):
        return DEFAULTS, (own,)
    merged = _merged(own, inherited)
    faults = [*_overreach(own, inherited), *_foreign_keys(gateway, inherited)]
    if merged.autoscaling and merged.workload == "DaemonSet":
        faults.append(_invalid(_GATEWAY_FIELD, "a DaemonSet cannot have autoscaling"))
    return replace(merged, resources=_completed(merged.resources or {})), tuple(faults)


def _completed(resources: PodPart) -> PodPart:
    """Adds the CPU request that an autoscaler needs, and the memory limit that bounds the heap."""
    requests, limits = resources.get("requests") or {}, resources.get("limits") or {}
    if not (isinstance(requests, dict) and isinstance(limits, dict)):
        return resources  # the API server says what is wrong
    # Kubernetes takes a limit for the request, where none is given.
    requests = {name: value for name, value in _REQUESTS.items() if name not in limits} | requests
    limit = max(_MEMORY_LIMIT_MIB, 2 * _mebibytes(requests.get("memory")))
    return resources | {"requests": requests, "limits": {"memory": f"{limit}Mi"} | limits}


def _mebibytes(quantity: object) -> int:
    if found := _QUANTITY.fullmatch(str(quantity)):
        power = " KMGT".index((found[2] or " ").upper())
        return int(float(found[1]) * (1024 if found[3] else 1000) ** power) >> 20
    return 0


def _resolved(
    view: View, field: str, ref: ObjectRef | None, namespace: str
) -> Parameters | Problem:
    if ref is None:
        return Parameters()
    for fault in reference_faults(field, ref):
        return fault
    found = view.get(GatewayParameters, namespace, ref.name)
    if found is None:
        return _invalid(field, f"GatewayParameters {namespace}/{ref.name} does not exist")
    scaling = found.spec.autoscaling
    if scaling and scaling.min_replicas > scaling.max_replicas:
        return _invalid(field, f"{found.ref}: autoscaling.minReplicas is over maxReplicas")
    return found.spec


def _merged(own: Parameters, of_class: Parameters) -> Parameters:
    """Inherits each field whole, but annotations add up and `replicas` ends autoscaling."""
    merged = inherit(DEFAULTS, (asdict(own), asdict(of_class)))
    for name in ("pod_annotations", "service_annotations"):
        if getattr(own, name) is not None:
            merged = replace(merged, **{name: (getattr(of_class, name) or {}) | getattr(own, name)})
    return merged if own.replicas is None else replace(merged, autoscaling=own.autoscaling)


def _overreach(own: Parameters, inherited: Parameters) -> Iterator[Problem]:
    allowed = _HARMLESS.union(inherited.allowed_overrides or ())
    if own.service_type == "ClusterIP":
        allowed |= {"serviceType"}
    for field in fields(own):
        value = getattr(own, field.name)
        unchanged = value in (None, getattr(inherited, field.name))
        if not unchanged and field.encode_name not in allowed:
            message = f"sets {field.encode_name}, which is not in the class's allowedOverrides"
            yield _invalid(_GATEWAY_FIELD, message)


def _foreign_keys(gateway: Gateway, inherited: Parameters) -> Iterator[Problem]:
    """Refuses labels and annotations with a domain, which are orders to some other controller."""
    infrastructure = gateway.spec.infrastructure
    for part in ("labels", "annotations"):
        for key in getattr(infrastructure, part):
            if "/" in key and not key.startswith(inherited.allowed_key_prefixes or ()):
                message = (
                    f"{key!r} has a domain, and matches none of the class's allowedKeyPrefixes"
                )
                yield _invalid(f"spec.infrastructure.{part}", message)


def _invalid(field: str, message: str) -> Problem:
    return field_problem(field, message, ACCEPTED, "InvalidParameters")
