"""What the policies of its backends make of a TCP, TLS or UDP route."""

from collections import Counter

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.model.backend import BackendName
from xds.model.cluster import MAX_RETRIES, Forwarding, Member
from xds.model.listener import L4Forwarding
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.describe import describe
from xds.translate.backends.pools import endpoints_of
from xds.translate.backends.services import tiers_of
from xds.translate.clusters.layout import forwarding, layout_of
from xds.translate.clusters.settings import specs_on
from xds.translate.routes.verdict import route_verdict

# DNS, NTP and multicast DNS. Their clients send each query from a new port, for which the proxy
# holds one of its own until the session ends. Resolvers give up on an answer after 5 s.
_QUERY_PORTS = frozenset({53, 123, 5353})
_QUERY_SECONDS = 5.0


def l4_forwarding(
    view: View, route: Ref, gateway: Ref, port: int
) -> tuple[L4Forwarding, frozenset[str]] | None:
    """Where a route sends its traffic, and every cluster that it can reach. None to refuse all.

    Envoy has one of each setting for the whole route, so its primaries' policies are read in turn.
    """
    weights: Counter[str] = Counter()
    used: list[Forwarding] = []
    backends: list[BackendName] = []
    followed: list[str] = []
    for rule in view.derive(route_verdict, route, gateway).rules:
        for share in rule.shares:
            cluster = ""
            if share.upstream:
                used.append(view.derive(forwarding, share.upstream, gateway))
                backends.append(tiers_of(view, share.upstream)[0][0])
                cluster = used[-1].cluster
                if route.kind == "UDPRoute":
                    cluster, endpoints = view.derive(_udp_cluster, share.upstream, gateway)
                    followed += endpoints
            weights[cluster] += share.weight
    if not used:
        return None
    near = specs_on(view, route, *(name.ref for name in backends))
    specs = near + specs_on(view, gateway)
    # Envoy cannot skip the endpoints that a connection has tried. Each failure ejects one, so
    # there must be tries enough for all the endpoints of a zone that has died.
    retries = next((x.retry.attempts for x in specs if x.retry.attempts is not None), MAX_RETRIES)
    age = next((x.max_connection_age for x in specs if x.max_connection_age), "")
    # Not the Gateway's: the few seconds that suit HTTP would cut every idle database connection.
    idle = next((x.idle_timeout for x in near if x.idle_timeout), "")
    ports = {port, *(name.port for name in backends)}
    queries = route.kind == "UDPRoute" and not _QUERY_PORTS.isdisjoint(ports)
    settings = L4Forwarding(
        tuple(weights.items()) if len(weights) > 1 else ((next(iter(weights)), 1),),
        attempts=1 + retries,
        backoff=used[0].settings.retry.backoff,
        by_client_address=any(each.settings.hash_key for each in used),
        idle_timeout=seconds(idle) or (_QUERY_SECONDS if queries else None),
        max_age=seconds(age) or None,
        followed_endpoints=tuple(sorted(followed)),
    )
    return settings, frozenset[str]().union(*(each.clusters for each in used))


def _udp_cluster(view: View, upstream: Upstream, gateway: Ref) -> tuple[str, tuple[str, ...]]:
    """The cluster that a UDP listener names, and for an aggregate the endpoints behind it.

    Envoy ends the sessions of a removed endpoint only in the cluster that the listener names. So
    that is the best member with a ready endpoint, unless only the proxy can tell when to move on.
    """
    layout = view.derive(layout_of, upstream, gateway)
    if len(layout.members) == 1:
        return layout.entry, ()
    best = next((each for each in layout.members if _ready(view, each)), layout.members[0])
    local = any(view.derive(describe, name).node_local for name in best.backends)
    if best is layout.members[-1] or not (best.by_dns or best.settings.probe or local):
        return best.name, ()
    return layout.entry, tuple(found for each in layout.members for found in _ready(view, each))


def _ready(view: View, member: Member) -> list[str]:
    return [str(e) for name in member.backends for e in view.derive(endpoints_of, name) if e.ready]
