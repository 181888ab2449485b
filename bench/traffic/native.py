"""Envoy with no control plane, given all that it can use: every proxy and pod, by zone."""

from collections.abc import Mapping, Sequence
from typing import Any

Host = tuple[str, str, int]  # zone, address, port

_TYPES = "type.googleapis.com/envoy.extensions.filters"
_POLICIES = "type.googleapis.com/envoy.extensions.load_balancing_policies"


def native_bootstrap(me: Host, proxies: Sequence[Host], pods: Sequence[Host]) -> dict[str, Any]:
    # Zone-aware routing is by default off below 6 endpoints.
    always = {"zone_aware_lb_config": {"routing_enabled": {"value": 100}, "min_cluster_size": 1}}
    return _bootstrap(me, proxies, {"/": {**_cluster("web", pods), "common_lb_config": always}})


def _bootstrap(
    me: Host, proxies: Sequence[Host], clusters: Mapping[str, dict[str, Any]]
) -> dict[str, Any]:
    """`clusters` are by path prefix."""
    routes = [
        {"match": {"prefix": prefix}, "route": {"cluster": cluster["name"]}}
        for prefix, cluster in clusters.items()
    ]
    router = {"name": "router", "typed_config": {"@type": f"{_TYPES}.http.router.v3.Router"}}
    manager = {
        "@type": f"{_TYPES}.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "in",
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        "http_filters": [router],
    }
    chain = {"filters": [{"name": "http", "typed_config": manager}]}
    return {
        "node": {"id": me[0], "cluster": "proxies", "locality": {"zone": me[0]}},
        "admin": {"address": _address("127.0.0.1", 0)},
        "cluster_manager": {"local_cluster_name": "proxies"},
        "static_resources": {
            "listeners": [{"address": _address(*me[1:]), "filter_chains": [chain]}],
            "clusters": [_cluster("proxies", proxies), *clusters.values()],
        },
    }


def _cluster(name: str, hosts: Sequence[Host]) -> dict[str, Any]:
    localities = [
        {
            "locality": {"zone": zone},
            "lb_endpoints": [
                {"endpoint": {"address": _address(*host[1:])}} for host in hosts if host[0] == zone
            ],
        }
        for zone in sorted({host[0] for host in hosts})
    ]
    assignment = {"cluster_name": name, "endpoints": localities}
    return {"name": name, "type": "STATIC", "load_assignment": assignment}


def _address(address: str, port: int) -> dict[str, Any]:
    return {"socket_address": {"address": address, "port_value": port}}
