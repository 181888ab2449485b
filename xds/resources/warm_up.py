"""What proxies are about to ask for, as functions to compute ahead of them."""

from xds.graph.view import View
from xds.model.proxy import Audience
from xds.model.resource import ResourceType
from xds.resources import catalog, gateways
from xds.translate.gateway.filter_chains import filter_chains
from xds.translate.gateway.gateways import our_gateways


def gateway_resources(view: View) -> None:
    """The part of each Gateway's configuration that all its proxies share, wherever they are."""
    for gateway in view.derive(our_gateways):
        audience = Audience(gateway)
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
