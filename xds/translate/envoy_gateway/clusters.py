"""The clusters that Envoy Gateway makes with mergeBackends: one for each port of a Service.

Only these are served. Any other is named for the position of a route's rule, and while the route is
edited that name would mean one Service to Envoy Gateway and another to us.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from xds.graph.view import Index, View
from xds.kube.core import Service
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.route import (
    ROUTE_TYPES,
    AnyRoute,
    BackendRef,
    GRPCRoute,
    HTTPRoute,
    L4BackendRef,
    L4Rule,
    RuleSpec,
    UDPRoute,
)
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.describe import describe
from xds.translate.backends.endpoints import find_port
from xds.translate.backends.services import own_backups
from xds.translate.backends.tls import tls_of
from xds.translate.envoy_gateway.gateways import is_theirs, their_listeners
from xds.translate.gateway.attachment import get_route, parents
from xds.translate.gateway.listeners import Listener, admits
from xds.translate.grants import permitted

_PREFIX = "service/"
_HTTP_PROTOCOLS = {
    "kubernetes.io/h2c": "http2",
    "gateway.envoyproxy.io/h2c": "http2",
    "grpc": "grpc",
}

_ROUTES_BY_SERVICE: list[Index[AnyRoute]] = [
    Index(
        kind,
        lambda route: {
            ref.target(route.ref) for rule in route.spec.rules for ref in rule.backend_refs
        },
    )
    for kind in ROUTE_TYPES.values()
    if kind is not UDPRoute
]


class Use(Struct, frozen=True):
    """One backendRef that leads to a cluster."""

    route: Ref
    rule: int
    position: int
    backend: BackendName
    listeners: tuple[Listener, ...]


def is_merged_name(name: str) -> bool:
    """Whether a name has the form service/NAMESPACE/NAME/PORT/PROTOCOL."""
    return name.startswith(_PREFIX) and name.count("/") == 4


def carries_connections(name: str) -> bool:
    return is_merged_name(name) and name.endswith("/tcp")


def merged_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    """What a cluster stands for, if a route of the Gateway leads to it.

    It need not have opted in, since proxies go on asking for a while after it opts out.
    """
    if not (is_merged_name(name) and view.derive(is_theirs, gateway)):
        return None
    service = Ref("Service", *name.split("/")[1:3])
    uses = view.derive(clusters_of, gateway, service).get(name)
    if not uses or view.derive(backend_obstacle, uses[0].backend):
        return None
    primary = uses[0].backend
    backups = () if view.derive(backup_obstacle, primary) else None
    return Upstream(name, primary, backups)


def clusters_of(view: View, gateway: Ref, service: Ref) -> dict[str, tuple[Use, ...]]:
    """A Service's clusters on a Gateway, by name."""
    found = defaultdict(list)
    for index in _ROUTES_BY_SERVICE:
        for route in view.find(index, service):
            for name, use in _uses(view, gateway, route, service):
                found[name].append(use)
    return {name: tuple(uses) for name, uses in found.items()}


def backend_obstacle(view: View, backend: BackendName) -> str:
    """Why our endpoints for a Service would not be those of Envoy Gateway. Empty if they are."""
    target = view.derive(describe, backend)
    if target.node_local:
        return "Envoy Gateway ignores its internalTrafficPolicy: Local, and we would not"
    return "it has no pods of its own" if target.listed else ""


def backup_obstacle(view: View, primary: BackendName) -> str:
    """Why a Service's backups are left out: they would be called with its TLS settings."""
    for backup in view.derive(own_backups, primary)[0]:
        target, tls = view.derive(describe, backup.name), view.derive(tls_of, backup.name)
        if tls != view.derive(tls_of, primary) or (target.tls_protocol and not tls):
            return f"its backup {backup.name} needs other TLS settings than it does"
    return ""


def _uses(view: View, gateway: Ref, route: AnyRoute, ref: Ref) -> Iterator[tuple[str, Use]]:
    service = view.get(Service, ref.namespace, ref.name)
    listeners = view.derive(_listeners_taking, gateway, route.ref)
    if not (service and listeners and permitted(view, GATEWAY_GROUP, route.ref, "", ref)):
        return
    rules: Sequence[RuleSpec | L4Rule] = route.spec.rules
    for number, rule in enumerate(rules):
        refs: Sequence[BackendRef | L4BackendRef] = rule.backend_refs
        for position, named in enumerate(refs):
            port = find_port(service.spec.ports, named.port or 0)
            if port and named.weight and not named.group and named.target(route.ref) == ref:
                name = f"{_PREFIX}{ref.path}/{port.port}/{_protocol(route, port.app_protocol)}"
                backend = BackendName(ref, port.port)
                yield name, Use(route.ref, number, position, backend, listeners)


def _protocol(route: AnyRoute, app_protocol: str) -> str:
    if isinstance(route, HTTPRoute):
        return _HTTP_PROTOCOLS.get(app_protocol, "http")
    return "grpc" if isinstance(route, GRPCRoute) else "tcp"


def _listeners_taking(view: View, gateway: Ref, ref: Ref) -> tuple[Listener, ...]:
    route = get_route(view, ref)
    if route is None:
        return ()
    named = [(route.spec.parent_refs[index], target) for index, target in parents(route)]
    return tuple(
        listener
        for listener in view.derive(their_listeners, gateway)
        for parent, target in named
        if target == (listener.listener_set or gateway)
        and parent.section_name in ("", listener.spec.name)
        and parent.port in (None, listener.spec.port)
        and ref.kind in listener.kinds
        and admits(view, listener.spec.allowed_routes.namespaces, target, ref.namespace)
    )
