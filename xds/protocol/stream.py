"""One xDS stream: requests and changes go in, responses come out."""

from collections.abc import Mapping

from msgspec import Struct

from xds.model.limits import Limits, OverLimit
from xds.model.resource import NEVER_SENT, Resource, ResourceType
from xds.protocol.ordering import DRAIN_SECONDS, Ordering
from xds.protocol.redaction import redacted
from xds.protocol.requests import NOTHING, Request
from xds.protocol.responses import COMPLETE_TYPES, Response, Responses, empty_body, version_in
from xds.protocol.retention import names_in, never_warm
from xds.protocol.selection import Snapshot
from xds.protocol.subscription import Subscription

CLUSTER, ASSIGNMENT = ResourceType.CLUSTER, ResourceType.ASSIGNMENT
LISTENER, ROUTES = ResourceType.LISTENER, ResourceType.ROUTES
_OF_LISTENERS = (ROUTES, ResourceType.FILTER)  # what listeners refer to by name
_ROUTING = (LISTENER, *_OF_LISTENERS)
_STRUCTURE = (CLUSTER, *_ROUTING)
_KINDS = {kind.value: kind for kind in ResourceType}
_FOREIGN_TYPES = 16


class Rejection(Struct, frozen=True):
    kind: ResourceType
    version: str
    message: str


