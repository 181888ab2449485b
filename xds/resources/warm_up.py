"""What proxies are about to ask for, as functions to compute ahead of them."""

from betterproto2 import Message
from envoy_data_plane.envoy.config.cluster.v3 import Cluster
from envoy_data_plane.envoy.config.listener.v3 import Listener
from envoy_data_plane.envoy.config.route.v3 import RouteAction
from envoy_data_plane.envoy.extensions.filters.http.ext_authz.v3 import ExtAuthz
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import (
    HttpConnectionManager,
)

from xds.graph.view import View
from xds.model.proxy import Audience
from xds.model.resource import ResourceType
from xds.resources import catalog, gateways
from xds.translate.gateway.filter_chains import filter_chains
from xds.translate.gateway.gateways import our_gateways

# An Envoy class builds its schema when first used. Each of these takes about a tenth of a second,
# so each gets a step of its own.
_SLOW_AT_FIRST = (Cluster, ExtAuthz, HttpConnectionManager, Listener, RouteAction)


def gateway_resources(view: View) -> None:
    """The part of each Gateway's configuration that all its proxies share, wherever they are."""
    for gateway in view.derive(our_gateways):
        audience = Audience(gateway)
        for message in _SLOW_AT_FIRST:
            view.derive(_first_use, message)
        for kind in (ResourceType.CLUSTER, ResourceType.LISTENER):
            for name in catalog.listing(view, kind, audience):
                catalog.resource(view, kind, audience, name)
        for chain in view.derive(filter_chains, gateway):
            gateways.routes(view, audience, chain.name)


def subscribed(view: View, kind: ResourceType, audience: Audience, names: frozenset[str]) -> None:
    """What a first request for these names is answered with."""
    if not names and kind in (ResourceType.CLUSTER, ResourceType.LISTENER):
        names = view.derive(catalog.listing, kind, audience)
    for name in names:
        view.derive(catalog.resource, kind, audience, name)


def _first_use(view: View, message: type[Message]) -> None:
    bytes(message())
