"""The Envoy clusters of an upstream: one, or an aggregate where its tiers cannot share one."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.route import is_l4
from xds.model.backend import BackendName
from xds.model.cluster import (
    Balancer,
    CheckType,
    ClusterSettings,
    Forwarding,
    Layout,
    Member,
    ParentCluster,
    Probe,
    RouteSettings,
    Tls,
    Transport,
    Trust,
)
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.describe import describe
from xds.translate.backends.pools import endpoints_of
from xds.translate.backends.services import tiers_of
from xds.translate.backends.tls import lacks_tls, tls_of
from xds.translate.clusters.callout_entry import CALLOUT_PREFIX, with_callout_entry
from xds.translate.clusters.l4 import originates_tls
from xds.translate.clusters.retries import retry_plan, use_of
from xds.translate.clusters.settings import (
    cluster_settings,
    hash_key_of,
    shares_with_backups,
)
from xds.translate.gateway.filter_chains import client_certificate

# The first member keeps the upstream's name and the aggregate takes a new one, so that a backup
# that brings an aggregate with it closes no connection and sends nothing to a warming cluster.
MEMBER_MARK = "#"

# Longer than a round trip between any two regions. TLS needs three, and a host name may be far.
_CONNECT_TO_PODS, _CONNECT_ELSEWHERE = 0.5, 2.0
_LONGEST_HOST = 253
_SESSION_REPEATS = 2  # in each priority, where no composite cluster can plan the tries


def forwarding(view: View, upstream: Upstream, gateway: Ref) -> Forwarding:
    layout = view.derive(layout_of, upstream, gateway)
    hashed = next((member for member in layout.members if _hashes(member)), None)
    key = hash_key_of(view, hashed.backends[0], upstream.owner, gateway) if hashed else None
    settings = RouteSettings(layout.retry, key)
    return Forwarding(layout.entry, layout.names, settings, layout.mirror, layout.websocket)


def layout_of(view: View, upstream: Upstream, gateway: Ref) -> Layout:
    """The clusters that one route needs of an upstream. A name means the same for all routes."""
    members = members_of(view, upstream, gateway)
    names, first = tuple(member.name for member in members), members[0]
    timeout = transport_of(view, upstream, first, gateway).connect_timeout
    retry, stays = retry_plan(view, upstream, first.backends[0], gateway, timeout)
    like_first = ParentCluster(
        "",
        (),
        callout=_is_callout(upstream),
        reads_statuses=first.settings.ejection.reads_statuses,
        max_retries=first.settings.circuit_breakers.max_retries,
    )
    parents: list[ParentCluster] = []

    def parent(label: str, clusters: tuple[str, ...], **fields: object) -> str:
        name = f"{upstream.name}{MEMBER_MARK}{label}"
        parents.append(replace(like_first, name=name, clusters=clusters, **fields))
        return name

    def aggregate(label: str, clusters: tuple[str, ...]) -> str:
        return clusters[0] if len(clusters) == 1 else parent(label, clusters)

    entry = onward = aggregate("all", names)
    if is_l4(upstream.owner):
        return Layout(entry, members, tuple(parents), retry=retry)
    mirror = ""
    if view.derive(use_of, upstream).mirrored:
        # Envoy streams to a mirror, and would hold up the real request when the mirror stalls.
        mirror = parent("mirror", names, buffered=True, stat_name=entry)
    websocket, for_websockets = "", _for_websockets(view, upstream, members)
    if for_websockets:
        # Few HTTP/2 servers take a WebSocket (RFC 8441). One that takes nothing else gets a retry.
        websocket = aggregate("websocket", (*(each.name for each in for_websockets), *names))
    if upstream.sessions:
        # Envoy looks for a session's pod only in the very cluster that the route names.
        if len(members) > 1 and view.derive(_has_ready_pod, first.backends[0]):
            entry = first.name
        if websocket and entry == first.name:
            websocket = for_websockets[0].name
        retry = replace(retry, tries_per_priority=1 + min(sum(stays), _SESSION_REPEATS))
        return Layout(entry, members + for_websockets, tuple(parents), mirror, websocket, retry)
    if any(map(_hashes, members)):
        # Envoy's hashing balancers keep every retry in the dead priority, so retries get
        # clusters that do not hash.
        twins = [_unhashed(member) for member in members]
        names = tuple(twin.name for twin in twins)
        onward = aggregate("all-retries", names)
        members += tuple(twin for twin in twins if twin not in members)
    if any(stays) or onward != entry:
        # A retry skips the priorities that were tried. An aggregate that lists its clusters twice
        # marks only the second listing as tried, so a retry through it stays where it was.
        again = parent("again", names * 2, routed=False) if any(stays) else onward
        tries = (entry, *(again if stay else onward for stay in stays))
        stat_name = entry if onward == entry else ""  # as if it had no backups
        # The routes of one upstream can differ in these two numbers.
        label = f"by-attempt-{len(stays)}-{sum(stays)}"
        entry = parent(label, tries, by_attempt=True, stat_name=stat_name)
    layout = Layout(entry, members + for_websockets, tuple(parents), mirror, websocket, retry)
    return with_callout_entry(upstream, layout, MEMBER_MARK)


def _has_ready_pod(view: View, name: BackendName) -> bool:
    pods = () if view.derive(describe, name).listed else view.derive(endpoints_of, name)
    return any(pod.ready for pod in pods)


def _is_callout(upstream: Upstream) -> bool:
    return upstream.name.startswith(f"{CALLOUT_PREFIX}/")


def _for_websockets(
    view: View, upstream: Upstream, members: Sequence[Member]
) -> tuple[Member, ...]:
    """An HTTP/1.1 cluster beside each cluster of an HTTPRoute that speaks HTTP/2."""
    if upstream.owner is None or upstream.owner.kind != "HTTPRoute":
        return ()
    return tuple(
        replace(
            member,
            name=f"{member.name}{MEMBER_MARK}http1",
            settings=replace(member.settings, probe=_http1_check(member.settings.probe)),
            http1=True,
        )
        for member in members
        if _speaks_http2(view, upstream, member.backends) and not _checks_grpc(member)
    )


def _checks_grpc(member: Member) -> bool:
    return member.settings.probe is not None and member.settings.probe.type is CheckType.GRPC


def _http1_check(probe: Probe | None) -> Probe | None:
    return probe if probe and probe.type in (CheckType.HTTP, CheckType.TCP) else None


def _hashes(member: Member) -> bool:
    return member.settings.balancer is Balancer.CONSISTENT_HASH


def _unhashed(member: Member) -> Member:
    if not _hashes(member):
        return member
    settings = replace(member.settings, balancer=Balancer.ROUND_ROBIN)
    return replace(member, name=f"{member.name}{MEMBER_MARK}retries", settings=settings)


def members_of(view: View, upstream: Upstream, gateway: Ref) -> tuple[Member, ...]:
    """An upstream's clusters, the best first. Tiers share one unless DNS or settings part them."""
    members: list[Member] = []
    tiers = tiers_of(view, upstream)
    http2 = _speaks_http2(view, upstream, [name for tier in tiers for name in tier])
    for rank, tier in enumerate(tiers):
        beside = rank == 1 and shares_with_backups(view, upstream.primary, upstream.owner, gateway)
        # Behind an aggregate, a UDP session would outlive its endpoint, and no other find its own.
        beside = beside or upstream.primary.protocol == "UDP" or upstream.sessions
        for by_dns, names in _by_discovery(view, tier):
            settings = view.derive(cluster_settings, names[0], upstream.owner, gateway, http2)
            if by_dns:  # a server behind a host name may refuse a check that asks for another
                settings = _with_probe_host(view, settings, names[0])
            last = members[-1] if members else None
            if last and last.by_dns == by_dns and (beside or last.settings == settings):
                members[-1] = replace(last, backends=last.backends + names)
            else:
                name = f"{upstream.name}{MEMBER_MARK}{len(members)}" if last else upstream.name
                members.append(Member(name, names, settings, by_dns))
    reads_statuses = any(member.settings.ejection.server_errors for member in members)

    def completed(member: Member) -> Member:
        settings = _with_probe_host(view, member.settings, member.backends[0])
        if upstream.sessions:  # the cookie takes the place of a hash
            balancer = Balancer.ROUND_ROBIN if _hashes(member) else settings.balancer
            settings = replace(settings, sessions=True, balancer=balancer)
        ejection = replace(settings.ejection, reads_statuses=reads_statuses)
        return replace(member, settings=replace(settings, ejection=ejection))

    return tuple(map(completed, members))


