"""Secrets and ConfigMaps. Only their certificates are kept, however much else they hold."""

from base64 import b64decode
from typing import Literal

from msgspec import field

from xds.kube.meta import Fields, Kind, Object

Key = Literal["ca.crt", "tls.crt", "tls.key"]


class Certificates(Fields, frozen=True, kw_only=True):
    ca: str | None = field(default=None, name="ca.crt")
    chain: str | None = field(default=None, name="tls.crt")
    private_key: str | None = field(default=None, name="tls.key")

    def get(self, key: Key) -> bytes | None:
        text = {"ca.crt": self.ca, "tls.crt": self.chain, "tls.key": self.private_key}[key]
        return None if text is None else text.encode(errors="replace")

    def __repr__(self) -> str:
        return "Certificates(...)"  # keeps keys out of logs


class Secret(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "Secret", "secrets")

    data: Certificates | None = None
    string_data: Certificates | None = None  # only in files: the API server folds it into data

    def value(self, key: Key) -> bytes | None:
        """The bytes under a key, or None if the key is missing or its value is not base64."""
        if self.string_data and (plain := self.string_data.get(key)):
            return plain
        encoded = self.data.get(key) if self.data else None
        try:
            return b64decode(encoded) if encoded else None
        except ValueError:
            return None


class ConfigMap(Object, frozen=True, kw_only=True):
    KIND = Kind("", ("v1",), "ConfigMap", "configmaps")

    data: Certificates | None = None

    def value(self, key: Key) -> bytes | None:
        return self.data.get(key) if self.data else None
