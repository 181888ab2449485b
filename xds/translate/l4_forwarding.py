"""What the policies of its backends make of a TCP, TLS or UDP route."""

from collections import Counter

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.model.cluster import MAX_RETRIES, Forwarding
from xds.model.listener import L4Forwarding
from xds.model.ref import Ref
from xds.translate.clusters import forwarding
from xds.translate.gateway.sizes import served_rules
from xds.translate.services import tiers_of
from xds.translate.tuning import specs_on


def l4_forwarding(
    view: View, route: Ref, gateway: Ref
) -> tuple[L4Forwarding, frozenset[str]] | None:
    """With every cluster that it can reach. None if all its traffic is refused.

    Envoy has one of each setting for the whole route, so its primaries' policies are read in turn.
    """
    weights: Counter[str] = Counter()
    used: list[Forwarding] = []
    backends: list[Ref] = []
    for rule in served_rules(view, route, gateway):
        for share in rule.shares:
            if share.upstream:
                used.append(view.derive(forwarding, share.upstream, gateway))
                backends.append(tiers_of(view, share.upstream)[0][0].ref)
            weights[used[-1].cluster if share.upstream else ""] += share.weight
    if not used:
        return None
    near = specs_on(view, route, *backends)
    specs = near + specs_on(view, gateway)
    # Envoy cannot skip the endpoints that a connection has tried. Each failure ejects one, so
    # there must be tries enough for all the endpoints of a zone that has died.
    retries = next((x.retry.attempts for x in specs if x.retry.attempts is not None), MAX_RETRIES)
    age = next((x.max_connection_age for x in specs if x.max_connection_age), "")
    # Not the Gateway's: the few seconds that suit HTTP would cut every idle database connection.
    idle = next((x.idle_timeout for x in near if x.idle_timeout), "")
    settings = L4Forwarding(
        tuple(weights.items()) if len(weights) > 1 else ((used[0].cluster, 1),),
        attempts=1 + retries,
        backoff=used[0].handling.retry.backoff,
        by_client_address=any(each.handling.hash_key for each in used),
        idle_timeout=seconds(idle) or None,
        max_age=seconds(age) or None,
    )
    return settings, frozenset[str]().union(*(each.clusters for each in used))
