"""The listeners, route configurations and secrets of a proxy's Gateway."""

from bisect import bisect
from collections import defaultdict
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.model.listener import FilterChain, KeyPair
from xds.model.proxy import Audience, Binding
from xds.model.ref import Ref
from xds.model.resource import Resource, version_of
from xds.render import listener as render_listener
from xds.render.callouts import denial
from xds.render.routes import (
    Entry,
    misdirected,
    route_configuration,
    rule_entries,
    virtual_host,
)
from xds.resources import route_policies
from xds.resources.callouts import on_listener, on_route, on_routes
from xds.resources.l4_listeners import l4_listener
from xds.resources.route_policies import Place
from xds.translate.clusters.layout import forwarding
from xds.translate.gateway.filter_chains import filter_chains, gateway_secret, listeners_by_name
from xds.translate.gateway.hostnames import ANY
from xds.translate.gateway.hosts import (
    Claim,
    chain_claims,
    exact_claims,
    hosts_of,
    narrowest,
    wildcard_hosts,
)
from xds.translate.gateway.listeners import HTTP_PROTOCOLS
from xds.translate.guards.closing import closed_hostnames
from xds.translate.policies.client import chain_settings
from xds.translate.policies.route import any_body_limit, policies_within
from xds.translate.routes.rules import route_rules, upstreams_of
from xds.translate.routes.sizes import covering_rule
from xds.translate.routes.verdict import route_verdict

# A virtual host repeats the routes of the wildcards over it. Past this many bytes of copies,
# the hostnames of a shard share one virtual host, in which each route checks its own hostname.
_MAX_COPIED_BYTES = 4 << 20
# Hostnames are encoded in shards, so that a change to one route encodes one shard again.
_MAX_SHARDS, _CLAIMS_IN_A_SHARD = 64, 16


class _Part(Struct, frozen=True):
    """What one route adds to a route configuration."""

    entries: tuple[Entry, ...]
    clusters: frozenset[str]


class _Routes(Struct, frozen=True):
    """The routes of one hostname, in order of precedence."""

    body: bytes
    clusters: frozenset[str]
    takes_all: bool  # no request gets past them
    inherits: bool  # some use the retry policy of their virtual host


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
    encoded = [view.derive(_encode_chain, gateway, chain) for chain in chains]
    settings = view.derive(chain_settings, gateway, chains[0])
    body = render_listener.listener(name, chains[0], binding, settings) + b"".join(encoded)
    return Resource(name, version_of(body), body, view.derive(on_listener, gateway).clusters)


def _encode_chain(view: View, gateway: Ref, chain: FilterChain) -> bytes:
    settings = view.derive(chain_settings, gateway, chain)
    return render_listener.filter_chains(chain, settings, view.derive(on_listener, gateway).fields)


def routes(view: View, audience: Audience, name: str) -> Resource | None:
    gateway = audience.gateway
    chain = view.derive(_chains_by_name, gateway).get(name) if gateway else None
    buffers_bodies = audience.binding.buffers_bodies and view.derive(any_body_limit)
    return view.derive(encode_routes, gateway, chain, buffers_bodies) if gateway and chain else None


def secret(view: View, audience: Audience, name: str) -> Resource | None:
    content = gateway_secret(view, audience.gateway, name) if audience.gateway else None
    return view.derive(_encode_secret, name, content) if content else None


def _encode_secret(view: View, name: str, content: KeyPair | bytes) -> Resource:
    """Cached by content, since each new listener has every secret of its Gateway looked up."""
    return render_listener.secret(name, content)


