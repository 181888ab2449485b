"""What each resource name means to an audience."""

from collections import defaultdict
from enum import Enum
from functools import lru_cache

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.location import Level, Location
from xds.model.policy import Mode
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import NEVER_SENT, Resource, ResourceType
from xds.model.upstream import Upstream
from xds.priority.scope import narrow
from xds.render import rate_limit
from xds.render.assignment import placeholder
from xds.render.proxyless import api_listener
from xds.resources import clusters, gateways
from xds.resources.assignments import assignment_at, nodes_of, scope_of
from xds.resources.l4_listeners import tcp_filter
from xds.resources.proxyless import dialled_service, service_cluster
from xds.resources.route_policies import rate_limits
from xds.translate.backends.pools import for_grpc, pool_of
from xds.translate.backends.services import service_upstream
from xds.translate.envoy_gateway.clusters import is_merged_name, merged_upstream
from xds.translate.policies.locality import policies_on

_FINE_LEVELS = frozenset({Level.NODE, Level.SUB_ZONE})


class Varies(Enum):
    """In place of an assignment that differs between the proxies of one zone."""

    WITHIN_ZONE = 1


class Served:
    """Tells `Graph.on_interest` which assignments are being served. It never has a value.

    Its key is an upstream, the Gateway whose policies apply, and as much of the proxy's location
    as those policies read.
    """


def audience_for(kind: ResourceType, audience: Audience) -> Audience:
    """Drops what resources of a type do not depend on, so that more proxies share them."""
    zone = Location(audience.location.region, audience.location.zone)
    if kind is ResourceType.CLUSTER:  # one of host names holds its own priorities
        return Audience(audience.gateway, zone, namespaces=audience.namespaces)
    if kind is ResourceType.ASSIGNMENT:
        return Audience(
            audience.gateway,
            zone,
            proxyless=audience.proxyless,
            namespaces=audience.namespaces,
            traits=audience.traits,
        )
    return Audience(audience.gateway, binding=audience.binding, namespaces=audience.namespaces)


def listing(view: View, kind: ResourceType, audience: Audience) -> frozenset[str]:
    """The names that a wildcard covers."""
    if kind is ResourceType.CLUSTER:
        return clusters.cluster_names(view, audience)
    return gateways.listener_names(view, audience)


def resource(
    view: View, kind: ResourceType, audience: Audience, name: str
) -> Resource | Varies | None:
    match kind:
        case ResourceType.ASSIGNMENT if name.startswith(NEVER_SENT) and "/" not in name:
            return None
        case ResourceType.ASSIGNMENT:
            return _assignment(view, audience, name, exact=False)
        case ResourceType.ROUTES:
            return gateways.routes(view, audience, name)
        case ResourceType.FILTER if name == rate_limit.FILTER and audience.gateway:
            return view.derive(rate_limits, audience.gateway)
        case ResourceType.FILTER:
            return tcp_filter(view, audience.gateway, name) if audience.gateway else None
        case ResourceType.SECRET:
            return gateways.secret(view, audience, name)
        case ResourceType.CLUSTER:
            found = clusters.cluster(view, audience, name)
            if found is None and (upstream := _service_upstream(view, audience, name)):
                return service_cluster(view, upstream)
        case ResourceType.LISTENER:
            found = gateways.listener(view, audience, name)
            if found is None and _service_upstream(view, audience, dialled_service(name)):
                return api_listener(name, dialled_service(name))
    return found


def exact_resource(
    view: View, kind: ResourceType, audience: Audience, name: str
) -> Resource | Varies | None:
    """For a name that varies within a zone, and an audience with its whole location."""
    if node := audience.location.node:
        neighbours = on_no_node(audience)
        if node not in view.derive(_nodes_apart, neighbours, name):
            return view.derive(exact_resource, kind, neighbours, name)
    return _assignment(view, audience, name, exact=True)


def split_by_node(
    view: View, audience: Audience, names: frozenset[str]
) -> tuple[frozenset[str], frozenset[str]]:
    """Of names that vary within a zone: those that Nodes can share, and this Node's own.

    A name in both is the Node's own.
    """
    if not audience.location.node:
        return names, frozenset()
    shareable, by_node = view.derive(_names_by_node, on_no_node(audience), names)
    own = by_node.get(audience.location.node, frozenset())
    return shareable, own if len(shareable) == len(names) else own | (names - shareable)


def _names_by_node(
    view: View, audience: Audience, names: frozenset[str]
) -> tuple[frozenset[str], dict[str, frozenset[str]]]:
    """A node-local Service is never shared: its empty assignment would show as being served."""
    shareable = frozenset(n for n in names if not view.derive(_node_local, audience, n))
    by_node = defaultdict(list)
    for name in shareable:
        for node in view.derive(_nodes_apart, audience, name):
            by_node[node].append(name)
    return shareable, {node: frozenset(own) for node, own in by_node.items()}


def _node_local(view: View, audience: Audience, name: str) -> bool:
    upstream = upstream_for(view, audience, name)
    backends = view.derive(pool_of, upstream, audience.gateway).backends if upstream else ()
    return any(backend.policy.mode is Mode.NODE_LOCAL for backend in backends)


@lru_cache(maxsize=64)
def on_no_node(audience: Audience) -> Audience:
    return replace(audience, location=replace(audience.location, node=""))


def _nodes_apart(view: View, audience: Audience, name: str) -> frozenset[str]:
    """The Nodes that have an assignment of their own. The others share their zone's."""
    upstream = upstream_for(view, audience, name)
    return view.derive(nodes_of, upstream, audience.gateway) if upstream else frozenset()


def forbidden(audience: Audience, name: str) -> bool:
    """Whether the name is that of a Service in a namespace closed to the audience."""
    if audience.namespaces is None:
        return False
    namespace, _, rest = dialled_service(name).partition("/")
    return ":" in rest and "/" not in rest and namespace not in audience.namespaces


def upstream_for(view: View, audience: Audience, name: str) -> Upstream | None:
    """What a cluster's or an assignment's name stands for, if the audience may read it."""
    if audience.gateway and is_merged_name(name):
        return view.derive(merged_upstream, audience.gateway, name)
    return _service_upstream(view, audience, name) or clusters.upstream_named(view, audience, name)


def _assignment(view: View, audience: Audience, name: str, exact: bool) -> Resource | Varies | None:
    upstream, gateway = upstream_for(view, audience, name), audience.gateway
    if upstream is None:
        # Envoy Gateway may still send traffic to a cluster that no route has any more.
        return None if gateway and is_merged_name(name) else placeholder(name)
    if audience.proxyless:
        upstream = view.derive(for_grpc, upstream)
    if gateway and upstream.owner is None:
        gateway = view.derive(_if_it_has_policies, gateway)
    scope = view.derive(scope_of, upstream, gateway)
    if not exact and scope & _FINE_LEVELS:
        return Varies.WITHIN_ZONE
    view.get(Served, upstream, gateway, narrow(audience.location, scope))
    return assignment_at(view, upstream, gateway, audience.location)


def _service_upstream(view: View, audience: Audience, name: str) -> Upstream | None:
    return None if forbidden(audience, name) else view.derive(service_upstream, name)


def _if_it_has_policies(view: View, gateway: Ref) -> Ref | None:
    """Proxies of Gateways with no policy of their own share a Service's assignments."""
    return gateway if policies_on(view, gateway) else None
