"""The transport sockets of a cluster."""

from envoy_data_plane.envoy.config.cluster.v3 import ClusterTransportSocketMatch
from envoy_data_plane.envoy.config.core.v3 import DataSource, TransportSocket
from envoy_data_plane.envoy.extensions.transport_sockets.raw_buffer.v3 import RawBuffer
from envoy_data_plane.envoy.extensions.transport_sockets.tls import v3 as ssl
from envoy_data_plane.envoy.type.matcher.v3 import StringMatcher
from envoy_data_plane.google.protobuf import Any, Struct, Value

from xds.model.cluster import Tls, Transport, Trust
from xds.render.ads import ads_source

_SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"  # as in Envoy's own images
_NO_CERTIFICATES_HASH = "0" * 64
# Envoy's defaults, and then what else servers insist on or have their certificates made with.
_CURVES = ("X25519", "P-256", "P-384", "P-521")
_SIGNATURES = (
    *("ecdsa_secp256r1_sha256", "rsa_pss_rsae_sha256", "rsa_pkcs1_sha256"),
    *("ecdsa_secp384r1_sha384", "rsa_pss_rsae_sha384", "rsa_pkcs1_sha384"),
    *("rsa_pss_rsae_sha512", "rsa_pkcs1_sha512", "rsa_pkcs1_sha1"),
    *("ecdsa_secp521r1_sha512", "ed25519"),
)


def socket_matches(transport: Transport) -> list[ClusterTransportSocketMatch]:
    """The sockets of backups with other TLS settings, matched by their localities' metadata."""
    return [
        ClusterTransportSocketMatch(
            name=backend,
            match=Struct({"backend": Value(string_value=backend)}),
            transport_socket=transport_socket(tls, transport),
        )
        for backend, tls in transport.exceptions
    ]


def transport_socket(tls: Tls | None, transport: Transport) -> TransportSocket:
    if tls is None:
        plain = Any.pack(RawBuffer())
        return TransportSocket(name="envoy.transport_sockets.raw_buffer", typed_config=plain)
    common = ssl.CommonTlsContext(
        # As a client Envoy stops at 1.2 unless told.
        tls_params=ssl.TlsParameters(
            tls_maximum_protocol_version=ssl.TlsParametersTlsProtocol.TLSv1_3,
            ecdh_curves=list(_CURVES),
            signature_algorithms=list(_SIGNATURES),
        ),
        validation_context=_validation(tls),
        alpn_protocols=[transport.alpn] if transport.alpn else [],
    )
    if transport.client_secret:
        secret = ssl.SdsSecretConfig(name=transport.client_secret, sds_config=ads_source())
        common.tls_certificate_sds_secret_configs = [secret]
    context = Any.pack(ssl.UpstreamTlsContext(common_tls_context=common, sni=tls.sni.rstrip(".")))
    return TransportSocket(name="envoy.transport_sockets.tls", typed_config=context)


def _validation(tls: Tls) -> ssl.CertificateValidationContext | None:
    match tls.trust:
        case Trust.ANYONE:
            return None
        case Trust.NOBODY:
            return ssl.CertificateValidationContext(verify_certificate_hash=[_NO_CERTIFICATES_HASH])
        case Trust.SYSTEM:
            authorities = DataSource(filename=_SYSTEM_BUNDLE)
        case Trust.GIVEN:
            authorities = DataSource(inline_bytes=tls.ca)
    kinds = ssl.SubjectAltNameMatcherSanType
    return ssl.CertificateValidationContext(
        trusted_ca=authorities,
        match_typed_subject_alt_names=[
            ssl.SubjectAltNameMatcher(san_type=kind, matcher=StringMatcher(exact=name))
            for kind, names in ((kinds.DNS, tls.dns_names), (kinds.URI, tls.uris))
            for name in names
        ],
    )
