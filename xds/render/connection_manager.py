"""How a listener speaks HTTP: Envoy's advice for an edge proxy, and what a ClientPolicy changes."""

import re
from datetime import timedelta
from ipaddress import ip_network

from envoy_data_plane.envoy.config.common.mutation_rules.v3 import (
    HeaderMutation,
    HeaderMutationRemoveOnMatch,
)
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.filters.http.cors.v3 import Cors
from envoy_data_plane.envoy.extensions.filters.http.header_mutation import v3 as mutation
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager import v3 as hcm
from envoy_data_plane.envoy.extensions.http.early_header_mutation.header_mutation import v3 as early
from envoy_data_plane.envoy.extensions.http.original_ip_detection.xff.v3 import (
    XffConfig,
    XffTrustedCidrs,
)
from envoy_data_plane.envoy.type.matcher.v3 import StringMatcher
from envoy_data_plane.google.protobuf import Any

from xds.model.client import STREAM_IDLE, ClientSettings, EscapedSlashes, Underscores
from xds.model.listener import FilterChain
from xds.model.results import PERIOD
from xds.render.access_log import access_logs
from xds.render.action import CORS_FILTER
from xds.render.ads import ads_source
from xds.render.callouts import idle_filters
from xds.render.match import regex
from xds.render.retry_filters import idempotent_resets, router
from xds.render.route_filters import limit_filters, source_filters
from xds.render.sampled_logs import busy_filters, request_log
from xds.render.sessions import session_filter

_Slashes = hcm.HttpConnectionManagerPathWithEscapedSlashesAction
_SLASHES = {
    EscapedSlashes.REDIRECT: _Slashes.UNESCAPE_AND_REDIRECT,
    EscapedSlashes.UNESCAPE: _Slashes.UNESCAPE_AND_FORWARD,
    EscapedSlashes.KEEP: _Slashes.KEEP_UNCHANGED,
    EscapedSlashes.REJECT: _Slashes.REJECT_REQUEST,
}
_Underscores = core.HttpProtocolOptionsHeadersWithUnderscoresAction
_UNDERSCORES = {
    Underscores.REJECT: _Underscores.REJECT_REQUEST,
    Underscores.DROP: _Underscores.DROP_HEADER,
    Underscores.ALLOW: _Underscores.ALLOW,
}
_CLIENT_HEADER = "x-envoy-external-address"


def connection_manager(chain: FilterChain, settings: ClientSettings) -> hcm.HttpConnectionManager:
    """Builds a connection manager, which believes every peer if the settings trust any."""
    stream_idle = STREAM_IDLE if settings.stream_idle is None else settings.stream_idle
    manager = hcm.HttpConnectionManager(
        stat_prefix=f"{'https' if chain.tls else 'http'}_{chain.port}",
        rds=hcm.Rds(route_config_name=chain.name, config_source=ads_source()),
        http_filters=[
            *busy_filters(),
            *source_filters(),
            hcm.HttpFilter(name=CORS_FILTER, typed_config=Any.pack(Cors())),
            *limit_filters(),
            *idle_filters(),
            session_filter(),
            idempotent_resets(),
            hcm.HttpFilter(name="envoy.filters.http.router", typed_config=Any.pack(router())),
        ],
        upgrade_configs=[
            hcm.HttpConnectionManagerUpgradeConfig(each) for each in settings.upgrades
        ],
        # Some HTTP/2 servers refuse a :scheme that is not their connection's.
        scheme_header_transformation=core.SchemeHeaderTransformation(match_upstream=True),
        early_header_mutation_extensions=[_dropping(settings.dropped_headers)],
        use_remote_address=True,
        xff_num_trusted_hops=settings.trusted_hops,
        normalize_path=True,
        merge_slashes=settings.merge_slashes,
        path_with_escaped_slashes_action=_SLASHES[settings.escaped_slashes],
        strip_trailing_host_dot=True,
        max_request_headers_kb=settings.max_header_kib,
        # No request_timeout, which would end every long upload and every gRPC client stream.
        request_headers_timeout=timedelta(seconds=settings.headers_timeout),
        stream_idle_timeout=timedelta(seconds=stream_idle),
        common_http_protocol_options=core.HttpProtocolOptions(
            idle_timeout=timedelta(seconds=settings.connection_idle),
            max_headers_count=settings.max_headers,
            headers_with_underscores_action=_UNDERSCORES[settings.underscores],
        ),
        http_protocol_options=core.Http1ProtocolOptions(
            accept_http_10=True,
            default_host_for_http_10="unknown.invalid",  # which only a route for any host takes
            allow_custom_methods=settings.custom_methods,
            ignore_http_11_upgrade=[_other_upgrades(settings.upgrades)],
        ),
        http2_protocol_options=_http2(settings),
        access_log=[*access_logs(settings.access_log), request_log()],
        access_log_options=hcm.HttpConnectionManagerHcmAccessLogOptions(timedelta(seconds=PERIOD)),
    )
    if settings.trusted_ranges and not settings.trusted_hops:
        _skip_trusted_addresses(manager, settings.trusted_ranges)
    return manager


