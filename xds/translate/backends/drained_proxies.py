"""Which of a Gateway's proxies a ZoneDrain takes out of service.

They are deleted, since only a terminating pod leaves a load balancer with no failed request. A
pod that replaces one in the same zone is sent no configuration, and so stays unready.
"""

from collections.abc import Iterable

from msgspec import Struct

from xds.graph.view import View
from xds.kube.core import Service
from xds.model.backend import BackendName, Endpoint
from xds.model.drain import Drain, ManualDrains
from xds.model.location import Location
from xds.model.ref import Ref
from xds.translate.backends.endpoints import service_endpoints
from xds.translate.gateway.fleets import FLEET_LABEL, SERVICES_BY_GATEWAY
from xds.translate.locations import locate

# On a Service: its pods drain as they stop, are named after it, and have the node id POD.NAMESPACE.
DRAINABLE_LABEL = "zonewise.dev/drain-proxies"

_LONGEST_PREFIX = 58  # of a generated name; Kubernetes cuts off the rest


class Proxies(Struct, frozen=True):
    """The pods behind a Gateway's Services."""

    pods: tuple[Endpoint, ...]
    prefixes: tuple[str, ...]  # of the names of those that zonewise may delete

    def drainable(self, pod: str) -> bool:
        return pod.startswith(self.prefixes)

    def ready_outside(self, drains: Iterable[Drain]) -> list[Endpoint]:
        return [p for p in self.pods if p.ready and not any(d.covers(p.location) for d in drains)]


def proxies_of(view: View, gateway: Ref) -> Proxies:
    services = view.find(SERVICES_BY_GATEWAY, gateway)
    pods = {
        pod.name or pod.address: pod
        for service in services
        for port in service.spec.ports[:1]
        for pod in service_endpoints(view, BackendName(service.ref, port.port, port.protocol))
    }
    prefixes = (f"{each.metadata.name}-"[:_LONGEST_PREFIX] for each in services if _drainable(each))
    return Proxies(tuple(pods.values()), tuple(prefixes))


def proxy_drains(view: View) -> tuple[Drain, ...]:
    """The ZoneDrains in force that ask for their zone's proxies."""
    found = view.get(ManualDrains)
    drains = found.drains if found else ()
    return tuple(each for each in drains if each.takes_proxies and each.ended_ago is None)


def drains_on_proxies(view: View, gateway: Ref) -> tuple[Drain, ...]:
    """Those that hold for a Gateway: none, unless one of its proxies is ready in another zone."""
    drains = view.derive(proxy_drains)
    return drains if drains and view.derive(proxies_of, gateway).ready_outside(drains) else ()


def leaving_proxies(view: View, gateway: Ref) -> tuple[Endpoint, ...]:
    """The ready pods that are to be deleted."""
    if not (drains := view.derive(drains_on_proxies, gateway)):
        return ()
    proxies = view.derive(proxies_of, gateway)
    staying = set(proxies.ready_outside(drains))
    return tuple(
        pod
        for pod in proxies.pods
        if pod.ready and pod not in staying and proxies.drainable(pod.name)
    )


def held_back(view: View, gateway: Ref, proxy_id: str, stated: Location) -> bool:
    """Whether a proxy is kept from becoming ready. One that serves is never without updates."""
    drains = view.derive(drains_on_proxies, gateway)
    if not any(drain.covers(view.derive(locate, stated)) for drain in drains):
        return False
    proxies, name = view.derive(proxies_of, gateway), proxy_id.removesuffix(f".{gateway.namespace}")
    serving = any(pod.name == name and pod.serving for pod in proxies.pods)
    return proxies.drainable(name) and name != proxy_id and not serving


def why_proxies_stay(proxies: Proxies, drain: Drain, others: Iterable[Drain]) -> str:
    """Why a drain, beside these others, leaves ready proxies in its zone. Empty if it does not."""
    inside = [pod for pod in proxies.pods if pod.ready and drain.covers(pod.location)]
    if not inside:
        return ""
    if drain.namespaces or drain.percent < 100:
        return "only a whole drain takes proxies out"
    if not drain.proxies:
        return "the drain keeps them"
    if not all(proxies.drainable(pod.name) for pod in inside):
        return "neither zonewise nor its chart runs them"
    return "" if proxies.ready_outside([drain, *others]) else "they are the Gateway's last"


def _drainable(service: Service) -> bool:
    labels = service.metadata.labels
    return FLEET_LABEL in labels or labels.get(DRAINABLE_LABEL) == "true"
