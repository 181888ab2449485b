"""The labels that tell an access log which backend, zone and tier an endpoint belongs to."""

from xds.graph.view import View
from xds.kube.route import ROUTE_TYPES
from xds.model.backend import BackendName
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.render.access_log import Labeller, labeller
from xds.render.envoy_gateway import socket_labeller
from xds.translate.backends.services import tiers_of
from xds.translate.envoy_gateway.clusters import is_merged_name
from xds.translate.policies.client import logs_requests


def labels_for(view: View, upstream: Upstream, gateway: Ref | None) -> Labeller | None:
    """None unless the Gateway logs, since they make an assignment several times larger."""
    if is_merged_name(upstream.name):
        return socket_labeller(upstream.name)
    if upstream.owner is None or gateway is None or not view.derive(logs_requests, gateway):
        return None
    ranks: dict[BackendName, int] = {}
    # Where a rule's primaries all weigh 0, its route stands in their place and has no tier.
    backups_only = upstream.primary.ref == upstream.owner and upstream.owner.kind in ROUTE_TYPES
    for rank, tier in enumerate(tiers_of(view, upstream), start=int(backups_only)):
        for name in tier:
            ranks.setdefault(name, rank)
    return labeller(ranks)
