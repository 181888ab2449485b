"""The status of listeners, and of the ListenerSets that hold some of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from xds.graph.view import View
from xds.kube.gateway import ListenerSet
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.meta import Object
from xds.model.ref import Ref
from xds.model.status import Condition, GroupKind, ListenerSetStatus, ListenerStatus
from xds.status.programmed import programmed
from xds.translate.conditions import (
    ACCEPTED,
    CONFLICTED,
    PROGRAMMED,
    RESOLVED_REFS,
    condition,
    judged,
    listed,
)
from xds.translate.gateway.attachment import hosts_on
from xds.translate.gateway.gateways import GatewayState, gateway_state, listener_set_state
from xds.translate.gateway.hostnames import widening
from xds.translate.gateway.listener_sets import ListenerSetState
from xds.translate.gateway.listeners import Listener
from xds.translate.gateway.route_groups import for_routes
from xds.translate.routes.rules import route_state
from xds.translate.routes.sizes import size_fault


def listener_statuses(
    view: View, owner: Object, gateway: Ref, state: GatewayState, listeners: Iterable[Listener]
) -> tuple[ListenerStatus, ...]:
    """The status of each listener of `owner`, a Gateway or a ListenerSet."""
    counts, overlaps = view.derive(_attached_counts, gateway), view.derive(_overlaps, gateway)
    return tuple(
        ListenerStatus(
            listener.spec.name,
            tuple(GroupKind(GATEWAY_GROUP, kind) for kind in listener.kinds),
            counts[listener.key],
            tuple(
                _conditions(view, owner, gateway, state, listener, overlaps.get(listener.key, ()))
            ),
        )
        for listener in listeners
    )


def attached_listener_sets(state: GatewayState) -> int | None:
    return (state.accepted and sum(each.accepted for each in state.sets)) or None


def listener_set_status(view: View, listener_set: ListenerSet) -> ListenerSetStatus | None:
    found = view.derive(listener_set_state, listener_set.ref)
    parent = view.derive(gateway_state, found[0]) if found else None
    if not (found and parent):
        return None
    gateway, state = found
    accepted, reason, message = _verdict(gateway, parent, state)
    if accepted:
        served = programmed(view, listener_set, gateway, state.listeners)
    else:
        served = condition(listener_set, PROGRAMMED, False, reason, message)
    return ListenerSetStatus(
        (condition(listener_set, ACCEPTED, accepted, reason, message), served),
        listener_statuses(view, listener_set, gateway, parent, state.listeners),
    )


def _verdict(gateway: Ref, parent: GatewayState, state: ListenerSetState) -> tuple[bool, str, str]:
    if state.refusal:
        return False, state.refusal.reason, state.refusal.cause
    if not parent.accepted:
        return False, "ParentNotAccepted", f"{gateway} is not accepted"
    invalid = ", ".join(x.spec.name for x in state.listeners if not x.serving)
    if invalid or not state.accepted:
        return state.accepted, "ListenersNotValid", f"Not valid: {invalid or 'it has none'}"
    return True, ACCEPTED, f"Attached to {gateway}"


def _attached_counts(view: View, gateway: Ref) -> Counter[str]:
    return Counter(chain.from_iterable(for_routes(view, gateway, _accepted_on).values()))


def _accepted_on(view: View, route: Ref, gateway: Ref) -> frozenset[str]:
    """The keys of the listeners that count the route as attached."""
    if not view.derive(route_state, route).accepted or view.derive(size_fault, route, gateway):
        return frozenset()
    return frozenset(key for key, _ in view.derive(hosts_on, route, gateway))


def _overlaps(view: View, gateway: Ref) -> dict[str, tuple[str, ...]]:
    """For each HTTPS listener, by key, the others of its port that share a hostname with it."""
    state = view.derive(gateway_state, gateway)
    https = [x for x in state.all_listeners if x.spec.protocol == "HTTPS"] if state else []
    # A ListenerSet's listener that lost a conflict is in nobody's way.
    https = [x for x in https if x.accepted or not x.listener_set]
    by_hostname: defaultdict[tuple[int, str], list[Listener]] = defaultdict(list)
    for listener in https:
        by_hostname[listener.spec.port, listener.hostname].append(listener)
    found: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for listener in https:
        for hostname in widening(listener.hostname):
            for wider in by_hostname.get((listener.spec.port, hostname), ()):
                if wider is not listener:
                    found[listener.key][_called(wider, listener)] = None
                    found[wider.key][_called(listener, wider)] = None
    return {key: tuple(names) for key, names in found.items()}


def _called(listener: Listener, reader: Listener) -> str:
    """Names a listener in a message, without giving away another tenant's names."""
    same_owner = listener.listener_set == reader.listener_set
    return listener.spec.name if same_owner else "a listener of another object"


def _conditions(
    view: View,
    owner: Object,
    gateway: Ref,
    state: GatewayState,
    listener: Listener,
    overlapping: tuple[str, ...],
) -> Iterator[Condition]:
    conflicts = [fault for fault in listener.faults if fault.condition == CONFLICTED]
    if conflicts:
        yield condition(owner, ACCEPTED, False, conflicts[0].reason, listed(conflicts))
        yield condition(owner, CONFLICTED, True, conflicts[0].reason, listed(conflicts))
    else:
        yield judged(owner, ACCEPTED, listener.faults, "The listener is valid")
        yield condition(owner, CONFLICTED, False, "NoConflicts", "No other listener is in the way")
    yield judged(owner, RESOLVED_REFS, listener.faults, "All references are resolved")
    if listener.serving and state.accepted:
        yield programmed(view, owner, gateway, [listener])
    else:
        reason = conflicts[0].reason if conflicts and listener.listener_set else "Invalid"
        causes = listed(listener.faults if state.accepted else state.faults)
        yield condition(owner, PROGRAMMED, False, reason, causes)
    if overlapping:
        message = f"Shares hostnames with {', '.join(overlapping)}"
        yield condition(owner, "OverlappingTLSConfig", True, "OverlappingHostnames", message)
