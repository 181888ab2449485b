"""An upstream as its clusters hold it, for all that describes what proxies are sent."""

from collections.abc import Iterator

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.pools import pool_of
from xds.translate.clusters.layout import members_of


def split_by_cluster(view: View, upstream: Upstream, gateway: Ref | None) -> tuple[Upstream, ...]:
    """The upstream narrowed to each of its clusters, in the order in which Envoy tries them."""
    if upstream.owner is None or gateway is None:
        return (upstream,)
    members = view.derive(members_of, upstream, gateway)
    if len(members) == 1 and not members[0].by_dns:
        return (upstream,)
    return tuple(replace(upstream, name=member.name, member=member) for member in members)


def served_backends(view: View, upstream: Upstream, gateway: Ref | None) -> Iterator[Backend]:
    """Each backend with the endpoints and the policy that it has in each cluster that holds it."""
    for member in split_by_cluster(view, upstream, gateway):
        yield from (b for b in view.derive(pool_of, member, gateway).backends if b.endpoints)
