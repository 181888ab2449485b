"""TCP and TLS listeners.

Envoy drains a filter chain that changes. A filter that comes by ECDS can change by itself, and then
applies to new connections only.
"""

from collections.abc import Iterable
from datetime import timedelta

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.listener import v3 as lds
from envoy_data_plane.envoy.extensions.filters.network.tcp_proxy import v3 as tcp
from envoy_data_plane.envoy.type import v3 as types
from envoy_data_plane.google.protobuf import Any

from xds.model.client import ClientSettings, ProxyProtocol
from xds.model.listener import L4Chain, L4Forwarding
from xds.model.proxy import Binding
from xds.model.results import PERIOD
from xds.render.access_log import access_logs
from xds.render.ads import ads_source
from xds.render.listener import listener_filters, tls_context
from xds.render.sampled_logs import connection_log
from xds.render.wire import nested

# No cluster has this name, so Envoy refuses the traffic that is sent to it.
NO_CLUSTER = "no-valid-backend"

_TCP_PROXY = Any.pack(tcp.TcpProxy()).type_url
_FILTER_CHAINS = 3  # a field of Listener
_AGE_JITTER_PERCENT = 25
# A load balancer sends its PROXY header at once. This leaves time to resend a lost packet.
_OPTIONAL_HEADER_WAIT = timedelta(seconds=1)


def tcp_listener(
    name: str, port: int, binding: Binding, by_sni: bool, client: ClientSettings
) -> bytes:
    """A Listener with no filter chain yet."""
    message = lds.Listener(
        name=name,
        address=core.Address(socket_address=socket_address(port, binding)),
        per_connection_buffer_limit_bytes=client.buffer_bytes,
        listener_filters=listener_filters(client, by_sni),
    )
    if client.proxy_protocol is ProxyProtocol.OPTIONAL and not by_sni:
        # The client of a server that speaks first, such as MySQL, sends nothing until it has.
        message.listener_filters_timeout = _OPTIONAL_HEADER_WAIT
        message.continue_on_listener_filters_timeout = True
    return bytes(message)


def socket_address(port: int, binding: Binding) -> core.SocketAddress:
    return core.SocketAddress(
        address=binding.address or "0.0.0.0",
        port_value=port + binding.port_offset,
        ipv4_compat=binding.address == "::",
    )


def inline_filter(proxy: Any) -> lds.Filter:
    return lds.Filter(name="envoy.filters.network.tcp_proxy", typed_config=proxy)


def discovered_filter(name: str) -> lds.Filter:
    source = core.ExtensionConfigSource(config_source=ads_source(), type_urls=[_TCP_PROXY])
    return lds.Filter(name=name, config_discovery=source)


def filter_config(name: str, proxy: Any) -> bytes:
    """What a `discovered_filter` of this name is sent."""
    # Only here: adding the log to an inline filter would close its connections at an upgrade.
    options = tcp.TcpProxyTcpAccessLogOptions(timedelta(seconds=PERIOD))
    logged = bytes(tcp.TcpProxy(access_log=[connection_log()], access_log_options=options))
    return bytes(core.TypedExtensionConfig(name, Any(proxy.type_url, proxy.value + logged)))


def filter_chain(
    chain: L4Chain, proxy: lds.Filter | None, by_sni: bool, client: ClientSettings
) -> bytes:
    """A filter chain, as a field of a Listener. Without a filter it closes each connection."""
    message = lds.FilterChain()
    if by_sni:
        message.filter_chain_match = lds.FilterChainMatch(
            server_names=list(chain.server_names), transport_protocol="tls"
        )
    if chain.route and proxy is not None:
        message.name = f"{chain.route.kind.lower()}/{chain.route.path}"
        message.filters = [proxy]
        if chain.tls:
            context = Any.pack(tls_context(chain.tls, alpn=client.alpn, client=client))
            message.transport_socket = core.TransportSocket(
                name="envoy.transport_sockets.tls", typed_config=context
            )
            message.transport_socket_connect_timeout = timedelta(seconds=15)
    return nested(_FILTER_CHAINS, bytes(message))


def tcp_proxy(forwarding: L4Forwarding, port: int, by_sni: bool, client: ClientSettings) -> Any:
    proxy = tcp.TcpProxy(
        stat_prefix=f"{'tls' if by_sni else 'tcp'}_{port}",
        access_log=access_logs(client.access_log, http=False),
        idle_timeout=timedelta(
            seconds=client.connection_idle
            if forwarding.idle_timeout is None
            else forwarding.idle_timeout
        ),
        max_connect_attempts=forwarding.attempts,
        # The wait lets the ejection of the endpoint that failed reach this worker.
        backoff_options=core.BackoffStrategy(base_interval=timedelta(seconds=forwarding.backoff)),
    )
    if len(forwarding.clusters) == 1:
        proxy.cluster = forwarding.clusters[0][0]
    else:
        proxy.weighted_clusters = _weighted(forwarding.clusters)
    if forwarding.by_client_address:
        proxy.hash_policy = [types.HashPolicy(source_ip=types.HashPolicySourceIp())]
    if forwarding.max_age:
        proxy.max_downstream_connection_duration = timedelta(seconds=forwarding.max_age)
        jitter = types.Percent(value=_AGE_JITTER_PERCENT)
        proxy.max_downstream_connection_duration_jitter_percentage = jitter
    return Any.pack(proxy)


def _weighted(clusters: Iterable[tuple[str, int]]) -> tcp.TcpProxyWeightedCluster:
    return tcp.TcpProxyWeightedCluster(
        clusters=[
            tcp.TcpProxyWeightedClusterClusterWeight(name=name or NO_CLUSTER, weight=weight)
            for name, weight in clusters
        ]
    )
