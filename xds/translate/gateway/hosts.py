"""Which routes answer for each hostname of a filter chain."""

from collections import defaultdict
from collections.abc import Container

from msgspec import Struct

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.ref import Ref
from xds.translate.gateway.attachment import attached_routes
from xds.translate.gateway.filter_chains import placed_listeners
from xds.translate.gateway.hostnames import widening


class Host(Struct, frozen=True):
    routes: tuple[Ref, ...]  # those with exactly this hostname, in the order that breaks ties
    # The wildcards of the same listener whose routes are tried next, narrowest first.
    wider: tuple[str, ...]


def chain_hosts(view: View, gateway: Ref, chain: FilterChain) -> dict[str, Host]:
    """A filter chain's hostnames with their routes. Each belongs to its narrowest listener only."""
    own = dict(chain.listeners)
    claimed = {*own.values(), *chain.foreign}

    def owner(hostname: str) -> str:
        return narrowest(hostname, claimed)

    routes: defaultdict[str, list[Ref]] = defaultdict(list, {name: [] for name in own.values()})
    for listener, listener_hostname in own.items():
        for route, hostname in view.derive(listener_routes, gateway, listener):
            if owner(hostname) == listener_hostname:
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


def narrowest(hostname: str, claimed: Container[str]) -> str:
    """The narrowest of the listeners' hostnames that covers this one. At least one must."""
    return next(wider for wider in widening(hostname) if wider in claimed)


def listener_routes(view: View, gateway: Ref, listener: str) -> tuple[tuple[Ref, str], ...]:
    """Pairs of a route and a hostname, in the order that breaks ties. Empty if it is not served."""
    return view.derive(_routes_by_listener, gateway).get(listener, ())


def _routes_by_listener(view: View, gateway: Ref) -> dict[str, tuple[tuple[Ref, str], ...]]:
    found: dict[str, list[tuple[Ref, str]]] = {
        listener.key: [] for listener in view.derive(placed_listeners, gateway) if listener.serving
    }
    for route, hosts in view.derive(attached_routes, gateway):
        for listener, hostname in sorted(hosts):
            if listener in found:
                found[listener].append((route, hostname))
    return {listener: tuple(pairs) for listener, pairs in found.items()}
