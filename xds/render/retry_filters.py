"""A listener's router, and the filters that decide what a retry policy cannot."""

from functools import cache

from envoy_data_plane.envoy.config.common.mutation_rules.v3 import HeaderMutation
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.common.matching.v3 import ExtensionWithMatcher
from envoy_data_plane.envoy.extensions.filters.common.matcher.action.v3 import SkipFilter
from envoy_data_plane.envoy.extensions.filters.http.header_mutation import v3 as mutation
from envoy_data_plane.envoy.extensions.filters.http.lua.v3 import Lua
from envoy_data_plane.envoy.extensions.filters.http.router.v3 import Router
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.matcher.v3 import HttpRequestHeaderMatchInput
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.xds.core.v3 import TypedExtensionConfig
from envoy_data_plane.xds.type.matcher import v3 as matcher

from xds.render.load_metrics import measuring_filters
from xds.render.sampled_logs import attempt_log

_Predicate = matcher.MatcherMatcherListPredicate
_IDEMPOTENT = ("GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE")
_NO_RETRY_OF_TIMEOUT = "no_retry_of_timeout"
_ANSWER_504 = """
function envoy_on_request(request)
  request:respond({[":status"] = "504"}, "upstream request timeout")
end
"""


@cache
def router() -> Router:
    """The router filter. A cluster with upstream filters of its own would replace these."""
    filters = [_no_retry_of_timeout(), *measuring_filters()]
    return Router(upstream_http_filters=filters, upstream_log=[attempt_log()])


@cache
def idempotent_resets() -> HttpFilter:
    """Has Envoy retry a reset too, if the method makes a repeat safe.

    Envoy adds this header's conditions to the route's, and removes the header. A CEL expression in
    the header would need no filter, and costs a request three times as much.
    """
    header = core.HeaderValueOption(header=core.HeaderValue("x-envoy-retry-on", "reset"))
    changes = mutation.Mutations(request_mutations=[HeaderMutation(append=header)])
    config = Any.pack(mutation.HeaderMutation(mutations=changes))
    return _only_if(":method", _IDEMPOTENT, "idempotent_resets", config)


@cache
def retry_of_timeouts() -> bytes:
    """A field of a Route whose tries that time out are retried."""
    off = {_NO_RETRY_OF_TIMEOUT: Any.pack(rds.FilterConfig(disabled=True))}
    return bytes(rds.Route(typed_per_filter_config=off))


def _no_retry_of_timeout() -> HttpFilter:
    """Answers 504 in place of the retry of a try that timed out.

    Only Envoy's per-try timeout ends when the response begins, and Envoy retries it wherever it
    retries a reset. A slow page would be asked for again and again.
    """
    answer = Any.pack(Lua(default_source_code=core.DataSource(inline_string=_ANSWER_504)))
    return _only_if("x-envoy-is-timeout-retry", ("true",), _NO_RETRY_OF_TIMEOUT, answer)


def _only_if(header: str, values: tuple[str, ...], name: str, config: Any) -> HttpFilter:
    """A filter that is skipped unless a request header has one of these values."""
    read = TypedExtensionConfig("header", Any.pack(HttpRequestHeaderMatchInput(header_name=header)))
    each = [
        _Predicate(
            single_predicate=matcher.MatcherMatcherListPredicateSinglePredicate(
                input=read, value_match=matcher.StringMatcher(exact=value)
            )
        )
        for value in values
    ]
    any_of = _Predicate(or_matcher=matcher.MatcherMatcherListPredicatePredicateList(each))
    skip = TypedExtensionConfig("skip", Any.pack(SkipFilter()))
    others = matcher.MatcherMatcherListFieldMatcher(
        predicate=_Predicate(not_matcher=any_of if len(each) > 1 else each[0]),
        on_match=matcher.MatcherOnMatch(action=skip),
    )
    wrapped = ExtensionWithMatcher(
        xds_matcher=matcher.Matcher(matcher_list=matcher.MatcherMatcherList([others])),
        extension_config=core.TypedExtensionConfig(name, config),
    )
    return HttpFilter(name=name, typed_config=Any.pack(wrapped))
