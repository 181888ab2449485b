"""A port of a Gateway as an Envoy listener, with Envoy's advice for an edge proxy.

Nothing here depends on a route or on the content of a secret: a changed listener is drained.
"""

from collections.abc import Sequence
from datetime import timedelta

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.listener import v3 as lds
from envoy_data_plane.envoy.extensions.filters.http.cors.v3 import Cors
from envoy_data_plane.envoy.extensions.filters.http.router.v3 import Router
from envoy_data_plane.envoy.extensions.filters.listener.tls_inspector.v3 import TlsInspector
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager import v3 as hcm
from envoy_data_plane.envoy.extensions.transport_sockets.tls import v3 as tls
from envoy_data_plane.google.protobuf import Any

from xds.model.listener import FilterChain, KeyPair, Tls
from xds.model.proxy import Binding
from xds.model.resource import Resource, version_of
from xds.render.action import CORS_FILTER
from xds.render.ads import ads_source
from xds.render.callouts import idle_filters


def listener(
    name: str,
    chains: Sequence[FilterChain],
    binding: Binding,
    extra: bytes,
    clusters: frozenset[str],
) -> Resource:
    """The chains share a port. `extra` holds further fields for each connection manager."""
    address = core.SocketAddress(
        address=binding.address or "0.0.0.0",
        port_value=chains[0].port + binding.port_offset,
        ipv4_compat=binding.address == "::",
    )
    message = lds.Listener(
        name=name,
        address=core.Address(socket_address=address),
        per_connection_buffer_limit_bytes=32 << 10,
        filter_chains=[_filter_chain(chain, extra) for chain in chains],
    )
    if chains[0].tls:
        inspector = lds.ListenerFilter(
            name="envoy.filters.listener.tls_inspector", typed_config=Any.pack(TlsInspector())
        )
        message.listener_filters = [inspector]
    body = bytes(message)
    return Resource(name, version_of(body), body, clusters)


def secret(name: str, content: KeyPair | bytes) -> Resource:
    """A key pair, or a bundle of CA certificates."""
    message = tls.Secret(name=name)
    if isinstance(content, KeyPair):
        message.tls_certificate = tls.TlsCertificate(
            certificate_chain=core.DataSource(inline_bytes=content.chain),
            private_key=core.DataSource(inline_bytes=content.key),
        )
        public = content.chain
    else:
        trusted = core.DataSource(inline_bytes=content)
        message.validation_context = tls.CertificateValidationContext(trusted_ca=trusted)
        public = content
    # The chain settles the key, and a version is shown to people who may not see that.
    return Resource(name, version_of(name.encode() + public), bytes(message))


def _filter_chain(chain: FilterChain, extra: bytes) -> lds.FilterChain:
    manager = Any.pack(_connection_manager(chain))
    manager.value += extra
    network_filter = lds.Filter(
        name="envoy.filters.network.http_connection_manager", typed_config=manager
    )
    message = lds.FilterChain(name=chain.name, filters=[network_filter])
    if chain.tls:
        server_names = [hostname for _, hostname in chain.listeners if hostname != "*"]
        message.filter_chain_match = lds.FilterChainMatch(server_names=server_names)
        message.transport_socket = core.TransportSocket(
            name="envoy.transport_sockets.tls", typed_config=Any.pack(tls_context(chain.tls))
        )
        message.transport_socket_connect_timeout = timedelta(seconds=15)
    return message


def _connection_manager(chain: FilterChain) -> hcm.HttpConnectionManager:
    slashes = hcm.HttpConnectionManagerPathWithEscapedSlashesAction
    underscores = core.HttpProtocolOptionsHeadersWithUnderscoresAction
    return hcm.HttpConnectionManager(
        stat_prefix=f"{'https' if chain.tls else 'http'}_{chain.port}",
        rds=hcm.Rds(route_config_name=chain.name, config_source=ads_source()),
        http_filters=[
            hcm.HttpFilter(name=CORS_FILTER, typed_config=Any.pack(Cors())),
            *idle_filters(),
            hcm.HttpFilter(name="envoy.filters.http.router", typed_config=Any.pack(Router())),
        ],
        upgrade_configs=[hcm.HttpConnectionManagerUpgradeConfig(upgrade_type="websocket")],
        use_remote_address=True,
        normalize_path=True,
        merge_slashes=True,
        path_with_escaped_slashes_action=slashes.UNESCAPE_AND_REDIRECT,
        max_request_headers_kb=60,
        # No request_timeout, which would end every long upload and every gRPC client stream.
        request_headers_timeout=timedelta(seconds=30),
        stream_idle_timeout=timedelta(minutes=5),
        common_http_protocol_options=core.HttpProtocolOptions(
            idle_timeout=timedelta(hours=1),
            max_headers_count=100,
            headers_with_underscores_action=underscores.REJECT_REQUEST,
        ),
        http2_protocol_options=core.Http2ProtocolOptions(
            max_concurrent_streams=100,
            initial_stream_window_size=64 << 10,
            initial_connection_window_size=1 << 20,
        ),
    )


def tls_context(
    settings: Tls, alpn: Sequence[str] = ("h2", "http/1.1")
) -> tls.DownstreamTlsContext:
    common = tls.CommonTlsContext(
        tls_certificate_sds_secret_configs=[_sds(name) for name in settings.certificates],
        alpn_protocols=list(alpn),
    )
    context = tls.DownstreamTlsContext(common_tls_context=common)
    if settings.client_ca:
        verification = tls.CertificateValidationContextTrustChainVerification
        rules = tls.CertificateValidationContext(
            trust_chain_verification=verification.ACCEPT_UNTRUSTED
            if settings.client_optional
            else verification.VERIFY_TRUST_CHAIN
        )
        common.combined_validation_context = (
            tls.CommonTlsContextCombinedCertificateValidationContext(
                default_validation_context=rules,
                validation_context_sds_secret_config=_sds(settings.client_ca),
            )
        )
        context.require_client_certificate = not settings.client_optional
        # A resumed session would skip the check, though the CA may since have changed.
        context.disable_stateless_session_resumption = True
        context.disable_stateful_session_resumption = True
    return context


def _sds(name: str) -> tls.SdsSecretConfig:
    return tls.SdsSecretConfig(name=name, sds_config=ads_source())
