"""Clusters. Most differ only in name, so the rest is encoded once and joined to each."""

import socket
import sys
from datetime import timedelta
from functools import cache, lru_cache

from envoy_data_plane.envoy.config.cluster import v3 as cds
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.clusters.aggregate import v3 as aggregate
from envoy_data_plane.envoy.extensions.clusters.common.dns.v3 import DnsLookupFamily
from envoy_data_plane.envoy.extensions.clusters.composite import v3 as composite
from envoy_data_plane.envoy.extensions.clusters.dns.v3 import DnsCluster
from envoy_data_plane.envoy.extensions.filters.http.buffer.v3 import Buffer
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.extensions.upstreams.http import v3 as http
from envoy_data_plane.envoy.type.v3 import Percent
from envoy_data_plane.google.protobuf import Any
from msgspec.structs import replace

from xds.model.cluster import (
    REQUEST_BUFFER_BYTES,
    Balancer,
    CircuitBreakers,
    ClusterSettings,
    Member,
    ParentCluster,
    Transport,
)
from xds.model.resource import Resource, version_of
from xds.render.ads import ads_source
from xds.render.health import health_check, no_status_is_an_error, outlier_detection
from xds.render.load_metrics import REPORTED_METRICS, measuring_filters
from xds.render.upstream_tls import socket_matches, transport_socket
from xds.render.wire import nested, text

_NAME, _ALT_STAT_NAME, _LOAD_ASSIGNMENT, _CLUSTER_TYPE = 1, 28, 33, 38  # fields of Cluster
_AGGREGATE = Any.pack(aggregate.ClusterConfig()).type_url
_COMPOSITE = Any.pack(composite.ClusterConfig()).type_url

_BALANCERS = {
    Balancer.ROUND_ROBIN: cds.ClusterLbPolicy.ROUND_ROBIN,
    Balancer.LEAST_REQUEST: cds.ClusterLbPolicy.LEAST_REQUEST,
    # Envoy's RANDOM ignores the weights of endpoints. This draws two while they are equal.
    Balancer.RANDOM: cds.ClusterLbPolicy.LEAST_REQUEST,
    # A ring is laid out anew for each number of pods, which moves the clients of those that stay.
    Balancer.CONSISTENT_HASH: cds.ClusterLbPolicy.MAGLEV,
}
_BUFFER_BYTES = 32_768
_UNACKNOWLEDGED_MS = 9_000
# After this a new cluster starts with no endpoints. Envoy's own 15 s can pass while it builds a few
# thousand clusters.
_FIRST_ASSIGNMENT = timedelta(minutes=2)
# Envoy's own 100 and 60 are less than a page that sets many cookies can need.
_RESPONSE_HEADERS, _RESPONSE_HEADER_KIB = 1_000, 256


def eds_cluster(member: Member, transport: Transport) -> Resource:
    body = _names(member) + _by_eds() + _settings(member.settings, transport)
    slow = member.settings.probe is not None or bool(transport.client_secret)
    return Resource(member.name, version_of(body), body, takes_assignment=True, warms_slowly=slow)


def dns_cluster(member: Member, transport: Transport, assignment: bytes) -> Resource:
    body = _names(member) + _by_dns() + _settings(member.settings, transport)
    body += nested(_LOAD_ASSIGNMENT, assignment)
    return Resource(member.name, version_of(body), body, warms_slowly=True)


def parent_cluster(parent: ParentCluster) -> Resource:
    if parent.by_attempt:
        kind, config_type = "envoy.clusters.composite", _COMPOSITE
        config = b"".join(nested(1, text(1, name)) for name in parent.clusters)
    else:
        kind, config_type = "envoy.clusters.aggregate", _AGGREGATE
        config = b"".join(text(1, name) for name in parent.clusters)
    cluster_type = text(1, kind) + nested(2, text(1, config_type) + nested(2, config))
    body = text(_NAME, parent.name) + nested(_CLUSTER_TYPE, cluster_type)
    body += text(_ALT_STAT_NAME, parent.stat_name)
    body += _parent_settings(replace(parent, name="", clusters=(), stat_name=""))
    return Resource(parent.name, version_of(body), body)


def _names(member: Member) -> bytes:
    return text(_NAME, member.name) + text(_ALT_STAT_NAME, member.stat_name)


@lru_cache(maxsize=64)
def _parent_settings(parent: ParentCluster) -> bytes:
    cluster = cds.Cluster(
        lb_policy=cds.ClusterLbPolicy.CLUSTER_PROVIDED,
        common_lb_config=cds.ClusterCommonLbConfig(healthy_panic_threshold=_panic_threshold()),
    )
    if not parent.routed:
        return bytes(cluster)
    cluster.circuit_breakers = _circuit_breakers(CircuitBreakers(max_retries=parent.max_retries))
    # Each member keeps its own protocol, but the filters are those of where a route points.
    return bytes(cluster) + _http(
        False, parent.callout or parent.buffered, parent.reads_statuses, None, parent.buffered
    )


@cache
def _by_eds() -> bytes:
    source = ads_source()
    source.initial_fetch_timeout = _FIRST_ASSIGNMENT
    config = cds.ClusterEdsClusterConfig(eds_config=source)
    return bytes(cds.Cluster(type=cds.ClusterDiscoveryType.EDS, eds_cluster_config=config))


