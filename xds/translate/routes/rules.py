"""The rules of a route. A bad one is dropped or answers with an error, and spares the others."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.route import (
    FAILOVER_ANNOTATION,
    Filter,
    GrpcMatch,
    GrpcRule,
    HttpMatch,
    HttpRule,
    L4Route,
    L4Rule,
)
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.route import Comparison, Filters, Match, RequestPolicy, Rule, RuleRetry, Share
from xds.model.upstream import Upstream
from xds.translate.conditions import ACCEPTED, InvalidField, field_problem
from xds.translate.defects import refuse_defects
from xds.translate.gateway.attachment import get_route
from xds.translate.guards.closing import check_extension
from xds.translate.routes.backend_refs import Resolver
from xds.translate.routes.filters import GRPC_FILTERS, HTTP_FILTERS, read_filters
from xds.translate.routes.matches import grpc_match, http_match
from xds.translate.routes.sessions import read_session, with_sessions

_DEFAULT_RETRIES = 3
_MAX_RULE_BYTES = 1 << 20
# Envoy turns these into the gRPC codes that Gateway API asks for.
_UNAVAILABLE, _UNIMPLEMENTED = 503, 404


class RouteState(Struct, frozen=True):
    rules: tuple[Rule, ...] = ()
    faults: tuple[Problem, ...] = ()
    accepted: bool = False  # unless every rule is invalid


def route_state(view: View, ref: Ref) -> RouteState:
    route = get_route(view, ref)
    if route is None:
        return RouteState()
    annotation = route.metadata.annotations.get(FAILOVER_ANNOTATION, "")
    resolver = Resolver(view, GATEWAY_GROUP, ref, annotation, grpc=ref.kind == "GRPCRoute")
    if isinstance(route, L4Route):
        rule, accepted = _l4_rule(view, resolver, ref, route.spec.rules)
        rules = [rule]
    else:
        readers = [
            _RuleReader(view, ref, resolver, f"spec.rules[{index}]", spec)
            for index, spec in enumerate[HttpRule | GrpcRule](route.spec.rules)
        ]
        rules = [rule for reader in readers if (rule := reader.read(ref)).matches]
        accepted = not readers or any(reader.valid for reader in readers)
    faults = [*resolver.faults, *resolver.unmatched()]
    if route.spec.use_default_gateways != "None":
        faults.append(field_problem("spec.useDefaultGateways", "not supported; use parentRefs"))
    return RouteState(tuple(rules), tuple(dict.fromkeys(faults)), accepted)


def route_rules(view: View, ref: Ref) -> tuple[Rule, ...]:
    return view.derive(route_state, ref).rules


def upstreams_of(rules: Iterable[Rule]) -> Iterator[Upstream]:
    for rule in rules:
        for share in rule.shares:
            if share.upstream:
                yield share.upstream
            yield from (mirror.upstream for mirror in share.filters.mirrors)


def _l4_rule(
    view: View, resolver: Resolver, route: Ref, specs: tuple[L4Rule, ...]
) -> tuple[Rule, bool]:
    """A TCP, TLS or UDP route's rule, and whether it is valid. An invalid one refuses traffic."""
    name = f"{route.kind.lower()}/{route.path}"
    try:
        refuse_defects(view, route, "spec.rules[0]")
        if len(specs) != 1:
            raise InvalidField("spec.rules", f"a {route.kind} has exactly one rule")
        primaries = resolver.primaries("spec.rules[0].backendRefs", specs[0].backend_refs)
    except InvalidField as refused:
        resolver.faults.append(refused.fault)
        return Rule(name, (), (Share(None),)), False
    shares = tuple(Share(primary.upstream, primary.weight) for primary in primaries)
    return Rule(name, (), shares or (Share(None),)), True


