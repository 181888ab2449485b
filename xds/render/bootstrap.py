"""What a proxy needs to find us: an Envoy bootstrap, or that of a proxyless gRPC client.

These are plain JSON values, since people read and edit them.
"""

import os
from ipaddress import ip_address

from msgspec import Struct

from xds.model.address import Address
from xds.model.fleet import Stats
from xds.model.identity import TOKEN_HEADER
from xds.model.location import Location
from xds.model.proxy import Binding
from xds.render.stats import stats_config, stats_query

XDS_CLUSTER = "zonewise"
MAX_CONNECTIONS = 50_000
DEFAULT_HEAP_BYTES = 2 << 30
# The rest of a container's limit is for Envoy's code and stacks, and for the kernel's buffers.
HEAP_SHARE_OF_LIMIT = 0.75

_TYPE = "type.googleapis.com/envoy.extensions."
_HEAP = "envoy.resource_monitors.fixed_heap"
_CERTIFICATE = "zonewise-certificate"
_CA = "zonewise-ca"
_TOKEN = "zonewise-token"

Json = dict[str, object]


class ClientTls(Struct, frozen=True):
    """The files with which a proxy proves who it is, by their paths as the proxy sees them."""

    certificate: str
    key: str
    ca: str
    server_name: str
    # Where `sds_files` are kept. Envoy reloads a certificate only if it came by SDS.
    sds_directory: str = ""
    # A file whose token proves who the proxy is, in place of a certificate. It needs SDS.
    token: str = ""


class Client(Struct, frozen=True, kw_only=True):
    server: Address
    id: str = ""
    gateway: str = ""  # namespace/name
    location: Location = Location()
    binding: Binding = Binding()
    admin: Address | None = None
    delta: bool = True
    tls: ClientTls | None = None
    max_heap_bytes: int = DEFAULT_HEAP_BYTES  # 0 for no limit
    memory_limit: int = 0  # of its container, in bytes; takes the place of max_heap_bytes
    status: Address | None = None  # see `status_resources`
    stats: Stats = "gateway"


def envoy_bootstrap(client: Client) -> Json:
    # With no timeout, a proxy that cannot reach us never reports ready with nothing to serve.
    from_ads = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"}
    ads = _api("DELTA_GRPC" if client.delta else "GRPC")
    status, admin = client.status, client.admin
    static = status_resources(status, admin, client.stats) if status and admin else {}
    static["clusters"] = [_xds_cluster(client), *static.get("clusters", ())]
    return _present(
        node=_node(client),
        admin=client.admin and {"address": _socket(client.admin)},
        dynamic_resources={
            "ads_config": ads | {"set_node_on_first_message_only": True},
            "cds_config": dict(from_ads),
            "lds_config": dict(from_ads),
        },
        cluster_manager={"load_stats_config": _api("GRPC")},
        static_resources=static,
        stats_config=stats_config(client.stats),
        deferred_stat_options={"enable_deferred_creation_stats": client.stats != "all"},
        overload_manager=_overload_manager(client),
    )


def grpc_bootstrap(client: Client) -> Json:
    credentials: Json = {"type": "insecure"}
    if tls := client.tls:
        files = {
            "ca_certificate_file": tls.ca,
            "certificate_file": tls.certificate,
            "private_key_file": tls.key,
            "refresh_interval": "60s",
        }
        credentials = {"type": "tls", "config": files}
    server = {
        "server_uri": str(client.server),
        "channel_creds": [credentials],
        "server_features": ["xds_v3"],
    }
    return {"xds_servers": [server], "node": _node(client)}


def sds_files(tls: ClientTls) -> dict[str, Json]:
    """SDS files by path. They hold no key, but name the files that Envoy is to watch."""
    secrets: dict[str, Json] = (
        {_TOKEN: {"generic_secret": {"secret": {"filename": tls.token}}}}
        if tls.token
        else {_CERTIFICATE: {"tls_certificate": _certificate(tls)}}
    )
    secrets[_CA] = {"validation_context": {"trusted_ca": {"filename": tls.ca}}}
    secret_type = _TYPE + "transport_sockets.tls.v3.Secret"
    return {
        _sds_path(tls, name): {"resources": [{"@type": secret_type, "name": name, **secret}]}
        for name, secret in secrets.items()
    }


