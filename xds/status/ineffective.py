"""Parts of valid routes that cannot work: under their listener's settings, or with each other."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch

from xds.graph.view import View
from xds.kube.gateway import Gateway
from xds.kube.route import GrpcMatch, GRPCRoute, GrpcRule, HttpMatch, HTTPRoute, HttpRule
from xds.model.affinity import hashed_split
from xds.model.client import ClientSettings, EscapedSlashes, Underscores
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.clusters.layout import forwarding
from xds.translate.conditions import field_problem
from xds.translate.gateway.attachment import get_route, hosts_on
from xds.translate.gateway.filter_chains import filter_chains
from xds.translate.gateway.route_groups import for_routes
from xds.translate.policies.client import chain_settings
from xds.translate.routes.rules import route_rules

_ESCAPED_SLASH = re.compile("%(2f|5c)", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"/(\.|%2e){1,2}(/|$)", re.IGNORECASE)
# In a regular expression, these can make what stands beside them optional.
_OPTIONAL = re.compile(r"[|\[(]|(//|%2f|%5c)[?*{]", re.IGNORECASE)
_SET_BY_ENVOY = ("x-forwarded-for", "x-forwarded-proto", "x-envoy-external-address", "x-request-id")

Edge = tuple[ClientSettings, bool]  # and whether the listener has TLS


def ineffective_parts(view: View) -> list[Problem]:
    return [
        problem
        for gateway in view.all(Gateway)
        for _, problems in sorted(for_routes(view, gateway.ref, _in_route).items())
        for problem in problems
    ]


def _in_route(view: View, ref: Ref, gateway: Ref) -> tuple[Problem, ...]:
    route = get_route(view, ref)
    if not isinstance(route, HTTPRoute | GRPCRoute):
        return ()
    found = list(_random_splits(view, ref, gateway))
    by_listener = view.derive(_edges, gateway)
    edges = {by_listener[key] for key, _ in hosts_on(view, ref, gateway) if key in by_listener}
    for number, rule in enumerate[HttpRule | GrpcRule](route.spec.rules):
        for index, match in enumerate[HttpMatch | GrpcMatch](rule.matches):
            # It is of use as long as one of its listeners lets it fire.
            causes = [next(_obstacles(match, *edge), None) for edge in edges]
            if causes and all(causes):
                cause = f"can never match on {gateway}: {min(filter(None, causes))}"
                found.append(field_problem(f"spec.rules[{number}].matches[{index}]", cause))
    return tuple(fault.about(ref) for fault in found)


def _edges(view: View, gateway: Ref) -> dict[str, Edge]:
    return {
        key: (view.derive(chain_settings, gateway, chain), chain.tls is not None)
        for chain in view.derive(filter_chains, gateway)
        for key, _ in chain.listeners
    }


def _obstacles(match: HttpMatch | GrpcMatch, settings: ClientSettings, tls: bool) -> Iterator[str]:
    for header in match.headers:
        name, scheme = header.name.lower(), "https" if tls else "http"
        if "_" in name and settings.underscores is not Underscores.ALLOW:
            yield _unless(f"the name {name} has an underscore", "headers.withUnderscores: Allow")
        if (
            name == "x-forwarded-proto"
            and header.type == "Exact"
            and header.value != scheme
            and not settings.trusts_peer
        ):
            yield _unless(f"{name} is always {scheme}", "forwardedFor")
        if name not in _SET_BY_ENVOY and any(fnmatch(name, x) for x in settings.dropped_headers):
            cause = f"a client's {name} is dropped"
            yield cause if name.startswith("x-envoy-") else _unless(cause, "forwardedFor")
    if not isinstance(match, HttpMatch):
        return
    path, regex = match.path.value, match.path.type == "RegularExpression"
    if match.path.type == "PathPrefix":
        path = path.rstrip("/")
    if regex and _OPTIONAL.search(path):
        return
    if _ESCAPED_SLASH.search(path) and settings.escaped_slashes is not EscapedSlashes.KEEP:
        yield _unless("no path keeps %2F or %5C", "path.escapedSlashes: Keep")
    if "//" in path and settings.merge_slashes:
        yield _unless("no path keeps //", "path.mergeSlashes: false")
    if not regex and _DOT_SEGMENT.search(path):
        yield "the segments . and .. are resolved before a path is matched"


def _unless(cause: str, setting: str) -> str:
    return f"{cause}; a ClientPolicy can set {setting}"


def _random_splits(view: View, route: Ref, gateway: Ref) -> Iterator[Problem]:
    for rule in view.derive(route_rules, route):
        upstreams = [share.upstream for share in rule.shares if share.upstream]
        if len(upstreams) < 2 or len(upstreams) < len(rule.shares):
            continue
        all_settings = [view.derive(forwarding, each, gateway).settings for each in upstreams]
        if any(each.hash_key for each in all_settings) and not hashed_split(
            rule.shares, all_settings
        ):
            names = ", ".join(str(each.primary) for each in upstreams)
            cause = (
                f"the hash cannot choose between {names}, so a client moves between them;"
                " they need one hash key, one retry policy, and no filter of their own but"
                " header modifiers"
            )
            yield field_problem("spec.rules", cause)