class _RuleReader:
    def __init__(
        self, view: View, route: Ref, resolver: Resolver, field: str, spec: HttpRule | GrpcRule
    ) -> None:
        self._refuse_defects = partial(refuse_defects, view, route)
        self._check_extension = partial(check_extension, view, route)
        self._resolver, self._field, self._spec = resolver, field, spec
        self._matches = tuple(self._read_matches())
        self.valid = bool(self._matches)

    def read(self, route: Ref) -> Rule:
        spec = self._spec
        name = f"{route.kind.lower()}/{route.path}"
        if spec.name:
            name += f"/{spec.name.encode(errors='replace').decode()}"
        try:
            shares = self._shares()
            at = f"{self._field}.sessionPersistence"
            if session := read_session(at, route, spec, self._resolver.warn):
                shares = tuple(
                    replace(s, upstream=with_sessions(s.upstream)) if s.upstream else s
                    for s in shares
                )
        except InvalidField as refused:
            # It keeps its matches: its requests must not fall to a rule without its filters.
            self._resolver.faults.append(refused.fault)
            self.valid = self.valid and refused.fault.condition != ACCEPTED
            shares, session = (), None
        shares = shares or (Share(None),)
        if isinstance(spec, HttpRule):
            return Rule(name, self._matches, shares, _request_policy(spec), session=session)
        status = _UNAVAILABLE if spec.backend_refs else _UNIMPLEMENTED
        # A stream may last for ever. Its client sets the deadline.
        return Rule(name, self._matches, shares, RequestPolicy(request=0), status, session)

    def _read_matches(self) -> Iterator[Match]:
        default = HttpMatch() if isinstance(self._spec, HttpRule) else GrpcMatch()
        for index, spec in enumerate(self._spec.matches or (default,)):
            at = f"{self._field}.matches[{index}]"
            try:
                self._refuse_defects(at)
                yield http_match(at, spec) if isinstance(spec, HttpMatch) else grpc_match(at, spec)
            except InvalidField as refused:
                self._resolver.faults.append(refused.fault)

    def _shares(self) -> tuple[Share, ...]:
        spec, field = self._spec, self._field
        primaries = self._resolver.primaries(f"{field}.backendRefs", spec.backend_refs)
        self._refuse_defects(field)
        common = self._filters(field, spec.filters)
        if common.redirect:
            if spec.backend_refs:
                message = "RequestRedirect and backendRefs exclude each other"
                raise InvalidField(f"{field}.filters", message, reason="IncompatibleFilters")
            return (Share(None, 1, common),)
        shares = []
        for primary in primaries:
            filters, upstream = common, primary.upstream
            if own := spec.backend_refs[primary.position].filters:
                try:
                    at = f"{field}.backendRefs[{primary.position}]"
                    filters = common.then(self._filters(at, own))
                except InvalidField as refused:
                    self._resolver.faults.append(refused.fault)
                    upstream = None
            shares.append(Share(None if filters.redirect else upstream, primary.weight, filters))
        # In Envoy's terms each match may be repeated for each share, and each share for each match.
        size = len(shares) * len(encode(self._matches)) + len(self._matches) * len(encode(shares))
        if size > _MAX_RULE_BYTES:
            raise InvalidField(field, "its matches times its backendRefs and filters exceed 1 MiB")
        return tuple(shares) or (Share(None, 1, common),)

    def _filters(self, owner: str, specs: tuple[Filter, ...]) -> Filters:
        known = HTTP_FILTERS if isinstance(self._spec, HttpRule) else GRPC_FILTERS
        single = self._resolver.single
        filters = read_filters(f"{owner}.filters", specs, known, single, self._check_extension)
        edit = (filters.redirect or filters.rewrite).path
        prefixes = all(match.comparison is Comparison.PREFIX for match in self._matches)
        if edit and not edit.whole and not prefixes:
            raise InvalidField(
                f"{owner}.filters", "ReplacePrefixMatch needs matches of type PathPrefix"
            )
        return filters


def _request_policy(spec: HttpRule) -> RequestPolicy:
    def duration(text: str | None) -> float | None:
        return None if text is None else seconds(text)

    retry = None
    if spec.retry:
        attempts = _DEFAULT_RETRIES if spec.retry.attempts is None else spec.retry.attempts
        retry = RuleRetry(spec.retry.codes, attempts, duration(spec.retry.backoff))
    return RequestPolicy(
        duration(spec.timeouts.request), duration(spec.timeouts.backend_request), retry
    )
