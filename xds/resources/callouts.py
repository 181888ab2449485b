"""What CalloutPolicies add to a Gateway's listeners and routes."""

from envoy_data_plane.envoy.config.route.v3 import Route, RouteConfiguration
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import (
    HttpConnectionManager,
)
from msgspec import Struct

from xds.graph.view import View
from xds.model.callout import Callouts, Destination
from xds.model.ref import Ref
from xds.render.callouts import OF_GATEWAY, OF_ROUTE, filter_configs
from xds.render.telemetry import access_log, tracing
from xds.translate.clusters.callouts import callouts_of


class Attached(Struct, frozen=True):
    fields: bytes = b""  # to append to an encoded message
    clusters: frozenset[str] = frozenset()


def on_listener(view: View, gateway: Ref) -> Attached:
    """For each HttpConnectionManager."""
    found = view.derive(callouts_of, gateway, gateway)
    if not (found.access_log or found.tracing):
        return Attached()
    service_name = f"{gateway.name}.{gateway.namespace}"
    manager = HttpConnectionManager(
        access_log=[access_log(found.access_log, service_name)] if found.access_log else [],
        tracing=tracing(found.tracing, service_name) if found.tracing else None,
    )
    traces = found.tracing.to if found.tracing else None
    return Attached(bytes(manager), _clusters(found.access_log, traces))


def on_routes(view: View, gateway: Ref) -> Attached:
    """For each RouteConfiguration."""
    return _filters(RouteConfiguration, view.derive(callouts_of, gateway, gateway), OF_GATEWAY)


def on_route(view: View, gateway: Ref, route: Ref) -> Attached:
    """For each Route that is made from an HTTPRoute or a GRPCRoute."""
    return _filters(Route, callouts_of(view, route, gateway), OF_ROUTE)


def _filters(message: type[Route | RouteConfiguration], found: Callouts, level: str) -> Attached:
    called = [callout.to for callout in (*found.authorizations, found.processing) if callout]
    if not called:
        return Attached()
    fields = bytes(message(typed_per_filter_config=filter_configs(found, level)))
    return Attached(fields, _clusters(*called))


def _clusters(*called: Destination | None) -> frozenset[str]:
    return frozenset(name for to in called if to for name in to.forwarding.clusters)
