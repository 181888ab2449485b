"""The listeners, route configurations and secrets of a proxy's Gateway."""

from collections import defaultdict
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.model.listener import FilterChain
from xds.model.proxy import Audience, Binding
from xds.model.ref import Ref
from xds.model.resource import Resource
from xds.render import listener as render_listener
from xds.render.callouts import denial
from xds.render.routes import Entry, Placement, misdirected, route_configuration, rule_entries
from xds.resources.callouts import on_listener, on_route, on_routes
from xds.resources.l4_listeners import l4_listener
from xds.translate.clusters.layout import forwarding
from xds.translate.gateway.filter_chains import filter_chains, gateway_secret, listeners_by_name
from xds.translate.gateway.hosts import Host, chain_hosts
from xds.translate.gateway.listeners import HTTP_PROTOCOLS
from xds.translate.guards.closing import closed_hostnames
from xds.translate.policies.client import chain_settings
from xds.translate.routes.rules import route_rules, upstreams_of
from xds.translate.routes.sizes import covering_rule
from xds.translate.routes.verdict import route_verdict

# A virtual host repeats the routes of the wildcards over it. Past this many bytes of copies,
# hostnames share their wildcard's virtual host, which is slower to match but does not multiply.
_MAX_COPIED_BYTES = 4 << 20


class _Part(Struct, frozen=True):
    """What one route adds to a route configuration."""

    entries: tuple[Entry, ...]
    clusters: frozenset[str]


def listener_names(view: View, audience: Audience) -> frozenset[str]:
    return frozenset(view.derive(_ports, audience))


def listener(view: View, audience: Audience, name: str) -> Resource | None:
    gateway, binding = audience.gateway, audience.binding
    chains = view.derive(_ports, audience).get(name)
    if chains is None or gateway is None:
        return None
    http = view.derive(_http_listener, gateway, name, chains, binding) if chains else None
    return l4_listener(view, gateway, name, binding, http)


def _http_listener(
    view: View, gateway: Ref, name: str, chains: tuple[FilterChain, ...], binding: Binding
) -> Resource:
    extra = view.derive(on_listener, gateway)
    settings = [view.derive(chain_settings, gateway, chain) for chain in chains]
    return render_listener.listener(name, chains, binding, extra.fields, extra.clusters, settings)


def routes(view: View, audience: Audience, name: str) -> Resource | None:
    gateway = audience.gateway
    chain = view.derive(_chains_by_name, gateway).get(name) if gateway else None
    return view.derive(encode_routes, gateway, chain) if gateway and chain else None


def secret(view: View, audience: Audience, name: str) -> Resource | None:
    content = gateway_secret(view, audience.gateway, name) if audience.gateway else None
    return render_listener.secret(name, content) if content else None


def encode_routes(view: View, gateway: Ref, chain: FilterChain) -> Resource:
    """Only joins: the bytes of each hostname and of each route are remembered."""
    hosts = view.derive(chain_hosts, gateway, chain)
    idle = view.derive(chain_settings, gateway, chain).stream_idle
    place = Placement("https" if chain.tls else "http", chain.port, stream_idle=idle)
    # The wildcards come first, since their size decides how the others are encoded.
    wildcards = {wider for host in hosts.values() for wider in host.wider}
    sizes = {
        w: len(view.derive(_encode_host, gateway, hosts[w].routes, place)[0]) for w in wildcards
    }
    shared = sum(sizes[w] for host in hosts.values() for w in host.wider) > _MAX_COPIED_BYTES
    extra = view.derive(on_routes, gateway)
    clusters, own = set(extra.clusters), {}
    for hostname, host in hosts.items():
        at = replace(place, authority=hostname) if shared and host.wider else place
        own[hostname], used = view.derive(_encode_host, gateway, host.routes, at)
        clusters |= used
    own.update(dict.fromkeys(closed_hostnames(view, gateway, chain, hosts), denial()))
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
    extra = view.derive(on_route, gateway, route)
    rules = view.derive(route_verdict, route, gateway).rules
    if extra.fields and not rules and (refused := view.derive(route_rules, route)):
        # Its requests must not fall to another route, which would skip its callouts.
        rules = (covering_rule(refused),)
    forwardings = {
        upstream: view.derive(forwarding, upstream, gateway) for upstream in upstreams_of(rules)
    }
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


def _chains_by_name(view: View, gateway: Ref) -> dict[str, FilterChain]:
    return {chain.name: chain for chain in view.derive(filter_chains, gateway)}


def _ports(view: View, audience: Audience) -> dict[str, tuple[FilterChain, ...]]:
    """The HTTP chains of each listener. A port that the offset moves out of range has no entry."""
    gateway = audience.gateway
    if gateway is None:
        return {}
    by_port: defaultdict[int, list[FilterChain]] = defaultdict(list)
    for chain in view.derive(filter_chains, gateway):
        by_port[chain.port].append(chain)
    found = {}
    for name, listeners in view.derive(listeners_by_name, gateway).items():
        port, protocol = listeners[0].socket
        chains = tuple(by_port[port] if protocol == "TCP" else ())
        has_l4 = any(each.spec.protocol not in HTTP_PROTOCOLS for each in listeners)
        if (chains or has_l4) and 0 < port + audience.binding.port_offset <= 65535:
            found[name] = chains
    return found
