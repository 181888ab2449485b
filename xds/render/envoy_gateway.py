"""What Envoy Gateway is given: an addition to its proxies' bootstrap, and patches to its clusters.

A patched cluster keeps its name and settings, and changes only whom it asks for endpoints. It asks
through an aggregate of two servers: zonewise while that is well, else Envoy Gateway itself.
"""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from xds.model.address import Address
from xds.model.envoy_gateway import SOURCE_CLUSTER, TOKEN_AUDIENCE, ClusterPatch, PatchPolicy
from xds.model.identity import TOKEN_HEADER
from xds.model.resource import ResourceType
from xds.render.access_log import Labeller
from xds.render.bootstrap import is_ip
from xds.render.load_metrics import ORCA_HEADER, REPORTED_METRICS, measuring_filters
from xds.render.wire import nested, text

Json = dict[str, object]

_SERVER, _FALLBACK = "zonewise_server", "zonewise_fallback"
_TOKEN_DIRECTORY = "/var/run/secrets/zonewise"
_RETURN_AFTER = "30s"  # on the fallback, until a proxy tries us again

_TYPE = "type.googleapis.com/envoy.extensions."
_HTTP_KEY = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
_HTTP_TYPE = f"type.googleapis.com/{_HTTP_KEY}"
_OPTIONS = "typed_extension_protocol_options"
_LAST_PRIORITY = 2**31 - 1
# Envoy Gateway reports an operation that finds nothing to change as a failure. So each that may
# find nothing is given a decoy, which the next removes.
_DECOY = "zonewise_decoy"


def helm_values() -> Json:
    """Values for Envoy Gateway's chart. They depend on nothing of ours, and so outlast us."""
    token = {"audience": TOKEN_AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    volume = {"name": "zonewise", "projected": {"sources": [{"serviceAccountToken": token}]}}
    node = {"name": "ZONEWISE_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
    mount = {"name": "zonewise", "mountPath": _TOKEN_DIRECTORY, "readOnly": True}
    workload = {"pod": {"volumes": [volume]}, "container": {"env": [node], "volumeMounts": [mount]}}
    proxy = {
        "mergeBackends": {},
        "bootstrap": {"type": "JSONPatch", "jsonPatches": list(_bootstrap_patches())},
        "provider": {"type": "Kubernetes", "kubernetes": {"envoyDeployment": workload}},
    }
    settings = {"extensionApis": {"enableEnvoyPatchPolicy": True}, "envoyProxy": proxy}
    return {"config": {"envoyGateway": settings}}


def policy_spec(policy: PatchPolicy, server: Address, ca: str) -> Json:
    """The spec of an EnvoyPatchPolicy. `ca` is empty if the server has no TLS."""
    patches = [
        _patch(ResourceType.CLUSTER, cluster.name, operation)
        for cluster in policy.clusters
        for operation in _cluster_patches(cluster)
    ]
    if not policy.clusters:
        patches.append(_patch(ResourceType.CLUSTER, _SERVER, _add("", _server(server, ca))))
    hide = _add("/response_headers_to_remove/-", ORCA_HEADER)
    patches += (_patch(ResourceType.ROUTES, name, hide) for name in policy.route_configurations)
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": policy.gateway.name}
    return {
        "type": "JSONPatch",
        "targetRef": target,
        "priority": _LAST_PRIORITY,  # so that it sees what the user's own patches have made
        "jsonPatches": patches,
    }


def socket_labeller(cluster: str) -> Labeller:
    """Gives every endpoint the metadata by which Envoy Gateway's cluster chooses its TLS."""
    fields = nested(1, text(1, "name") + nested(2, text(3, f"{cluster}/tls/0")))
    metadata = nested(3, nested(1, text(1, "envoy.transport_socket_match") + nested(2, fields)))
    return lambda backend, zone, priority: metadata


def _bootstrap_patches() -> Iterator[Json]:
    clusters = "/static_resources/clusters"
    last = f"{clusters}/-1"
    # The fallback is a copy of the proxy's way to Envoy Gateway, whose streams end after a while.
    yield {"op": "test", "path": f"{last}/name", "value": "xds_cluster"}
    yield {"op": "copy", "from": last, "path": f"{clusters}/-"}
    yield _add(f"{last}/name", _FALLBACK)
    duration = {"max_stream_duration": _RETURN_AFTER}
    yield _add(f"{last}/{_OPTIONS}/{_HTTP_KEY}/common_http_protocol_options", duration)
    yield _add(f"{last}/circuit_breakers", _room_for_streams())
    yield _add(f"{clusters}/-", _source())
    yield _add("/cluster_manager/load_stats_config", _api("GRPC"))
    yield _add("/node/metadata/node_name", "$(ZONEWISE_NODE)")


def _source() -> Json:
    script = files(__package__).joinpath("envoy_gateway.lua").read_text()
    script = script.replace("{token}", f"{_TOKEN_DIRECTORY}/token")
    code = {"inline_string": script.replace("{header}", TOKEN_HEADER)}
    filters = [
        _extension("lua", "filters.http.lua.v3.Lua", default_source_code=code),
        _extension("codec", "filters.http.upstream_codec.v3.UpstreamCodec"),
    ]
    aggregate = "clusters.aggregate.v3.ClusterConfig"
    return {
        "name": SOURCE_CLUSTER,
        "lb_policy": "CLUSTER_PROVIDED",
        "cluster_type": _extension(
            "envoy.clusters.aggregate", aggregate, clusters=[_SERVER, _FALLBACK]
        ),
        _OPTIONS: _http2({}, http_filters=filters),
    }


def _server(server: Address, ca: str) -> Json:
    """Our own cluster. It counts as down when we are silent, not ready, or refuse a stream."""
    address = {"socket_address": {"address": server.host, "port_value": server.port}}
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address}}]}]
    check = {
        "grpc_health_check": {},
        "interval": "2s",
        "no_traffic_interval": "2s",
        "timeout": "3s",
        "unhealthy_threshold": 2,
        "healthy_threshold": 1,
    }
    cluster: Json = {
        "name": _SERVER,
        "type": "STRICT_DNS",
        "dns_lookup_family": "V4_PREFERRED",
        "connect_timeout": "2s",
        "load_assignment": {"cluster_name": _SERVER, "endpoints": endpoints},
        "health_checks": [check],
        "close_connections_on_host_health_failure": True,
        "ignore_health_on_host_removal": True,
        "outlier_detection": {
            "consecutive_5xx": 1,
            "max_ejection_percent": 100,
            "interval": "1s",
            "base_ejection_time": "10s",
            "max_ejection_time": "60s",
            "successful_active_health_check_uneject_host": False,
        },
        "circuit_breakers": _room_for_streams(),
        _OPTIONS: _http2({"connection_keepalive": {"interval": "4s", "timeout": "5s"}}),
    }
    if ca:
        by_ip = is_ip(server.host)
        name = {"san_type": "IP_ADDRESS" if by_ip else "DNS", "matcher": {"exact": server.host}}
        trust = {"trusted_ca": {"inline_string": ca}, "match_typed_subject_alt_names": [name]}
        cluster["transport_socket"] = _extension(
            "envoy.transport_sockets.tls",
            "transport_sockets.tls.v3.UpstreamTlsContext",
            sni="" if by_ip else server.host,
            common_tls_context={"alpn_protocols": ["h2"], "validation_context": trust},
        )
    return cluster


