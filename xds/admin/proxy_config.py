"""`/proxy-config`: the resources of one connected proxy, and what it has said of each."""

from collections.abc import Iterator, Mapping

from xds.admin.running import Running
from xds.explain.proxy_config_model import Delivery, ProxyConfig, SentResource
from xds.model.resource import ResourceType
from xds.monitor.pacing import paced
from xds.protocol.subscription import Subscription
from xds.server.connection import Connection


async def proxy_config(_: Running, connection: Connection, query: Mapping[str, str]) -> ProxyConfig:
    resources: list[SentResource] = []
    subscriptions = connection.stream.subscriptions
    for kind in ResourceType:
        if kind in subscriptions and query.get("type", kind.label) == kind.label:
            found = list(_resources(subscriptions[kind], query.get("bodies") == "1"))
            resources += [r async for r in paced(found) if query.get("name", "") in r.name]
    notes = []
    if connection.snapshot.held_back:
        notes.append("its zone is drained, so it is sent nothing and stays unready")
    if connection.last_rejection and any(each.rejected for each in subscriptions.values()):
        rejection = connection.last_rejection[1]
        notes.append(
            f"it rejected {rejection.kind.label} and keeps what it had: {rejection.message}"
        )
    return ProxyConfig(connection.proxy.id, tuple(resources), tuple(notes))


def _resources(subscription: Subscription, with_bodies: bool) -> Iterator[SentResource]:
    kind, resources = subscription.kind, subscription.selection.resources
    unanswered = frozenset[str]().union(*subscription.unanswered.values())
    for name in sorted(subscription.everything()):
        if (resource := resources.get(name)) is None:
            yield SentResource(kind, name, "", Delivery.MISSING)
            continue
        if name in subscription.owed:
            state = Delivery.WAITING
        elif name in unanswered:
            state = Delivery.SENT
        else:
            state = Delivery.REJECTED if name in subscription.refused else Delivery.ACKNOWLEDGED
        # A cluster holds its CA bundle, to which somebody may have appended a key.
        public = kind is not ResourceType.SECRET and b"PRIVATE KEY" not in resource.body
        body = resource.body if with_bodies and public else b""
        yield SentResource(kind, name, resource.version, state, body)
