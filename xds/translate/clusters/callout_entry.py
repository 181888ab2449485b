"""The cluster through which Envoy calls an authorizer or a processor.

When a cluster changes, Envoy ends the calls that it is itself making through it, and each of those
fails a request. So calls enter by a cluster that never changes. It only names the clusters that
have the endpoints and settings, and its own name follows from its content.
"""

from msgspec.json import encode
from msgspec.structs import replace

from xds.model.callout import Purpose
from xds.model.cluster import Layout, ParentCluster
from xds.model.resource import version_of
from xds.model.upstream import Upstream

CALLOUT_PREFIX = "callout"

_PER_REQUEST = (Purpose.AUTHORIZATION, Purpose.PROCESSING)


def with_callout_entry(upstream: Upstream, layout: Layout, mark: str) -> Layout:
    """Puts an entry cluster before an authorizer's or a processor's clusters.

    Any other upstream's layout is left alone. `mark` starts the suffix of a cluster's name.
    """
    parts = upstream.name.split("/")
    if parts[0] != CALLOUT_PREFIX or not parts[-1].startswith(_PER_REQUEST):
        return layout
    settings = layout.members[0].settings
    alone = ParentCluster(
        "",
        (layout.entry,),
        callout=True,
        reads_statuses=settings.ejection.reads_statuses,
        max_retries=settings.circuit_breakers.max_retries,
    )
    entry = next((parent for parent in layout.parents if parent.name == layout.entry), alone)
    name = f"{upstream.name}{mark}calls-{version_of(encode(entry))[:8]}"
    others = (parent for parent in layout.parents if parent is not entry)
    # Stats stay under the purpose's name, without the hash that ends an authorizer's.
    counted_as = "/".join((*parts[:-1], parts[-1].partition("-")[0]))
    members = tuple(
        replace(each, stat_name=each.name.replace(upstream.name, counted_as))
        for each in layout.members
    )
    parents = (*others, replace(entry, name=name, stat_name=counted_as))
    return replace(layout, entry=name, members=members, parents=parents)