@cache
def _by_dns() -> bytes:
    config = Any.pack(DnsCluster(dns_lookup_family=DnsLookupFamily.V4_PREFERRED))
    kind = cds.ClusterCustomClusterType("envoy.cluster.dns", config)
    return bytes(cds.Cluster(cluster_type=kind))


@lru_cache(maxsize=1024)
def _settings(settings: ClusterSettings, transport: Transport) -> bytes:
    probe = settings.probe
    cluster = cds.Cluster(
        connect_timeout=timedelta(seconds=transport.connect_timeout),
        per_connection_buffer_limit_bytes=_BUFFER_BYTES,
        lb_policy=_BALANCERS[settings.balancer],
        common_lb_config=cds.ClusterCommonLbConfig(
            healthy_panic_threshold=_panic_threshold(),
            # This also turns off Envoy's own zone routing, which would override our weights.
            locality_weighted_lb_config=cds.ClusterCommonLbConfigLocalityWeightedLbConfig(),
            update_merge_window=timedelta(0),  # workers hear of an ejection at once
            ignore_new_hosts_until_first_hc=probe is not None,  # or a scale-up would spill
        ),
        circuit_breakers=_circuit_breakers(settings.circuit_breakers),
        outlier_detection=outlier_detection(settings.ejection),
        health_checks=[health_check(probe, transport.http2)] if probe else [],
        ignore_health_on_host_removal=probe is not None,  # or a removed pod would keep serving
        transport_socket=transport_socket(transport.tls, transport) if transport.tls else None,
        transport_socket_matches=socket_matches(transport),
        upstream_connection_options=_keepalive() if transport.keepalive else None,
        upstream_bind_config=_user_timeout() if transport.keepalive and transport.http2 else None,
    )
    assert cluster.common_lb_config
    if settings.balancer is Balancer.CONSISTENT_HASH:
        # An ejected pod's weight would stay in its locality, and draw the clients of others.
        cluster.common_lb_config.locality_weighted_lb_config = None
    if settings.sessions:
        # Sessions hold to endpoints with no status. One sent as HEALTHY takes only new ones.
        unmarked = core.HealthStatusSet([core.HealthStatus.UNKNOWN])
        cluster.common_lb_config.override_host_status = unmarked
    return bytes(cluster) + _http(
        transport.http2, transport.callout, settings.ejection.reads_statuses, settings.idle_timeout
    )


def _panic_threshold() -> Percent:
    """Only with nothing healthy are all endpoints tried. At 0 they would never be."""
    return Percent(value=1)


def _circuit_breakers(limits: CircuitBreakers) -> cds.CircuitBreakers:
    thresholds = cds.CircuitBreakersThresholds(
        max_connections=limits.max_connections,
        max_pending_requests=limits.max_pending_requests,
        max_requests=limits.max_requests,
        max_retries=limits.max_retries,
    )
    return cds.CircuitBreakers(thresholds=[thresholds])


def _keepalive() -> cds.UpstreamConnectionOptions:
    """Ends a quiet connection whose peer is gone, and keeps a NAT from forgetting a live one."""
    probes = core.TcpKeepalive(keepalive_time=15, keepalive_interval=5, keepalive_probes=3)
    return cds.UpstreamConnectionOptions(tcp_keepalive=probes)


def _user_timeout() -> core.BindConfig | None:
    """Keepalive pauses while data is unacknowledged, which Linux would resend for 15 minutes.

    Only for HTTP/2: an HTTP/1 backend that pauses its reading of an upload would be cut off too.
    """
    if sys.platform != "linux":  # an Envoy beside us would fail every connection on this option
        return None
    option = core.SocketOption(
        level=socket.IPPROTO_TCP, name=socket.TCP_USER_TIMEOUT, int_value=_UNACKNOWLEDGED_MS
    )
    return core.BindConfig(socket_options=[option])


@lru_cache(maxsize=64)
def _http(
    http2: bool,
    measures: bool,
    reads_statuses: bool,
    idle_timeout: float | None = None,
    buffered: bool = False,
) -> bytes:
    """A cluster's HTTP options. Unless it `measures` requests, the listener's router does."""
    windows = core.Http2ProtocolOptions(
        initial_stream_window_size=65_536,
        initial_connection_window_size=1_048_576,
        # One malformed response would otherwise end every request on its connection.
        override_stream_error_on_invalid_http_message=True,
    )
    explicit = (
        http.HttpProtocolOptionsExplicitHttpConfig(http2_protocol_options=windows)
        if http2
        else http.HttpProtocolOptionsExplicitHttpConfig(
            http_protocol_options=core.Http1ProtocolOptions()
        )
    )
    options = http.HttpProtocolOptions(
        common_http_protocol_options=core.HttpProtocolOptions(
            idle_timeout=timedelta(seconds=idle_timeout) if idle_timeout else None,
            max_headers_count=_RESPONSE_HEADERS,
            max_response_headers_kb=_RESPONSE_HEADER_KIB,
        ),
        explicit_http_config=explicit,
        http_filters=measuring_filters() if measures else [],
        outlier_detection=None if reads_statuses else no_status_is_an_error(),
    )
    if buffered:
        buffer = Any.pack(Buffer(max_request_bytes=REQUEST_BUFFER_BYTES))
        options.http_filters = [
            HttpFilter(name="buffer", typed_config=buffer),
            *options.http_filters,
        ]
    typed = {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": Any.pack(options)}
    return bytes(
        cds.Cluster(
            typed_extension_protocol_options=typed, lrs_report_endpoint_metrics=REPORTED_METRICS
        )
    )
