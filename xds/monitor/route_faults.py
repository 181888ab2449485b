"""Routes that the proxies answer with an error themselves, so that no load report shows it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from xds.graph.cell import Cells, Held
from xds.graph.view import View
from xds.kube.route import is_l4
from xds.model.defects import UnreadGuard
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.monitor.pacing import paced
from xds.translate.gateway.attachment import attachments, hosts_on, routes_naming
from xds.translate.gateway.gateways import gateway_state, our_gateways
from xds.translate.gateway.l4_chains import routes_with_traffic
from xds.translate.guards.closing import closed_listeners, route_closures
from xds.translate.guards.withholding import withheld
from xds.translate.routes.rules import route_state
from xds.translate.routes.sizes import size_fault

_CAUSES_SHOWN = 3


class Cause(StrEnum):
    CLOSED = "closed"  # by a policy that we cannot enforce or read
    WITHHELD = "withheld"  # as all routes are, while a damaged policy may guard any of them
    RULE = "rule"  # a rule has no backend that exists, or is invalid
    LISTENER = "listener"  # none of its listeners is served
    DETACHED = "detached"  # its Gateway does not take it


class RouteFault(Struct, frozen=True):
    route: Ref
    gateway: Ref
    cause: Cause
    reason: str

    @property
    def name(self) -> str:
        """The names of the route's clusters start with this and a slash."""
        return f"{self.route.kind.lower()}/{self.route.path}"


_Key = tuple[Ref, Ref]  # a route, and a Gateway that it names


class RouteFaults:
    """Holds each route by itself, so that a change to one costs the same among any number."""

    def __init__(self, cells: Cells, wake: Callable[[], None]) -> None:
        self._cells, self._wake = cells, wake
        self._routes: Held[frozenset[_Key]] | None = None
        self._revised: frozenset[_Key] = frozenset()
        self._held: dict[_Key, Held[RouteFault | None]] = {}

    @property
    def current(self) -> list[RouteFault]:
        return [held.value for held in self._held.values() if held.value]

    async def revise(self) -> None:
        """Takes up the routes that are new, and lets go of those that are gone."""
        self._routes = self._routes or self._cells.hold(self, None, _routes)
        if (routes := self._routes.value or frozenset()) is self._revised:
            return
        async for key in paced(routes ^ self._held.keys()):
            if key in routes:
                self._held[key] = self._cells.hold(self, key, fault_of, *key)
            else:
                self._cells.release(self, self._held.pop(key))
        self._revised = routes

    def changed(self, tag: Hashable) -> None:
        """It logs nothing, since the problem behind a fault is logged."""
        if tag is None:
            self._wake()


def _routes(view: View) -> frozenset[_Key]:
    gateways = view.derive(our_gateways)
    return frozenset((route, g) for g in gateways for route in view.derive(routes_naming, g))


def fault_of(view: View, route: Ref, gateway: Ref) -> RouteFault | None:
    found = next(_faults(view, route, gateway), None)
    return RouteFault(route, gateway, *found) if found else None


def _faults(view: View, route: Ref, gateway: Ref) -> Iterator[tuple[Cause, str]]:
    """Only the first counts."""
    listeners = {listener for listener, _ in view.derive(hosts_on, route, gateway)}
    if not listeners:
        ours = (each for each in view.derive(attachments, route) if each.gateway == gateway)
        # With none, the route or the Gateway has just gone.
        if refusals := [each.fault for each in ours if each.fault]:
            yield Cause.DETACHED, f"it is not served: {_listed(refusals)}"
        return
    if view.derive(withheld):
        causes = _listed(each.problem for each in view.all(UnreadGuard))
        yield Cause.WITHHELD, f"withheld from proxies, so a new one serves nothing: {causes}"
    closed = view.derive(closed_listeners, gateway)
    above = (closure for listener in sorted(listeners) for closure in closed.get(listener, ()))
    if closures := dict.fromkeys((*route_closures(view, route, gateway), *above)):
        yield Cause.CLOSED, _listed(each.problem.about(each.target) for each in closures)
    unserved = view.derive(_unserved_listeners, gateway)
    if listeners <= unserved.keys():
        yield Cause.LISTENER, f"{gateway} does not serve it: {unserved[min(listeners)]}"
    if too_large := view.derive(size_fault, route, gateway):
        yield Cause.RULE, too_large.cause
    if is_l4(route) and route not in view.derive(routes_with_traffic, gateway):
        yield Cause.DETACHED, "it is not served: older routes have its ports and hostnames"
    state = view.derive(route_state, route)
    errors = [fault for fault in state.faults if fault.severity is Severity.ERROR]
    shares = [share for rule in state.rules for share in rule.shares]
    broken = [share for share in shares if not (share.upstream or share.filters.redirect)]
    if len(broken) == len(shares):
        yield Cause.RULE, f"every request fails: {_listed(errors) or 'no backendRef has weight'}"
    # With nothing wrong in it, a rule with no backend is how a route shuts off one path.
    elif broken and errors:
        yield Cause.RULE, f"some requests fail: {_listed(errors)}"


def _unserved_listeners(view: View, gateway: Ref) -> dict[str, str]:
    """By name, each with the reason."""
    state = view.derive(gateway_state, gateway)
    if state is None:
        return {}
    return {
        listener.key: _listed(listener.faults if state.accepted else state.faults)
        for listener in state.all_listeners
        if not (state.accepted and listener.serving)
    }


def _listed(problems: Iterable[Problem]) -> str:
    texts = list(map(str, problems))
    return "; ".join(texts[:_CAUSES_SHOWN] + ["..."] * (len(texts) > _CAUSES_SHOWN))
