"""A certificate authority. Nothing here does I/O, and the time is passed in."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from xds.model.certificates import Bundle

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_CA_LIFE = timedelta(days=3650)
_CLOCK_SKEW = timedelta(minutes=5)
_USAGES = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]


class Authority:
    def __init__(self, bundle: Bundle) -> None:
        """Loads a CA. Raises ValueError unless the bundle has a certificate and its key."""
        try:
            key = serialization.load_pem_private_key(bundle.key, password=None)
            self._certificate = x509.load_pem_x509_certificate(bundle.cert)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ValueError("tls.crt and tls.key are not a PEM certificate and key") from None
        if not isinstance(key, _Key) or key.public_key() != self._certificate.public_key():
            raise ValueError("tls.key is not the RSA or EC key of tls.crt")
        self._key = key
        self.bundle = Bundle(bundle.cert, bundle.key, bundle.cert)

    @classmethod
    def create(cls, name: str, now: datetime) -> Self:
        key = _new_key()
        usage = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        builder = (
            _builder(_subject(name), _subject(name), key, now, _CA_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)  # signatures, and those on certificates
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        )
        return cls(Bundle(_signed(builder, key), _pem(key)))

    def renewed(self, now: datetime) -> Self:
        """The CA, renewed if due. Its key and name stay, so all that it signed stays valid."""
        old = self._certificate
        if not _due(old, now):
            return self
        builder = _builder(old.subject, old.subject, self._key, now, _CA_LIFE)
        for extension in old.extensions:
            builder = builder.add_extension(extension.value, extension.critical)
        return type(self)(Bundle(_signed(builder, self._key), self.bundle.key))

    def issue(self, names: Sequence[str], now: datetime, life: timedelta) -> Bundle:
        key = _new_key()
        builder = (
            _builder(_subject(names[0]), self._certificate.subject, key, now, life)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage(_USAGES), critical=False)
            .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
        )
        return Bundle(_signed(builder, self._key), _pem(key), self.bundle.cert)

    def is_current(self, bundle: Bundle, names: Sequence[str] | None, now: datetime) -> bool:
        """Whether the bundle is from this CA, has these names if any, and is not yet due."""
        try:
            leaf = x509.load_pem_x509_certificate(bundle.cert)
            leaf.verify_directly_issued_by(self._certificate)
            stated = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
            return False
        same_names = names is None or set(stated.get_values_for_type(x509.DNSName)) == set(names)
        return (
            same_names
            and bool(bundle.key)
            and bundle.ca == self.bundle.cert
            and not _due(leaf, now)
        )


def _due(certificate: x509.Certificate, now: datetime) -> bool:
    """Whether to renew a certificate: a third of its life is left to mend what stops that."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return now > end - (end - start) / 3


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:64])])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: _Key, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    start, end = now - _CLOCK_SKEW, now + life
    return x509.CertificateBuilder(issuer, subject, key.public_key(), serial, start, end)


def _signed(builder: x509.CertificateBuilder, key: _Key) -> bytes:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _pem(key: _Key) -> bytes:
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, form, serialization.NoEncryption())