def cidr_ranges(ranges: tuple[str, ...]) -> list[core.CidrRange]:
    """Envoy's form of CIDRs. A /0 goes as two halves, or it would tie with the default chain."""
    whole = map(ip_network, ranges)
    networks = dict.fromkeys(n for each in whole for n in each.subnets(int(not each.prefixlen)))
    return [core.CidrRange(str(each.network_address), each.prefixlen) for each in networks]


def _other_upgrades(allowed: tuple[str, ...]) -> StringMatcher:
    """Matches the upgrades to ignore, as a server may any offer.

    RE2 cannot negate, so this spells out "does not start as any allowed one does".
    """
    following: dict[str, set[str]] = {}
    for name in allowed:
        for length, letter in enumerate(name[:4]):
            following.setdefault(name[:length], set()).add(letter)
    departures = (
        f"{re.escape(start)}[^{re.escape(''.join(sorted(letters)))}]"
        for start, letters in following.items()
    )
    return StringMatcher(safe_regex=regex(f"(?i)({'|'.join(departures)}).*"))


def _dropping(names: tuple[str, ...]) -> core.TypedExtensionConfig:
    """Removes request headers before Envoy reads them or adds its own."""
    removals = [
        HeaderMutation(remove_on_match=HeaderMutationRemoveOnMatch(StringMatcher(prefix=name[:-1])))
        if name.endswith("*")
        else HeaderMutation(remove=name)
        for name in names
    ]
    return core.TypedExtensionConfig("edge_headers", Any.pack(early.HeaderMutation(removals)))


def _http2(settings: ClientSettings) -> core.Http2ProtocolOptions:
    # A quiet gRPC stream has no idle limit, so only a ping finds that its client is gone.
    pings = core.KeepaliveSettings(interval=timedelta(minutes=5), timeout=timedelta(minutes=1))
    options = core.Http2ProtocolOptions(
        max_concurrent_streams=settings.max_streams,
        initial_stream_window_size=64 << 10,
        initial_connection_window_size=1 << 20,
        connection_keepalive=pings,
    )
    if settings.trusts_peer:
        # A proxy in front puts many clients on one connection, which one bad request would end.
        options.override_stream_error_on_invalid_http_message = True
    return options


def _skip_trusted_addresses(manager: hcm.HttpConnectionManager, ranges: tuple[str, ...]) -> None:
    """Takes the last address in X-Forwarded-For that is outside the ranges for the client's."""
    xff = XffConfig(xff_trusted_cidrs=XffTrustedCidrs(cidr_ranges(ranges)), skip_xff_append=False)
    manager.use_remote_address = False
    manager.original_ip_detection_extensions = [core.TypedExtensionConfig("xff", Any.pack(xff))]
    # Backends read the client's address here, and Envoy would no longer write it.
    client = core.HeaderValue(_CLIENT_HEADER, "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%")
    addition = HeaderMutation(append=core.HeaderValueOption(header=client))
    config = Any.pack(mutation.HeaderMutation(mutation.Mutations(request_mutations=[addition])))
    manager.http_filters.insert(0, hcm.HttpFilter(name="client_address", typed_config=config))
