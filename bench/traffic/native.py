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


def remedies_bootstrap(
    me: Host, proxies: Sequence[Host], pods: Mapping[str, Sequence[Host]]
) -> dict[str, Any]:
    """What Envoy can do about a sick zone. Each remedy has its own path and its own pods."""
    clusters = {f"/{name}": REMEDIES[name](name, hosts, me[0]) for name, hosts in pods.items()}
    return _bootstrap(me, proxies, clusters)


def _least_request(name: str, pods: Sequence[Host], _: str) -> dict[str, Any]:
    never = {"zone_aware_lb_config": {"routing_enabled": {"value": 0}}}
    return {**_cluster(name, pods), "lb_policy": "LEAST_REQUEST", "common_lb_config": never}


def _outlier_detection(name: str, pods: Sequence[Host], zone: str) -> dict[str, Any]:
    """Its own zone first. By default only a tenth of the pods could be ejected."""
    cluster = _cluster(name, pods)
    for group in cluster["load_assignment"]["endpoints"]:
        group["priority"] = int(group["locality"]["zone"] != zone)
    detection = {"consecutive_5xx": 5, "interval": "1s", "max_ejection_percent": 100}
    return {**cluster, "outlier_detection": detection}


def _load_aware(name: str, pods: Sequence[Host], _: str) -> dict[str, Any]:
    def policy(kind: str, message: str, **fields: Any) -> dict[str, Any]:
        config = {"@type": f"{_POLICIES}.{kind}.v3.{message}", **fields}
        extension = {"name": f"envoy.load_balancing_policies.{kind}", "typed_config": config}
        return {"policies": [{"typed_extension_config": extension}]}

    within = policy("round_robin", "RoundRobin")
    balancer = policy("load_aware_locality", "LoadAwareLocality", endpoint_picking_policy=within)
    return {**_cluster(name, pods), "load_balancing_policy": balancer}


REMEDIES = {"least": _least_request, "outlier": _outlier_detection, "orca": _load_aware}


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
