"""Which listeners a route attaches to, and under which hostnames."""

from collections.abc import Iterator

from msgspec import Struct

from xds.graph.view import Index, View
from xds.kube.gateway import AllowedNamespaces
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.namespace import NAME_LABEL, Namespace
from xds.kube.route import AnyRoute, GRPCRoute, HTTPRoute, ParentRef
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.gateway import syntax
from xds.translate.gateway.conditions import ACCEPTED, InvalidField
from xds.translate.gateway.gateways import GatewayState, gateway_state
from xds.translate.gateway.hostnames import ANY, intersection


class Attachment(Struct, frozen=True):
    """The outcome of one parentRef that names a Gateway of ours."""

    parent: ParentRef
    gateway: Ref
    hosts: tuple[tuple[str, str], ...] = ()  # pairs of a listener's name and a hostname
    fault: Problem | None = None


def parent_gateways(route: AnyRoute) -> Iterator[tuple[int, Ref]]:
    """Each with the position of its parentRef."""
    for index, parent in enumerate(route.spec.parent_refs):
        if (parent.group, parent.kind) == (GATEWAY_GROUP, "Gateway"):
            yield index, parent.target(route.ref)


def _gateways(route: AnyRoute) -> set[Ref]:
    return {gateway for _, gateway in parent_gateways(route)}


_HTTP_BY_GATEWAY, _GRPC_BY_GATEWAY = Index(HTTPRoute, _gateways), Index(GRPCRoute, _gateways)


def get_route(view: View, ref: Ref) -> AnyRoute | None:
    if ref.kind == "GRPCRoute":
        return view.get(GRPCRoute, ref.namespace, ref.name)
    return view.get(HTTPRoute, ref.namespace, ref.name)


def routes_naming(view: View, gateway: Ref) -> tuple[Ref, ...]:
    """Attached or not, in the order that breaks ties: the oldest first, then by name."""
    routes: list[AnyRoute] = [
        *view.find(_HTTP_BY_GATEWAY, gateway),
        *view.find(_GRPC_BY_GATEWAY, gateway),
    ]
    return tuple(route.ref for route in sorted(routes, key=lambda route: route.seniority))


def attached_routes(view: View, gateway: Ref) -> tuple[tuple[Ref, frozenset[tuple[str, str]]], ...]:
    """Each with its listeners and hostnames. Not a dict, whose equality would ignore the order."""
    routes = view.derive(routes_naming, gateway)
    return tuple((ref, hosts) for ref in routes if (hosts := view.derive(hosts_on, ref, gateway)))


def hosts_on(view: View, route: Ref, gateway: Ref) -> frozenset[tuple[str, str]]:
    found = view.derive(attachments, route)
    return frozenset(host for each in found if each.gateway == gateway for host in each.hosts)


def attachments(view: View, ref: Ref) -> tuple[Attachment, ...]:
    route = get_route(view, ref)
    if route is None:
        return ()
    found = []
    for index, gateway in parent_gateways(route):
        if state := view.derive(gateway_state, gateway):
            parent = route.spec.parent_refs[index]
            try:
                hosts = _hosts(view, route, index, gateway, state)
                found.append(Attachment(parent, gateway, hosts))
            except InvalidField as refused:
                found.append(Attachment(parent, gateway, fault=refused.fault))
    return tuple(found)


def _hosts(
    view: View, route: AnyRoute, index: int, gateway: Ref, state: GatewayState
) -> tuple[tuple[str, str], ...]:
    # Both part the names of its clusters. Only a file can give a route such a name.
    if {"/", "#"}.intersection(route.metadata.namespace + route.metadata.name):
        raise InvalidField("metadata", "a name or a namespace must not hold / or #")
    parent, field = route.spec.parent_refs[index], f"spec.parentRefs[{index}]"
    named = [
        listener
        for listener in state.listeners
        if parent.section_name in ("", listener.spec.name)
        and parent.port in (None, listener.spec.port)
    ]
    if not named:
        message = f"{gateway} has no listener with this sectionName and port"
        raise InvalidField(field, message, ACCEPTED, "NoMatchingParent")
    kind, namespace = route.KIND.name, route.metadata.namespace
    willing = [
        listener
        for listener in named
        if kind in listener.kinds
        and _admits(view, listener.spec.allowed_routes.namespaces, gateway, namespace)
    ]
    if not willing:
        message = f"no listener of {gateway} allows {kind}s from namespace {namespace}"
        raise InvalidField(field, message, ACCEPTED, "NotAllowedByListeners")
    hostnames = [
        syntax.hostname(f"spec.hostnames[{position}]", hostname, wildcard=True)
        for position, hostname in enumerate(route.spec.hostnames)
    ]
    hosts = tuple(
        (listener.spec.name, shared)
        for listener in willing
        for hostname in hostnames or [ANY]
        if (shared := intersection(listener.hostname, hostname))
    )
    if not hosts:
        message = f"no listener of {gateway} shares a hostname with this route"
        raise InvalidField(field, message, ACCEPTED, "NoMatchingListenerHostname")
    return hosts


def _admits(view: View, allowed: AllowedNamespaces, gateway: Ref, namespace: str) -> bool:
    if allowed.from_ == "Selector" and allowed.selector:
        found = view.get(Namespace, "", namespace)
        labels = found.metadata.labels if found else {}
        return allowed.selector.selects({**labels, NAME_LABEL: namespace})
    return allowed.from_ == "All" or (allowed.from_ == "Same" and namespace == gateway.namespace)
