"""Which route takes each connection or datagram of a TCP, TLS or UDP listener."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from xds.graph.view import View
from xds.kube.route import TLSRoute
from xds.model.listener import L4Chain
from xds.model.ref import Ref
from xds.translate.gateway.attachment import get_route
from xds.translate.gateway.filter_chains import listener_tls, listeners_by_name
from xds.translate.gateway.hostnames import ANY, widening
from xds.translate.gateway.hosts import listener_routes, narrowest
from xds.translate.gateway.listeners import HTTP_PROTOCOLS, Listener


def l4_chains(view: View, gateway: Ref, name: str) -> tuple[L4Chain, ...]:
    """The TCP, TLS or UDP chains of an Envoy listener. TLS ones may share it with HTTPS."""
    on_port = view.derive(listeners_by_name, gateway).get(name, ())
    if all(listener.spec.protocol in HTTP_PROTOCOLS for listener in on_port):
        return ()
    claimed = {listener.hostname for listener in on_port}
    return tuple(
        chain
        for listener in on_port
        if not (listener.spec.protocol in HTTP_PROTOCOLS and listener.serving)
        for chain in _chains(view, gateway, listener, claimed)
    )


def _chains(view: View, gateway: Ref, listener: Listener, claimed: set[str]) -> Iterator[L4Chain]:
    """A listener's chains, one for each route. A hostname belongs to its narrowest listener.

    There it goes to the route that names it most exactly, and of those to the oldest.
    """
    offers = [
        (route, hostname)
        for route, hostname in view.derive(listener_routes, gateway, listener.key)
        if narrowest(hostname, claimed) == listener.hostname
    ]
    winners: dict[str, Ref | None] = {}
    for route, hostname in sorted(offers, key=lambda offer: _looseness(view, *offer)):
        winners.setdefault(hostname, route)
    # What no route takes is refused, so that it cannot reach the routes of a wider listener.
    winners.setdefault(listener.hostname, None)
    hostnames: defaultdict[Ref | None, list[str]] = defaultdict(list)
    for hostname in sorted(winners):
        hostnames[winners[hostname]].append(hostname)
    tls = listener_tls(gateway, listener) if listener.certificates else None
    for winner, names in hostnames.items():
        server_names = () if ANY in names else tuple(names)
        yield L4Chain(listener.key, winner, server_names, tls if winner else None)


def _looseness(view: View, route: Ref, hostname: str) -> int:
    """How many steps wider than the hostname the route's own nearest one is."""
    written = view.derive(_written_hostnames, route)
    return sum(1 for _ in takewhile(lambda wider: wider not in written, widening(hostname)))


def _written_hostnames(view: View, ref: Ref) -> frozenset[str]:
    route = get_route(view, ref)
    return frozenset(route.spec.hostnames if isinstance(route, TLSRoute) else ())


def routes_with_traffic(view: View, gateway: Ref) -> frozenset[Ref]:
    """The TCP, TLS and UDP routes that the others have left anything to."""
    names = view.derive(listeners_by_name, gateway)
    chains = (chain for name in names for chain in view.derive(l4_chains, gateway, name))
    return frozenset(chain.route for chain in chains if chain.route)
