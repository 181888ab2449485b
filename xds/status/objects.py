"""What we say in the status of each object."""

from collections.abc import Iterator, Sequence

from xds.graph.view import View
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.client_policy import ClientPolicy
from xds.kube.drain import ZoneDrain
from xds.kube.gateway import CONTROLLER_NAME, Gateway, GatewayClass, ListenerSet
from xds.kube.meta import Object
from xds.kube.policy import GROUP, LocalityPolicy
from xds.kube.route import ROUTE_TYPES, AnyRoute
from xds.kube.route_policy import RoutePolicy
from xds.model.ref import Ref
from xds.model.status import Condition, ParentStatus, Reference, RouteStatus, Status
from xds.status.client_policies import client_status
from xds.status.drains import drain_status
from xds.status.gateways import class_status, gateway_status
from xds.status.guard_problems import unenforced_on_route
from xds.status.guards import with_guards
from xds.status.listeners import listener_set_status
from xds.status.policies import backend_tls_status, callout_status, locality_status
from xds.status.route_policies import route_policy_status
from xds.translate.conditions import (
    ACCEPTED,
    RESOLVED_REFS,
    condition,
    judged,
    listed,
)
from xds.translate.gateway.attachment import attachments
from xds.translate.routes.rules import route_state
from xds.translate.routes.verdict import Cause, Fault, route_verdict

POLICIES_ENFORCED = f"{GROUP}/PoliciesEnforced"

STATUS_KINDS: tuple[type[Object], ...] = (
    GatewayClass,
    Gateway,
    ListenerSet,
    *ROUTE_TYPES.values(),
    LocalityPolicy,
    BackendTLSPolicy,
    CalloutPolicy,
    ClientPolicy,
    RoutePolicy,
    ZoneDrain,
)


def status_of(view: View, kind: type[Object], namespace: str, name: str) -> Status | None:
    """An object's status, or None if the object is gone or is another controller's."""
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
        case RoutePolicy() as route_policy:
            return route_policy_status(view, route_policy)
        case ZoneDrain() as drain:
            return drain_status(view, drain)
    return None


def _route_status(view: View, route: AnyRoute) -> RouteStatus | None:
    ours = view.derive(attachments, route.ref)
    if not ours:
        return None
    references = view.derive(route_state, route.ref).faults
    resolved = judged(route, RESOLVED_REFS, references, "All references are resolved")
    parents = []
    for attachment in ours:
        ref, gateway = attachment.parent, attachment.gateway
        faults = view.derive(route_verdict, route.ref, gateway).faults_under(ref)
        accepted, *others = _acceptance(route, gateway, faults)
        owner = Ref(ref.kind, ref.namespace or route.metadata.namespace, ref.name)
        if unenforced := unenforced_on_route(view, route.ref, owner, gateway):
            message = listed(unenforced)
            others.append(condition(route, POLICIES_ENFORCED, False, "PolicyNotEnforced", message))
        parent = Reference(ref.group, ref.kind, ref.name, ref.namespace, ref.section_name, ref.port)
        parents.append(ParentStatus(parent, CONTROLLER_NAME, (accepted, resolved, *others)))
    return RouteStatus(tuple(parents))


def _acceptance(route: AnyRoute, gateway: Ref, faults: Sequence[Fault]) -> Iterator[Condition]:
    """A route's Accepted condition under one parent, then PartiallyInvalid if that holds."""
    rejection = next((fault.problems for fault in faults if fault.rejects), ())
    yield judged(route, ACCEPTED, rejection, f"Attached to {gateway}")
    dropped = [each for fault in faults for each in fault.problems if each.condition == ACCEPTED]
    if dropped and not rejection:
        closed = any(fault.cause is Cause.CLOSED for fault in faults)
        reason = dropped[0].reason if closed else "UnsupportedValue"
        # Gateway API prescribes how this message starts.
        message = f"Dropped Rule parts: {listed(dropped)}"
        yield condition(route, "PartiallyInvalid", True, reason, message)
