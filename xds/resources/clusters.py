"""The clusters of a Gateway's proxies."""

from collections.abc import Iterable

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.cluster import Member
from xds.model.location import Location
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.model.upstream import Upstream
from xds.priority.scope import narrow
from xds.render.cluster import dns_cluster, eds_cluster, parent_cluster
from xds.resources.assignments import encode_assignment, scope_of
from xds.translate.clusters.callouts import callout_upstreams, find_callout_upstream
from xds.translate.clusters.layout import MEMBER_MARK, layout_of, transport_of
from xds.translate.gateway.route_groups import for_routes
from xds.translate.routes.upstreams import (
    find_upstream,
    gateway_upstreams,
    namesakes,
    served_upstreams,
)


def cluster_names(view: View, audience: Audience) -> frozenset[str]:
    return view.derive(_names, audience.gateway) if audience.gateway else frozenset()


def cluster(view: View, audience: Audience, name: str) -> Resource | None:
    gateway = audience.gateway
    found = view.derive(_cluster, gateway, name) if gateway else None
    if gateway and isinstance(found, Upstream):
        proxy = narrow(audience.location, view.derive(scope_of, found, gateway))
        return view.derive(_dns_cluster, found, gateway, proxy)
    return found if isinstance(found, Resource) else None


def upstream_named(view: View, audience: Audience, name: str) -> Upstream | None:
    """What the assignment of this name holds, if one of the Gateway's clusters takes it."""
    return view.derive(_eds_upstream, audience.gateway, name) if audience.gateway else None


def dns_upstream_named(view: View, audience: Audience, name: str) -> Upstream | None:
    """What the cluster of this name holds, if it has host names and so takes no assignment."""
    found = view.derive(_cluster, audience.gateway, name) if audience.gateway else None
    return found if isinstance(found, Upstream) else None


def upstream_names(view: View, gateway: Ref) -> frozenset[str]:
    """Those of the Gateway's routes and callouts."""
    return view.derive(gateway_upstreams, gateway) | view.derive(callout_upstreams, gateway)


def whole_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    """The upstream that a cluster stands for, or for a part of."""
    whole = name.partition(MEMBER_MARK)[0]
    return view.derive(find_upstream, gateway, whole) or find_callout_upstream(view, gateway, whole)


def _names(view: View, gateway: Ref) -> frozenset[str]:
    of_routes = for_routes(view, gateway, _route_clusters).values()
    return view.derive(_callout_clusters, gateway).union(*of_routes)


def _route_clusters(view: View, route: Ref, gateway: Ref) -> frozenset[str]:
    return _clusters_of(view, view.derive(served_upstreams, route, gateway), gateway)


def _callout_clusters(view: View, gateway: Ref) -> frozenset[str]:
    names = view.derive(callout_upstreams, gateway)
    upstreams = (find_callout_upstream(view, gateway, name) for name in names)
    return _clusters_of(view, filter(None, upstreams), gateway)


def _clusters_of(view: View, upstreams: Iterable[Upstream], gateway: Ref) -> frozenset[str]:
    return frozenset(n for each in upstreams for n in view.derive(layout_of, each, gateway).names)


def _cluster(view: View, gateway: Ref, name: str) -> Resource | Upstream | None:
    """For a cluster that holds its endpoints, and so differs by location, only its upstream."""
    upstream = whole_upstream(view, gateway, name)
    if upstream is None:
        return None
    layout = view.derive(layout_of, upstream, gateway)
    member = _member(layout.members, name)
    if member is None:
        # Routes differ in the parents that they need: for a mirror, or for their number of retries.
        sharers = (upstream, *namesakes(view, gateway, upstream.name))
        parents = (p for each in sharers for p in view.derive(layout_of, each, gateway).parents)
        return next((parent_cluster(parent) for parent in parents if parent.name == name), None)
    if member.by_dns:
        return replace(upstream, name=name, member=member)
    return eds_cluster(member, transport_of(view, upstream, member, gateway))


def _dns_cluster(view: View, upstream: Upstream, gateway: Ref, proxy: Location) -> Resource:
    assert upstream.member
    endpoints = view.derive(encode_assignment, upstream, gateway, proxy)
    transport = transport_of(view, upstream, upstream.member, gateway)
    return dns_cluster(upstream.member, transport, endpoints.body)


def _eds_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    upstream = whole_upstream(view, gateway, name)
    members = view.derive(layout_of, upstream, gateway).members if upstream else ()
    member = _member(members, name)
    if upstream is None or member is None or member.by_dns:
        return None
    return upstream if len(members) == 1 else replace(upstream, name=name, member=member)


def _member(members: tuple[Member, ...], name: str) -> Member | None:
    return next((member for member in members if member.name == name), None)
