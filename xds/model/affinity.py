"""When a hash can choose between the backendRefs of a rule, and not only between pods."""

from collections.abc import Sequence

from msgspec.structs import replace

from xds.model.cluster import RouteSettings
from xds.model.route import HeaderEdits, Share


def hashed_split(
    shares: Sequence[Share], all_settings: Sequence[RouteSettings | None]
) -> RouteSettings | None:
    """What one Envoy route needs to split these shares by a hash, or None if no route can.

    A route has one hash key and one retry policy, and of the filters only header edits can differ
    between its clusters. `all_settings` has None for a share that is not forwarded.
    """
    forwarded = [settings for settings in all_settings if settings]
    keys = {settings.hash_key for settings in forwarded if settings.hash_key}
    retries = {replace(settings.retry, attempts=0) for settings in forwarded}
    filters = {replace(s.filters, request=HeaderEdits(), response=HeaderEdits()) for s in shares}
    if len(forwarded) < len(shares) or not len(keys) == len(retries) == len(filters) == 1:
        return None
    attempts = [settings.retry.attempts for settings in forwarded]
    if any(attempts) != all(attempts):
        return None
    # They differ where only some of the backends have backups.
    return RouteSettings(replace(retries.pop(), attempts=max(attempts)), keys.pop())
