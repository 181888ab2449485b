"""Which listeners a route attaches to, and under which hostnames."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from xds.graph.view import View
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.route import ROUTE_TYPES, AnyRoute, ParentRef, TCPRoute, UDPRoute
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate import syntax
from xds.translate.conditions import ACCEPTED, InvalidField
from xds.translate.defects import refuse_defects
from xds.translate.gateway.gateways import gateway_state, listener_set_state
from xds.translate.gateway.hostnames import ANY, intersection
from xds.translate.gateway.listeners import Listener, admits
from xds.translate.optional_kinds import how_to_enable, is_enabled

# Of one parentRef. Only a TLSRoute may have hostnames enough to reach it.
_MAX_HOSTS = 4096


class Attachment(Struct, frozen=True):
    """The outcome of one parentRef that names a Gateway of ours, or a ListenerSet of one."""

    parent: ParentRef
    gateway: Ref
    hosts: tuple[tuple[str, str], ...] = ()  # pairs of a listener's key and a hostname
    fault: Problem | None = None


def parents(route: AnyRoute) -> Iterator[tuple[int, Ref]]:
    """The Gateways and ListenerSets that a route names, each after its parentRef's position."""
    for index, parent in enumerate(route.spec.parent_refs):
        if parent.group == GATEWAY_GROUP and parent.kind in ("Gateway", "ListenerSet"):
            yield index, parent.target(route.ref)


def get_route(view: View, ref: Ref) -> AnyRoute | None:
    kind = ROUTE_TYPES.get(ref.kind)
    return view.get(kind, ref.namespace, ref.name) if kind else None


def listener_set_refs(view: View, gateway: Ref) -> tuple[Ref, ...]:
    state = view.derive(gateway_state, gateway)
    return tuple(each.ref for each in state.sets if each.listeners) if state else ()


def hosts_on(view: View, route: Ref, gateway: Ref) -> frozenset[tuple[str, str]]:
    found = view.derive(attachments, route)
    return frozenset(host for each in found if each.gateway == gateway for host in each.hosts)


def attachments(view: View, ref: Ref) -> tuple[Attachment, ...]:
    route = get_route(view, ref)
    if route is None:
        return ()
    found = []
    for index, target in parents(route):
        if offered := _listeners_of(view, target):
            parent, (gateway, listeners) = route.spec.parent_refs[index], offered
            try:
                hosts = _hosts(view, route, index, target, listeners)
                found.append(Attachment(parent, gateway, hosts))
            except InvalidField as refused:
                found.append(Attachment(parent, gateway, fault=refused.fault))
    return tuple(found)


def _listeners_of(view: View, parent: Ref) -> tuple[Ref, Sequence[Listener]] | None:
    """A parent's listeners and the Gateway that serves them, or None unless that is ours."""
    if parent.kind == "Gateway":
        state = view.derive(gateway_state, parent)
        return (parent, state.listeners) if state else None
    found = view.derive(listener_set_state, parent)
    return (found[0], found[1].listeners) if found else None


def _hosts(
    view: View, route: AnyRoute, index: int, target: Ref, listeners: Sequence[Listener]
) -> tuple[tuple[str, str], ...]:
    # A cluster's name uses / and # as separators. Only a file can give a route such a name.
    if {"/", "#"}.intersection(route.metadata.namespace + route.metadata.name):
        raise InvalidField("metadata", "a name or a namespace must not hold / or #")
    parent, field = route.spec.parent_refs[index], f"spec.parentRefs[{index}]"
    refuse_defects(view, route.ref, field)
    if not listeners and target.kind == "ListenerSet":
        message = f"{target} is not attached to its Gateway"
        raise InvalidField(field, message, ACCEPTED, "NoMatchingParent")
    named = [
        listener
        for listener in listeners
        if parent.section_name in ("", listener.spec.name)
        and parent.port in (None, listener.spec.port)
    ]
    if not named:
        message = f"{target} has no listener with this sectionName and port"
        raise InvalidField(field, message, ACCEPTED, "NoMatchingParent")
    kind, namespace = route.KIND.name, route.metadata.namespace
    if not is_enabled(view.settings, kind):
        raise InvalidField(field, how_to_enable(kind), ACCEPTED, "NotAllowedByListeners")
    willing = [
        listener
        for listener in named
        if kind in listener.kinds
        and admits(view, listener.spec.allowed_routes.namespaces, target, namespace)
    ]
    if not willing:
        message = f"no listener of {target} allows {kind}s from namespace {namespace}"
        raise InvalidField(field, message, ACCEPTED, "NotAllowedByListeners")
    written = () if isinstance(route, TCPRoute | UDPRoute) else route.spec.hostnames
    hostnames = [
        syntax.hostname(f"spec.hostnames[{position}]", hostname, wildcard=True)
        for position, hostname in enumerate(written)
    ]
    hosts = tuple(
        (listener.key, shared)
        for listener in willing
        for hostname in hostnames or [ANY]
        if (shared := intersection(listener.hostname, hostname))
    )
    if not hosts:
        message = f"no listener of {target} shares a hostname with this route"
        raise InvalidField(field, message, ACCEPTED, "NoMatchingListenerHostname")
    if len(hosts) > _MAX_HOSTS:
        message = f"its hostnames times its listeners exceed {_MAX_HOSTS}; give a sectionName"
        raise InvalidField(field, message)
    return hosts
