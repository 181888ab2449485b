"""Clusters. Most differ only in name, so the rest is encoded once and joined to each."""

from datetime import timedelta
from functools import cache, lru_cache

from envoy_data_plane.envoy.config.cluster import v3 as cds
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.clusters.aggregate import v3 as aggregate
from envoy_data_plane.envoy.extensions.clusters.common.dns.v3 import DnsLookupFamily
from envoy_data_plane.envoy.extensions.clusters.composite import v3 as composite
from envoy_data_plane.envoy.extensions.clusters.dns.v3 import DnsCluster
from envoy_data_plane.envoy.extensions.upstreams.http import v3 as http
from envoy_data_plane.envoy.type.v3 import Percent
from envoy_data_plane.google.protobuf import Any

from xds.model.cluster import MAX_RETRIES, Balancer, Join, Member, Transport, Tuning
from xds.model.resource import Resource, version_of
from xds.render.ads import ads_source
from xds.render.health import health_check, outlier_detection
from xds.render.load_metrics import REPORTED_METRICS, measuring_filters
from xds.render.upstream_tls import socket_matches, transport_socket
from xds.render.wire import nested, text

_NAME, _LOAD_ASSIGNMENT = 1, 33  # fields of Cluster

_BALANCERS = {
    Balancer.ROUND_ROBIN: cds.ClusterLbPolicy.ROUND_ROBIN,
    Balancer.LEAST_REQUEST: cds.ClusterLbPolicy.LEAST_REQUEST,
    Balancer.RANDOM: cds.ClusterLbPolicy.RANDOM,
    Balancer.CONSISTENT_HASH: cds.ClusterLbPolicy.RING_HASH,
}
# Envoy's own limits, 3 retries and 1,024 of the rest, would fail requests just as a tier dies.
_AT_ONCE = 65_536
_BUFFER_BYTES = 32_768


def eds_cluster(member: Member, transport: Transport) -> Resource:
    body = text(_NAME, member.name) + _by_eds() + _settings(member.tuning, transport)
    slow = member.tuning.probe is not None or bool(transport.client_secret)
    return Resource(member.name, version_of(body), body, takes_assignment=True, warms_slowly=slow)


def dns_cluster(member: Member, transport: Transport, assignment: bytes) -> Resource:
    body = text(_NAME, member.name) + _by_dns() + _settings(member.tuning, transport)
    body += nested(_LOAD_ASSIGNMENT, assignment)
    return Resource(member.name, version_of(body), body, warms_slowly=True)


def joined_cluster(join: Join) -> Resource:
    if join.by_attempt:
        first, again = (composite.ClusterConfigClusterEntry(name) for name in join.clusters)
        config = Any.pack(composite.ClusterConfig(clusters=[first, *[again] * MAX_RETRIES]))
        kind = cds.ClusterCustomClusterType("envoy.clusters.composite", config)
    else:
        config = Any.pack(aggregate.ClusterConfig(clusters=list(join.clusters)))
        kind = cds.ClusterCustomClusterType("envoy.clusters.aggregate", config)
    cluster = cds.Cluster(
        name=join.name,
        cluster_type=kind,
        lb_policy=cds.ClusterLbPolicy.CLUSTER_PROVIDED,
        circuit_breakers=_circuit_breakers(),
        common_lb_config=cds.ClusterCommonLbConfig(healthy_panic_threshold=_panic_threshold()),
    )
    body = bytes(cluster) + _http(http2=False)  # each member keeps its own protocol
    return Resource(join.name, version_of(body), body)


@cache
def _by_eds() -> bytes:
    config = cds.ClusterEdsClusterConfig(eds_config=ads_source())
    return bytes(cds.Cluster(type=cds.ClusterDiscoveryType.EDS, eds_cluster_config=config))


@cache
def _by_dns() -> bytes:
    config = Any.pack(DnsCluster(dns_lookup_family=DnsLookupFamily.V4_PREFERRED))
    kind = cds.ClusterCustomClusterType("envoy.cluster.dns", config)
    return bytes(cds.Cluster(cluster_type=kind))


@lru_cache(maxsize=1024)
def _settings(tuning: Tuning, transport: Transport) -> bytes:
    probe = tuning.probe
    cluster = cds.Cluster(
        connect_timeout=timedelta(seconds=transport.connect_timeout),
        per_connection_buffer_limit_bytes=_BUFFER_BYTES,
        lb_policy=_BALANCERS[tuning.balancer],
        common_lb_config=cds.ClusterCommonLbConfig(
            healthy_panic_threshold=_panic_threshold(),
            # This also turns off Envoy's own zone routing, which would override our weights.
            locality_weighted_lb_config=cds.ClusterCommonLbConfigLocalityWeightedLbConfig(),
            update_merge_window=timedelta(0),  # workers hear of an ejection at once
            ignore_new_hosts_until_first_hc=probe is not None,  # or a scale-up would spill
        ),
        circuit_breakers=_circuit_breakers(),
        outlier_detection=outlier_detection(tuning.ejection),
        health_checks=[health_check(probe, transport.http2)] if probe else [],
        ignore_health_on_host_removal=probe is not None,  # or a removed pod would keep serving
        transport_socket=transport_socket(transport.tls, transport) if transport.tls else None,
        transport_socket_matches=socket_matches(transport),
    )
    return bytes(cluster) + _http(transport.http2)


def _panic_threshold() -> Percent:
    """Only with nothing healthy are all endpoints tried. At 0 they would never be."""
    return Percent(value=1)


def _circuit_breakers() -> cds.CircuitBreakers:
    thresholds = cds.CircuitBreakersThresholds(
        max_connections=_AT_ONCE,
        max_pending_requests=_AT_ONCE,
        max_requests=_AT_ONCE,
        max_retries=_AT_ONCE,
    )
    return cds.CircuitBreakers(thresholds=[thresholds])


@cache
def _http(http2: bool) -> bytes:
    """The protocol, and the measuring of each request."""
    windows = core.Http2ProtocolOptions(
        initial_stream_window_size=65_536, initial_connection_window_size=1_048_576
    )
    explicit = (
        http.HttpProtocolOptionsExplicitHttpConfig(http2_protocol_options=windows)
        if http2
        else http.HttpProtocolOptionsExplicitHttpConfig(
            http_protocol_options=core.Http1ProtocolOptions()
        )
    )
    options = http.HttpProtocolOptions(
        explicit_http_config=explicit, http_filters=measuring_filters()
    )
    typed = {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": Any.pack(options)}
    return bytes(
        cds.Cluster(
            typed_extension_protocol_options=typed, lrs_report_endpoint_metrics=REPORTED_METRICS
        )
    )
