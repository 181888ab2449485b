"""The matches of a rule, ranked by Gateway API's precedence."""

import re
from collections.abc import Iterable

from xds.kube.route import GrpcMatch, HttpMatch, ValueMatch
from xds.model.route import Comparison, FieldMatch, Match
from xds.translate import syntax
from xds.translate.conditions import InvalidField

# Gateway API leaves the place of regular expressions open. Below prefixes, `/` would hide them.
_COMPARISONS = {
    "Exact": Comparison.EXACT,
    "RegularExpression": Comparison.REGEX,
    "PathPrefix": Comparison.PREFIX,
}
_PATH_RANKS = {comparison: rank for rank, comparison in enumerate(_COMPARISONS.values())}
_GRPC_RANK = -1  # only gRPC calls match, so an HTTPRoute's `/` must not come first
_VALUE_TYPES = ("Exact", "RegularExpression")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH")
_GRPC_NAME = re.compile(r"[A-Za-z_0-9.]*")


def http_match(field: str, spec: HttpMatch) -> Match:
    syntax.choice(f"{field}.path.type", spec.path.type, _COMPARISONS)
    comparison = _COMPARISONS[spec.path.type]
    check = syntax.regex if comparison is Comparison.REGEX else syntax.path
    path = check(f"{field}.path.value", spec.path.value)
    if comparison is Comparison.PREFIX:
        path = path.rstrip("/")
    headers = _fields(f"{field}.headers", spec.headers, headers=True)
    query = _fields(f"{field}.queryParams", spec.query_params, headers=False)
    rank = (_PATH_RANKS[comparison], -len(path), -bool(spec.method), -len(headers), -len(query))
    if spec.method:
        syntax.choice(f"{field}.method", spec.method, _METHODS)
        headers = (FieldMatch(":method", spec.method), *headers)
    return Match(rank, comparison, path, headers, query)


def grpc_match(field: str, spec: GrpcMatch) -> Match:
    headers = _fields(f"{field}.headers", spec.headers, headers=True)
    service, method = spec.method.service, spec.method.method
    rank = (_GRPC_RANK, -len(service), -len(method), -len(headers))
    field += ".method"
    syntax.choice(f"{field}.type", spec.method.type, _VALUE_TYPES)
    if spec.method.type == "RegularExpression":
        parts = (_segment(f"{field}.service", service), _segment(f"{field}.method", method))
        comparison, path = Comparison.REGEX, syntax.regex(field, "/{}/{}".format(*parts))
    elif not _GRPC_NAME.fullmatch(service + method):
        raise InvalidField(field, "a service or a method is made of letters, digits, _ and .")
    elif not method:
        comparison, path = Comparison.PREFIX, f"/{service}".rstrip("/")
    elif service:
        comparison, path = Comparison.EXACT, f"/{service}/{method}"
    else:
        comparison, path = Comparison.REGEX, syntax.regex(field, f"/[^/]+/{re.escape(method)}")
    return Match(rank, comparison, path, headers, grpc=True)


def _segment(field: str, pattern: str) -> str:
    """An expression for a whole name, as one for a part of the path, where anchors cannot hold."""
    if not pattern:
        return "[^/]+"
    return f"(?:{syntax.regex(field, pattern).removeprefix('^').removesuffix('$')})"


def _fields(field: str, specs: Iterable[ValueMatch], *, headers: bool) -> tuple[FieldMatch, ...]:
    """The conditions on headers or query parameters. Of several on one name, the first counts."""
    found: dict[str, FieldMatch] = {}
    for index, spec in enumerate(specs):
        at = f"{field}[{index}]"
        syntax.choice(f"{at}.type", spec.type, _VALUE_TYPES)
        name = syntax.token(f"{at}.name", spec.name)
        if headers:
            name = ":authority" if name.lower() == "host" else name.lower()
        regex = spec.type == "RegularExpression"
        value = (syntax.regex if regex else syntax.plain_text)(f"{at}.value", spec.value)
        found.setdefault(name, FieldMatch(name, value, regex))
    return tuple(found.values())
