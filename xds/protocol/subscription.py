"""What one stream wants of one type, and what it is still owed."""

from dataclasses import dataclass, field

from xds.model.limits import Limits
from xds.model.resource import ResourceType
from xds.protocol.requests import NOTHING, Request, check_count
from xds.protocol.responses import COMPLETE_TYPES
from xds.protocol.resumption import Difference
from xds.protocol.selection import Selection, Snapshot

_STAR = frozenset("*")
_MOST_UNANSWERED = 64


@dataclass(slots=True)
class Subscription:
    # Nonce, version and names are kept apart for each type on each stream.
    kind: ResourceType
    # The names asked for. One that does not exist blocks no other, and is sent once it does.
    selection: Selection
    # No names in a first request for clusters or listeners, or `*`, means all. In delta, naming
    # a resource does not end a wildcard; only unsubscribing from `*` does.
    wildcard: bool
    # A slow proxy holds this set of names, not a queue of updates, and ends with the newest state.
    # Only a change adds to it, so an ACK gets no reply and rejected content is not sent again.
    owed: frozenset[str] = NOTHING
    # A first request is answered, whatever version it brings and even with nothing. In state of
    # the world, so is a newly named cluster or listener, even at the same version.
    must_answer: bool = True
    # State of the world: the names as last stated. Once a stream has named a resource, an empty
    # list means none, not all.
    stated: frozenset[str] = NOTHING
    # Of the last response. Only a reply that quotes this nonce speaks of the proxy's newest state.
    nonce: str = ""
    # Of the last response: a hash of content, so a change that alters nothing sends nothing.
    version: str = ""
    # Some response has had an ACK or a NACK.
    ever_answered: bool = False
    # The last response was accepted, and no rejection stands.
    acknowledged: bool = False
    # A NACK rejects the response whose nonce it carries, whatever is acknowledged later. It
    # stands until some of `refused`, the names in that response, is sent anew.
    rejected: bool = False
    refused: frozenset[str] = NOTHING
    # By nonce, the names in each response that awaits its reply. Only a first reply counts, since
    # in state of the world a change of names quotes the last nonce again.
    unanswered: dict[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def open(
        cls, kind: ResourceType, request: Request, delta: bool, snapshot: Snapshot
    ) -> "Subscription":
        names = frozenset(request.subscribe) if delta else request.names
        wildcard = kind in COMPLETE_TYPES and ("*" in names or not names)
        selection = snapshot.select(kind, _named(names), wildcard)
        subscription = cls(kind, selection, wildcard, stated=request.names)
        subscription.owed = subscription.everything()
        return subscription

    def resume(self, difference: Difference) -> None:
        """Owes a reconnected delta client only what differs from what it holds."""
        self.owed = difference.outdated | difference.missing
        if self.wildcard:
            self.owed |= difference.unknown

    def sent(self, nonce: str, version: str, names: frozenset[str], complete: bool) -> None:
        self.nonce, self.version = nonce, version
        self.must_answer = self.acknowledged = False
        if self.rejected and (complete or not self.refused or not names.isdisjoint(self.refused)):
            self.rejected, self.refused = False, NOTHING
        if len(self.unanswered) >= _MOST_UNANSWERED:
            del self.unanswered[next(iter(self.unanswered))]
        self.unanswered[nonce] = names

    def replied(self, nonce: str, accepted: bool, complete: bool) -> bool:
        """Records an ACK or a NACK. Returns False if the nonce awaits no reply."""
        names = self.unanswered.pop(nonce, None)
        if names is None:
            return False
        self.ever_answered = True
        newest = nonce == self.nonce
        if not accepted:
            again = (complete or not names.isdisjoint(later) for later in self.unanswered.values())
            if newest or not any(again):
                self.rejected, self.refused = True, self.refused | names
        if newest:
            self.acknowledged = not self.rejected
            self.unanswered.clear()
        return True

    def everything(self) -> frozenset[str]:
        names = self.selection.names
        return names.union(self.selection.resources) if self.wildcard else names

    def restate(self, names: frozenset[str], snapshot: Snapshot) -> None:
        """Takes a state-of-the-world list of names, whatever its nonce, or it would be lost."""
        unchanged, self.stated = names == self.stated, names
        if unchanged:
            return
        wildcard = self.kind in COMPLETE_TYPES and "*" in names
        added = _named(names) - self.selection.names
        widened = wildcard and not self.wildcard
        self._reselect(_named(names), wildcard, snapshot)
        self.owed |= self.everything() if widened else added
        if self.kind in COMPLETE_TYPES and (added or widened):
            self.must_answer = True

    def amend(self, request: Request, snapshot: Snapshot, limits: Limits) -> None:
        """Takes a delta change of names, whatever its nonce. A repeated name is sent again."""
        added, dropped = frozenset(request.subscribe), frozenset(request.unsubscribe)
        again = self.kind in COMPLETE_TYPES and "*" in added
        wildcard = again or (self.wildcard and "*" not in dropped)
        before = self.selection.names
        names = (before - dropped) | _named(added)
        check_count(len(names), limits)
        self._reselect(names, wildcard, snapshot)
        self.owed |= self.everything() if again else _named(added)
        if wildcard:
            # The proxy cannot tell whether the wildcard still covers these, so it is told.
            self.owed |= dropped & before

    def _reselect(self, names: frozenset[str], wildcard: bool, snapshot: Snapshot) -> None:
        self.selection, self.wildcard = snapshot.select(self.kind, names, wildcard), wildcard
        if not wildcard:
            self.owed &= names
            if self.refused and self.refused.isdisjoint(names):
                self.rejected, self.refused = False, NOTHING
                self.acknowledged = not self.unanswered


def _named(names: frozenset[str]) -> frozenset[str]:
    return names - _STAR if "*" in names else names