class Stream:
    def __init__(
        self,
        snapshot: Snapshot,
        responses: Responses,
        limits: Limits,
        delta: bool,
        expects_routes: bool = False,
    ) -> None:
        self.delta = delta
        self.subscriptions: dict[str, Subscription] = {}  # by type, in the order to answer them
        self._snapshot = snapshot
        self._responses = responses
        self._limits = limits
        self._expects_routes = expects_routes
        self._ordering: Ordering | None = None
        # State of the world: the version of clusters that a reconnected Envoy holds, if it is not
        # ours, until its request for assignments has told us which clusters those are.
        self._earlier_clusters = ""
        self._foreign: dict[str, bool] = {}  # types that we do not serve: whether answered yet
        self._serial = responses.serial  # so no nonce of the proxy's last stream comes again

    @property
    def in_sync(self) -> bool:
        return all(s.acknowledged and not s.owed for s in self.subscriptions.values())

    @property
    def deadline(self) -> float | None:
        """When to call `respond` again even if nothing else happens."""
        return self._ordering.deadline if self._ordering else None

    @property
    def owing(self) -> bool:
        """Whether a response may be due. False promises that `respond` has nothing."""
        for subscription in self.subscriptions.values():
            if subscription.owed or subscription.must_answer:
                return True
        return bool(self._foreign)

    def receive(self, request: Request, now: float) -> Rejection | None:
        subscription = self.subscriptions.get(request.type_url)
        if subscription is None:
            # A NACK for a type never requested is ignored. But an Envoy that lost its stream
            # just after one repeats it, with its version, as its first request to us.
            if request.rejection is None or request.version:
                self._open(request, now)
            return None

        kind, accepted = subscription.kind, request.rejection is None
        if subscription.replied(request.nonce, accepted, not self.delta and kind in COMPLETE_TYPES):
            if self._ordering and kind is not ASSIGNMENT:
                newest = request.nonce == subscription.nonce
                self._ordering.replied(kind, accepted, request.nonce, newest)
            if kind is LISTENER and subscription.acknowledged:
                # Envoy asks for a removed listener's routes while it drains, for ten minutes.
                # Their clusters must not keep their last endpoints for so long.
                for named in self.subscriptions.keys() & _OF_LISTENERS:
                    self._reselected(self.subscriptions[named])

        if self.delta:
            if request.subscribe or request.unsubscribe:
                subscription.amend(request, self._snapshot, self._limits)
                self._reselected(subscription)
        elif request.names is not subscription.stated:
            subscription.restate(request.names, self._snapshot)
            self._reselected(subscription)

        if request.rejection is None:
            return None
        version = version_in(request.nonce) or subscription.version
        return Rejection(kind, version, redacted(kind, request.rejection))

    def changed(
        self, kind: ResourceType, names: frozenset[str], gone: Mapping[str, Resource]
    ) -> None:
        """Owes the proxy these names. `gone` has the last content of those that were deleted."""
        self._owe(self.subscriptions[kind], names)
        if kind is CLUSTER and self._ordering:
            self._ordering.clusters_changed(names, gone)

    def respond(self, now: float) -> Response | None:
        """Builds the next response from the newest state, at the moment that it can be written."""
        if self._ordering:
            self._ordering.tick(now)
            if self._ordering.resuming:
                self._go_on_resuming(self._ordering, now)
        for subscription in self.subscriptions.values():
            if subscription.owed or subscription.must_answer:
                response = self._answer(subscription, now)
                if response:
                    return response
        for type_url, answered in self._foreign.items():
            if not answered:
                self._foreign[type_url] = True
                return Response(empty_body(type_url), "0")
        return None

    def _open(self, request: Request, now: float) -> None:
        kind = _KINDS.get(request.type_url)
        if kind is None:
            self._foreign.setdefault(request.type_url, False)
            if len(self._foreign) > _FOREIGN_TYPES:
                raise OverLimit("types", f"over {_FOREIGN_TYPES} unknown types on one stream")
            return
        subscription = Subscription.open(kind, request, self.delta, self._snapshot)
        opened = {**self.subscriptions, kind: subscription}
        self.subscriptions = {k.value: opened[k] for k in ResourceType if k in opened}
        resumed = self._expects_routes and bool(request.version or request.initial_versions)
        clusters = self.subscriptions.get(CLUSTER)
        if clusters and not clusters.wildcard:
            self._ordering = None
        elif clusters or resumed:
            drain_seconds = DRAIN_SECONDS if self._expects_routes else 0.0
            self._ordering = self._ordering or Ordering(drain_seconds)
        unknown = NOTHING
        # An Envoy asks for no clusters while one warms, which only its assignment can end.
        may_be_warming = resumed and kind is ASSIGNMENT and not clusters
        if request.initial_versions and not may_be_warming:
            resumption = self._responses.resumption
            difference = resumption.compare(subscription.selection, request.initial_versions)
            subscription.resume(difference)
            unknown = difference.unknown if kind is CLUSTER else NOTHING
        if self._ordering and resumed:
            self._ordering.resumed(unknown, now)
            if kind is CLUSTER and request.version[:16] != f"{subscription.selection.digest:016x}":
                self._earlier_clusters = request.version
        self._reselected(subscription)
        # But one with a `never_warm` cluster would never ask, so it gets clusters unasked.
        if may_be_warming and (notes := [n for n in request.names if n.startswith(NEVER_SENT)]):
            self._open(Request(CLUSTER, version=notes[0]), now)

    def _go_on_resuming(self, ordering: Ordering, now: float) -> None:
        """Learns which clusters a reconnected Envoy holds, and when its routes have moved on."""
        waiting = ordering.resume_deadline is not None
        assignments = self.subscriptions.get(ASSIGNMENT)
        if self._earlier_clusters and (assignments or not waiting):
            resources = assignments.selection.resources if assignments else {}
            names = names_in(self._earlier_clusters, resources)
            # A Service port, `namespace/name:port`, is for a cluster in the proxy's bootstrap.
            names.update(name for name in resources if name.count("/") > 1)
            clusters, self._earlier_clusters = self.subscriptions[CLUSTER], ""
            unknown = frozenset(names.difference(clusters.selection.resources, ordering.leaving))
            ordering.resumed(unknown, now)
            self._owe(clusters, unknown)
        routing = [self.subscriptions[kind] for kind in _ROUTING if kind in self.subscriptions]
        heard = LISTENER in self.subscriptions and ROUTES in self.subscriptions
        all_heard = heard and not self._clusters_unknown(ordering)
        if (all_heard or not waiting) and all(s.acknowledged and not s.owed for s in routing):
            ordering.routes_known(now)

    def _clusters_unknown(self, ordering: Ordering) -> bool:
        if ordering.resume_deadline is None:
            return False
        return bool(self._earlier_clusters) or CLUSTER not in self.subscriptions

    def _reselected(self, subscription: Subscription) -> None:
        if self._ordering is None:
            return
        selection = subscription.selection
        if subscription.kind is ASSIGNMENT:
            self._owe(subscription, selection.names & self._ordering.warming)
        elif subscription.kind in _ROUTING:
            owed = subscription.owed
            if subscription.kind in _OF_LISTENERS and not self.delta:
                owed = owed.intersection(selection.resources)  # their removal is never sent
            self._ordering.routes_current(subscription.kind, owed, selection.resources)

    def _owe(self, subscription: Subscription, names: frozenset[str]) -> None:
        owed = subscription.owed
        subscription.owed = self._responses.union(owed, names) if owed else names

    def _answer(self, subscription: Subscription, now: float) -> Response | None:
        kind, selection, ordering = subscription.kind, subscription.selection, self._ordering
        names, withheld = subscription.owed, NOTHING
        kept: tuple[Resource, ...] = ()
        # Then nothing may be sent that would take something from the proxy.
        holding = self._snapshot.frozen or (
            ordering is not None and self._clusters_unknown(ordering)
        )
        if holding and kind in _STRUCTURE:
            return None
        if holding:
            withheld = _lacking(names, selection.resources)
        elif ordering and kind in _ROUTING:
            if ordering.holds(names, selection.resources, now):
                return None
        elif ordering and kind is CLUSTER and ordering.leaving:
            withheld = names.intersection(ordering.leaving)
            if not self.delta:
                kept = tuple(last or never_warm(name) for name, last in ordering.leaving.items())
        elif ordering and kind is ASSIGNMENT and (ordering.leaving or ordering.unacknowledged):
            # A cluster that changes from EDS to DNS serves from its endpoints until it is warm.
            changing = _lacking(names.intersection(ordering.unacknowledged), selection.resources)
            withheld = names.intersection(ordering.leaving) | changing
        if withheld:
            names -= withheld
            if not names and not subscription.must_answer:
                return None

        body = self._responses.body(kind, self.delta, selection, names, kept)
        subscription.owed = withheld
        complete = not self.delta and kind in COMPLETE_TYPES
        if subscription.must_answer:
            if body.empty and names and kind is ASSIGNMENT:
                return None  # the hook's answers will follow
        elif body.empty or (complete and body.version == subscription.version):
            return None

        self._serial, response = self._responses.numbered(body, self._serial)
        subscription.sent(response.nonce, body.version, names, complete)
        if kind is not ASSIGNMENT or (ordering and ordering.warming):
            self._note_sent(subscription, names)
        return response

    def _note_sent(self, subscription: Subscription, names: frozenset[str]) -> None:
        kind, resources = subscription.kind, subscription.selection.resources
        if kind is CLUSTER and (assignments := self.subscriptions.get(ASSIGNMENT)):
            # A new or changed cluster warms until it is sent its assignment, changed or not.
            again = (names & assignments.selection.names).intersection(resources)
            self._owe(assignments, again)
        if self._ordering is None:
            return
        if kind is CLUSTER:
            self._ordering.clusters_sent(names, resources, subscription.nonce)
        elif kind is ASSIGNMENT:
            self._ordering.assignments_sent(names, resources)
        elif kind in _ROUTING:
            self._ordering.routes_sent(kind, names, resources, subscription.nonce)


def _lacking(names: frozenset[str], resources: Mapping[str, Resource]) -> frozenset[str]:
    """Returns the names that would be sent as removed, or as an empty assignment."""
    return frozenset(name for name in names if name not in resources or resources[name].placeholder)
