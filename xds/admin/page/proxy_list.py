"""The page's list of proxies: those in issue first, each with the cause."""

import time
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from enum import StrEnum

from msgspec import Struct

from xds.admin.proxies import SyncState, is_stuck, state_of, worst_state
from xds.graph.view import View
from xds.kube.core import ZONE_LABEL, Node
from xds.kube.gateway import Gateway
from xds.model.ref import Ref
from xds.model.resource import ResourceType
from xds.monitor.pacing import paced
from xds.monitor.wording import matches, zone_name
from xds.server.connection import Connection
from xds.translate.gateway.gateways import gateway_state

_NAMES_SHOWN = 3
_LONGEST_MESSAGE = 500
_TYPES = {
    "cds": "clusters",
    "eds": "endpoints",
    "lds": "listeners",
    "rds": "routes",
    "ecds": "rate limits, TCP and TLS routes",
    "sds": "secrets",
}


class ProxyIssue(StrEnum):
    """What can be wrong with a proxy, the worst first."""

    REJECTED = "rejected"
    STUCK = "stuck"
    NO_GATEWAY = "no Gateway"
    NO_SERVICE = "no Service"
    NO_ZONE = "no zone"


class ProxyRow(Struct):
    id: str
    address: str
    state: str
    zone: str
    gateway: str
    causes: list[str]


class ProxyList(Struct):
    total: int
    states: list[tuple[ProxyIssue, int]]  # each proxy counts under its worst
    matching: int
    rows: list[ProxyRow]


async def proxy_list(
    view: View, connections: Collection[Connection], query: str, limit: int
) -> ProxyList:
    ranks = {issue: rank for rank, issue in enumerate(ProxyIssue)}
    counts: Counter[ProxyIssue] = Counter()
    missing: dict[Hashable, list[str]] = {}
    ranked, total = [], 0
    async for connection in paced(list(connections)):
        if connection not in connections:
            continue
        total += 1
        found = list(_issues(view, connection, missing))
        row = _row(connection, found)
        counts.update(issue for issue, _ in found[:1])
        texts = (row.id, row.address, row.state, zone_name(row.zone), row.gateway, *row.causes)
        if matches(query, texts):
            ranked.append(((ranks[found[0][0]] if found else len(ranks), row.id, row.address), row))
    ranked.sort(key=lambda entry: entry[0])
    states = [(issue, counts[issue]) for issue in ProxyIssue if counts[issue]]
    return ProxyList(total, states, len(ranked), [row for _, row in ranked[:limit]])


def _row(connection: Connection, found: list[tuple[ProxyIssue, str]]) -> ProxyRow:
    audience = connection.snapshot.audience
    healthy = "in sync" if worst_state(connection) is SyncState.SYNCED else "updating"
    return ProxyRow(
        connection.proxy.id,
        connection.address,
        found[0][0] if found else healthy,
        audience.location.zone,
        audience.gateway.path if audience.gateway else "",
        [cause for _, cause in found],
    )


def _issues(
    view: View, connection: Connection, missing: dict[Hashable, list[str]]
) -> Iterator[tuple[ProxyIssue, str]]:
    """Yields a proxy's issues, the worst first. `missing` caches what like proxies share."""
    audience, subscriptions = connection.snapshot.audience, connection.stream.subscriptions
    if rejected := _types(connection, SyncState.REJECTED):
        last = connection.last_rejection
        message = f": {last[1].message[:_LONGEST_MESSAGE]}" if last else "."
        yield ProxyIssue.REJECTED, f"It rejected its {rejected}, and keeps what it had{message}"
    if is_stuck(connection):
        seconds = time.monotonic() - connection.silent_since
        pending = _types(connection, SyncState.PENDING)
        yield (
            ProxyIssue.STUCK,
            f"It has not answered an update of its {pending} for {seconds:.0f} s.",
        )
    # A proxy with listeners of its own may have any text with a slash as its cluster.
    listeners = subscriptions.get(ResourceType.LISTENER)
    wants_gateway = listeners and listeners.wildcard
    if wants_gateway and (cause := _without_gateway(view, audience.gateway)):
        yield ProxyIssue.NO_GATEWAY, f"{cause}, so it gets no listeners."
    if not wants_gateway and (endpoints := subscriptions.get(ResourceType.ASSIGNMENT)):
        selection = endpoints.selection
        if selection.revision not in missing:
            resources = selection.resources.items()
            missing[selection.revision] = sorted(name for name, r in resources if r.placeholder)
        if names := missing[selection.revision]:
            named = ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))
            yield (
                ProxyIssue.NO_SERVICE,
                f"It asks for what does not exist or is not its own: {named}.",
            )
    if not audience.location.zone:
        cause = _without_zone(view, audience.location.node)
        yield ProxyIssue.NO_ZONE, f"{cause}, so it gets no zone preference."


def _types(connection: Connection, state: SyncState) -> str:
    subscriptions = connection.stream.subscriptions.values()
    return " and ".join(_TYPES[s.kind.label] for s in subscriptions if state_of(s) is state)


def _without_gateway(view: View, gateway: Ref | None) -> str:
    if gateway is None:
        return "Its node.cluster names no Gateway as NAMESPACE/NAME"
    if view.get(Gateway, gateway.namespace, gateway.name) is None:
        return f"{gateway} does not exist"
    if view.derive(gateway_state, gateway) is None:
        return f"{gateway} is of a class that zonewise does not serve"
    return ""


def _without_zone(view: View, node: str) -> str:
    if not node:
        return "Its bootstrap has neither node.locality.zone nor node.metadata.node_name"
    if view.get(Node, "", node) is None:
        return f"Its Node {node} is not known"
    return f"Its Node {node} has no label {ZONE_LABEL}"