def status_resources(address: Address, admin: Address, stats: Stats) -> dict[str, list[Json]]:
    """A listener that passes on the two admin paths that the kubelet and Prometheus need.

    The admin port itself can stop the proxy, so it has to stay on loopback.
    """
    path, query = "/stats/prometheus", stats_query(stats)
    routes: list[Json] = [{"match": {"path": "/ready"}, "route": {"cluster": "admin"}}]
    if query:
        # A query of the client's could undo our filter.
        has_query = {"name": ":path", "string_match": {"contains": "?"}}
        redirect = {"path_redirect": path, "strip_query": True, "response_code": "FOUND"}
        routes.append({"match": {"path": path, "headers": [has_query]}, "redirect": redirect})
    to_admin = {"cluster": "admin", "prefix_rewrite": path + query}
    routes.append({"match": {"path": path}, "route": to_admin})
    manager = {
        "@type": _TYPE + "filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "status",
        "route_config": {"virtual_hosts": [{"name": "status", "domains": ["*"], "routes": routes}]},
        "http_filters": [_extension("router", "filters.http.router.v3.Router")],
    }
    socket = _present(
        address=address.host, port_value=address.port, ipv4_compat=address.host == "::"
    )
    listener: Json = {
        "name": "status",
        "address": {"socket_address": socket},
        # A busy proxy that failed its probe would leave its load to the others.
        "ignore_global_conn_limit": True,
        "bypass_overload_manager": True,
        "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
    }
    cluster: Json = {"name": "admin", "load_assignment": _assignment("admin", admin)}
    return {"listeners": [listener], "clusters": [cluster]}


