"""One xDS stream: requests and changes go in, responses come out."""

from collections.abc import Mapping

from msgspec import Struct

from xds.model.limits import Limits, OverLimit
from xds.model.resource import Resource, ResourceType
from xds.protocol.ordering import Ordering
from xds.protocol.redaction import redacted
from xds.protocol.requests import NOTHING, Request
from xds.protocol.responses import COMPLETE_TYPES, Response, Responses, empty_body
from xds.protocol.selection import Snapshot
from xds.protocol.subscription import Subscription

CLUSTER, ASSIGNMENT = ResourceType.CLUSTER, ResourceType.ASSIGNMENT
_ROUTING = LISTENER, ROUTES = ResourceType.LISTENER, ResourceType.ROUTES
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
        """False promises that `respond` has nothing."""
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
        if request.nonce == subscription.nonce and not subscription.rejected:
            subscription.acknowledged, subscription.rejected = accepted, not accepted
            if self._ordering and kind is not ASSIGNMENT:
                self._ordering.replied(kind, accepted)
            if accepted and kind is LISTENER and (routes := self.subscriptions.get(ROUTES)):
                # Envoy asks for a removed listener's routes while it drains, for ten minutes.
                # Their clusters must not keep their last endpoints for so long.
                self._reselected(routes)

        if self.delta:
            if request.subscribe or request.unsubscribe:
                subscription.amend(request, self._snapshot, self._limits)
                self._reselected(subscription)
        elif request.names is not subscription.stated:
            subscription.restate(request.names, self._snapshot)
            self._reselected(subscription)

        if request.rejection is None:
            return None
        return Rejection(kind, subscription.version, redacted(kind, request.rejection))

    def changed(
        self, kind: ResourceType, names: frozenset[str], gone: Mapping[str, Resource]
    ) -> None:
        """`gone` has the last content of those of the names that no longer exist."""
        self._owe(self.subscriptions[kind], names)
        if kind is CLUSTER and self._ordering:
            self._ordering.clusters_changed(names, gone)

    def respond(self, now: float) -> Response | None:
        """The next response, built from the newest state at the moment that it can be written."""
        if self._ordering:
            self._ordering.tick(now)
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
        if kind is CLUSTER and subscription.wildcard:
            self._ordering = Ordering()
        if request.initial_versions:
            resumption = self._responses.resumption
            difference = resumption.compare(subscription.selection, request.initial_versions)
            subscription.resume(difference)
            if kind is CLUSTER and self._ordering and self._expects_routes:
                self._ordering.resumed(difference.strangers, now)
        self._reselected(subscription)

    def _reselected(self, subscription: Subscription) -> None:
        if self._ordering is None:
            return
        selection = subscription.selection
        if subscription.kind is ASSIGNMENT:
            self._owe(subscription, selection.names & self._ordering.warming)
        elif subscription.kind in _ROUTING:
            owed = subscription.owed
            if subscription.kind is ROUTES and not self.delta:
                owed = owed.intersection(selection.resources)  # their removal is never sent
            self._ordering.routes_current(subscription.kind, owed, selection.resources)

    def _owe(self, subscription: Subscription, names: frozenset[str]) -> None:
        owed = subscription.owed
        subscription.owed = self._responses.union(owed, names) if owed else names

    def _answer(self, subscription: Subscription, now: float) -> Response | None:
        kind, selection, ordering = subscription.kind, subscription.selection, self._ordering
        names, withheld = subscription.owed, NOTHING
        kept: tuple[Resource, ...] = ()
        if ordering and kind in _ROUTING:
            if ordering.holds(names, selection.resources, now):
                return None
        elif ordering and ordering.leaving and kind in (CLUSTER, ASSIGNMENT):
            withheld = names.intersection(ordering.leaving)
            names -= withheld
            if not names and not subscription.must_answer:
                return None
            if kind is CLUSTER and not self.delta:
                kept = tuple(filter(None, ordering.leaving.values()))

        body = self._responses.body(kind, self.delta, selection, names, kept)
        subscription.owed = withheld
        if subscription.must_answer:
            if body.empty and names and kind is ASSIGNMENT:
                return None  # the hook's answers will follow
        elif body.empty or (
            body.version == subscription.version and not self.delta and kind in COMPLETE_TYPES
        ):
            return None

        self._serial, response = self._responses.numbered(body, self._serial)
        subscription.nonce, subscription.version = response.nonce, body.version
        subscription.must_answer = subscription.acknowledged = subscription.rejected = False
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
            self._ordering.clusters_sent(names, resources)
        elif kind is ASSIGNMENT:
            self._ordering.assignments_sent(names, resources)
        elif kind in _ROUTING:
            self._ordering.routes_sent(kind, names, resources)
