"""Valid objects that do nothing, most likely by mistake.

It reads every slice, so it is for `check` and not for the server.
"""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.kube.meta import Object
from xds.kube.multicluster import IMPORT_NAME_LABEL
from xds.kube.spelling import nearest, quoted, suggestion
from xds.model.problem import Problem, Severity
from xds.status.drains import idle_drains
from xds.status.gateway_problems import service_parents
from xds.translate.backends.endpoints import address_family, slices_of

_DISTRIBUTIONS = ("PreferSameZone", "PreferSameNode", "PreferClose")


def lint(view: View) -> tuple[Problem, ...]:
    return (
        *(problem for each in view.all(EndpointSlice) for problem in _in_slice(view, each)),
        *(problem for each in view.all(Service) for problem in _in_service(view, each)),
        *idle_drains(view),
        *service_parents(view),
    )


def _in_slice(view: View, slice_: EndpointSlice) -> Iterator[Problem]:
    namespace, name = slice_.metadata.namespace, slice_.metadata.labels.get(SERVICE_NAME_LABEL)
    if IMPORT_NAME_LABEL in slice_.metadata.labels:
        return
    if not name:
        cause = f"is not used: it needs the label {SERVICE_NAME_LABEL}"
        yield _warning(slice_, "metadata.labels", cause)
    elif (service := view.get(Service, namespace, name)) is None:
        # A dump may lack the Service, so only one that is left without slices shows a typo.
        if meant := nearest(name, view.derive(_without_slices, namespace)):
            cause = f"there is no Service {quoted(name)}; did you mean {meant}?"
            yield _warning(slice_, f"metadata.labels.{SERVICE_NAME_LABEL}", cause)
    elif service.spec.ports and slice_.endpoints:
        names = [port.name for port in service.spec.ports]
        if not any(port.name in names and port.port for port in slice_.ports or ()):
            cause = (
                f"is not used: it needs a port with a number and with the name of a port of "
                f"{service.ref} ({', '.join(map(quoted, names))})"
            )
            yield _warning(slice_, "ports", cause)


def _without_slices(view: View, namespace: str) -> tuple[str, ...]:
    local = (each for each in view.all(Service) if each.metadata.namespace == namespace)
    return tuple(each.metadata.name for each in local if not slices_of(view, each.ref))


def _in_service(view: View, service: Service) -> Iterator[Problem]:
    if {"/", ":"} & set(service.metadata.name + service.metadata.namespace):
        cause = "has a / or a : in its name or namespace, so no proxy can ask for it by name"
        yield _warning(service, "metadata", cause)
    distribution = service.spec.traffic_distribution
    if distribution and distribution not in _DISTRIBUTIONS:
        cause = f"{quoted(distribution)} is not read; {suggestion(distribution, _DISTRIBUTIONS)}"
        yield _warning(service, "spec.trafficDistribution", cause)
    slices = slices_of(view, service.ref)
    filled = {each.address_type for each in slices if each.endpoints} - {"FQDN"}
    if filled and (family := address_family(service, slices)) not in filled:
        cause = f"only {family} endpoints are used, and its slices have none"
        yield _warning(service, "spec.ipFamilies", cause)


def _warning(subject: Object, field: str, cause: str) -> Problem:
    return Problem(cause, subject.ref, field, severity=Severity.WARNING)