def transport_of(view: View, upstream: Upstream, member: Member, gateway: Ref) -> Transport:
    wraps = originates_tls(view, upstream.owner, gateway)
    tls = {str(name): _tls(view, upstream, name) if wraps else None for name in member.backends}
    usual = tls[str(member.backends[0])]
    targets = [view.derive(describe, name) for name in member.backends]
    encrypted = any(tls.values())
    near = not encrypted and not any(target.listed for target in targets)
    http2 = not member.http1 and (
        _checks_grpc(member) or _speaks_http2(view, upstream, member.backends)
    )
    # A TCP or TLS route carries whatever its client speaks, which only the backend can tell us.
    alpn = "h2" if http2 else targets[0].alpn if is_l4(upstream.owner) else "http/1.1"
    return Transport(
        member.settings.connect_timeout or (_CONNECT_TO_PODS if near else _CONNECT_ELSEWHERE),
        http2=http2,
        alpn=alpn if encrypted else "",
        tls=usual,
        exceptions=tuple((name, own) for name, own in tls.items() if own != usual),
        client_secret=view.derive(client_certificate, gateway) if encrypted else "",
        keepalive=not any(target.has_socket for target in targets),
        callout=_is_callout(upstream),
    )


def _tls(view: View, upstream: Upstream, name: BackendName) -> Tls | None:
    """A TCP client may bring its own TLS. A request is never sent in plain text by mistake."""
    if not is_l4(upstream.owner) and view.derive(lacks_tls, name):
        return Tls(Trust.NOBODY)
    return view.derive(tls_of, name)


