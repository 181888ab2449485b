"""Certificates that follow their files. Only new connections use them, so no stream drops."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from xds.model.certificates import Bundle
from xds.server.counters import Counters

log = logging.getLogger(__name__)


class TlsError(Exception):
    pass


class TlsFiles(Struct, frozen=True):
    cert: Path
    key: Path
    ca: Path


class Certificates:
    def __init__(self, files: TlsFiles | Callable[[], Bundle], counters: Counters) -> None:
        """In place of files, takes a function that gives the certificates in force."""
        self._current = _Reloader(files, counters).current if isinstance(files, TlsFiles) else files

    def authorities(self) -> bytes:
        return self._current().ca

    def server_credentials(self, mutual: bool) -> grpc.ServerCredentials:
        """Builds credentials that gRPC renews before each handshake, so no file is watched."""
        served = self._current()

        def fetch() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._current()
            return None if served == before else _configuration(served)

        return grpc.dynamic_ssl_server_credentials(
            _configuration(served),
            fetch,  # type: ignore[arg-type]  # None means unchanged
            require_client_authentication=mutual,
        )

    def channel_credentials(self) -> grpc.ChannelCredentials:
        """Builds credentials for a new channel on which this replica is the client."""
        bundle = self._current()
        return grpc.ssl_channel_credentials(bundle.ca, bundle.key, bundle.cert)


def _configuration(bundle: Bundle) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(bundle.key, bundle.cert)], bundle.ca)


class _Reloader:
    def __init__(self, files: TlsFiles, counters: Counters) -> None:
        self._files = files
        self._counters = counters
        self._stamp = self._read_stamp()
        self._bundle = Bundle(*_load(files))

    def current(self) -> Bundle:
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return self._bundle
        self._stamp = stamp
        try:
            self._bundle = Bundle(*_load(self._files))
        except TlsError as error:
            # Also the state between the writes of a certificate and of its key.
            self._counters.certificate_reloads["failed"] += 1
            log.warning("keeping the last good certificates: %s", error)
        else:
            self._counters.certificate_reloads["ok"] += 1
            log.info("reloaded the certificates")
        return self._bundle

    def _read_stamp(self) -> list[tuple[int, int, int]] | None:
        try:
            stats = [os.stat(path) for path in (self._files.cert, self._files.key, self._files.ca)]
        except OSError:
            return None
        return [(stat.st_ino, stat.st_ctime_ns, stat.st_size) for stat in stats]


def client_credentials(ca: Path, cert: Path | None, key: Path | None) -> grpc.ChannelCredentials:
    """Builds credentials for calling another program's server, with a certificate or without."""
    if cert and key:
        chain, private, roots = _load(TlsFiles(cert, key, ca))
        return grpc.ssl_channel_credentials(roots, private, chain)
    roots = _read(ca)
    _certificates(ca, roots)
    return grpc.ssl_channel_credentials(roots)


def _load(files: TlsFiles) -> tuple[bytes, bytes, bytes]:
    cert, key, ca = _read(files.cert), _read(files.key), _read(files.ca)
    leaf = _certificates(files.cert, cert)[0]
    _certificates(files.ca, ca)
    try:
        private = load_pem_private_key(key, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise TlsError(f"{files.key}: not an unencrypted PEM private key") from None
    if private.public_key() != leaf.public_key():
        raise TlsError(f"{files.key}: not the key of {files.cert}")
    return cert, key, ca


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise TlsError(f"{path}: {error.strerror}") from None


def _certificates(path: Path, pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise TlsError(f"{path}: not a PEM certificate") from None
