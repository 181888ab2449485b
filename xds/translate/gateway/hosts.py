"""Which routes answer for each hostname of a filter chain."""

from collections import defaultdict

from msgspec import Struct

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.ref import Ref
from xds.translate.gateway.attachment import attached_routes
from xds.translate.gateway.hostnames import widening


class Host(Struct, frozen=True):
    routes: tuple[Ref, ...]  # those with exactly this hostname, in the order that breaks ties
    # The wildcards of the same listener whose routes are tried next, narrowest first.
    wider: tuple[str, ...]


def chain_hosts(view: View, gateway: Ref, chain: FilterChain) -> dict[str, Host]:
    """A hostname belongs to the narrowest listener that covers it, and to no other."""
    own = dict(chain.listeners)
    claimed = {*own.values(), *chain.foreign}

    def owner(hostname: str) -> str:
        return next(wider for wider in widening(hostname) if wider in claimed)

    routes: defaultdict[str, list[Ref]] = defaultdict(list, {name: [] for name in own.values()})
    for route, hosts in view.derive(attached_routes, gateway):
        for listener, hostname in hosts:
            if listener in own and owner(hostname) == own[listener]:
                routes[hostname].append(route)
    return {
        hostname: Host(
            tuple(routes[hostname]),
            tuple(
                wider
                for wider in widening(hostname)
                if wider != hostname and routes.get(wider) and owner(wider) == owner(hostname)
            ),
        )
        for hostname in sorted(routes)
    }
