"""What RoutePolicies add to a Gateway's routes, and its rate limit filter."""

from envoy_data_plane.envoy.config.route.v3 import RouteConfiguration, VirtualHost

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.model.route import Rule
from xds.model.route_policy import RateLimit
from xds.render.rate_limit import rate_limit_filter
from xds.render.route_filters import gateway_sources, route_fields
from xds.render.routes import Placement
from xds.translate.gateway.attachment import listener_set_refs
from xds.translate.gateway.route_groups import for_routes
from xds.translate.guards.closing import section_of
from xds.translate.policies.route import (
    any_route_policy,
    has_own_policies,
    listener_targets,
    rate_limits_of,
    rate_limits_within,
    rule_limits,
    sources_of,
    with_whole,
)


class Place(Placement, frozen=True, cache_hash=True):
    """A placement, with what a rule's RoutePolicies depend on."""

    listener: str = ""  # its key, if it has policies of its own
    buffers_bodies: bool = False


def of_gateway(view: View, gateway: Ref) -> bytes:
    """Fields of each RouteConfiguration."""
    return gateway_sources(RouteConfiguration, sources_of(view, [(gateway, "")]))


def listeners_with_policies(view: View, gateway: Ref, chain: FilterChain) -> dict[str, str]:
    """A chain's listeners by hostname. Those with no policy of their own have an empty key."""
    own = {
        hostname: key if has_own_policies(view, gateway, key) else ""
        for key, hostname in chain.listeners
    }
    return own if any(own.values()) else {}


def of_listener(view: View, gateway: Ref, listener: str) -> bytes:
    """Fields of each VirtualHost of a listener."""
    sources = sources_of(view, [*listener_targets(gateway, listener), (gateway, "")])
    return gateway_sources(VirtualHost, sources)


def of_rule(view: View, gateway: Ref, route: Ref, rule: Rule, place: Place) -> bytes:
    """Fields of each Route that is made from a rule."""
    if not view.derive(any_route_policy):
        return b""
    section = section_of(rule, route)
    limits = rule_limits(view, route, section, gateway, place.listener)
    sources = sources_of(view, with_whole(route, section))
    return route_fields(sources, limits, place.buffers_bodies)


def rate_limits(view: View, gateway: Ref) -> Resource:
    return rate_limit_filter(view.derive(_limits, gateway))


def _limits(view: View, gateway: Ref) -> tuple[RateLimit, ...]:
    if not view.derive(any_route_policy):
        return ()
    owners = (gateway, *view.derive(listener_set_refs, gateway))
    found = [limit for owner in owners for limit in rate_limits_within(view, owner)]
    found += (x for limits in for_routes(view, gateway, rate_limits_of).values() for x in limits)
    return tuple(sorted(found, key=lambda limit: limit.name))
