"""What stands between a Gateway and its traffic: addresses, pods, and the proxies' own answers."""

from collections.abc import Iterable, Iterator

from xds.graph.view import View
from xds.kube.core import Service
from xds.kube.gateway import GATEWAY_NAME_LABEL, Gateway
from xds.kube.meta import Object
from xds.model.fleet import Acceptance, AcceptanceKnown, FleetState
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.status import Address, Condition
from xds.translate.conditions import PROGRAMMED, field_problem, judged
from xds.translate.gateway.filter_chains import listener_name
from xds.translate.gateway.fleets import (
    RESERVED_PORTS,
    SERVICES_BY_GATEWAY,
    fleet_name,
    provisioned,
)
from xds.translate.gateway.listeners import Listener

# The reason of all that a little waiting may mend.
PENDING = "Pending"

_MAX_ADDRESSES = 16


def programmed(view: View, owner: Object, gateway: Ref, listeners: Iterable[Listener]) -> Condition:
    """The Programmed condition of a listener or ListenerSet, as far as proxies decide it."""
    obstacles = _listener_obstacles(view, gateway, listeners)
    return judged(owner, PROGRAMMED, obstacles, programmed_message(view))


def programmed_message(view: View) -> str:
    return "Accepted by proxies" if view.get(AcceptanceKnown) else "Offered to proxies"


def service_addresses(service: Service) -> tuple[Address, ...]:
    outside = tuple(
        Address("IPAddress", each.ip) if each.ip else Address("Hostname", each.hostname)
        for each in service.status.load_balancer.ingress
    )
    # Whoever read the cluster IP of a pending load balancer would publish the wrong address.
    if outside or service.spec.type == "LoadBalancer":
        return outside
    return (Address("IPAddress", service.spec.cluster_ip),)


def gateway_addresses(view: View, gateway: Gateway) -> tuple[Address, ...]:
    services = view.find(SERVICES_BY_GATEWAY, gateway.ref)
    # Clients would try the address of a second Service, for UDP alone, with TCP too.
    with_tcp = [each for each in services if {p.protocol for p in each.spec.ports} != {"UDP"}]
    found = [address for service in with_tcp or services for address in service_addresses(service)]
    if view.derive(provisioned, gateway.ref):
        found += _fleet_state(view, gateway.ref).addresses
    elif not services:
        found += (Address(each.type, each.value) for each in gateway.spec.addresses)
    usable = (address for address in found if address.value not in ("", "None"))
    return tuple(dict.fromkeys(usable))[:_MAX_ADDRESSES]


def gateway_obstacles(
    view: View, gateway: Gateway, serving: list[Listener], addresses: tuple[Address, ...]
) -> Iterator[Problem]:
    """What keeps a Gateway from being programmed. The first gives the reason."""
    if view.derive(provisioned, gateway.ref):
        yield from _fleet_obstacles(gateway, _fleet_state(view, gateway.ref), addresses)
    elif addresses:
        yield from _missing_addresses(gateway, addresses)
    elif gateway.spec.addresses:
        message = f"no Service labelled {GATEWAY_NAME_LABEL} gives this Gateway an address"
        yield _obstacle(message, "AddressNotAssigned", "spec.addresses[0]")
    yield from _listener_obstacles(view, gateway.ref, serving)


def _listener_obstacles(view: View, gateway: Ref, listeners: Iterable[Listener]) -> list[Problem]:
    found = (_listener_obstacle(view, gateway, each) for each in listeners if each.serving)
    return list(dict.fromkeys(filter(None, found)))


def _listener_obstacle(view: View, gateway: Ref, listener: Listener) -> Problem | None:
    port = listener.spec.port
    if port in RESERVED_PORTS and view.derive(provisioned, gateway):
        return _obstacle(f"The proxies use port {port} themselves", "Invalid")
    if not view.get(AcceptanceKnown):
        return None
    acceptance = view.get(Acceptance, gateway.namespace, gateway.name)
    if acceptance is None:
        hint = "" if view.settings.provision else ", and provisioning is off"
        return _obstacle(f"No proxy is connected{hint}", PENDING)
    name = listener_name(gateway, listener)
    if name in acceptance.rejected:
        return _obstacle(f"A proxy rejected port {port}: {acceptance.rejected[name]}", "Invalid")
    if name not in acceptance.accepted:
        return _obstacle(f"No proxy has accepted port {port} yet", PENDING)
    return None


def _fleet_state(view: View, gateway: Ref) -> FleetState:
    return view.get(FleetState, gateway.namespace, gateway.name) or FleetState()


def _fleet_obstacles(
    gateway: Gateway, state: FleetState, addresses: tuple[Address, ...]
) -> Iterator[Problem]:
    name = fleet_name(gateway.metadata.name)
    if state.failure:
        yield _obstacle(state.failure, "NoResources")
    # A Service can be asked for only one address, so there is no use in waiting for two.
    if addresses or sum(bool(each.value) for each in gateway.spec.addresses) > 1:
        yield from _missing_addresses(gateway, addresses)
    if not state.ready:
        yield _obstacle(f"No pod of {name} is ready", PENDING)
    if not addresses:
        yield _obstacle(f"The Service {name} has no address yet", "AddressNotAssigned")


def _missing_addresses(gateway: Gateway, addresses: tuple[Address, ...]) -> Iterator[Problem]:
    for index, wanted in enumerate(gateway.spec.addresses):
        if wanted.value and Address(wanted.type, wanted.value) not in addresses:
            message = f"the Gateway's Service does not have the address {wanted.value}"
            yield _obstacle(message, "AddressNotUsable", f"spec.addresses[{index}]")


def _obstacle(message: str, reason: str, field: str = "") -> Problem:
    return field_problem(field, message, PROGRAMMED, reason)
