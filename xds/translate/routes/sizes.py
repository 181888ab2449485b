"""Limits on what routes add to a proxy's configuration.

Envoy has no way to share routes, so each match is repeated for each listener and hostname, and a
small route can become a huge one. The size is estimated here, where status can report it.
"""

from collections import Counter
from posixpath import commonpath

from msgspec.json import encode

from xds.graph.view import View
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.route import Comparison, Filters, Match, Rule, Share
from xds.model.upstream import Upstream
from xds.translate.backends.services import tiers_of
from xds.translate.backends.tls import tls_of
from xds.translate.conditions import ACCEPTED, field_problem
from xds.translate.gateway.attachment import get_route, hosts_on
from xds.translate.gateway.route_groups import for_routes
from xds.translate.routes.rules import route_rules, upstreams_of
from xds.translate.syntax import program_size

_MIB = 1 << 20
MAX_ROUTE_BYTES = 16 * _MIB
MAX_NAMESPACE_BYTES = 128 * _MIB  # of all its routes on one Gateway

# Sizes are rounded down to this, so that editing an ordinary route recomputes no sum.
_STEP = 16 << 10
_PER_ENVOY_ROUTE, _PER_CLUSTER = 400, 1000  # what each takes with default settings
_PER_REGEX, _PER_INSTRUCTION = 1000, 10  # Envoy compiles each copy by itself
_NO_FILTERS = Filters()


def size_fault(view: View, route: Ref, gateway: Ref) -> Problem | None:
    # A small route reads no sum, so that no other route's change makes it be checked again.
    large = view.derive(_route_bytes, route, gateway)
    return view.derive(_oversized, gateway).get(route) if large else None


def covering_rule(rules: tuple[Rule, ...]) -> Rule:
    """One small rule that fails every request that these match, and perhaps others too."""
    matches = [match for rule in rules for match in rule.matches]
    paths = ["/" if m.comparison is Comparison.REGEX else m.path or "/" for m in matches]
    prefix = commonpath(paths).rstrip("/")
    match = Match(min(match.rank for match in matches), Comparison.PREFIX, prefix)
    return Rule(rules[0].name[:256], (match,), (Share(None),))


def _oversized(view: View, gateway: Ref) -> dict[Ref, Problem]:
    """A Gateway's routes that are over a limit. A namespace's oldest are the ones that fit."""
    used: Counter[str] = Counter()
    found = {}
    large = for_routes(view, gateway, _route_bytes)
    ages = {ref: each.seniority for ref in large if (each := get_route(view, ref))}
    for route in sorted(ages, key=ages.__getitem__):
        size = large[route]
        if size > MAX_ROUTE_BYTES:
            cause = f"over the limit of {MAX_ROUTE_BYTES // _MIB} MiB"
        elif used[route.namespace] + size > MAX_NAMESPACE_BYTES:
            cause = f"taking its namespace over the limit of {MAX_NAMESPACE_BYTES // _MIB} MiB"
        else:
            used[route.namespace] += size
            continue
        message = (
            f"not served: repeated for each of its hostnames and listeners, it would add about "
            f"{size / _MIB:.1f} MiB to each proxy of {gateway}, {cause}"
        )
        found[route] = field_problem("spec", message, ACCEPTED, "UnsupportedValue")
    return found


def _route_bytes(view: View, route: Ref, gateway: Ref) -> int:
    rules, hosts = view.derive(route_rules, route), view.derive(hosts_on, route, gateway)
    # The hostnames of a TLSRoute share a filter chain.
    copies = len({listener for listener, _ in hosts} if route.kind == "TLSRoute" else hosts)
    size = copies * sum(map(_rule_bytes, rules))
    size += sum(_cluster_bytes(view, upstream) for upstream in set(upstreams_of(rules)))
    return size - size % _STEP


def _rule_bytes(rule: Rule) -> int:
    """A rule's size at worst, when each pair of a match and a share is an Envoy route."""
    shares = sum(_PER_ENVOY_ROUTE + len(rule.name) + _share_bytes(share) for share in rule.shares)
    matches = sum(map(_match_bytes, rule.matches))
    return shares * (len(rule.matches) or 1) + len(rule.shares) * matches


def _match_bytes(match: Match) -> int:
    patterns = [each.value for each in (*match.headers, *match.query) if each.regex]
    patterns += [match.path] if match.comparison is Comparison.REGEX else []
    compiled = sum(_PER_REGEX + _PER_INSTRUCTION * program_size(each) for each in patterns)
    return len(encode(match)) + compiled


def _share_bytes(share: Share) -> int:
    size, filters = len(share.upstream.name) if share.upstream else 0, share.filters
    if filters != _NO_FILTERS:
        wildcards = sum("*" in origin for origin in filters.cors.origins) if filters.cors else 0
        size += len(encode(filters)) + _PER_REGEX * wildcards
    return size


def _cluster_bytes(view: View, upstream: Upstream) -> int:
    """An upstream's size at worst, when each backend has a cluster with CA certificates."""
    settings = [view.derive(tls_of, name) for tier in tiers_of(view, upstream) for name in tier]
    return sum(_PER_CLUSTER + (len(tls.ca) if tls else 0) for tls in settings)
