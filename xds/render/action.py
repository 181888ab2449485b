"""What an Envoy route does with a request. Most routes do the same, so the bytes are cached."""

import re
from datetime import timedelta
from functools import cache, lru_cache

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.filters.http.cors.v3 import CorsPolicy
from envoy_data_plane.envoy.type.matcher.v3 import RegexMatchAndSubstitute
from envoy_data_plane.google.protobuf import Any

from xds.model.cluster import MAX_RETRIES, RESPONSE_WAIT, RetryPolicy, RouteSettings
from xds.model.route import (
    Cors,
    FieldMatch,
    HeaderEdits,
    PathEdit,
    Redirect,
    RequestPolicy,
    Rewrite,
)
from xds.render.match import fraction, regex, string_match, wildcard
from xds.render.retry import hash_policy, retry_policy

CORS_FILTER = "envoy.filters.http.cors"

_WELL_KNOWN_PORTS = {"http": 80, "https": 443}
_REDIRECT_CODES = {
    301: rds.RedirectActionRedirectResponseCode.MOVED_PERMANENTLY,
    302: rds.RedirectActionRedirectResponseCode.FOUND,
    303: rds.RedirectActionRedirectResponseCode.SEE_OTHER,
    307: rds.RedirectActionRedirectResponseCode.TEMPORARY_REDIRECT,
    308: rds.RedirectActionRedirectResponseCode.PERMANENT_REDIRECT,
}
_OLD_COMMAND = re.compile(r"%(UPSTREAM_METADATA|DYNAMIC_METADATA|PER_REQUEST_STATE)(?=\()")
_CACHED = 1 << 10
_YEAR = 365 * 24 * 3600


@lru_cache(maxsize=_CACHED)
def edits(request: HeaderEdits, response: HeaderEdits, cors: Cors | None) -> bytes:
    """Fields of a Route."""
    route = rds.Route(
        request_headers_to_add=_additions(request),
        request_headers_to_remove=list(request.remove),
        response_headers_to_add=_additions(response),
        response_headers_to_remove=list(response.remove),
        typed_per_filter_config={CORS_FILTER: Any.pack(_cors(cors))} if cors else {},
    )
    return bytes(route)


@lru_cache(maxsize=_CACHED)
def weight_edits(request: HeaderEdits, response: HeaderEdits) -> bytes:
    """Fields of a ClusterWeight."""
    weight = rds.WeightedClusterClusterWeight(
        request_headers_to_add=_additions(request),
        request_headers_to_remove=list(request.remove),
        response_headers_to_add=_additions(response),
        response_headers_to_remove=list(response.remove),
    )
    return bytes(weight)


@lru_cache(maxsize=_CACHED)
def answer(status: int) -> bytes:
    """A field of a Route."""
    return bytes(rds.Route(direct_response=rds.DirectResponseAction(status=status)))


def redirection(redirect: Redirect, prefix: str, scheme: str, port: int) -> bytes:
    """A field of a Route, for a listener with this scheme and port."""
    action = rds.RedirectAction(
        scheme_redirect=redirect.scheme or None,
        host_redirect=redirect.hostname,
        response_code=_REDIRECT_CODES[redirect.status],
    )
    wanted = redirect.port or _WELL_KNOWN_PORTS.get(redirect.scheme, port)
    # Envoy keeps any port in the request's Host, unless the hostname or the port is replaced.
    usual = wanted == _WELL_KNOWN_PORTS[redirect.scheme or scheme]
    if not usual:
        action.port_redirect = wanted
    if redirect.path and redirect.path.whole:
        action.path_redirect = redirect.path.value
    elif redirect.path:
        _replace_prefix(action, prefix, redirect.path)
    return bytes(rds.Route(redirect=action)) + (
        _drop_port() if usual and not redirect.hostname else b""
    )


@cache
def _drop_port() -> bytes:
    """A field of a Route. A redirect can change the port, but only an edit can remove it."""
    pattern, kept = r"^(\w+://(?:\[[^/]*\]|[^/:]*))(?::[0-9]*)?(\C*)$", r"\1\2"
    location = f"%CEL(re.extract(response.headers['location'], r'{pattern}', r'{kept}'))%"
    header = core.HeaderValueOption(
        header=core.HeaderValue(key="location", value=location),
        append_action=core.HeaderValueOptionHeaderAppendAction.OVERWRITE_IF_EXISTS,
    )
    return bytes(rds.Route(response_headers_to_add=[header]))


def rewriting(rewrite: Rewrite, prefix: str) -> bytes:
    """Fields of a RouteAction."""
    if not (rewrite.hostname or rewrite.path):
        return b""
    action = rds.RouteAction(host_rewrite_literal=rewrite.hostname or None)
    if rewrite.path and rewrite.path.whole:
        action.regex_rewrite = _substitution("^.*$", rewrite.path.value)
    elif rewrite.path:
        _replace_prefix(action, prefix, rewrite.path)
    return bytes(action)


def mirroring(cluster: str, share: float) -> bytes:
    """A field of a RouteAction."""
    policy = rds.RouteActionRequestMirrorPolicy(
        cluster=cluster, runtime_fraction=fraction(share), disable_shadow_host_suffix_append=True
    )
    return bytes(rds.RouteAction(request_mirror_policies=[policy]))


@cache
def host_retries() -> bytes:
    """A field of a VirtualHost: the default retries, which would be most of each route's bytes."""
    return bytes(rds.VirtualHost(retry_policy=_default_retries()))


