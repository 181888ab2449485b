"""Rules as Envoy routes, and those joined into a RouteConfiguration."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from envoy_data_plane.envoy.config.route import v3 as rds
from msgspec import Struct
from msgspec.structs import replace

from xds.model.affinity import hashed_split
from xds.model.client import STREAM_IDLE
from xds.model.cluster import REQUEST_BUFFER_BYTES, Forwarding, RouteSettings
from xds.model.resource import Resource, version_of
from xds.model.route import Comparison, FieldMatch, HeaderEdits, Match, Rule, Share
from xds.model.session import Session
from xds.model.upstream import Upstream
from xds.render import action, sessions
from xds.render.load_metrics import ORCA_HEADER
from xds.render.match import route_match
from xds.render.retry_filters import retry_of_timeouts
from xds.render.wire import integer, nested, text

_UPGRADE = FieldMatch("upgrade", ".+", regex=True)  # the listener has removed those not allowed
_MISDIRECTED = 421
_COMMON_FIELDS = bytes(
    rds.RouteConfiguration(
        ignore_port_in_host_matching=True,
        response_headers_to_remove=[ORCA_HEADER],
    )
)
_HOST_FIELDS = bytes(
    rds.VirtualHost(
        request_body_buffer_limit=REQUEST_BUFFER_BYTES, include_is_timeout_retry_header=True
    )
)


class Placement(Struct, frozen=True, cache_hash=True):
    """What a rule's bytes depend on, of the place where it is served."""

    scheme: str
    port: int
    authority: str = ""  # a hostname that each route must check for itself
    stream_idle: float | None = None  # the listener's idle limit, if a policy sets one
    by_prefix: bool = False  # no other Host that gets this far starts as the authority does


class Entry(Struct, frozen=True, gc=False):
    """The Envoy routes of one match, as fields of a VirtualHost."""

    rank: tuple[int, ...]
    body: bytes
    takes_all: bool  # it matches every request
    inherits: bool  # some route of it has the retry policy of its virtual host


class _Part(Struct, frozen=True):
    """The shares of a rule that one Envoy route serves."""

    shares: Sequence[Share]
    settings: RouteSettings | None  # None if it forwards nothing
    span: tuple[float, float]
    only_if: tuple[FieldMatch, ...] = ()  # beside the match


def rule_entries(
    rule: Rule, forwardings: Mapping[Upstream, Forwarding], place: Placement, extra: bytes
) -> Iterator[Entry]:
    """An entry for each match of a rule. `extra` holds further fields for each Route."""
    if rule.session and not rule.session.by_header and len(rule.shares) > 1:
        parts = _session_parts(rule.session, rule.shares, forwardings, place.scheme)
    else:
        parts = _parts(rule.shares, forwardings)
    inherits = any(_inherits(part.settings, rule) for part in parts if part.settings)
    for match in rule.matches:
        routes = (
            text(14, rule.name)
            + nested(1, route_match(narrowed, place.authority, part.span[1], place.by_prefix))
            + _treatment(rule, match, part, forwardings, place, websocket)
            + extra
            for part in parts
            for narrowed, websocket in _by_upgrade(match, part, forwardings)
        )
        takes_all = match == Match(match.rank, Comparison.PREFIX, "")
        yield Entry(match.rank, b"".join(nested(3, r) for r in routes), takes_all, inherits)


def _inherits(settings: RouteSettings, rule: Rule) -> bool:
    alone = action.retries_and_timeouts(settings, rule.request_policy)
    return alone != action.retries_and_timeouts(settings, rule.request_policy, inherits=True)


def misdirected() -> bytes:
    """A route that answers 421, so that the client opens a connection to the right listener."""
    match = route_match(Match((), Comparison.PREFIX, ""), "", 1)
    return nested(3, nested(1, match) + action.answer(_MISDIRECTED))


def route_configuration(
    name: str, hosts: Iterable[bytes], extra: bytes, clusters: frozenset[str]
) -> Resource:
    """A RouteConfiguration. `hosts` are from `virtual_host`, and `extra` holds further fields."""
    body = b"".join([text(1, name), _COMMON_FIELDS, extra, *hosts])
    return Resource(name, version_of(body), body, clusters)


def virtual_host(domains: Sequence[str], routes: bytes, inherited: bool = False) -> bytes:
    """A field of a RouteConfiguration. `inherited` says that a route needs the default retries."""
    names = text(1, domains[0]) + b"".join([text(2, domain) for domain in domains])
    return nested(2, names + routes + _HOST_FIELDS + (action.host_retries() if inherited else b""))


