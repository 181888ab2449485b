"""Certificates and keys, checked for whatever would make Envoy reject them."""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from xds.graph.view import View
from xds.kube.gateway import ObjectRef
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.secret import ConfigMap, Secret
from xds.model.listener import KeyPair
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import RESOLVED_REFS, field_problem, not_permitted
from xds.translate.grants import permitted

_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_UNREADABLE = (
    ValueError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


def key_pair_fault(
    view: View, field: str, gateway: Ref, ref: ObjectRef, reason: str
) -> Problem | None:
    """Why a Gateway or a ListenerSet cannot use this Secret. Consent is asked before it is read."""
    target = ref.target(gateway)
    if not permitted(view, GATEWAY_GROUP, gateway, ref.group, target):
        return not_permitted(field, gateway, target)
    if (ref.group, ref.kind) != ("", "Secret"):
        return field_problem(
            field, "only a Secret of the core group is supported", RESOLVED_REFS, reason
        )
    found = view.derive(key_pair, target)
    return field_problem(field, found, RESOLVED_REFS, reason) if isinstance(found, str) else None


def ca_fault(view: View, field: str, gateway: Ref, ref: ObjectRef) -> Problem | None:
    target = ref.target(gateway)
    if ref.group or ref.kind not in ("ConfigMap", "Secret"):
        message = "only a ConfigMap or a Secret of the core group is supported"
        return field_problem(field, message, RESOLVED_REFS, "InvalidCACertificateKind")
    if not permitted(view, GATEWAY_GROUP, gateway, ref.group, target):
        return not_permitted(field, gateway, target)
    found = view.derive(ca_bundle, target)
    if isinstance(found, str):
        return field_problem(field, found, RESOLVED_REFS, "InvalidCACertificateRef")
    return None


def key_pair(view: View, ref: Ref) -> KeyPair | str:
    """A Secret's key pair, or why it has none. Envoy gets it re-encoded, as it was checked."""
    secret = view.get(Secret, ref.namespace, ref.name)
    if secret is None:
        of_type = " with type kubernetes.io/tls" if view.settings.live_cluster else ""
        return f"{ref} does not exist{of_type}"
    try:
        key = load_pem_private_key(secret.value("tls.key") or b"", password=None)
    except (TypeError, *_UNREADABLE):
        return f"tls.key of {ref} is not an unencrypted private key in PEM"
    strong_rsa = isinstance(key, rsa.RSAPrivateKey) and 2048 <= key.key_size <= 8192
    known_curve = isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, _CURVES)
    if not (strong_rsa or known_curve):
        return f"tls.key of {ref} must be RSA of 2048 to 8192 bits, or ECDSA P-256, P-384 or P-521"
    try:
        chain = x509.load_pem_x509_certificates(secret.value("tls.crt") or b"")
        if chain[0].public_key() != key.public_key():
            return f"tls.key of {ref} does not belong to the first certificate of tls.crt"
        if flaw := _flaw(chain[0]):
            return f"tls.crt of {ref} {flaw}"
    except _UNREADABLE:
        return f"tls.crt of {ref} is not a certificate chain in PEM"
    return KeyPair(
        _pem(chain), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def ca_bundle(view: View, ref: Ref) -> bytes | str:
    """The ca.crt of a ConfigMap or a Secret, or why there is none."""
    key = (ref.namespace, ref.name)
    holder = view.get(Secret, *key) if ref.kind == "Secret" else view.get(ConfigMap, *key)
    if holder is None:
        return f"{ref} does not exist"
    try:
        return _pem(x509.load_pem_x509_certificates(holder.value("ca.crt") or b""))
    except _UNREADABLE:
        return f"{ref} has no certificate in PEM under ca.crt"


def _flaw(leaf: x509.Certificate) -> str:
    named = bool(leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME))
    for extension in leaf.extensions:
        value = extension.value
        if isinstance(value, x509.TLSFeature):
            return "requires OCSP stapling, which is not supported"
        if isinstance(value, x509.KeyUsage) and not (
            value.digital_signature or isinstance(leaf.public_key(), rsa.RSAPublicKey)
        ):
            return "has a key usage that forbids signatures"
        if isinstance(value, x509.SubjectAlternativeName):
            kinds = (x509.DNSName, x509.IPAddress, x509.UniformResourceIdentifier)
            named = named or any(isinstance(name, kinds) for name in value)
    return "" if named else "has neither a common name nor a subject alternative name"


def _pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