def is_ip(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _node(client: Client) -> Json:
    where = client.location
    name = client.gateway.rpartition("/")[2] or "proxy"
    return _present(
        id=client.id or "-".join(filter(None, (name, where.node or where.zone))),
        cluster=client.gateway or "no-gateway",  # Envoy does not start without one
        locality=_present(region=where.region, zone=where.zone, sub_zone=where.sub_zone),
        metadata=_present(
            node_name=where.node,
            zonewise_bind=client.binding.address,
            zonewise_port_offset=client.binding.port_offset,
            zonewise_ecds=bool(client.gateway),
        ),
    )


def _api(api_type: str) -> Json:
    backoff = {"base_interval": "0.25s", "max_interval": "5s"}
    service = {"cluster_name": XDS_CLUSTER, "retry_policy": {"retry_back_off": backoff}}
    return {
        "api_type": api_type,
        "transport_api_version": "V3",
        "grpc_services": [{"envoy_grpc": service}],
    }


def _socket(address: Address) -> Json:
    return {"socket_address": {"address": address.host, "port_value": address.port}}


def _assignment(cluster: str, address: Address) -> Json:
    endpoint = {"endpoint": {"address": _socket(address)}}
    return {"cluster_name": cluster, "endpoints": [{"lb_endpoints": [endpoint]}]}


def _extension(name: str, type_: str, **fields: object) -> Json:
    return {"name": name, "typed_config": {"@type": _TYPE + type_, **fields}}


def _token_filters(tls: ClientTls) -> list[Json]:
    """Filters that send the token, and follow its file as the kubelet renews it."""
    credential = _extension(
        "envoy.http.injected_credentials.generic",
        "http.injected_credentials.generic.v3.Generic",
        credential=_from_sds(tls, _TOKEN),
        header=TOKEN_HEADER,
    )
    injector = "filters.http.credential_injector.v3.CredentialInjector"
    codec = "filters.http.upstream_codec.v3.UpstreamCodec"
    return [
        _extension("envoy.filters.http.credential_injector", injector, credential=credential),
        _extension("envoy.filters.http.upstream_codec", codec),
    ]


def _xds_cluster(client: Client) -> Json:
    http_options = "upstreams.http.v3.HttpProtocolOptions"
    # Pings find a replica that froze, or vanished without closing its connections. Two rounds fit
    # in 20 s, since a Service may hand the next connection to the same replica.
    http2 = {"connection_keepalive": {"interval": "4s", "timeout": "5s"}}
    by_name, tls = not is_ip(client.server.host), client.tls
    return _present(
        name=XDS_CLUSTER,
        # Every address of the name is a host, so a retry goes to the next replica.
        type="STRICT_DNS" if by_name else "STATIC",
        dns_lookup_family=by_name and "V4_PREFERRED",
        connect_timeout="2s",
        load_assignment=_assignment(XDS_CLUSTER, client.server),
        typed_extension_protocol_options={
            f"envoy.extensions.{http_options}": {
                "@type": _TYPE + http_options,
                "explicit_http_config": {"http2_protocol_options": http2},
                **_present(http_filters=tls and tls.token and _token_filters(tls)),
            }
        },
        transport_socket=tls and _transport_socket(tls),
    )


def _certificate(tls: ClientTls) -> Json:
    return {
        "certificate_chain": {"filename": tls.certificate},
        "private_key": {"filename": tls.key},
    }


def _sds_path(tls: ClientTls, name: str) -> str:
    return os.path.join(tls.sds_directory, f"{name}.json")


def _from_sds(tls: ClientTls, name: str) -> Json:
    source = {"path_config_source": {"path": _sds_path(tls, name)}, "resource_api_version": "V3"}
    return {"name": name, "sds_config": source}


def _transport_socket(tls: ClientTls) -> Json:
    by_ip = is_ip(tls.server_name)
    name = {"san_type": "IP_ADDRESS" if by_ip else "DNS", "matcher": {"exact": tls.server_name}}
    validation: Json = {"match_typed_subject_alt_names": [name]}
    context: Json = {
        "alpn_protocols": ["h2"],
        "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
    }
    if tls.sds_directory:
        if not tls.token:
            context["tls_certificate_sds_secret_configs"] = [_from_sds(tls, _CERTIFICATE)]
        context["combined_validation_context"] = {
            "default_validation_context": validation,
            "validation_context_sds_secret_config": _from_sds(tls, _CA),
        }
    else:
        context["tls_certificates"] = [_certificate(tls)]
        context["validation_context"] = {"trusted_ca": {"filename": tls.ca}, **validation}
    return {
        "name": "envoy.transport_sockets.tls",
        "typed_config": {
            "@type": _TYPE + "transport_sockets.tls.v3.UpstreamTlsContext",
            **_present(sni=not by_ip and tls.server_name, common_tls_context=context),
        },
    }


def _overload_manager(client: Client) -> Json:
    connections = _extension(
        "envoy.resource_monitors.global_downstream_max_connections",
        "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        max_active_downstream_connections=MAX_CONNECTIONS,
    )
    if client.memory_limit:
        return overload_manager(client.memory_limit, HEAP_SHARE_OF_LIMIT, connections)
    if client.max_heap_bytes:
        return overload_manager(client.max_heap_bytes, 1, connections)
    return {"resource_monitors": [connections]}


def overload_manager(memory_bytes: int | str, share: float, *other_monitors: Json) -> Json:
    """An overload manager that sheds load as the heap nears this share of the memory."""
    monitor = _extension(
        _HEAP, "resource_monitors.fixed_heap.v3.FixedHeapConfig", max_heap_size_bytes=memory_bytes
    )

    def at(fullness: float) -> list[Json]:
        return [{"name": _HEAP, "threshold": {"value": round(fullness * share, 3)}}]

    scaled = {"scaling_threshold": round(0.85 * share, 3), "saturation_threshold": 0.95 * share}
    idle_sooner = {
        "name": "envoy.overload_actions.reduce_timeouts",
        "triggers": [{"name": _HEAP, "scaled": scaled}],
        "typed_config": {
            "@type": "type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig",
            "timer_scale_factors": [
                {"timer": "HTTP_DOWNSTREAM_CONNECTION_IDLE", "min_timeout": "2s"}
            ],
        },
    }
    return {
        "refresh_interval": "0.1s",
        "resource_monitors": [*other_monitors, monitor],
        "actions": [
            idle_sooner,
            {"name": "envoy.overload_actions.shrink_heap", "triggers": at(0.95)},
            {"name": "envoy.overload_actions.stop_accepting_requests", "triggers": at(0.98)},
        ],
        # Uploads that were accepted earlier still grow, and TCP listeners have no requests.
        "loadshed_points": [
            {"name": f"envoy.load_shed_points.{point}", "triggers": at(1)}
            for point in (
                "tcp_listener_accept",
                "http1_server_abort_dispatch",
                "http2_server_go_away_on_dispatch",
            )
        ],
    }
