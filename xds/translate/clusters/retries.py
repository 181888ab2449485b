"""How a request's retries are spent: on other endpoints of its priority, or on the next one.

Moving on at the first failure would give a backup the requests of one dead pod. Never moving on
would use them all up in a large tier that has died.
"""

from msgspec import Struct
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.callout import CalloutPolicy
from xds.kube.duration import seconds
from xds.model.backend import BackendName
from xds.model.cluster import MAX_RETRIES, RESPONSE_WAIT, RetryPolicy
from xds.model.ref import Ref
from xds.model.route import RequestPolicy
from xds.model.upstream import Upstream
from xds.translate.backends.pools import endpoints_of
from xds.translate.backends.services import tiers_of
from xds.translate.clusters.settings import retry_limit, retry_of
from xds.translate.routes.rules import route_rules

_CALLOUT_TIMEOUT = 5.0
_REPEATS = 5  # in one priority, after the first try there
_REPEATING = 2  # the priorities that get them: the primary's own zone, and its other zones
_DEAD_TIERS = 3  # a request must be able to pass this many


class Use(Struct, frozen=True):
    """What the rules of one route ask of an upstream."""

    retries: tuple[int, ...] = ()  # as stated
    timeout: float | None = None  # the shortest
    mirrored: bool = False


def use_of(view: View, upstream: Upstream) -> Use:
    owner = upstream.owner
    if owner and owner.kind == "CalloutPolicy":
        policy = view.get(CalloutPolicy, owner.namespace, owner.name)
        said = policy.spec.authorization if policy else None
        return Use(timeout=seconds(said.timeout or "" if said else "") or _CALLOUT_TIMEOUT)
    if owner is None or owner.kind not in ("HTTPRoute", "GRPCRoute"):
        return Use()
    asked, mirrored = [], False
    for rule in view.derive(route_rules, owner):
        for share in rule.shares:
            if share.upstream == upstream:
                asked.append(rule.request_policy)
            mirrored |= any(mirror.upstream == upstream for mirror in share.filters.mirrors)
    retries = (each.retry.attempts for each in asked if each.retry and each.retry.attempts)
    timeout = min(filter(None, map(_limit, asked)), default=None)
    return Use(tuple(sorted(set(retries))), timeout, mirrored)


def retry_plan(
    view: View, upstream: Upstream, primary: BackendName, gateway: Ref, connect_timeout: float
) -> tuple[RetryPolicy, tuple[bool, ...]]:
    """An upstream's retry policy, and for each retry whether it stays in its priority."""
    retry = retry_of(view, primary, upstream.owner, gateway)
    stays: list[bool] = []
    if len(tiers_of(view, upstream)) > 1:
        for count in _repeats(view, upstream, primary, gateway, connect_timeout):
            stays += [True] * count + [False]
    if retry_limit(view, primary, upstream.owner, gateway) is None:
        retry = replace(retry, attempts=retry.attempts + sum(stays))
    most = min(max((retry.attempts, *view.derive(use_of, upstream).retries)), MAX_RETRIES)
    return retry, (*stays, *[False] * most)[:most]


def _repeats(
    view: View, upstream: Upstream, primary: BackendName, gateway: Ref, connect_timeout: float
) -> tuple[int, ...]:
    """The further tries that a request makes in its first priority, and in its second.

    They take only the retries and the time that passing the dead tiers would leave over.
    """
    use = view.derive(use_of, upstream)
    most = _REPEATS * _REPEATING
    limits = [*use.retries, retry_limit(view, primary, upstream.owner, gateway)]
    if use.timeout:  # on a node that drops packets, each try takes the whole connect timeout
        limits.append(int(use.timeout / connect_timeout) - 1)
    retries = min((limit for limit in limits if limit is not None), default=most + _DEAD_TIERS)
    spare = min(most, retries - _DEAD_TIERS)
    # With none to spare, a primary in several zones still gets a second try, in another zone.
    if spare <= 0 and retries >= 2 and not view.derive(_in_several_zones, primary):
        spare = 1
    return tuple(min(_REPEATS, left) for left in range(spare, 0, -_REPEATS))


def _limit(policy: RequestPolicy) -> float:
    """The time for all of a request's tries, or 0 if it puts no limit on their number."""
    if policy.attempt is None:
        return RESPONSE_WAIT if policy.request is None else policy.request
    limits = [policy.request] if policy.retry else [policy.request, policy.attempt]
    return min(filter(None, limits), default=0)


def _in_several_zones(view: View, name: BackendName) -> bool:
    return len({each.location.zone for each in view.derive(endpoints_of, name)}) > 1
