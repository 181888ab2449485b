"""The filters that a listener's router runs for each try of a request."""

from functools import cache

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.common.matching.v3 import ExtensionWithMatcher
from envoy_data_plane.envoy.extensions.filters.common.matcher.action.v3 import SkipFilter
from envoy_data_plane.envoy.extensions.filters.http.lua.v3 import Lua
from envoy_data_plane.envoy.extensions.filters.http.router.v3 import Router
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.matcher.v3 import HttpRequestHeaderMatchInput
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.xds.core.v3 import TypedExtensionConfig
from envoy_data_plane.xds.type.matcher import v3 as matcher

from xds.render.load_metrics import measuring_filters

_NO_RETRY_OF_TIMEOUT = "no_retry_of_timeout"
_ANSWER_504 = """
function envoy_on_request(request)
  request:respond({[":status"] = "504"}, "upstream request timeout")
end
"""


@cache
def router() -> Router:
    """The router filter. A cluster with upstream filters of its own would replace these."""
    return Router(upstream_http_filters=[_no_retry_of_timeout(), *measuring_filters()])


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
    header = Any.pack(HttpRequestHeaderMatchInput(header_name="x-envoy-is-timeout-retry"))
    after_timeout = matcher.MatcherMatcherListPredicate(
        single_predicate=matcher.MatcherMatcherListPredicateSinglePredicate(
            input=TypedExtensionConfig("header", header),
            value_match=matcher.StringMatcher(exact="true"),
        )
    )
    skip_others = matcher.MatcherMatcherListFieldMatcher(
        predicate=matcher.MatcherMatcherListPredicate(not_matcher=after_timeout),
        on_match=matcher.MatcherOnMatch(
            action=TypedExtensionConfig("skip", Any.pack(SkipFilter()))
        ),
    )
    answer = Lua(default_source_code=core.DataSource(inline_string=_ANSWER_504))
    wrapped = ExtensionWithMatcher(
        xds_matcher=matcher.Matcher(matcher_list=matcher.MatcherMatcherList([skip_others])),
        extension_config=core.TypedExtensionConfig("envoy.filters.http.lua", Any.pack(answer)),
    )
    return HttpFilter(name=_NO_RETRY_OF_TIMEOUT, typed_config=Any.pack(wrapped))
