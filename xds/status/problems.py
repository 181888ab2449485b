"""Everything that is wrong in objects that parsed.

The server holds `all_problems`, so it reads slices only through an index of the faulty ones: a
pod coming or going recomputes nothing here.
"""

from collections.abc import Iterator
from itertools import islice

from xds.graph.view import Index, View
from xds.kube.annotations import IGNORE_POLICIES, REQUIRES_AUTHORIZATION, resembles_requirement
from xds.kube.core import EndpointSlice, Service
from xds.kube.decode.damage import GUARDED_KINDS
from xds.kube.decode.schema import MAX_PROBLEMS
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.kube.policy import GROUP
from xds.kube.route import FAILOVER_ANNOTATION, AnyRoute
from xds.kube.spelling import nearest, quoted, suggestion
from xds.model.problem import Problem, Severity
from xds.status.backend_problems import backend_problems
from xds.status.client_policies import client_problems
from xds.status.drains import drain_problems
from xds.status.envoy_gateway import envoy_gateway_problems
from xds.status.gateway_problems import gateway_problems
from xds.status.guard_problems import annotation_problems, guard_problems
from xds.status.ineffective import ineffective_parts
from xds.status.route_policies import route_policy_problems
from xds.translate.backends.endpoints import canonical_address
from xds.translate.gateway.fleets import PROVISION_ANNOTATION

_FAULTY = "faulty"
_OURS = (FAILOVER_ANNOTATION, IGNORE_POLICIES, REQUIRES_AUTHORIZATION, PROVISION_ANNOTATION)


def all_problems(view: View) -> tuple[Problem, ...]:
    slices = view.find(_FAULTY_SLICES, _FAULTY)
    found = [problem for each in slices for problem in islice(_in_slice(each), MAX_PROBLEMS)]
    found += view.derive(gateway_problems)
    found += view.derive(backend_problems)
    found += view.derive(client_problems)
    found += view.derive(route_policy_problems)
    found += view.derive(ineffective_parts)
    found += view.derive(guard_problems)
    found += view.derive(drain_problems)
    found += view.derive(envoy_gateway_problems)
    for index in _MISANNOTATED:
        for value in view.find(index, _FAULTY):
            found += islice(_in_annotations(value), MAX_PROBLEMS)
    return tuple(dict.fromkeys(found))


def _in_slice(slice_: EndpointSlice) -> Iterator[Problem]:
    family = slice_.address_type
    if family == "FQDN":
        cause = "is not served, since an endpoint must be an IP address; a Backend can name a host"
        yield Problem(cause, slice_.ref, "addressType", severity=Severity.WARNING)
        return
    for index, entry in enumerate(slice_.endpoints or ()):
        if not entry.addresses:
            yield Problem("is empty", slice_.ref, f"endpoints[{index}].addresses")
        elif canonical_address(entry.addresses[0], family) is None:
            cause = f"{quoted(entry.addresses[0])} is not an {family} address, and is left out"
            yield Problem(cause, slice_.ref, f"endpoints[{index}].addresses[0]")


def _in_annotations(value: Object) -> Iterator[Problem]:
    is_route = isinstance(value, AnyRoute)
    yield from annotation_problems(value)
    for key in value.metadata.annotations:
        field = f"metadata.annotations.{key}"
        if key == FAILOVER_ANNOTATION:
            if not is_route:
                cause = "works on routes only; a LocalityPolicy gives a Service its backups"
                yield Problem(cause, value.ref, field)
        elif key == PROVISION_ANNOTATION:
            if value.KIND.name != "Gateway":
                yield Problem("works on Gateways only", value.ref, field)
        elif key == IGNORE_POLICIES or resembles_requirement(key):
            continue
        elif key.startswith(f"{GROUP}/") or (key[:1] in "zZ" and nearest(key, _OURS, 0.75)):
            cause = f"unknown annotation; {suggestion(key, _OURS)}"
            yield Problem(cause, value.ref, field)


_FAULTY_SLICES = Index(EndpointSlice, lambda s: [_FAULTY] if any(_in_slice(s)) else [])
_MISANNOTATED: tuple[Index[Object], ...] = tuple(
    Index(kind, lambda value: [_FAULTY] if any(_in_annotations(value)) else [])
    for kind in KINDS
    if kind is Service or kind.KIND.name in GUARDED_KINDS
)