def _speaks_http2(view: View, upstream: Upstream, names: Sequence[BackendName]) -> bool:
    """Whether an upstream's backends speak HTTP/2. They all agree, but for one that is missing."""
    declared = any(view.derive(describe, name).http2 for name in names)
    return not is_l4(upstream.owner) and (upstream.grpc or declared)


def authority_of(view: View, name: BackendName) -> str:
    """A Host for the requests that Envoy itself makes. Its own choice, the cluster, is invalid."""
    host = view.derive(describe, name).host_name or f"{name.ref.name}.{name.ref.namespace}"
    # The name of a missing backend can be any text, which Envoy would reject here.
    return quote(host, safe="")[:_LONGEST_HOST]


def _by_discovery(
    view: View, tier: Sequence[BackendName]
) -> Iterator[tuple[bool, tuple[BackendName, ...]]]:
    """Parts backends into those that EDS serves and those that need a DNS cluster.

    A DNS cluster takes IP addresses too, but no socket and nothing that changes with pods.
    """
    targets = {name: view.derive(describe, name) for name in tier}
    any_named = any(target.host_name for target in targets.values())
    by_eds = [n for n, t in targets.items() if not (any_named and t.listed) or t.has_socket]
    by_dns = [n for n, t in targets.items() if t.host_name or n not in by_eds]
    if by_eds:
        yield False, tuple(by_eds)
    if by_dns:
        yield True, tuple(by_dns)


def _with_probe_host(view: View, settings: ClusterSettings, name: BackendName) -> ClusterSettings:
    probe = settings.probe
    if probe is None or probe.host or probe.type in (CheckType.TCP, CheckType.HTTP2):
        return settings
    return replace(settings, probe=replace(probe, host=authority_of(view, name)))