def _http2(settings: Json, **options: object) -> Json:
    return {
        _HTTP_KEY: {
            "@type": _HTTP_TYPE,
            "explicit_http_config": {"http2_protocol_options": settings},
            **options,
        }
    }


def _room_for_streams() -> Json:
    """Envoy opens a stream for each patched cluster, and by default allows 1,024."""
    return {"thresholds": [{"max_requests": 100_000, "max_pending_requests": 100_000}]}


def _cluster_patches(cluster: ClusterPatch) -> Iterator[Json]:
    # Its TLS is chosen by the metadata of an endpoint, and one that lacked it would get none.
    # Ours have it, and with no condition left that holds even if Envoy Gateway renames it.
    yield _add("/transport_socket_matches/-", {"name": _DECOY, "match": {}})
    yield {"op": "remove", "path": "/transport_socket_matches/0/match"}
    yield {"op": "remove", "path": "/transport_socket_matches/-1"}
    source = {
        "resource_api_version": "V3",
        "api_config_source": _api("DELTA_GRPC"),
        "initial_fetch_timeout": "120s",  # after which a cluster would start with no endpoints
    }
    yield {"op": "replace", "path": "/eds_cluster_config/eds_config", "value": source}
    if cluster.ejects:
        yield from _ejection()
    if cluster.measures:
        yield from _measuring()


@cache
def _ejection() -> list[Json]:
    """Ejects pods that do not answer, unless the cluster has outlier detection already."""
    # No route of Envoy Gateway retries by default, so each of these failures is a lost request.
    detection = {
        "split_external_local_origin_errors": True,
        "consecutive_local_origin_failure": 3,
        "enforcing_consecutive_5xx": 0,
        "enforcing_success_rate": 0,
        "enforcing_local_origin_success_rate": 0,
        "max_ejection_percent": 100,
        "interval": "1s",
        "base_ejection_time": "2s",
        "max_ejection_time": "10s",
    }
    ours = "$[?(@.max_ejection_time_jitter exists true && @.interval exists false)]"
    return [
        _add("/outlier_detection/max_ejection_time_jitter", "0s"),
        {"op": "replace", "jsonPath": ours, "value": detection},
        _add("/common_lb_config/update_merge_window", "0s"),
    ]


@cache
def _measuring() -> list[Json]:
    """Adds our upstream filters unless the cluster has some, and keeps its protocol."""
    protocols = ("explicit_http_config", "auto_config", "use_downstream_protocol_config")
    filters = [each.to_dict() for each in measuring_filters()]

    def unless(present: tuple[str, ...], value: object) -> Json:
        absent = " && ".join(f"@.{field} exists false" for field in present)
        return _add(present[0], value) | {"jsonPath": f"$.{_OPTIONS}[?({absent})]"}

    return [
        _add(f"/{_OPTIONS}/{_HTTP_KEY}/@type", _HTTP_TYPE),
        _add(f"/{_OPTIONS}/{_DECOY}", {"@type": _HTTP_TYPE}),
        unless(protocols, {"http_protocol_options": {}}),
        unless(("http_filters",), filters),
        {"op": "remove", "path": f"/{_OPTIONS}/{_DECOY}"},
        _add("/lrs_report_endpoint_metrics", REPORTED_METRICS),
    ]


def _api(api_type: str) -> Json:
    backoff = {"base_interval": "0.25s", "max_interval": "2s"}
    service = {"cluster_name": SOURCE_CLUSTER, "retry_policy": {"retry_back_off": backoff}}
    return {
        "api_type": api_type,
        "transport_api_version": "V3",
        "grpc_services": [{"envoy_grpc": service}],
        "set_node_on_first_message_only": True,
    }


def _extension(name: str, type_: str, **fields: object) -> Json:
    return {"name": name, "typed_config": {"@type": _TYPE + type_, **fields}}


def _add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def _patch(kind: ResourceType, name: str, operation: Json) -> Json:
    return {"type": kind.value, "name": name, "operation": operation}
