"""What we say in the status of each object."""

from collections.abc import Iterator

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.client_policy import ClientPolicy
from xds.kube.drain import ZoneDrain
from xds.kube.gateway import CONTROLLER_NAME, Gateway, GatewayClass, ListenerSet
from xds.kube.meta import Object
from xds.kube.policy import LocalityPolicy
from xds.kube.route import ROUTE_TYPES, AnyRoute
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import Condition, ParentStatus, Reference, RouteStatus, Status
from xds.status.client_policies import client_status
from xds.status.drains import drain_status
from xds.status.gateways import class_status, gateway_status
from xds.status.guards import with_guards
from xds.status.listeners import listener_set_status
from xds.status.policies import backend_tls_status, callout_status, locality_status
from xds.translate.conditions import (
    ACCEPTED,
    RESOLVED_REFS,
    condition,
    field_problem,
    judged,
    listed,
)
from xds.translate.gateway.attachment import Attachment, attachments
from xds.translate.gateway.filter_chains import placed_listeners
from xds.translate.routes.rules import RouteState, route_state
from xds.translate.routes.sizes import size_fault

STATUS_KINDS: tuple[type[Object], ...] = (
    GatewayClass,
    Gateway,
    ListenerSet,
    *ROUTE_TYPES.values(),
    LocalityPolicy,
    BackendTLSPolicy,
    CalloutPolicy,
    ClientPolicy,
    ZoneDrain,
)


def status_of(view: View, kind: type[Object], namespace: str, name: str) -> Status | None:
    """An object's status, or None if it is gone or another controller's."""
    subject = view.get(kind, namespace, name)
    return with_guards(view, subject, _status(view, subject)) if subject else None


def _status(view: View, subject: Object) -> Status | None:
    match subject:
        case GatewayClass() as gateway_class:
            return class_status(view, gateway_class)
        case Gateway() as gateway:
            return gateway_status(view, gateway)
        case ListenerSet() as listener_set:
            return listener_set_status(view, listener_set)
        case route if isinstance(route, AnyRoute):
            return _route_status(view, route)
        case LocalityPolicy() as policy:
            return locality_status(view, policy)
        case BackendTLSPolicy() as tls_policy:
            return backend_tls_status(view, tls_policy)
        case CalloutPolicy() as callout_policy:
            return callout_status(view, callout_policy)
        case ClientPolicy() as client_policy:
            return client_status(view, client_policy)
        case ZoneDrain() as drain:
            return drain_status(view, drain)
    return None


def _route_status(view: View, route: AnyRoute) -> RouteStatus | None:
    ours = view.derive(attachments, route.ref)
    if not ours:
        return None
    state = view.derive(route_state, route.ref)
    parents = []
    for attachment in ours:
        ref = attachment.parent
        parent = Reference(ref.group, ref.kind, ref.name, ref.namespace, ref.section_name, ref.port)
        fault = (
            attachment.fault
            or view.derive(size_fault, route.ref, attachment.gateway)
            or _no_valid_listener(view, attachment)
        )
        conditions = tuple(_route_conditions(route, state, replace(attachment, fault=fault)))
        parents.append(ParentStatus(parent, CONTROLLER_NAME, conditions))
    return RouteStatus(tuple(parents))


def _no_valid_listener(view: View, attachment: Attachment) -> Problem | None:
    """The problem of having no valid listener. One that only lacks its certificate is valid.

    Issuing it may need the route's DNS name, which external-dns publishes only once it is accepted.
    """
    accepted = view.derive(_accepted_listeners, attachment.gateway)
    if any(listener in accepted for listener, _ in attachment.hosts):
        return None
    message = f"not served: {attachment.gateway} or the listeners that it names are not accepted"
    return field_problem("", message, ACCEPTED, "NotAllowedByListeners")


def _accepted_listeners(view: View, gateway: Ref) -> frozenset[str]:
    return frozenset(each.key for each in view.derive(placed_listeners, gateway) if each.accepted)


def _route_conditions(
    route: AnyRoute, state: RouteState, attachment: Attachment
) -> Iterator[Condition]:
    invalid = [fault for fault in state.faults if fault.condition == ACCEPTED]
    fatal = [attachment.fault] if attachment.fault else [] if state.accepted else invalid
    yield judged(route, ACCEPTED, fatal, f"Attached to {attachment.gateway}")
    yield judged(route, RESOLVED_REFS, state.faults, "All references are resolved")
    if invalid and not fatal:
        # Gateway API prescribes how this message starts.
        message = f"Dropped Rule parts: {listed(invalid)}"
        yield condition(route, "PartiallyInvalid", True, "UnsupportedValue", message)
