"""The HTTP filters of a RoutePolicy, but for the rate limit's.

As with callouts, every listener has them turned off, and route configuration turns them on.
"""

from functools import cache, lru_cache
from ipaddress import ip_network

from betterproto2 import Message
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.rbac import v3 as rbac
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.common.matching import v3 as matching
from envoy_data_plane.envoy.extensions.compression.brotli.compressor.v3 import Brotli
from envoy_data_plane.envoy.extensions.compression.gzip.compressor.v3 import Gzip
from envoy_data_plane.envoy.extensions.compression.zstd.compressor.v3 import Zstd
from envoy_data_plane.envoy.extensions.filters.common.matcher.action.v3 import SkipFilter
from envoy_data_plane.envoy.extensions.filters.http.buffer.v3 import Buffer, BufferPerRoute
from envoy_data_plane.envoy.extensions.filters.http.composite import v3 as composite
from envoy_data_plane.envoy.extensions.filters.http.compressor import v3 as compressor
from envoy_data_plane.envoy.extensions.filters.http.fault import v3 as fault
from envoy_data_plane.envoy.extensions.filters.http.rbac import v3 as http_rbac
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.matcher.v3 import HttpRequestHeaderMatchInput, StringMatcher
from envoy_data_plane.envoy.type.v3 import FractionalPercent, Int64Range
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.xds.core.v3 import TypedExtensionConfig
from envoy_data_plane.xds.type.matcher import v3 as matcher

from xds.model.networks import EVERYWHERE, Networks
from xds.model.route_policy import ANY_SOURCE, RuleLimits, Sources
from xds.render import rate_limit
from xds.render.wire import integer, nested

_SOURCES_OF_GATEWAY, _SOURCES_OF_ROUTE = "zonewise.gateway.sources", "zonewise.route.sources"
_BODY_LIMIT = "zonewise.body_limit"
_DECLARED_LENGTH, _BODY_BUFFER = f"{_BODY_LIMIT}.declared", f"{_BODY_LIMIT}.buffer"
# New in Envoy 1.40, and not yet among the typed classes.
_BODY_SIZE_LIMIT = (
    "type.googleapis.com/envoy.extensions.filters.http.body_size_limit.v3.BodySizeLimit"
)
_LIBRARIES = {"Brotli": Brotli(), "Zstd": Zstd(), "Gzip": Gzip(window_bits=15, memory_level=8)}
# Streams are left out: text/event-stream, application/x-ndjson and every type of gRPC.
_COMPRESSED_TYPES = (
    *(f"text/{each}" for each in ("html", "plain", "css", "csv", "xml", "javascript", "markdown")),
    *(f"application/{each}" for each in ("json", "xml", "javascript", "x-javascript", "wasm")),
    *(f"application/{each}+json" for each in ("ld", "problem", "manifest", "geo", "vnd.api")),
    *(f"application/{each}+xml" for each in ("xhtml", "rss", "atom")),
    "application/graphql-response+json",
    "image/svg+xml",
    "font/ttf",
    "font/otf",
)
_SHORTEST_COMPRESSED = 256  # bytes
_PARTIAL_CONTENT, _TOO_LARGE = 206, 413
_CACHED = 1 << 8


@cache
def source_filters() -> tuple[HttpFilter, ...]:
    """One filter for the Gateway's ranges and one for the route's, so that both must pass."""
    return tuple(_idle(name, http_rbac.Rbac()) for name in (_SOURCES_OF_GATEWAY, _SOURCES_OF_ROUTE))


@cache
def limit_filters() -> tuple[HttpFilter, ...]:
    """They come before the callouts, which then see neither refused requests nor gzip."""
    any_filter = core.TypedExtensionConfig("composite", Any.pack(composite.Composite()))
    return (
        rate_limit.idle_filter(),
        _idle(_BODY_LIMIT, matching.ExtensionWithMatcher(extension_config=any_filter)),
        _idle(_DECLARED_LENGTH, fault.HttpFault()),
        _idle(_BODY_BUFFER, _buffer_of_undeclared()),
        *(
            HttpFilter(name=_compressor_name(x), typed_config=_compressor(x), disabled=True)
            for x in _LIBRARIES
        ),
    )


@lru_cache(maxsize=_CACHED)
def gateway_sources(
    message: type[rds.RouteConfiguration | rds.VirtualHost], sources: Sources
) -> bytes:
    """A field of the message. A VirtualHost's takes the place of its RouteConfiguration's."""
    if sources == ANY_SOURCE:
        return b""
    return bytes(message(typed_per_filter_config={_SOURCES_OF_GATEWAY: _admitting(sources)}))


@lru_cache(maxsize=_CACHED)
def route_fields(sources: Sources, limits: RuleLimits, buffers_bodies: bool) -> bytes:
    """Fields of a Route."""
    turned_on = Any.pack(rds.FilterConfig(config=Any()))
    configs = {_compressor_name(name): turned_on for name in limits.encodings}
    if sources != ANY_SOURCE:
        configs[_SOURCES_OF_ROUTE] = _admitting(sources)
    if limits.max_body_bytes:
        configs |= (_buffering if buffers_bodies else _counting)(limits.max_body_bytes)
    if limits.rate_limit:
        configs[rate_limit.FILTER] = turned_on
    metadata = rate_limit.route_metadata(limits.rate_limit) if limits.rate_limit else None
    return bytes(rds.Route(typed_per_filter_config=configs, metadata=metadata))