def _parts(shares: Sequence[Share], forwardings: Mapping[Upstream, Forwarding]) -> list[_Part]:
    """Divides a rule's shares among Envoy routes: one for all if it can be, or one for each.

    Envoy draws one random number for a request, so each route takes a span of its range.
    """
    all_settings = [forwardings[s.upstream].settings if s.upstream else None for s in shares]
    if len(set(zip((s.filters for s in shares), all_settings, strict=True))) == 1:
        return [_Part(shares, all_settings[0], (0, 1))]
    if hashed := hashed_split(shares, all_settings):
        return [_Part(shares, hashed, (0, 1))]
    sums = [0, *accumulate(share.weight for share in shares)]
    spans = pairwise(value / sums[-1] for value in sums)
    return [_Part([s], h, span) for s, h, span in zip(shares, all_settings, spans, strict=True)]


def _session_parts(
    session: Session,
    shares: Sequence[Share],
    forwardings: Mapping[Upstream, Forwarding],
    scheme: str,
) -> list[_Part]:
    """A route for the sessions of each share, and then those that divide the new sessions."""
    begun, new = [], []
    for share in shares:
        filters = share.filters
        if upstream := share.upstream:
            only_if = (sessions.has_backend_cookie(session, upstream),)
            begun.append(_Part([share], forwardings[upstream].settings, (0, 1), only_if))
            cookie = sessions.setting_backend_cookie(session, upstream, scheme)
            filters = replace(filters, response=filters.response.then(cookie))
        new.append(replace(share, filters=filters))
    return begun + _parts(new, forwardings)


def _by_upgrade(
    match: Match, part: _Part, forwardings: Mapping[Upstream, Forwarding]
) -> list[tuple[Match, bool]]:
    """The match, after a narrower one for upgrades if they go to other clusters."""
    match = replace(match, headers=match.headers + part.only_if)
    if not any(forwardings[share.upstream].websocket for share in part.shares if share.upstream):
        return [(match, False)]
    return [(replace(match, headers=(*match.headers, _UPGRADE)), True), (match, False)]


def _treatment(
    rule: Rule,
    match: Match,
    part: _Part,
    forwardings: Mapping[Upstream, Forwarding],
    place: Placement,
    websocket: bool,
) -> bytes:
    filters = part.shares[0].filters
    uniform = all(share.filters == filters for share in part.shares)
    if not uniform:  # each cluster then has its own header edits
        filters = replace(filters, request=HeaderEdits(), response=HeaderEdits())
    edits = action.edits(filters.request, filters.response, filters.cors)
    if filters.redirect:
        return action.redirection(filters.redirect, match.path, place.scheme, place.port) + edits
    if part.settings is None:
        return action.answer(rule.failure_status) + edits
    weights: Counter[tuple[str, bytes]] = Counter()
    for share in part.shares:
        if share.upstream:
            own = share.filters.request, share.filters.response
            own_edits = b"" if uniform else action.weight_edits(*own)
            to = forwardings[share.upstream]
            weights[(websocket and to.websocket) or to.cluster, own_edits] += share.weight
    low, high = part.span
    fields = [
        _clusters(weights, by_hash=part.settings.hash_key is not None),
        action.rewriting(filters.rewrite, match.path),
        action.retries_and_timeouts(part.settings, rule.request_policy, inherits=True),
    ]
    # A GRPCRoute has no timeout to set, so there a limit that a policy states is left to hold.
    if not (match.grpc and place.stream_idle is not None):
        idle_limit = STREAM_IDLE if place.stream_idle is None else place.stream_idle
        fields.append(action.idle_timeouts(part.settings, rule.request_policy, idle_limit))
    for mirror in filters.mirrors:
        # A mirror is sampled by that same random number, which here lies within the span.
        to = forwardings[mirror.upstream]
        fields.append(action.mirroring(to.mirror or to.cluster, low + mirror.share * (high - low)))
    if action.times_each_try(part.settings, rule.request_policy):
        edits += retry_of_timeouts()
    if rule.session:
        edits += sessions.keeping_pod(rule.session, place.scheme)
    return nested(2, b"".join(fields)) + edits


def _clusters(weights: Mapping[tuple[str, bytes], int], by_hash: bool) -> bytes:
    """The cluster or the weighted_clusters of a RouteAction, from names and further fields."""
    if len(weights) == 1:
        return text(1, next(iter(weights))[0])
    clusters = (
        nested(1, text(1, name) + nested(2, integer(1, weight)) + fields)
        for (name, fields), weight in weights.items()
    )
    use_hash_policy = nested(5, integer(1, 1)) if by_hash else b""
    return nested(3, b"".join(clusters) + use_hash_policy)
