"""Which requests an Envoy route takes."""

import re

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.type import v3 as types
from envoy_data_plane.envoy.type.matcher import v3 as matcher

from xds.model.route import Comparison, FieldMatch, Match
from xds.render.wire import integer, nested, text
from xds.translate.syntax import program_size

# Envoy rejects over 100 instructions by default, and its RE2 may count a little differently.
_SURELY_ACCEPTED_SIZE = 80


def route_match(match: Match, authority: str, share: float, by_prefix: bool = False) -> bytes:
    """Takes the requests whose random number, from 0 to 1, is under `share`.

    An authority narrows it to that hostname, where its virtual host does not.
    """
    if by_prefix:
        prefix = text(2, authority) + integer(6, 1)  # a StringMatcher that ignores case
        return route_match(match, "", share) + nested(6, text(1, ":authority") + nested(13, prefix))
    headers = list(match.headers)
    if authority:
        headers.append(FieldMatch(":authority", f"(?i){wildcard(authority)}(:[0-9]+)?", regex=True))
    if not (headers or match.query or match.grpc or share < 1):
        return _path(match)  # the usual case, at a hundredth of the cost
    conditions = rds.RouteMatch(
        runtime_fraction=fraction(share),
        headers=[rds.HeaderMatcher(name=h.name, string_match=string_match(h)) for h in headers],
        query_parameters=[
            rds.QueryParameterMatcher(name=q.name, string_match=string_match(q))
            for q in match.query
        ],
        grpc=rds.RouteMatchGrpcRouteMatchOptions() if match.grpc else None,
    )
    return _path(match) + bytes(conditions)


def _path(match: Match) -> bytes:
    if match.comparison is Comparison.REGEX:
        return nested(10, bytes(regex(match.path)))  # safe_regex
    if match.comparison is Comparison.EXACT:
        return text(2, match.path)  # path
    return text(14, match.path) or text(1, "/")  # path_separated_prefix, or prefix


def string_match(field: FieldMatch) -> matcher.StringMatcher:
    if field.regex:
        return matcher.StringMatcher(safe_regex=regex(field.value))
    return matcher.StringMatcher(exact=field.value)


def regex(pattern: str) -> matcher.RegexMatcher:
    """A large expression carries its own limit, which replaces the one in the proxy's runtime."""
    size = program_size(pattern)
    if size <= _SURELY_ACCEPTED_SIZE:
        return matcher.RegexMatcher(regex=pattern)
    # As bytes, since the classes warn on each use of google_re2.max_program_size.
    return matcher.RegexMatcher.parse(nested(1, nested(1, integer(1, 2 * size))) + text(2, pattern))


def wildcard(name: str) -> str:
    """An expression for a hostname or an origin, in which `*` stands for one label or more."""
    return re.escape(name).replace(r"\*", "[^/:]+")


def fraction(share: float) -> core.RuntimeFractionalPercent | None:
    if share >= 1:
        return None
    million = types.FractionalPercentDenominatorType.MILLION
    value = types.FractionalPercent(numerator=round(share * 1_000_000), denominator=million)
    return core.RuntimeFractionalPercent(default_value=value)
