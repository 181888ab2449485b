"""The listeners, route configurations and secrets of a proxy's Gateway."""

from operator import attrgetter

from msgspec import Struct

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.render import listener as render_listener
from xds.render.routes import Entry, Placement, misdirected, route_configuration, rule_entries
from xds.resources.callouts import on_listener, on_route, on_routes
from xds.translate.clusters import forwarding
from xds.translate.gateway.filter_chains import filter_chains, gateway_secret
from xds.translate.gateway.hosts import Host, chain_hosts
from xds.translate.gateway.rules import route_rules, upstreams_of

# A virtual host repeats the routes of the wildcards over it. Past this many copies, hostnames
# share their wildcard's virtual host instead, which is slower to match but does not multiply.
_MAX_COPIES = 10_000


class _Part(Struct, frozen=True):
    """What one route adds to a route configuration."""

    entries: tuple[Entry, ...]
    clusters: frozenset[str]


def listener_names(view: View, audience: Audience) -> frozenset[str]:
    return frozenset(_ports(view, audience))


def listener(view: View, audience: Audience, name: str) -> Resource | None:
    chains = _ports(view, audience).get(name)
    if not (chains and audience.gateway):
        return None
    extra = view.derive(on_listener, audience.gateway)
    return render_listener.listener(name, chains, audience.binding, extra.fields, extra.clusters)


def routes(view: View, audience: Audience, name: str) -> Resource | None:
    if audience.gateway:
        for chain in view.derive(filter_chains, audience.gateway):
            if chain.name == name:
                return view.derive(encode_routes, audience.gateway, chain)
    return None


def secret(view: View, audience: Audience, name: str) -> Resource | None:
    content = gateway_secret(view, audience.gateway, name) if audience.gateway else None
    return render_listener.secret(name, content) if content else None


def encode_routes(view: View, gateway: Ref, chain: FilterChain) -> Resource:
    """Only joins: the bytes of each hostname and of each route are remembered."""
    hosts = view.derive(chain_hosts, gateway, chain)
    shared = sum(len(hosts[w].routes) for host in hosts.values() for w in host.wider) > _MAX_COPIES
    scheme = "https" if chain.tls else "http"
    place = Placement(scheme, chain.port)
    extra = view.derive(on_routes, gateway)
    clusters, own = set(extra.clusters), {}
    for hostname, host in hosts.items():
        at = Placement(scheme, chain.port, hostname) if shared and host.wider else place
        own[hostname], used = view.derive(_encode_host, gateway, host.routes, at)
        clusters |= used
    domains = (_shared_hosts if shared else _separate_hosts)(hosts, own)
    domains += ((hostname, misdirected()) for hostname in chain.foreign)
    return route_configuration(chain.name, domains, extra.fields, frozenset(clusters))


def _encode_host(
    view: View, gateway: Ref, refs: tuple[Ref, ...], place: Placement
) -> tuple[bytes, frozenset[str]]:
    """The routes of one hostname in order of precedence, and their clusters."""
    parts = [view.derive(encode_route, gateway, ref, place) for ref in refs]
    entries = sorted((entry for part in parts for entry in part.entries), key=attrgetter("rank"))
    clusters = frozenset[str]().union(*(part.clusters for part in parts))
    return b"".join([entry.body for entry in entries]), clusters


def encode_route(view: View, gateway: Ref, route: Ref, place: Placement) -> _Part:
    rules = view.derive(route_rules, route)
    forwardings = {
        upstream: view.derive(forwarding, upstream, gateway) for upstream in upstreams_of(rules)
    }
    extra = view.derive(on_route, gateway, route)
    return _Part(
        tuple(e for rule in rules for e in rule_entries(rule, forwardings, place, extra.fields)),
        extra.clusters.union(*(each.clusters for each in forwardings.values())),
    )


def _separate_hosts(hosts: dict[str, Host], own: dict[str, bytes]) -> list[tuple[str, bytes]]:
    return [
        (hostname, own[hostname] + b"".join([own[name] for name in host.wider]))
        for hostname, host in hosts.items()
    ]


def _shared_hosts(hosts: dict[str, Host], own: dict[str, bytes]) -> list[tuple[str, bytes]]:
    """Each hostname joins the widest wildcard over it, ahead of all that are wider than itself."""
    joined: dict[str, list[bytes]] = {}
    for hostname in sorted(hosts, key=lambda name: -len(hosts[name].wider)):
        widest = (hostname, *hosts[hostname].wider)[-1]
        joined.setdefault(widest, []).append(own[hostname])
    return [(hostname, b"".join(bodies)) for hostname, bodies in joined.items()]


def _ports(view: View, audience: Audience) -> dict[str, list[FilterChain]]:
    """By the listener's name. A port that the offset moves out of range has none."""
    found: dict[str, list[FilterChain]] = {}
    if gateway := audience.gateway:
        for chain in view.derive(filter_chains, gateway):
            if 0 < chain.port + audience.binding.port_offset <= 65535:
                found.setdefault(f"{gateway.path}/{chain.port}", []).append(chain)
    return found
