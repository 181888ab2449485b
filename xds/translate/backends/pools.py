"""Gathers the endpoints and the policy of each backend of an upstream."""

from collections.abc import Sequence

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend, BackendName, Endpoint, Pool
from xds.model.cluster import Member
from xds.model.policy import AutoDrainMode, Mode, Policy
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.affinity import under_hash
from xds.translate.backends.describe import describe
from xds.translate.backends.endpoints import SERVICE_KINDS, service_endpoints
from xds.translate.backends.listed import listing
from xds.translate.backends.services import backup_tiers, tiers_of
from xds.translate.policies.locality import backend_of


def pool_of(view: View, upstream: Upstream, gateway: Ref | None) -> Pool:
    tiers, origin = backup_tiers(view, upstream)
    names = [upstream.primary, *(backup.name for tier in tiers for backup in tier)]
    endpoints = _endpoints(view, upstream, names)
    by_dns = bool(upstream.member and upstream.member.by_dns)

    def backend(name: BackendName, weight: int = 1) -> Backend:
        found = backend_of(view, name, endpoints.get(name, ()), upstream.owner, gateway, weight)
        if upstream.owner and not upstream.sessions:
            policy = under_hash(view, found.policy, name, upstream.owner, gateway)
            found = replace(found, policy=policy)
        return replace(found, policy=_steady(found.policy)) if by_dns else found

    backups = tuple(tuple(backend(b.name, b.weight) for b in tier) for tier in tiers)
    return Pool(backend(upstream.primary), backups, origin if backups else "", by_dns)


def _steady(policy: Policy) -> Policy:
    """The policy without what follows load or the clock, which would keep changing a cluster."""
    mode = Mode.PREFER_ZONE if policy.mode is Mode.BALANCED else policy.mode
    return replace(policy, mode=mode, ramp_up=0, auto_drain=AutoDrainMode.DISABLED)


def for_grpc(view: View, upstream: Upstream) -> Upstream:
    """An upstream as gRPC clients take it: unchanged if possible, so as to share assignments."""
    names = [name for tier in tiers_of(view, upstream) for name in tier]
    has_socket = any(view.derive(describe, name).has_socket for name in names)
    return replace(upstream, without_sockets=True) if has_socket else upstream


def endpoints_of(view: View, name: BackendName) -> tuple[Endpoint, ...]:
    listed = view.derive(listing, name)
    if listed is not None:
        return listed.endpoints
    return service_endpoints(view, name) if name.ref.kind in SERVICE_KINDS else ()


def _endpoints(
    view: View, upstream: Upstream, names: Sequence[BackendName]
) -> dict[BackendName, tuple[Endpoint, ...]]:
    member = upstream.member
    if member and member.by_dns:
        # It reads no Service of pods, so that no EndpointSlice can change a cluster.
        return {name: _for_dns(view.derive(endpoints_of, name)) for name in member.backends}
    found = {name: view.derive(endpoints_of, name) for name in names}
    if member:
        return _for_eds(view, found, member)
    if upstream.owner is None:
        # Asked for by name, it has no cluster of ours that could resolve a host name.
        sockets = not upstream.without_sockets
        for name in names:
            if view.derive(listing, name):
                found[name] = tuple(e for e in found[name] if not e.named and (e.port or sockets))
    return found


def _for_dns(endpoints: tuple[Endpoint, ...]) -> tuple[Endpoint, ...]:
    """IP addresses stay beside the sockets if there are any, else beside the host names."""
    has_socket = any(not e.port for e in endpoints)
    return tuple(e for e in endpoints if e.named or not has_socket)


def _for_eds(
    view: View, found: dict[BackendName, tuple[Endpoint, ...]], member: Member
) -> dict[BackendName, tuple[Endpoint, ...]]:
    """The rules that span tiers hold across the members of an aggregate too."""
    # The pods of a node-local Service are out of most proxies' reach, so they displace no other.
    usable = {
        name: set() if view.derive(describe, name).node_local else _ready(endpoints)
        for name, endpoints in found.items()
    }
    any_ready = any(usable.values())
    better: set[tuple[str, int]] = set()
    kept = {}
    for name, endpoints in found.items():
        if name in member.backends:
            kept[name] = tuple(
                e
                for e in endpoints
                if not e.named
                and (e.address, e.port) not in better
                and (e.ready or not (e.terminating and any_ready))
            )
        elif not kept:
            better |= usable[name]
    return kept


def _ready(endpoints: tuple[Endpoint, ...]) -> set[tuple[str, int]]:
    return {(e.address, e.port) for e in endpoints if e.ready}