def _idle(name: str, config: Message) -> HttpFilter:
    return HttpFilter(name=name, typed_config=Any.pack(config), disabled=True)


def _admitting(sources: Sources) -> Any:
    conditions = [rbac.Principal(any=True) if sources.allow == EVERYWHERE else _in(sources.allow)]
    if sources.deny:
        conditions.append(rbac.Principal(not_id=_in(sources.deny)))
    client = rbac.Principal(and_ids=rbac.PrincipalSet(conditions))
    policy = rbac.Policy(permissions=[rbac.Permission(any=True)], principals=[client])
    rules = rbac.Rbac(policies={"sources": policy})
    return Any.pack(http_rbac.RbacPerRoute(rbac=http_rbac.Rbac(rules=rules)))


def _in(networks: Networks) -> rbac.Principal:
    """Matches the address that the connection manager takes for the client's."""
    ranges = [
        rbac.Principal(remote_ip=core.CidrRange(str(each.network_address), each.prefixlen))
        for each in map(ip_network, networks.with_mapped().cidrs())
    ]
    nobody = rbac.Principal(not_id=rbac.Principal(any=True))
    return rbac.Principal(or_ids=rbac.PrincipalSet(ranges)) if ranges else nobody


def _counting(limit: int) -> dict[str, Any]:
    """Counts a body's bytes as they pass. What follows an upgrade is no body."""
    count = _run(Any(_BODY_SIZE_LIMIT, nested(1, integer(1, limit))))
    cases = [_when("content-length", "0*[1-9].*", count), _when("upgrade", ".+", _skip())]
    choice = matcher.Matcher(matcher_list=matcher.MatcherMatcherList(cases), on_no_match=count)
    return {_BODY_LIMIT: Any.pack(matching.ExtensionWithMatcherPerRoute(choice))}


def _buffering(limit: int) -> dict[str, Any]:
    """For Envoy before 1.40: checks a declared length, and holds a body that has none."""
    too_long = Int64Range(limit + 1, (1 << 63) - 1)
    header = rds.HeaderMatcher(name="content-length", range_match=too_long)
    abort = fault.FaultAbort(http_status=_TOO_LARGE, percentage=FractionalPercent(100))
    buffer = Buffer(max_request_bytes=min(limit, (1 << 32) - 1))
    return {
        _DECLARED_LENGTH: Any.pack(fault.HttpFault(abort=abort, headers=[header])),
        _BODY_BUFFER: Any.pack(BufferPerRoute(buffer=buffer)),
    }


def _buffer_of_undeclared() -> matching.ExtensionWithMatcher:
    cases = [_when(header, ".+", _skip()) for header in ("content-length", "upgrade")]
    buffer = Any.pack(Buffer(max_request_bytes=1))  # each route has its own limit
    return matching.ExtensionWithMatcher(
        xds_matcher=matcher.Matcher(matcher_list=matcher.MatcherMatcherList(cases)),
        extension_config=core.TypedExtensionConfig(_BODY_BUFFER, buffer),
    )


def _skip() -> matcher.MatcherOnMatch:
    return matcher.MatcherOnMatch(action=TypedExtensionConfig("skip", Any.pack(SkipFilter())))


def _when(
    header: str, pattern: str, then: matcher.MatcherOnMatch
) -> matcher.MatcherMatcherListFieldMatcher:
    regex = matcher.RegexMatcher(google_re2=matcher.RegexMatcherGoogleRe2(), regex=pattern)
    single = matcher.MatcherMatcherListPredicateSinglePredicate(
        input=TypedExtensionConfig("header", Any.pack(HttpRequestHeaderMatchInput(header))),
        value_match=matcher.StringMatcher(safe_regex=regex),
    )
    predicate = matcher.MatcherMatcherListPredicate(single_predicate=single)
    return matcher.MatcherMatcherListFieldMatcher(predicate=predicate, on_match=then)


def _run(config: Any) -> matcher.MatcherOnMatch:
    action = composite.ExecuteFilterAction(typed_config=core.TypedExtensionConfig("limit", config))
    return matcher.MatcherOnMatch(action=TypedExtensionConfig("run", Any.pack(action)))


def _compressor_name(encoding: str) -> str:
    return f"zonewise.{encoding.lower()}"


def _compressor(encoding: str) -> Any:
    common = compressor.CompressorCommonDirectionConfig(min_content_length=_SHORTEST_COMPRESSED)
    message = compressor.Compressor(
        compressor_library=core.TypedExtensionConfig(encoding, Any.pack(_LIBRARIES[encoding])),
        response_direction_config=compressor.CompressorResponseDirectionConfig(
            common_config=common,
            uncompressible_response_codes=[_PARTIAL_CONTENT],
            weaken_etag_on_compress=True,  # or Envoy would drop it, and caches could not validate
        ),
    )
    # content_type_matcher is not among the typed classes. An Envoy that lacks it too has a shorter
    # list of its own, which has no event streams either.
    types = (nested(4, bytes(StringMatcher(exact=x, ignore_case=True))) for x in _COMPRESSED_TYPES)
    config = Any.pack(message)
    config.value += nested(8, nested(1, b"".join(types)))
    return config