def encode_routes(view: View, gateway: Ref, chain: FilterChain, buffers_bodies: bool) -> Resource:
    """A filter chain's RouteConfiguration, joined from the cached bytes of its shards."""
    claims = chain_claims(view, gateway, chain)
    place = replace(_placement(view, gateway, chain), buffers_bodies=buffers_bodies)
    copy_size = sum(
        len(view.derive(_encode_host, gateway, host.routes, place).body)
        for host in view.derive(wildcard_hosts, gateway, chain).values()
    )
    # Each shard may hold a copy of the wildcards. A power of two changes seldom.
    most = min(len(claims) // _CLAIMS_IN_A_SHARD, _MAX_COPIED_BYTES // (copy_size + 1), _MAX_SHARDS)
    count = 1 << (max(most, 1).bit_length() - 1)
    shards = [
        view.derive(_encode_shard, gateway, chain, place, each, _MAX_COPIED_BYTES // count)
        for each in (None, *exact_claims(claims, count))
    ]
    extra = view.derive(on_routes, gateway)
    hosts = [body for body, _ in shards]
    hosts += (virtual_host([hostname], misdirected()) for hostname in chain.foreign)
    clusters = extra.clusters.union(*(used for _, used in shards))
    fields = extra.fields + route_policies.of_gateway(view, gateway)
    return route_configuration(chain.name, hosts, fields, clusters)


def _placement(view: View, gateway: Ref, chain: FilterChain) -> Place:
    idle = view.derive(chain_settings, gateway, chain).stream_idle
    return Place("https" if chain.tls else "http", chain.port, stream_idle=idle)


def _encode_shard(
    view: View,
    gateway: Ref,
    chain: FilterChain,
    place: Place,
    claims: tuple[Claim, ...] | None,
    allowance: int,
) -> tuple[bytes, frozenset[str]]:
    """The virtual hosts of these claims, or with None of the wildcards, and their clusters."""
    wildcards = view.derive(wildcard_hosts, gateway, chain)
    hosts = wildcards if claims is None else hosts_of(chain, claims, wildcards)
    listeners = view.derive(route_policies.listeners_with_policies, gateway, chain)

    def listener_of(hostname: str) -> str:
        return listeners[narrowest(hostname, listeners)] if listeners else ""

    def encoded(hostname: str, at: Place = place) -> _Routes:
        host = hosts.get(hostname) or wildcards[hostname]
        at = replace(at, listener=listener_of(hostname)) if listeners else at
        return view.derive(_encode_host, gateway, host.routes, at)

    closed = dict.fromkeys(closed_hostnames(view, gateway, chain, hosts))
    # For each hostname, those whose routes a request can reach, in the order of trying them.
    tried: dict[str, list[str]] = {}
    for hostname in (each for each in hosts if each not in closed):
        tried[hostname] = names = [hostname]
        for wider in hosts[hostname].wider:
            if not encoded(names[-1]).takes_all:
                names.append(wider)
    copied = sum(len(encoded(name).body) for names in tried.values() for name in names[1:])
    sharing: dict[str, list[str]] = {}
    for hostname, names in tried.items():
        sharing.setdefault(names[-1] if copied > allowance else hostname, []).append(hostname)

    bodies = [virtual_host([hostname], denial()) for hostname in closed]
    for domains in sharing.values():
        if len(domains) == 1:
            parts = [encoded(name) for name in tried[domains[0]]]
        else:
            depths = {n: -len(tried[d]) + i for d in domains for i, n in enumerate(tried[d])}
            *narrower, widest = sorted(depths, key=depths.__getitem__)
            parts = [encoded(name, _checking(place, name, domains)) for name in narrower]
            parts.append(encoded(widest))
        routes = b"".join([part.body for part in parts])
        if key := listener_of(domains[0]):
            routes += route_policies.of_listener(view, gateway, key)
        bodies.append(virtual_host(domains, routes, any(part.inherits for part in parts)))
    return b"".join(bodies), frozenset[str]().union(*(encoded(name).clusters for name in hosts))


def _checking(place: Place, hostname: str, domains: list[str]) -> Place:
    """The placement of a hostname's routes in a virtual host that other domains reach too."""
    # A prefix allows for the port, and is exact unless another domain has it as well.
    after = bisect(domains, hostname)  # they are sorted, so such a domain would come next
    ambiguous = after < len(domains) and domains[after].startswith(hostname)
    return replace(place, authority=hostname, by_prefix=not (ambiguous or ANY in hostname))


def _encode_host(view: View, gateway: Ref, refs: tuple[Ref, ...], place: Place) -> _Routes:
    parts = [view.derive(encode_route, gateway, ref, place) for ref in refs]
    entries = sorted((entry for part in parts for entry in part.entries), key=attrgetter("rank"))
    return _Routes(
        b"".join([entry.body for entry in entries]),
        frozenset[str]().union(*(part.clusters for part in parts)),
        any(entry.takes_all for entry in entries),
        any(entry.inherits for entry in entries),
    )


def encode_route(view: View, gateway: Ref, route: Ref, place: Place) -> _Part:
    extra = view.derive(on_route, gateway, route)
    rules = view.derive(route_verdict, route, gateway).rules
    guarded = not rules and (extra.fields or policies_within(view, route))
    if guarded and (refused := view.derive(route_rules, route)):
        # Its requests must not fall to another route, which would skip its callouts and policies.
        rules = (covering_rule(refused),)
    forwardings = {
        upstream: view.derive(forwarding, upstream, gateway) for upstream in upstreams_of(rules)
    }
    fields = (extra.fields + route_policies.of_rule(view, gateway, route, x, place) for x in rules)
    entries = (
        rule_entries(x, forwardings, place, own) for x, own in zip(rules, fields, strict=True)
    )
    return _Part(
        tuple(entry for each in entries for entry in each),
        extra.clusters.union(*(each.clusters for each in forwardings.values())),
    )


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
