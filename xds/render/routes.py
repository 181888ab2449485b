"""Rules as Envoy routes, and those joined into a RouteConfiguration."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from envoy_data_plane.envoy.config.route import v3 as rds
from msgspec import Struct

from xds.model.cluster import Forwarding
from xds.model.resource import Resource, version_of
from xds.model.route import Comparison, Match, Rule, Share
from xds.model.upstream import Upstream
from xds.render import action
from xds.render.load_metrics import ORCA_HEADER
from xds.render.match import route_match
from xds.render.wire import header, integer, nested, text

# A request is retried or mirrored only while its body fits.
_REQUEST_BUFFER_BYTES = 1 << 20
_MISDIRECTED = 421


class Placement(Struct, frozen=True, cache_hash=True):
    """What a rule's bytes depend on, of the place where it is served."""

    scheme: str
    port: int
    authority: str = ""  # a hostname that each route must check for itself


class Entry(Struct, frozen=True, gc=False):
    """The Envoy routes of one match, as fields of a VirtualHost."""

    rank: tuple[int, ...]
    body: bytes


def rule_entries(
    rule: Rule, forwardings: Mapping[Upstream, Forwarding], place: Placement, extra: bytes
) -> Iterator[Entry]:
    """`extra` holds further fields for each Route."""
    parts = _parts(rule.shares, forwardings)
    for match in rule.matches:
        routes = (
            text(14, rule.name)
            + nested(1, route_match(match, place.authority, span[1]))
            + _treatment(rule, match, shares, span, forwardings, place)
            + extra
            for shares, span in parts
        )
        yield Entry(match.rank, b"".join(nested(3, route) for route in routes))


def misdirected() -> bytes:
    """Sends the client off to open another connection, which will reach the right listener."""
    match = route_match(Match((), Comparison.PREFIX, ""), "", 1)
    return nested(3, nested(1, match) + action.answer(_MISDIRECTED))


def route_configuration(
    name: str, hosts: Iterable[tuple[str, bytes]], extra: bytes, clusters: frozenset[str]
) -> Resource:
    """`hosts` pairs each domain with its routes, and `extra` holds further fields."""
    limit = bytes(rds.VirtualHost(request_body_buffer_limit=_REQUEST_BUFFER_BYTES))
    common = rds.RouteConfiguration(
        name=name, ignore_port_in_host_matching=True, response_headers_to_remove=[ORCA_HEADER]
    )
    fields = [bytes(common), extra]
    for domain, routes in hosts:
        head = _named(domain)
        fields += (header(2, len(head) + len(routes) + len(limit)), head, routes, limit)
    body = b"".join(fields)
    return Resource(name, version_of(body), body, clusters)


@lru_cache(maxsize=1 << 14)
def _named(domain: str) -> bytes:
    """The name and the domains of a VirtualHost."""
    return text(1, domain) + text(2, domain)


def _parts(
    shares: Sequence[Share], forwardings: Mapping[Upstream, Forwarding]
) -> list[tuple[Sequence[Share], tuple[float, float]]]:
    """Shares that differ only in their cluster make one route. Otherwise each has its own.

    Envoy draws one random number for a request, so each route takes a span of its range.
    """
    if len({(s.filters, s.upstream and forwardings[s.upstream].handling) for s in shares}) == 1:
        return [(shares, (0, 1))]
    sums = [0, *accumulate(share.weight for share in shares)]
    spans = pairwise(value / sums[-1] for value in sums)
    return [([share], span) for share, span in zip(shares, spans, strict=True)]


def _treatment(
    rule: Rule,
    match: Match,
    shares: Sequence[Share],
    span: tuple[float, float],
    forwardings: Mapping[Upstream, Forwarding],
    place: Placement,
) -> bytes:
    filters, upstream = shares[0].filters, shares[0].upstream
    edits = action.edits(filters.request, filters.response, filters.cors)
    if filters.redirect:
        return action.redirection(filters.redirect, match.path, place.scheme, place.port) + edits
    if upstream is None:
        return action.answer(rule.failure_status) + edits
    weights: Counter[str] = Counter()
    for share in shares:
        if share.upstream:
            weights[forwardings[share.upstream].cluster] += share.weight
    low, high = span
    fields = [
        _clusters(weights),
        action.rewriting(filters.rewrite, match.path),
        action.persistence(forwardings[upstream].handling, rule.patience),
        # A mirror is sampled by that same random number, which here lies within the span.
        *(
            action.mirroring(
                forwardings[mirror.upstream].cluster, low + mirror.share * (high - low)
            )
            for mirror in filters.mirrors
        ),
    ]
    return nested(2, b"".join(fields)) + edits


def _clusters(weights: Mapping[str, int]) -> bytes:
    """The cluster or the weighted_clusters of a RouteAction."""
    if len(weights) == 1:
        return text(1, next(iter(weights)))
    clusters = (text(1, name) + nested(2, integer(1, weight)) for name, weight in weights.items())
    return nested(3, b"".join(nested(1, cluster) for cluster in clusters))
