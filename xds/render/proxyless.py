"""The listener and the cluster that let a gRPC client dial `xds:///namespace/name:port`."""

from envoy_data_plane.envoy.config.cluster import v3 as clusters
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.listener import v3 as listeners
from envoy_data_plane.envoy.config.route import v3 as routes
from envoy_data_plane.envoy.extensions.filters.http.router.v3 import Router
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager import v3 as http
from envoy_data_plane.google.protobuf import Any

from xds.model.cluster import CircuitBreakers
from xds.model.resource import Resource, version_of
from xds.model.traffic import Metric
from xds.render.ads import ads_source


def api_listener(name: str, cluster: str = "") -> Resource:
    cluster = cluster or name
    everything = routes.Route(
        match=routes.RouteMatch(prefix=""), route=routes.RouteAction(cluster=cluster)
    )
    host = routes.VirtualHost(name=name, domains=["*"], routes=[everything])
    manager = http.HttpConnectionManager(
        route_config=routes.RouteConfiguration(name=name, virtual_hosts=[host]),
        http_filters=[http.HttpFilter(name="router", typed_config=Any.pack(Router()))],
    )
    api = listeners.ApiListener(api_listener=Any.pack(manager))
    body = bytes(listeners.Listener(name=name, api_listener=api))
    return Resource(name, version_of(body), body, clusters=frozenset({cluster}))


def client_cluster(name: str, max_requests: int = CircuitBreakers().max_requests) -> Resource:
    """Round robin, the default, is the one policy that every gRPC implementation accepts."""
    # Without a limit of its own, a client fails every call past 1,024 at once.
    limits = clusters.CircuitBreakersThresholds(max_requests=max_requests)
    cluster = clusters.Cluster(
        name=name,
        type=clusters.ClusterDiscoveryType.EDS,
        eds_cluster_config=clusters.ClusterEdsClusterConfig(eds_config=ads_source()),
        lrs_server=core.ConfigSource(self=core.SelfConfigSource()),
        lrs_report_endpoint_metrics=[Metric.MILLISECONDS.value],
        circuit_breakers=clusters.CircuitBreakers(thresholds=[limits]),
    )
    body = bytes(cluster)
    return Resource(name, version_of(body), body, takes_assignment=True)
