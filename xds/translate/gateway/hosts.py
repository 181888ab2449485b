"""Which routes answer for each hostname of a filter chain."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import attrgetter
from zlib import crc32

from msgspec import Struct

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.ref import Ref
from xds.translate.gateway.attachment import hosts_on
from xds.translate.gateway.filter_chains import placed_listeners
from xds.translate.gateway.hostnames import ANY, widening
from xds.translate.gateway.route_groups import RouteGroup, route_groups, routes_in


class Claim(Struct, frozen=True, cache_hash=True):
    """A hostname that a route asks for on a listener, or with no route, the listener's own."""

    hostname: str
    checksum: int  # of the hostname
    listener: str
    route: Ref | None = None
    seniority: tuple[str, ...] = ()


class Host(Struct, frozen=True):
    routes: tuple[Ref, ...]  # those with exactly this hostname, in the order that breaks ties
    # The wildcards of the same listener whose routes are tried next, narrowest first.
    wider: tuple[str, ...]


def chain_claims(view: View, gateway: Ref, chain: FilterChain) -> list[Claim]:
    claims = []
    for listener, hostname in chain.listeners:
        claims.append(Claim(hostname, crc32(hostname.encode()), listener))
        claims += view.derive(_listener_claims, gateway, listener)
    return claims


def wildcard_hosts(view: View, gateway: Ref, chain: FilterChain) -> dict[str, Host]:
    claims = chain_claims(view, gateway, chain)
    return hosts_of(chain, [each for each in claims if each.hostname[0] == ANY], {})


def exact_claims(claims: Sequence[Claim], shards: int) -> list[tuple[Claim, ...]]:
    """The claims of hostnames without a wildcard, divided by a hash of the hostname."""
    divided: list[list[Claim]] = [[] for _ in range(shards)]
    for claim in claims:
        if claim.hostname[0] != ANY:
            divided[claim.checksum % shards].append(claim)
    return [tuple(each) for each in divided if each]


def hosts_of(
    chain: FilterChain, claims: Iterable[Claim], wildcards: Mapping[str, Host]
) -> dict[str, Host]:
    """The claimed hostnames with their routes. Each belongs to its narrowest listener only."""
    own = dict(chain.listeners)
    taken = {*own.values(), *chain.foreign}
    routes: defaultdict[str, list[Ref]] = defaultdict(list)
    for claim in sorted(claims, key=attrgetter("hostname", "seniority")):
        if narrowest(claim.hostname, taken) == own[claim.listener]:
            routes[claim.hostname] += [claim.route] if claim.route else []
    return {
        hostname: Host(
            tuple(refs),
            tuple(
                wider
                for wider in widening(hostname)
                if wider != hostname
                and (wildcards[wider].routes if wider in wildcards else routes.get(wider))
                and narrowest(wider, taken) == narrowest(hostname, taken)
            ),
        )
        for hostname, refs in routes.items()
    }


def narrowest(hostname: str, claimed: Container[str]) -> str:
    """The narrowest of the listeners' hostnames that covers this one. At least one must."""
    return next(wider for wider in widening(hostname) if wider in claimed)


def listener_routes(view: View, gateway: Ref, listener: str) -> tuple[tuple[Ref, str], ...]:
    """Pairs of a route and a hostname, in the order that breaks ties. Empty if it is not served."""
    claims = view.derive(_listener_claims, gateway, listener)
    in_order = sorted(claims, key=attrgetter("seniority", "hostname"))
    return tuple((claim.route, claim.hostname) for claim in in_order if claim.route)


def _listener_claims(view: View, gateway: Ref, listener: str) -> list[Claim]:
    parent = view.derive(_serving_listeners, gateway).get(listener)
    claims: list[Claim] = []
    for group in route_groups(view, parent) if parent else ():
        claims += view.derive(_group_claims, gateway, group).get(listener, ())
    return claims


def _serving_listeners(view: View, gateway: Ref) -> dict[str, Ref]:
    """The Gateway or ListenerSet of each listener that serves, by the listener's key."""
    listeners = view.derive(placed_listeners, gateway)
    return {each.key: each.listener_set or gateway for each in listeners if each.serving}


def _group_claims(view: View, gateway: Ref, group: RouteGroup) -> dict[str, list[Claim]]:
    found: dict[str, list[Claim]] = {}
    for route in routes_in(view, group):
        for listener, hostname in sorted(view.derive(hosts_on, route.ref, gateway)):
            claim = Claim(hostname, crc32(hostname.encode()), listener, route.ref, route.seniority)
            found.setdefault(listener, []).append(claim)
    return found
