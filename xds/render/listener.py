"""A port of a Gateway as an Envoy listener.

Nothing here depends on a route or on the content of a secret: a changed listener is drained.
"""

from collections.abc import Sequence
from datetime import timedelta

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.listener import v3 as lds
from envoy_data_plane.envoy.extensions.filters.listener.http_inspector.v3 import HttpInspector
from envoy_data_plane.envoy.extensions.filters.listener.proxy_protocol import v3 as proxy_protocol
from envoy_data_plane.envoy.extensions.filters.listener.tls_inspector.v3 import TlsInspector
from envoy_data_plane.envoy.extensions.transport_sockets.tls import v3 as tls
from envoy_data_plane.google.protobuf import Any
from msgspec.structs import replace

from xds.model.client import ClientSettings, ProxyProtocol
from xds.model.listener import FilterChain, KeyPair, Tls
from xds.model.proxy import Binding
from xds.model.resource import Resource, version_of
from xds.render.ads import ads_source
from xds.render.connection_manager import cidr_ranges, connection_manager

_DEFAULTS = ClientSettings()
_TLS_VERSIONS = {
    "": tls.TlsParametersTlsProtocol.TLS_AUTO,
    "TLSv1.0": tls.TlsParametersTlsProtocol.TLSv1_0,
    "TLSv1.1": tls.TlsParametersTlsProtocol.TLSv1_1,
    "TLSv1.2": tls.TlsParametersTlsProtocol.TLSv1_2,
    "TLSv1.3": tls.TlsParametersTlsProtocol.TLSv1_3,
}
# Envoy's default ciphers all need TLS 1.2, so a lower minimum would change nothing without these.
_WITH_OLD_CIPHERS = tuple(
    f"ECDHE-{key}-{cipher}"
    for cipher in ("AES128-GCM-SHA256", "CHACHA20-POLY1305", "AES256-GCM-SHA384", "AES128-SHA")
    for key in ("ECDSA", "RSA")
)


def listener(name: str, first: FilterChain, binding: Binding, settings: ClientSettings) -> bytes:
    """A Listener with no filter chain yet. `first` is any of the chains that it will have."""
    address = core.SocketAddress(
        address=binding.address or "0.0.0.0",
        port_value=first.port + binding.port_offset,
        ipv4_compat=binding.address == "::",
    )
    message = lds.Listener(
        name=name,
        address=core.Address(socket_address=address),
        per_connection_buffer_limit_bytes=settings.buffer_bytes,
        listener_filters=listener_filters(settings, first.tls is not None),
    )
    if first.tls is None:
        # The connection manager's limit on headers starts with their first byte. This filter waits
        # for that byte, so a connection that sends nothing is closed too.
        inspector = Any.pack(HttpInspector())
        message.listener_filters.append(
            lds.ListenerFilter(name="envoy.filters.listener.http_inspector", typed_config=inspector)
        )
        message.listener_filters_timeout = timedelta(seconds=settings.headers_timeout)
    return bytes(message)


def filter_chains(chain: FilterChain, settings: ClientSettings, extra: bytes) -> bytes:
    """Fields of a Listener. `extra` holds further fields for each connection manager."""
    return bytes(lds.Listener(filter_chains=_filter_chains(chain, settings, extra)))


def listener_filters(settings: ClientSettings, inspect_tls: bool) -> list[lds.ListenerFilter]:
    configs = {}
    if settings.proxy_protocol is not ProxyProtocol.DISABLED:
        optional = settings.proxy_protocol is ProxyProtocol.OPTIONAL
        configs["proxy_protocol"] = Any.pack(
            proxy_protocol.ProxyProtocol(allow_requests_without_proxy_protocol=optional)
        )
    if inspect_tls:
        configs["tls_inspector"] = Any.pack(TlsInspector())
    return [
        lds.ListenerFilter(name=f"envoy.filters.listener.{name}", typed_config=config)
        for name, config in configs.items()
    ]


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


def _filter_chains(
    chain: FilterChain, settings: ClientSettings, extra: bytes
) -> list[lds.FilterChain]:
    """A chain, and one for trusted peers: Envoy believes X-Forwarded-Proto of all or none."""
    if not settings.trusted_ranges:
        return [_filter_chain(chain, settings, extra)]
    trusted = _filter_chain(chain, settings, extra)
    trusted.name += "/trusted"
    trusted.filter_chain_match = trusted.filter_chain_match or lds.FilterChainMatch()
    trusted.filter_chain_match.source_prefix_ranges = cidr_ranges(settings.trusted_ranges)
    others = replace(settings, trusted_hops=0, trusted_ranges=())
    return [_filter_chain(chain, others, extra), trusted]


def _filter_chain(chain: FilterChain, settings: ClientSettings, extra: bytes) -> lds.FilterChain:
    manager = Any.pack(connection_manager(chain, settings))
    manager.value += extra
    network_filter = lds.Filter(
        name="envoy.filters.network.http_connection_manager", typed_config=manager
    )
    message = lds.FilterChain(name=chain.name, filters=[network_filter])
    if chain.tls:
        server_names = [hostname for _, hostname in chain.listeners if hostname != "*"]
        message.filter_chain_match = lds.FilterChainMatch(server_names=server_names)
        context = Any.pack(tls_context(chain.tls, client=settings))
        message.transport_socket = core.TransportSocket(
            name="envoy.transport_sockets.tls", typed_config=context
        )
        message.transport_socket_connect_timeout = timedelta(seconds=15)
    return message


def tls_context(
    settings: Tls,
    alpn: Sequence[str] = ("h2", "http/1.1"),
    client: ClientSettings = _DEFAULTS,
) -> tls.DownstreamTlsContext:
    common = tls.CommonTlsContext(
        tls_certificate_sds_secret_configs=[_sds(name) for name in settings.certificates],
        alpn_protocols=list(alpn),
    )
    if client.min_tls or client.max_tls:
        common.tls_params = tls.TlsParameters(
            tls_minimum_protocol_version=_TLS_VERSIONS[client.min_tls],
            tls_maximum_protocol_version=_TLS_VERSIONS[client.max_tls],
        )
        if client.min_tls in ("TLSv1.0", "TLSv1.1"):
            common.tls_params.cipher_suites = list(_WITH_OLD_CIPHERS)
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
    # Every use of a secret must have the same source, in every release. Envoy would take another
    # for a second subscription, which on a delta stream is sent nothing.
    return tls.SdsSecretConfig(name=name, sds_config=ads_source())