@lru_cache(maxsize=_CACHED)
def retries_and_timeouts(
    settings: RouteSettings, request_policy: RequestPolicy, inherits: bool = False
) -> bytes:
    """Fields of a RouteAction: its timeouts, its retries, and the hash.

    `inherits` says that its virtual host has `host_retries`.
    """
    policy, timeout = retry_policy(settings.retry), _timeout(settings, request_policy)
    if retry := request_policy.retry:
        policy.retry_on += ",retriable-status-codes" if retry.codes else ""
        policy.retriable_status_codes = list(retry.codes)
        policy.num_retries = min(retry.attempts, MAX_RETRIES)
        if retry.backoff:
            policy.retry_back_off = rds.RetryPolicyRetryBackOff(base_interval=_span(retry.backoff))
        if request_policy.attempt is not None:
            # The first ends once the response starts, and the second then ends a stalled body.
            policy.per_try_timeout = policy.per_try_idle_timeout = _span(request_policy.attempt)
    if timeout is None and policy.per_try_timeout is None:
        policy.per_try_timeout = _span(RESPONSE_WAIT)
    action = rds.RouteAction(
        hash_policy=hash_policy(settings),
        timeout=_span(timeout or 0),
        retry_policy=None if inherits and policy == _default_retries() else policy,
    )
    return bytes(action)


def times_each_try(settings: RouteSettings, request_policy: RequestPolicy) -> bool:
    """Whether a policy or the rule gives each try a timeout, after which it may be retried."""
    return bool(settings.retry.per_try_timeout or (request_policy.retry and request_policy.attempt))


def _default_retries() -> rds.RetryPolicy:
    return retry_policy(RetryPolicy(per_try_timeout=RESPONSE_WAIT))


@lru_cache(maxsize=_CACHED)
def idle_timeouts(
    settings: RouteSettings, request_policy: RequestPolicy, idle_limit: float
) -> bytes:
    """Fields of a RouteAction, if its timeout has to outlast the listener's idle limit."""
    timeout = _timeout(settings, request_policy)
    if timeout is None or not idle_limit or 0 < timeout <= idle_limit:
        return b""
    # A client that stops reading a finished response is still given up on.
    return bytes(rds.RouteAction(idle_timeout=_span(timeout), flush_timeout=_span(idle_limit)))


def _timeout(settings: RouteSettings, request_policy: RequestPolicy) -> float | None:
    """Of the whole exchange. 0 is for ever, and None limits only the wait for the response."""
    whole, attempt, retry = request_policy.request, request_policy.attempt, request_policy.retry
    if attempt is None:
        return whole
    if retry is None:  # with one request to a backend the shorter limit holds
        return min(filter(None, (whole, attempt)), default=0)
    if whole is not None or not attempt:
        return whole or 0
    retries = min(retry.attempts, MAX_RETRIES)
    longest_wait = 10 * (retry.backoff or settings.retry.backoff)  # where Envoy's backoff stops
    return attempt + min(retries * (longest_wait + attempt), _YEAR)  # Envoy rejects centuries


def _span(seconds: float) -> timedelta:
    return timedelta(milliseconds=round(seconds * 1000))


def _replace_prefix(
    action: rds.RouteAction | rds.RedirectAction, prefix: str, edit: PathEdit
) -> None:
    if not prefix:
        action.prefix_rewrite = f"{edit.value}/"
    elif edit.value:
        action.prefix_rewrite = edit.value
    else:  # swapping the prefix for a slash would leave two
        action.regex_rewrite = _substitution(f"^{re.escape(prefix)}/?", "/")


def _substitution(pattern: str, replacement: str) -> RegexMatchAndSubstitute:
    return RegexMatchAndSubstitute(pattern=regex(pattern), substitution=replacement)


def _additions(headers: HeaderEdits) -> list[core.HeaderValueOption]:
    actions = core.HeaderValueOptionHeaderAppendAction
    return [
        core.HeaderValueOption(
            header=core.HeaderValue(key=name, value=_literal(value)),
            append_action=action,
            keep_empty_value=not value,
        )
        for pairs, action in (
            (headers.set, actions.OVERWRITE_IF_EXISTS_OR_ADD),
            (headers.add, actions.APPEND_IF_EXISTS_OR_ADD),
        )
        for name, value in pairs
    ]


def _literal(value: str) -> str:
    """Envoy reads a header's value as a format string.

    It rewrites three old commands even where they are escaped, so their names are split by
    a command that yields nothing.
    """
    return _OLD_COMMAND.sub(r"\g<0>%FILTER_STATE(zonewise.nothing)%", value.replace("%", "%%"))


def _cors(cors: Cors) -> CorsPolicy:
    def listed(names: tuple[str, ...]) -> str:
        return "*" if "*" in names else ", ".join(names)

    return CorsPolicy(
        allow_origin_string_match=[string_match(_origin(origin)) for origin in cors.origins],
        allow_methods=listed(cors.methods),
        allow_headers=listed(cors.headers),
        expose_headers=listed(cors.exposed),
        max_age=str(cors.max_age),
        allow_credentials=cors.credentials,
        forward_not_matching_preflights=False,
    )


def _origin(origin: str) -> FieldMatch:
    """As a browser spells it: in lower case, and without its scheme's usual port."""
    if origin == "*":
        return FieldMatch("origin", ".*", regex=True)
    origin = origin.lower().removesuffix(f":{_WELL_KNOWN_PORTS[origin.partition(':')[0]]}")
    if "*" in origin:
        return FieldMatch("origin", wildcard(origin), regex=True)
    return FieldMatch("origin", origin)
