"""The ListenerSets of a Gateway: which it allows, and which of their listeners yield to others."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import Index, View
from xds.kube.gateway import Gateway, ListenerSet
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import ACCEPTED, field_problem
from xds.translate.gateway.listeners import Listener, admits, conflict, read_listeners
from xds.translate.optional_kinds import how_to_enable, is_enabled

# Of a Gateway and its ListenerSets together: room for 2,500 with HTTP and HTTPS each.
MAX_LISTENERS = 5120

_SETS_BY_GATEWAY = Index(ListenerSet, lambda each: [each.gateway])


class ListenerSetState(Struct, frozen=True):
    ref: Ref
    listeners: tuple[Listener, ...] = ()
    refusal: Problem | None = None  # why the Gateway does not take it

    @property
    def accepted(self) -> bool:
        return any(listener.serving for listener in self.listeners)


def listener_sets(
    view: View, gateway: Gateway, own: Sequence[Listener]
) -> tuple[ListenerSetState, ...]:
    """A Gateway's ListenerSets. In a conflict its own listener wins, then the oldest set's."""
    ports = _Ports(own)
    states = []
    for each in sorted(view.find(_SETS_BY_GATEWAY, gateway.ref), key=lambda x: x.seniority):
        state = view.derive(_by_itself, each.ref, gateway.ref)
        listeners = (ports.add(index, listener) for index, listener in enumerate(state.listeners))
        states.append(replace(state, listeners=tuple(listeners)))
    return tuple(states)


def _by_itself(view: View, ref: Ref, parent: Ref) -> ListenerSetState:
    listener_set = view.get(ListenerSet, ref.namespace, ref.name)
    gateway = view.get(Gateway, parent.namespace, parent.name)
    if not (listener_set and gateway):
        return ListenerSetState(ref)
    if not is_enabled(view.settings, ref.kind):
        message = how_to_enable(ref.kind)
    elif not admits(view, gateway.spec.allowed_listeners.namespaces, parent, ref.namespace):
        message = f"allowedListeners of {parent} takes none from namespace {ref.namespace}"
    else:
        return ListenerSetState(ref, tuple(read_listeners(view, listener_set, gateway)))
    return ListenerSetState(
        ref, (), field_problem("spec.parentRef", message, ACCEPTED, "NotAllowed")
    )


class _Ports:
    """The listeners that have got their port and hostname so far."""

    def __init__(self, own: Sequence[Listener]) -> None:
        self._first: dict[tuple[int, str], Listener] = {}
        self._by_hostname: dict[tuple[int, str, str], Listener] = {}
        # Even one that is not valid, so that a mistake in the Gateway hands nothing to a tenant.
        for listener in sorted(own, key=lambda each: not each.holds_hostname):
            if listener.kinds or listener.holds_hostname:
                self._take(listener)

    def add(self, index: int, listener: Listener) -> Listener:
        """The listener, with a further fault if it comes too late."""
        if not listener.holds_hostname:
            return listener
        if fault := self._obstacle(f"spec.listeners[{index}]", listener):
            return replace(listener, faults=(*listener.faults, fault), closed=False)
        self._take(listener)
        return listener

    def _take(self, listener: Listener) -> None:
        self._first.setdefault(listener.socket, listener)
        self._by_hostname.setdefault((*listener.socket, listener.hostname), listener)

    def _obstacle(self, field: str, listener: Listener) -> Problem | None:
        same_hostname = self._by_hostname.get((*listener.socket, listener.hostname))
        for rival in filter(None, (self._first.get(listener.socket), same_hostname)):
            # Another tenant's names stay out of the message.
            whose = "an older ListenerSet" if rival.listener_set else "the Gateway"
            if fault := conflict(field, listener.spec, rival.spec, f"a listener of {whose}"):
                return fault
        if len(self._by_hostname) >= MAX_LISTENERS:
            message = f"the Gateway and its older ListenerSets have {MAX_LISTENERS} listeners"
            return field_problem(field, message, ACCEPTED, "TooManyListeners")
        return None
