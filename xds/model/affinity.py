"""When a hash can choose between the backendRefs of a rule, and not only between pods."""

from collections.abc import Sequence

from msgspec.structs import replace

from xds.model.cluster import Handling
from xds.model.route import HeaderEdits, Share


def hashed_split(shares: Sequence[Share], handlings: Sequence[Handling | None]) -> Handling | None:
    """What one Envoy route needs to split these shares by a hash, or None if no route can.

    A route has one hash key and one retry policy, and of the filters only header edits can differ
    between its clusters. `handlings` has None for a share that is not forwarded.
    """
    forwarded = [handling for handling in handlings if handling]
    keys = {handling.hash_key for handling in forwarded if handling.hash_key}
    retries = {replace(handling.retry, attempts=0) for handling in forwarded}
    filters = {replace(s.filters, request=HeaderEdits(), response=HeaderEdits()) for s in shares}
    if len(forwarded) < len(shares) or not len(keys) == len(retries) == len(filters) == 1:
        return None
    attempts = [handling.retry.attempts for handling in forwarded]
    if any(attempts) != all(attempts):
        return None
    # They differ where only some of the backends have backups.
    return Handling(replace(retries.pop(), attempts=max(attempts)), keys.pop())
